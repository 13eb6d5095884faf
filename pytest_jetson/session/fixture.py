"""The `jetson` fixture, for hand-written tests around an engine."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping

import numpy as np
import pytest

from ..checks.verdict import Verdict
from ..errors import JetsonError, nearest
from ..files import write_atomically
from ..judge.live import LiveTrial
from ..judge.trial import Stop, Trial
from ..measure.runner import Runner
from ..records.measurement import Environment, Measurement, Result
from ..records.store import pack, unpack
from ..suite.load import load
from ..suite.suite import Suite
from ..worker.digests import digest, digest_arrays
from ..worker.frames import Arrays
from .discovery import in_suite_folder

if TYPE_CHECKING:
    from .state import State


def _call_key(measurement: Measurement, inputs: Arrays) -> str:
    """With the model in it, so that the outputs of an earlier model are never replayed."""
    engine = {n: c for n, c in measurement.fingerprint.items() if n not in ("inputs", "accuracy.samples", "reference")}
    return digest(engine, measurement.options, digest_arrays(inputs))[:20]


class Engine:
    """One variant's engine."""

    def __init__(self, owner: Jetson, trial: Trial) -> None:
        self._owner = owner
        self._trial = trial
        self._runner: Runner | None = None
        self.variant = trial.variant.id

    def infer(self, inputs: Mapping[str, Any] | np.ndarray) -> Arrays:
        """Outputs by name, for arrays by name; a model with one input takes the bare array too."""
        __tracebackhide__ = True
        given = (
            {name: np.asarray(value) for name, value in inputs.items()}
            if isinstance(inputs, Mapping)
            else {"": np.asarray(inputs)}
        )
        with self._owner._reporting(self._trial):
            outputs = self._run(self._trial, given) if isinstance(self._trial, LiveTrial) else self._replay(given)
        return {name: array.copy() for name, array in outputs.items()}

    def _run(self, trial: LiveTrial, given: Arrays) -> Arrays:
        ports = trial.graphs.ports
        named = {ports[0].name: given[""]} if list(given) == [""] and len(ports) == 1 else given
        if {name: array.shape for name, array in named.items()} != {port.name: port.shape for port in ports}:
            found, wanted = (
                {n: list(s) for n, s in side}
                for side in ([(n, a.shape) for n, a in named.items()], [(p.name, p.shape) for p in ports])
            )
            raise Stop(Verdict("failed", f"infer was given {found}, but the engine takes {wanted}"))
        for port in ports:
            if named[port.name].dtype.kind not in ("biuf" if port.dtype.startswith("float") else "biu"):
                raise Stop(
                    Verdict(
                        "failed", f"input {port.name!r} is {named[port.name].dtype}, but the engine takes {port.dtype}"
                    )
                )
        self._runner = self._runner or self._owner._open.enter_context(trial.engine.runner())
        outputs = self._runner.infer({port.name: named[port.name].astype(port.dtype) for port in ports})
        write_atomically(trial.bench.run.call_path(trial.place, self._key(given)), pack(outputs))
        return outputs

    def _key(self, given: Arrays) -> str:
        return _call_key(self._trial.built(), {"": next(iter(given.values()))} if len(given) == 1 else given)

    def _replay(self, given: Arrays) -> Arrays:
        store = self._trial.bench.device.recordings
        assert store is not None
        path = store.call_path(self._trial.place, self._key(given))
        if not path.is_file():
            raise JetsonError(
                "this input was never recorded; run the test on the board with --jetson-update, "
                "and give it the same bytes and dtype on every machine"
            )
        return unpack(path)


