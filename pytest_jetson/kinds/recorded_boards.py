"""What the boards that have baselines of a suite would build, for sessions that have no TensorRT."""

from __future__ import annotations

from typing import Iterator

from ..checks.operators import judge_age, some_release_lacks
from ..checks.verdict import Verdict
from ..devices import why_not
from ..measure.context import Context
from ..measure.fingerprint import model_keys
from ..measure.model_files import ModelFile
from ..records.measurement import Environment
from ..suite.matrix import Variant
from ..suite.schema import Override
from ..suite.suite import Suite


def built_on(board: Environment, suite: Suite) -> Iterator[tuple[Variant, Override]]:
    """The variants that the suite expects that board to build from the model, with their settings there."""
    suite = suite.on(board.module)
    for variant in suite.variants:
        if why_not(board.module, variant.target, variant.precision, variant.sparse, board.compute_capability):
            continue
        settings = suite.settings(suite.overrides(variant, board.module, board.power_mode, board.tensorrt))
        if not (settings.skip or settings.build.engine or "build" in settings.xfail):
            yield variant, settings


def _builds_from(board: Environment, suite: Suite, key: str) -> bool:
    """Whether it is the file that this suite has under that key of `[model]`."""
    if getattr(suite.on(board.module).document.model, key) != getattr(suite.document.model, key):
        return False
    for variant, _ in built_on(board, suite):
        own, quantised = model_keys(suite, variant)
        if key == (quantised or own):
            return True
    return False


def judge_operators(context: Context, suite: Suite, file: ModelFile) -> Iterator[Verdict]:
    """A failure for each recorded board whose TensorRT lacks one of the file's operators."""
    has_a_builder = context.live and context.device.module != "cpu"
    operators = file.facts.operators
    if has_a_builder or suite.document.model.plugins or not some_release_lacks(operators):
        return
    versions = {}
    for name, board in context.other_baselines.boards(suite.name):
        is_concerned = context.live or any(name == each.device.folder for each in context.boards)
        if is_concerned and board.tensorrt and _builds_from(board, suite, file.named_by):
            versions[name] = board.tensorrt
    for name, version in versions.items():
        yield from judge_age(operators, name, version)
