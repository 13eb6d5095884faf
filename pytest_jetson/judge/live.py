"""A variant measured here and now. Each step is taken once, when a test first needs it, and saved at once."""

from __future__ import annotations

import contextlib
import functools
import itertools
from dataclasses import asdict, replace
from datetime import datetime, timezone
from typing import Callable, Iterable

from ..checks.gate import wants_more
from ..checks.limits import wants_classes
from ..checks.scoring import Scorer
from ..checks.verdict import Verdict, change, counted, ms
from ..data.labels import read_labels
from ..devices import missing_dla
from ..errors import JetsonError
from ..files import shown
from ..machines.child import ChildError
from ..machines.machine import Machine
from ..measure.engine import CpuEngine, Engine
from ..measure.graphs import Graphs
from ..measure.references import References
from ..measure.tensorrt_engine import TensorRTEngine
from ..measure.trtexec_options import ONLY_STRONGLY_TYPED
from ..records import layers
from ..records.kept_outputs import KeptOutputs
from ..records.measurement import Accuracy, Environment, Measurement, Timing
from ..worker.frames import Arrays
from ..worker.messages import Backend
from ..worker.protocol import Fault
from . import fault
from .trial import Stop, Trial

ROUNDS_WITHOUT_BASELINE = 4
ROUNDS_FOR_A_LIMIT = 3
# ONNX Runtime has no CPU kernels for these, and its optimiser makes an invalid graph of fp8 up to 1.23.
ONLY_EMULATED = ("bf16", "tf32", "fp8")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


