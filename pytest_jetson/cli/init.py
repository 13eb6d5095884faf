"""`pytest-jetson init`: write a suite for a model, try its guesses once, and say what is left to fill in."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shlex
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from ..checks.verdict import short
from ..errors import JetsonError
from ..files import is_safe_name, require, shown, write_atomically
from ..machines.child import ChildError
from ..machines.progress import Progress
from ..machines.workspace import Workspace
from ..measure.model_files import ModelFile
from ..model.messages import Inspect, SeenOutput, TryOnce
from ..suite.schema import json_schema
from . import common
from .draft import SCHEMA, DraftInput, draft_input, quoted, suite_text, toml_key
from .ultralytics import read_export


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", type=Path)
    parser.add_argument("--out", "-o", type=Path, metavar="FILE", help="default: suites/MODEL.toml")


def _inspect(workspace: Workspace, model: Path, cut: Sequence[str]) -> ModelFile:
    facts = workspace.call(Inspect(str(model.absolute()), list(cut), []))
    return ModelFile(model.absolute(), "", {}, facts, "path")


def _random(draft: DraftInput) -> np.ndarray:
    low, high = draft.range
    shape = [size if isinstance(size, int) else 1 for size in draft.shape]
    generator = np.random.RandomState(0)
    if draft.dtype.startswith("float"):
        return np.asarray(generator.uniform(low, high, shape), draft.dtype)
    return np.asarray(generator.randint(int(low), int(high) + 1, shape), draft.dtype)


def _try_once(
    workspace: Workspace, source: ModelFile, cut: Sequence[str], inputs: Sequence[DraftInput]
) -> tuple[list[SeenOutput], str]:
    """What each output came out as, and a sentence on how it went."""
    arrays = {draft.name: _random(draft) for draft in inputs}
    try:
        with workspace.progress.step(f"running {source.path.name} once"):
            outputs = workspace.call(TryOnce(str(source.path), list(cut), arrays)).outputs
    except ChildError as error:
        return [], f"with these guesses the model does not run: {short(str(error), 400)}"
    for output in outputs:
        name = output.name
        if not output.is_finite:
            return outputs, f"with these guesses the model runs, but its output {name!r} is not finite"
        if output.is_blank:
            return outputs, f"with these guesses the model runs, but its output {name!r} is blank, and cannot be judged"
    return outputs, "the model ran once on random input"


def _left_to_fill_in(inputs: Sequence[DraftInput]) -> Iterator[str]:
    for draft in inputs:
        table = f"inputs.{toml_key(draft.name)}"
        if draft.guessed_size:
            yield f"{table}.shape: {quoted(draft.shape)} is a guess; write the sizes that you deploy"
        if draft.image:
            yield f"{table}.data: the folder of your photos"
        else:
            yield f"{table}.range: {quoted(draft.range)} is a guess; write the real one, or better, give data"


def _draft(workspace: Workspace, model: Path, out: Path) -> tuple[str, list[str]]:
    """The suite, and the lines to tell the user."""
    if workspace.launcher.problem:
        raise JetsonError(workspace.launcher.problem)
    source = _inspect(workspace, model, [])
    told = []
    plugins = source.facts.plugins
    cut = plugins.cut if plugins else []
    if plugins and cut:
        told.append(f"note: model.outputs cuts off the TensorRT plugin at its end ({', '.join(plugins.operators)})")
        source = _inspect(workspace, model, cut)
    if not source.facts.inputs:
        raise JetsonError(f"{shown(model)} has no inputs, so there is nothing to feed it; export it again")
    export = read_export(source.facts.metadata)
    inputs = [draft_input(item, export) for item in source.facts.inputs]
    shapes = {
        item.name: [size if isinstance(size, int) else 0 for size in item.shape or ()] for item in source.facts.outputs
    }
    told += [f"note: {note}" for note in source.notes]
    obstacle = source.refusal or source.plugin_advice
    if obstacle:
        told.append(f"problem: {obstacle}")
    else:
        outputs, outcome = _try_once(workspace, source, cut, inputs)
        shapes.update({output.name: output.shape for output in outputs})
        told.append(outcome)
    told += ["left to fill in:", *(f"  {line}" for line in _left_to_fill_in(inputs))]
    path = Path(os.path.relpath(model.absolute(), out.absolute().parent)).as_posix()
    return suite_text(path, cut, source.facts, inputs, shapes, export), told


def run(arguments: argparse.Namespace) -> int:
    model: Path = arguments.model
    if not model.is_file():
        raise JetsonError(f"{shown(model)}: no such file")
    out: Path = arguments.out or Path("suites", f"{model.stem if is_safe_name(model.stem) else 'model'}.toml")
    if out.exists():
        raise JetsonError(f"{shown(out)} exists; name another file with --out")
    with contextlib.closing(Workspace(Progress(common.say))) as workspace:
        text, told = _draft(workspace, require(model), out)
    write_atomically(out.with_name(SCHEMA), json.dumps(json_schema(), indent=1).encode())
    write_atomically(out, text.encode())
    print(f"wrote {shown(out)}, and {SCHEMA} beside it for your editor", *told, sep="\n")
    print(f"next: pytest {shlex.quote(shown(out))}")
    return 0
