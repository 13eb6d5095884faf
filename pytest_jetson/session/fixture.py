"""The `jetson` fixture, for hand-written tests around an engine."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any, Iterator, Mapping, NoReturn

import numpy as np
import pytest

from ..checks.outcome import decide
from ..checks.verdict import Verdict
from ..errors import JetsonError, nearest
from ..files import write_atomically
from ..kinds.subject import Subject
from ..measure.context import Context
from ..measure.live import LiveSource
from ..measure.runner import Runner
from ..records.measurement import Environment, Measurement
from ..records.npz import pack, unpack
from ..records.run import Outcome, Result, engine_name
from ..suite.load import SUFFIX
from ..suite.matrix import Variant
from ..suite.project import read_project, toml_files
from ..suite.suite import Suite
from ..worker.digests import digest, digest_arrays
from ..worker.frames import Arrays
from ..worker.given_inputs import Misfit, fitted
from .discovery import in_suite_folder
from .state import RESULT, State

# The first three say nothing of the engine. Calls were recorded before plugins had a checksum, and must still be found.
_NOT_IN_A_CALLS_KEY = ("inputs", "accuracy.samples", "reference", "plugins")
_BARE = ""  # the name of an input that was given without one


def _call_key(measurement: Measurement, given: Arrays) -> str:
    """With the model in it, so that the outputs of an earlier model are never replayed."""
    engine = {name: checksum for name, checksum in measurement.fingerprint.items() if name not in _NOT_IN_A_CALLS_KEY}
    inputs = {_BARE: next(iter(given.values()))} if len(given) == 1 else given
    return digest(engine, measurement.options, digest_arrays(inputs))[:20]


class Engine:
    """One variant's engine."""

    def __init__(self, owner: Jetson, subject: Subject) -> None:
        self._owner = owner
        self._subject = subject
        self._runner: Runner | None = None
        self.variant = subject.variant.id

    def infer(self, inputs: Mapping[str, Any] | np.ndarray) -> Arrays:
        """Outputs by name, for arrays by name; a model with one input takes the bare array too."""
        __tracebackhide__ = True
        named = inputs if isinstance(inputs, Mapping) else {_BARE: inputs}
        given = {name: np.asarray(value) for name, value in named.items()}
        live = self._subject.live
        outputs: Arrays = {}
        obstacle = self._subject.obstacle_to(
            lambda: outputs.update(self._run(live, given) if live else self._replay(given)), spoils=False
        )
        if obstacle:
            self._owner._stop(obstacle, self._subject)
        return {name: array.copy() for name, array in outputs.items()}

    def _run(self, live: LiveSource, given: Arrays) -> Arrays:
        try:
            inputs = fitted(given.get(_BARE, given), live.graphs.takes())
        except Misfit as error:
            raise JetsonError(str(error)) from None
        self._runner = self._runner or self._owner._opened.enter_context(live.engine.runner())
        outputs = self._runner.infer(inputs)
        write_atomically(live.context.run.call_path(live.key, _call_key(live.build(), given)), pack(outputs))
        return outputs

    def _replay(self, given: Arrays) -> Arrays:
        source = self._subject.source
        store = source.context.device.recordings
        assert store is not None
        path = store.call_path(source.key, _call_key(source.build(), given))
        if not path.is_file():
            raise JetsonError(
                "this input was never recorded; run the test on the board with --jetson-update, "
                "and give it the same bytes and dtype on every machine"
            )
        return unpack(path)


def _variant(suite: Suite, axes: dict[str, Any]) -> Variant:
    suite.require_a_model()
    known = suite.variants[0].axes
    wanted = {}
    for axis, value in axes.items():
        if axis not in known:
            raise JetsonError(f"suite {suite.name} has no axis {axis!r}; {nearest(axis, known)}")
        if (axis, value) != ("target", "cpu"):
            wanted[axis] = value.lower() if isinstance(value, str) else value
    for variant in suite.variants:
        if wanted.items() <= variant.axes.items():
            return variant
    listed = ", ".join(variant.id for variant in suite.variants[:12])
    raise JetsonError(f"suite {suite.name} has no variant with {axes}; it has {listed}")