class LiveTrial(Trial):
    _measurement: Measurement | None = None
    _is_ours = False  # this process judges the variant, and does more than run it for a hand-written test

    @property
    def machine(self) -> Machine:
        return self.bench.machine_for(self.suite.name)

    @functools.cached_property
    def environment(self) -> Environment:  # type: ignore[override]
        return self.bench.environment(self.machine)

    @functools.cached_property
    def graphs(self) -> Graphs:
        bench = self.bench
        log = self.bench.run.root / "logs" / f"{self.suite.name}.{self.variant.id}.log"
        return Graphs(bench.sources(self.suite), self.prints, self.variant, self.settings, bench.host, log)

    @functools.cached_property
    def engine(self) -> Engine:
        return (CpuEngine if self.variant.target == "cpu" else TensorRTEngine)(self.graphs, self.machine)

    @property
    def known(self) -> Measurement | None:
        return self._measurement

    @property
    def measurement(self) -> Measurement:
        if self._measurement is None:
            self._measurement = Measurement(self.suite.name, self.variant.id, "measured", self.environment, now())
            self._measurement.fingerprint = self.prints.of(self.variant, self.settings)
            self._measurement.options = self.prints.options(self.variant, self.settings)
        return self._measurement

    def source(self, check: str) -> str:
        return "emulated" if self.variant.target == "cpu" and check in ("build", "accuracy", "search") else "measured"

    def save(self, tensors: bytes | None = None) -> None:
        # A hand-written test may run in another process than the suite's own, whose measurement is fuller.
        if self._is_ours or not self.bench.run.path(self.place).exists():
            self.bench.run.write(self.place, self.measurement, tensors)

    def _why_not_here(self) -> Verdict | None:
        """A variant that this silicon or software cannot run skips. DLA that should be there, and is not, does not."""
        variant = self.variant
        environment = self.environment
        impossible = self.impossible(environment.compute_capability)
        if impossible:
            return Verdict("skipped", impossible, ("matrix",))
        if variant.target == "cpu":
            model = self.suite.document.model
            if model.plugins or (model.reference and self.graphs.model.facts.plugins):
                return Verdict("skipped", "ONNX Runtime cannot run TensorRT plugins", ("matrix",))
            return None
        offered = environment.dla_cores or 0
        if variant.dla_core is not None and variant.dla_core >= offered:
            missing = missing_dla(environment.module, environment.tensorrt, offered)
            return Verdict("unchecked", f"{missing}; pytest-jetson doctor says how to mend it", ("matrix", "target"))
        if (
            variant.precision in ONLY_STRONGLY_TYPED
            and not self.machine.capabilities(Backend.TENSORRT).has_strong_types
        ):
            return Verdict("skipped", f"TensorRT {environment.tensorrt} has no {variant.precision}", ("matrix",))
        return None

    def admit(self) -> None:
        verdict = self._why_not_here()
        if verdict and self.baseline:
            raise JetsonError(
                f"has a baseline, but can no longer run: {verdict.headline}; if that is expected, "
                'write skip = "reason" in an [[override]]',
                ("matrix", "target"),
            )
        if verdict:
            raise Stop(verdict)

    def failure(self, error: JetsonError, check: str) -> Verdict:
        verdict = super().failure(error, check)
        kind = error.fault if isinstance(error, ChildError) else None
        if isinstance(error, ChildError) and kind is Fault.LOST:
            self.machine.lost()
            verdict.details += [("ssh", error.detail)] if error.detail else []
        if "environment" not in vars(self):  # the board never answered
            self.ended = "its board cannot be reached"
            return verdict
        measurement = self.measurement
        if not measurement.build or kind in (Fault.DIED, Fault.TIMED_OUT, Fault.LOST):
            self.ended = f"it failed in an earlier test: {str(error).splitlines()[0][:120]}"
            verdict.kind = "build" if not measurement.build and kind is not Fault.LOST else verdict.kind
        if kind is not None and "graphs" in vars(self):
            logs = [
                log
                for log in (self.graphs.log, self.bench.workspace.log)
                if log and log.is_file() and log.stat().st_size
            ]
            verdict.details += [("log", shown(logs[0]))] if logs else []
            verdict.details += self.reproduce()[:1]
        if check not in ("search", "fixture"):
            measurement.error = measurement.error or self.bench.scrub(str(error))
            with contextlib.suppress(JetsonError):  # a full disk has failed the test already
                self.save()
        return verdict

    def built(self, again: bool = False) -> Measurement:
        measurement = self.measurement
        if again or not measurement.build:
            measurement.build = None
            measurement.fingerprint.update(self.graphs.model.externals)
            try:
                build, measurement.layers = self.engine.build(again or self.bench.options.rebuild)
            finally:
                measurement.graph = self.engine.graph
                measurement.trtexec = self.engine.trtexec_options
            build.warnings = [self.bench.scrub(warning) for warning in build.warnings]
            measurement.build = build
            measurement.notes = list(self.engine.notes)
            self.save()
        return measurement

    def labels(self) -> list[int] | None:
        limits = self.settings.accuracy
        data = self.graphs.data
        outputs = self.graphs.model.facts.outputs
        shape = next((o.shape for o in outputs if o.name == (limits.logits or outputs[0].name)), None)
        classes = max((size for size in (shape or [])[1:] if isinstance(size, int)), default=None)
        return (
            read_labels(self.suite, self.variant, limits.labels, data.total, data.count, classes)
            if limits.labels
            else None
        )

    def scored(self) -> Accuracy:
        measurement = self.built()
        graphs = self.graphs
        if measurement.accuracy:
            return measurement.accuracy
        if graphs.pruned_here and self.suite.document.model.reference:
            headline = "model.reference holds the dense model's outputs, which say nothing of a pruned one"
            raise Stop(
                Verdict(
                    "unchecked",
                    f"{headline}; give sparse_path and a reference for each {{sparsity}}",
                    ("model", "reference"),
                )
            )
        data = graphs.data
        limits = self.settings.accuracy
        tape = KeptOutputs()
        scorer = Scorer(limits, self.variant.precision, self.variant.batch, self.labels(), self.bench.metrics())
        references = References(graphs)
        unpruned: Iterable[Arrays] = (
            References(graphs, unpruned=True) if graphs.pruned_here and wants_classes(limits) else itertools.repeat({})
        )
        with self.engine.runner() as runner, self.bench.progress.step(f"checking {graphs.title}"):
            for (got, count), expected, dense in zip(runner.infer_all(data.batches()), references, unpruned):
                scorer.add(got, expected, count, dense)
                tape.add(got, expected, dense)
                self.bench.progress.tick(f"{scorer.result.samples} of {data.count} samples")
        measurement.accuracy = replace(scorer.result, total=data.total, random_input=data.is_random)
        self.save(tape.content())
        return measurement.accuracy

    def accuracy(self) -> Verdict:
        verdict = super().accuracy()
        accuracy = self.scored()
        if verdict.failed and verdict.sample is not None and "accuracy" not in self.settings.xfail:
            accuracy.fault = accuracy.fault or [self.bench.scrub(line) for line in fault.in_data(self, verdict)]
            verdict.details += [("fault", line) for line in accuracy.fault]
        verdict.details += self.reproduce()[:1] if verdict.failed else []
        return verdict

    def _take_rounds(self, wanted: Callable[[Timing], bool]) -> Measurement:
        if self.variant.target == "cpu" and self.variant.precision in ONLY_EMULATED:
            self.built().verdicts["timing"] = "skipped"
            raise Stop(Verdict("skipped", f"{self.variant.precision} is only emulated on cpu, so it is not timed"))
        measurement = self.built()
        timing = measurement.timing or Timing(tolerance=self.tolerance)
        with self.bench.progress.step(f"timing {self.graphs.title}"):
            for _ in range(3 * self.settings.latency.rounds):  # bounded, should the board's state keep changing
                if timing.rounds and (timing.throttled or not wanted(timing)):
                    break
                timed = self.engine.time_round()
                if self._state_changed(asdict(timed.state) if timed.state else {}):
                    timing.rounds.clear()
                timing.method = timed.method
                timing.rounds.append(timed.round)
                measurement.timing = timing
                self.bench.progress.tick(counted(len(timing.rounds), "round"))
        measurement.verdicts["timing"] = "done"
        self.save()
        return measurement

    def _state_changed(self, state: dict[str, object]) -> bool:
        environment = self.environment
        if state.get("power_mode", environment.power_mode) != environment.power_mode:
            self.machine.forget()
            raise JetsonError(
                f"the power mode changed from {environment.power_mode} to {state['power_mode']} during the session"
            )
        changed = any(getattr(environment, name) != value for name, value in state.items())
        vars(environment).update(state)
        return changed

    def timed(self) -> Measurement:
        self._is_ours = True
        most = self.settings.latency.rounds
        count = most if self.bench.options.update else min(most, ROUNDS_FOR_A_LIMIT)
        return self._take_rounds(lambda timing: len(timing.rounds) < count)

    def _undecided(self, timing: Timing) -> bool:
        baseline = self.baseline
        most = self.settings.latency.rounds
        if self.bench.options.update:
            return len(timing.rounds) < most
        if not (baseline and baseline.timing and baseline.timing.series) or self.incomparable():
            return len(timing.rounds) < min(most, ROUNDS_WITHOUT_BASELINE)
        return wants_more(baseline.timing.series, timing.series, self.tolerance, most)

    def _time_and_profile(self) -> Measurement:
        measurement = self._take_rounds(self._undecided)
        if not any(layer.ms for layer in measurement.layers):
            measurement.layers = layers.rebook_dla_wait(layers.with_times(measurement.layers, self.engine.profile()))
            self.save()
        return measurement

    def latency(self) -> Verdict:
        measurement = self._time_and_profile()
        if self.bench.options.update:
            return self._as_new_baseline(measurement)
        verdict = self.against_baseline(measurement)
        if verdict.kind != "regressed":
            return verdict
        if self.variant.target == "cpu" or self.settings.build.engine:
            measurement.timing = None  # nothing can be rebuilt, but a busy moment passes
            return self.against_baseline(self._time_and_profile())
        # The builder picks kernels by timing them, so one build can be unlucky.
        slow = verdict.figure
        was_scored = measurement.accuracy is not None
        measurement.timing = measurement.accuracy = None
        self.built(again=True)
        verdict = self.against_baseline(self._time_and_profile(), confirmed=True)
        for check in ("build", "accuracy")[: 1 + was_scored]:
            measurement.verdicts.pop(check, None)
            again = super().judge(check)
            self._conclude(check, again)
            if again.failed and not verdict.failed and check not in self.settings.xfail:
                verdict = replace(
                    again, headline=f"was slower ({slow}), and its rebuild fails {check}: {again.headline}"
                )
        if not verdict.failed:
            verdict.details = [(label, text.replace("confirmed by", "after")) for label, text in verdict.details]
            verdict.advice.append(f"a first build was slower ({slow}), and a rebuild did not confirm it")
        return verdict

    def _as_new_baseline(self, measurement: Measurement) -> Verdict:
        assert measurement.timing is not None
        median = measurement.typical("median_ms") or 0
        if measurement.timing.throttled:
            return Verdict(
                "unchecked", "inconclusive: the board was throttled, so it is no baseline; cool it and run again"
            )
        before = self.baseline.typical("median_ms") if self.baseline else None
        figure = ms(median) + (f" {change(median / before)}" if before else "")
        return Verdict("passed", f"timed for a new baseline: {figure}", figure=figure)

    def search(self) -> Verdict:
        from .search import search

        self.built()
        return search(self)

    def _conclude(self, check: str, verdict: Verdict) -> None:
        """Keep what `accept` needs to know."""
        if check in ("build", "accuracy") and self._measurement and self._measurement.build:
            excused = "xfailed" if check in self.settings.xfail else "drifted" if verdict.kind == "drift" else "failed"
            self._measurement.verdicts[check] = excused if verdict.failed else verdict.outcome
            self.save()

    def judge(self, check: str) -> Verdict:
        self._is_ours = True
        verdict = super().judge(check)
        try:
            self._conclude(check, verdict)
            if self.bench.options.update and self.selected[-1:] == [check]:
                refusal = self.complete()
                return refusal if refusal and not verdict.failed else verdict
        except JetsonError as error:
            return verdict if verdict.failed else self.failure(error, check)
        return verdict

    def complete(self) -> Verdict | None:
        """Measure what no test asked for, since a baseline is whole. Returns the failure that prevents one."""
        self._is_ours = True
        for check, step in (("build", "build"), ("accuracy", "accuracy"), ("latency", "timing")):
            measurement = self._measurement
            if (
                not (measurement and measurement.build)
                or measurement.error
                or "failed" in measurement.verdicts.values()
            ):
                return None
            if step in measurement.verdicts and (check != "latency" or check in self.selected):
                continue
            verdict = super().judge(check)
            self._conclude(check, verdict)
            self.save()
            if verdict.failed and check not in self.settings.xfail:
                return replace(
                    verdict, headline=f"not accepted, since it fails {check}: {verdict.headline}", kind="broken"
                )
        return None

    def paths(self) -> dict[str, str]:
        return self.engine.paths()
