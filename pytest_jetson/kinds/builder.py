"""What `--jetson-builder` adds to the `build` test on device cpu."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator

from ..checks.operators import judge_age, judge_trial
from ..checks.verdict import Verdict, worst_of
from ..files import shown
from ..measure.fingerprint import model_keys
from ..measure.graphs import Graphs
from ..measure.live import LiveSource
from ..measure.trial_build import operators, try_to_build
from ..records.measurement import Environment
from ..records.run import Outcome
from ..suite.schema import Override
from .recorded_boards import built_on


def _settings_on(board: Environment, source: LiveSource) -> Override | None:
    """None unless the suite expects that board to build this variant from the model, on some target."""
    for variant, settings in built_on(board, source.suite):
        if variant.but(target="cpu") == source.variant:
            return settings
    return None


def _trial(source: LiveSource, graphs: Graphs) -> Verdict:
    return judge_trial(try_to_build(source.context, graphs), operators(graphs, graphs.strongly_typed()))


def _for_a_board(source: LiveSource, name: str, board: Environment, settings: Override) -> Iterator[Verdict]:
    graphs = source.graphs
    if source.suite.has_a_model_per_device:
        context = source.context
        suite = source.suite.on(board.module)
        keys = [key for key in model_keys(suite, source.variant) if key and key.endswith("path")]
        for key in keys:
            file = suite.file(getattr(suite.document.model, key))
            if not file.exists():
                yield Verdict(Outcome.UNCHECKED, f"the model of {name} is not here: {shown(file)}", ("model", key))
                return
        prints = context.fingerprints(suite)
        graphs = Graphs(context.model_files(suite), prints, source.variant, settings, context.host, source.log)
        trial = _trial(source, graphs)
        yield replace(trial, headline=f"in the model of {name}: {trial.headline}")
    yield from judge_age(operators(graphs, graphs.given), name, board.tensorrt or "")


def _for_the_boards(source: LiveSource) -> Iterator[Verdict]:
    judged = set()
    for name, board in source.context.other_baselines.boards(source.suite.name):
        settings = _settings_on(board, source) if board.tensorrt else None
        if settings and name not in judged:
            judged.add(name)
            yield from _for_a_board(source, name, board, settings)


def judge_for_tensorrt(source: LiveSource) -> Verdict:
    if source.settings.build.engine:
        return Verdict(Outcome.PASSED, figure="ready-made, so not built")
    verdict = worst_of([_trial(source, source.graphs), *_for_the_boards(source)])
    if verdict.outcome is Outcome.PASSED:
        verdict.figure = "TensorRT-RTX builds it"
    return verdict