class Jetson:
    """`device`, `live` and `facts` describe the device; `engine` gives a variant's engine."""

    def __init__(self, state: State, board: Context, node: pytest.Item, opened: contextlib.ExitStack) -> None:
        self._state = state
        self._node = node
        self._opened = opened
        self._board = board
        self.device = board.device.module
        self.live = board.live

    @property
    def facts(self) -> dict[str, Any]:
        """The stored format's `environment`; None where a fact is unknown."""
        context = self._board
        if context.live:
            return dataclasses.asdict(context.environment(context.machines[0]))
        return dataclasses.asdict(next((m.environment for m in context.recorded()), Environment(self.device)))

    def engine(self, suite: str | os.PathLike[str], **axes: Any) -> Engine:
        """The first variant of the suite's matrix with these axes. `suite` is a name, or a path."""
        __tracebackhide__ = True
        state = self._state
        problem = None
        try:
            found = self._suite(os.fspath(suite))
            variant = _variant(found, axes)
        except JetsonError as error:
            problem = str(error)
        problem = problem or state.problem(found)
        if problem:
            pytest.fail(problem, pytrace=False)
        subject = state.subjects(self._board).of(found, variant.but(target="cpu") if self.device == "cpu" else variant)
        obstacle = subject.obstacle_to(subject.source.build, spoils=False)
        obstacle = obstacle or subject.save() or state.complete(found, subject.variant, after=None)
        if obstacle:
            self._stop(obstacle, subject)
        result = self._record(subject, Outcome.PASSED)
        result.source = subject.source.origin(is_timed=False)
        self._node.user_properties.append(("jetson_source", str(result.source)))
        return Engine(self, subject)

    def _suite(self, wanted: str) -> Suite:
        state = self._state
        root = state.config.rootpath
        is_path = wanted.lower().endswith(".toml")
        if is_path:
            paths = [path for path in (self._node.path.parent / wanted, root / wanted) if path.is_file()][:1]
        elif wanted.lower() in state.suites:
            return state.suites[wanted.lower()]
        else:
            paths = [p for p in toml_files(root) if p.name.lower().endswith(SUFFIX) or in_suite_folder(p, state.config)]
        project = read_project([], known=[Path(os.path.abspath(path)) for path in paths])
        if is_path and project.errors:
            raise JetsonError(project.errors[0])
        matching = [state.add_suite(each) for each in project.suites if is_path or each.name.lower() == wanted.lower()]
        if not matching:
            raise JetsonError(f"no suite {wanted!r}; {project.hint(wanted)}")
        return matching[0]

    def _record(self, subject: Subject, outcome: Outcome, message: str = "") -> Result:
        result = Result(self._node.nodeid, subject.suite.name, "fixture", subject.variant.id, outcome, message=message)
        result.board = self._board.prefix
        result.stale = subject.source.is_stale
        earlier = self._node.stash.get(RESULT, None)
        result.source = earlier.source if earlier else None
        result.engines = dict(earlier.engines) if earlier else {}
        result.engines[engine_name(subject.suite.name, subject.variant.id)] = subject.engine_checksum
        self._node.stash[RESULT] = result
        return result

    def _stop(self, verdict: Verdict, subject: Subject) -> NoReturn:
        __tracebackhide__ = True
        verdict.headline = f"{subject.suite.name} {subject.variant.id}: {verdict.headline}"
        decision = decide(verdict, None, self._state.strict)
        result = self._record(subject, decision.outcome, decision.headline)
        result.verdict = verdict.outcome
        result.reason = verdict.reason
        if result.is_red:
            pytest.fail(decision.headline, pytrace=False)
        pytest.skip(decision.headline)


def provide(state: State, node: pytest.Item, board: object) -> Iterator[Jetson]:
    """`board` is the fixture's parameter, which a replay of several boards gives it."""
    context = state.start()
    with contextlib.ExitStack() as opened:
        yield Jetson(state, board if isinstance(board, Context) else context, node, opened)