class Jetson:
    """`device`, `live` and `facts` describe the device; `engine` gives a variant's engine."""

    def __init__(self, state: State, node: pytest.Item, open: contextlib.ExitStack) -> None:
        self._state = state
        self._node = node
        self._open = open
        self.device = state.bench.device.module
        self.live = state.bench.live

    @property
    def facts(self) -> dict[str, Any]:
        """The stored format's `environment`; None where a fact is unknown."""
        bench = self._state.bench
        if bench.live:
            return dataclasses.asdict(bench.environment(bench.machines[0]))
        return dataclasses.asdict(next((m.environment for m in bench.recorded()), Environment(self.device)))

    def engine(self, suite: str | os.PathLike[str], **axes: Any) -> Engine:
        """The first variant of the suite's matrix with these axes. `suite` is a name, or a path."""
        __tracebackhide__ = True
        with self._reporting(None):
            found = self._suite(suite)
            known = found.variants[0].axes
            for axis in axes:
                if axis not in known:
                    raise JetsonError(f"suite {found.name} has no axis {axis!r}; {nearest(axis, known)}")
            wanted = {k: v.lower() if isinstance(v, str) else v for k, v in axes.items() if (k, v) != ("target", "cpu")}
            variant = next((v for v in found.variants if wanted.items() <= v.axes.items()), None)
            if variant is None:
                raise JetsonError(
                    f"suite {found.name} has no variant with {axes}; "
                    f"it has {', '.join(v.id for v in found.variants[:12])}"
                )
        bench = self._state.bench
        trial = bench.trial(found, variant.but(target="cpu") if self.device == "cpu" else variant)
        with self._reporting(trial):
            problem = self._state.problem(found)
            if problem:
                raise Stop(Verdict("failed", problem))
            trial.enter()
            trial.built()
            refusal = trial.complete() if bench.options.update and not trial.selected else None
            if refusal:
                raise Stop(refusal)
        result = Result(self._node.nodeid, found.name, "fixture", trial.variant.id, "passed", trial.source("accuracy"))
        self._node.stash[self._state.FIXTURE_RESULT] = result
        self._node.user_properties.append(("jetson_source", result.source))
        return Engine(self, trial)

    def _suite(self, wanted: str | os.PathLike[str]) -> Suite:
        state = self._state
        config = self._state.config
        if str(wanted).lower().endswith(".toml"):
            paths = [
                path
                for folder in (self._node.path.parent, config.rootpath)
                for path in [folder / wanted]
                if path.is_file()
            ][:1]
        elif str(wanted).lower() in state.suites:
            return state.suites[str(wanted).lower()]
        else:
            paths = []
            for folder, inner, names in os.walk(config.rootpath):
                inner[:] = sorted(
                    n for n in inner if n[0] != "." and not os.path.exists(os.path.join(folder, n, "pyvenv.cfg"))
                )
                files = (
                    Path(folder, name)
                    for name in sorted(names)
                    if name.lower().endswith(".toml") and name != "pyproject.toml"
                )
                paths += [p for p in files if p.name.lower().endswith(".jetson.toml") or in_suite_folder(p, config)]
        suites = [suite for suite in (load(Path(os.path.abspath(path))) for path in paths) if suite]
        matching = [state.add_suite(s) for s in suites if s.name == wanted or str(wanted).lower().endswith(".toml")]
        if not matching:
            raise JetsonError(f"no suite {str(wanted)!r}; {nearest(wanted, [suite.name for suite in suites])}")
        return matching[0]

    @contextlib.contextmanager
    def _reporting(self, trial: Trial | None) -> Iterator[None]:
        try:
            yield
            return
        except Stop as stop:
            verdict = stop.verdict
        except JetsonError as error:
            verdict = trial.failure(error, "fixture") if trial else Verdict("failed", str(error))
        message = (f"{trial.suite.name} {trial.variant.id}: " if trial else "") + verdict.headline
        if verdict.outcome == "unchecked" and trial:
            message = f"unchecked: {message}"
            result = Result(
                self._node.nodeid, trial.suite.name, "fixture", trial.variant.id, "unchecked", message=message
            )
            self._node.stash[self._state.FIXTURE_RESULT] = result
        if verdict.failed or (verdict.outcome == "unchecked" and self._state.strict):
            pytest.fail(message, pytrace=False)
        pytest.skip(message)


def provide(state: State, node: pytest.Item) -> Iterator[Jetson]:
    state.start()
    with contextlib.ExitStack() as opened:
        yield Jetson(state, node, opened)
