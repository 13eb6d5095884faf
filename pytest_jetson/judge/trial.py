"""One variant's tests. How its measurement comes about is left to the live and the replayed kind."""

from __future__ import annotations

import functools
import shlex
from typing import TYPE_CHECKING, Any

from ..checks.accuracy import judge_accuracy
from ..checks.budget import judge_budget, needs_timing
from ..checks.build import judge_build
from ..checks.explain import conditions
from ..checks.latency import CPU_TOLERANCE, DEFAULT_TOLERANCE, KEY, judge_against, why_not_comparable
from ..checks.tasks import top
from ..checks.verdict import Details, Verdict, ms
from ..devices import why_not
from ..errors import JetsonError
from ..records.baselines import find_baseline
from ..records.measurement import Accuracy, Build, Environment, Measurement
from ..records.store import NewerFormat, RecordKey, mode_folder
from ..suite.matrix import Variant
from ..suite.schema import Budget, Override
from ..suite.suite import Suite

if TYPE_CHECKING:
    from .bench import Bench


class Stop(Exception):
    """Ends a check early with this verdict."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Trial:
    def __init__(self, bench: Bench, suite: Suite, variant: Variant) -> None:
        self.bench = bench
        self.suite = suite
        self.variant = variant
        self.prints = bench.fingerprints(suite)
        self.selected: list[str] = []  # the checks that this session runs for it, in order
        self.ended: str | None = None  # why its later tests skip

    # What the two kinds provide. Each may raise Stop or JetsonError.

    environment: Environment

    def admit(self) -> None:
        """Raises unless the variant can be judged here."""
        raise NotImplementedError

    def built(self) -> Measurement:
        raise NotImplementedError

    def scored(self) -> Accuracy:
        raise NotImplementedError

    def timed(self) -> Measurement:
        raise NotImplementedError

    def latency(self) -> Verdict:
        raise NotImplementedError

    def search(self) -> Verdict:
        raise NotImplementedError

    @property
    def known(self) -> Measurement | None:
        """What is known so far, without doing any work."""
        raise NotImplementedError

    def source(self, check: str) -> str:
        raise NotImplementedError

    def complete(self) -> Verdict | None:
        """Under --jetson-update, which only a live session takes."""
        return None

    # What they share.

    @functools.cached_property
    def place(self) -> RecordKey:
        return RecordKey(
            self.bench.device.folder, mode_folder(self.environment.power_mode), self.suite.name, self.variant.id
        )

    @functools.cached_property
    def overrides(self) -> tuple[int, ...]:
        if not self.suite.document.override:
            return ()
        environment = self.environment
        return self.suite.overrides(
            self.variant, self.bench.device.module, environment.power_mode, environment.tensorrt
        )

    @functools.cached_property
    def settings(self) -> Override:
        return self.suite.settings(self.overrides)

    @functools.cached_property
    def baseline(self) -> Measurement | None:
        try:
            return find_baseline(self.bench.baselines, self.place, self.bench.baseline_modes, self.bench.against)
        except JetsonError as error:
            if self.bench.options.update and not isinstance(error, NewerFormat):
                return None  # an update is how a damaged baseline is mended
            raise

    @property
    def tolerance(self) -> float:
        given = self.settings.latency.tolerance
        return given if given is not None else CPU_TOLERANCE if self.variant.target == "cpu" else DEFAULT_TOLERANCE

    def impossible(self, capability: float | None) -> str | None:
        variant = self.variant
        return why_not(self.bench.device.module, variant.target, variant.precision, variant.sparse, capability)

    def enter(self) -> None:
        if self.settings.skip:
            raise Stop(Verdict("skipped", self.settings.skip, ("skip",)))
        if self.ended:
            raise Stop(Verdict("skipped", self.ended, kind="ended"))
        self.admit()

    def judge(self, check: str) -> Verdict:
        try:
            self.enter()
            verdict: Verdict = getattr(self, check)()
        except Stop as stop:
            return stop.verdict
        except JetsonError as error:
            return self.failure(error, check)
        verdict.advice += self.known.notes if self.known else []
        return verdict

    def failure(self, error: JetsonError, check: str) -> Verdict:
        return Verdict("failed", str(error), error.key, kind="broken")

    def build(self) -> Verdict:
        measurement = self.built()
        verdict = judge_build(measurement, self.variant, self.settings.build, self.earlier_build())
        verdict.details += self.reproduce() if verdict.failed else []
        return verdict

    def earlier_build(self) -> Build | None:
        """The baseline's, whose precision the engine must keep."""
        if self.bench.options.update or not self.baseline:
            return None
        return self.baseline.build

    def accuracy(self) -> Verdict:
        accuracy = self.scored()
        verdict = judge_accuracy(accuracy, self.settings.accuracy, self.variant.precision, self.drift_base(accuracy))
        known = self.known
        if verdict.failed and known and known.build and known.build.calibration:
            verdict.details.append((self.variant.precision, known.build.calibration))
        if known and known.build and known.build.calibration:
            verdict.advice.append(f"{self.variant.precision} was {known.build.calibration}")
        if accuracy.random_input:
            verdict.advice.append("accuracy was checked on random input; real data (inputs.NAME.data) says more")
        return verdict

    def drift_base(self, accuracy: Accuracy) -> Accuracy | None:
        """The baseline's errors, while the model and the data are the baseline's."""
        baseline = self.baseline
        current = self.known
        if self.bench.options.update or not (baseline and baseline.accuracy and current):
            return None
        mine, theirs = ({n: c for n, c in side.fingerprint.items() if n != "engine"} for side in (current, baseline))
        same_cut = all(current.options.get(key) == baseline.options.get(key) for key in ("outputs", "dense_layers"))
        return (
            baseline.accuracy if mine == theirs and same_cut and baseline.accuracy.samples == accuracy.samples else None
        )

    def budget(self) -> Verdict:
        budget = self.settings.budget or Budget()
        return judge_budget(self.timed() if needs_timing(budget) else self.built(), budget)

    def incomparable(self) -> str | None:
        return None if self.bench.against or not self.baseline else why_not_comparable(self.baseline, self.environment)

    def against_baseline(self, measurement: Measurement, confirmed: bool = False) -> Verdict:
        baseline = self.baseline
        median = ms(measurement.typical("median_ms") or 0)
        if not (baseline and baseline.timing and baseline.timing.series):
            headline = "the baseline holds no compute time" if baseline else "no baseline"
            mend = "--jetson-update" if self.bench.live else "pytest-jetson accept"
            details = [("median", median), *(("note", note) for note in conditions(measurement))]
            return Verdict("unchecked", f"{headline}; record one with {mend}", KEY, details, median, kind="no baseline")
        reason = self.incomparable()
        if reason:
            mode = mode_folder(baseline.environment.power_mode)
            details = [
                ("median", f"{median}, was {ms(baseline.typical('median_ms') or 0)}"),
                (
                    "to mend",
                    (
                        f"restore the board's state, compare anyway with --jetson-against={mode}, "
                        f"or record with --jetson-update"
                    ),
                ),
            ]
            return Verdict("failed", f"not comparable: {reason}", KEY, details, median, kind="not comparable")
        verdict = judge_against(measurement, baseline, self.tolerance, confirmed)
        verdict.details += self.reproduce() if verdict.failed else []
        return verdict

    def reproduce(self) -> Details:
        """The same engine under NVIDIA's own tools."""
        known = self.known
        if not (known and known.trtexec):
            return []
        paths = self.paths()
        parts = (option.partition("=") for option in known.trtexec)
        command = shlex.join(["trtexec", *(flag + sign + paths.get(value, value) for flag, sign, value in parts)])
        return [("trtexec", command), ("profile", f"nsys profile -t cuda,nvtx -o {self.variant.id} {command}")]

    def paths(self) -> dict[str, str]:
        return {}

    def figures(self, check: str) -> dict[str, float]:
        """For JUnit and the reports."""
        known = self.known
        found: dict[str, Any] = {}
        if known and check == "build" and known.build:
            names = (
                "engine_mb",
                "memory_mb",
                "dla_share",
                "dla_subgraphs",
                "gpu_layers",
                "sparse_eligible",
                "sparse_chosen",
            )
            found = {name: getattr(known.build, name) for name in names}
        elif known and check == "accuracy" and known.accuracy:
            found = accuracy_figures(known.accuracy)
        elif known and check in ("latency", "budget") and known.timing:
            found = {name: known.typical(name) for name in ("median_ms", "p99_ms", "qps", "watts", "energy_mj")}
            baseline = vars(self).get("baseline")
            found["baseline_median_ms"] = baseline.typical("median_ms") if baseline and check == "latency" else None
        return {name: value for name, value in found.items() if value is not None}


def accuracy_figures(accuracy: Accuracy) -> dict[str, float | None]:
    errors = [error for part in accuracy.parts.values() for error in part.error if error is not None]
    found = {"samples": accuracy.samples, "relative_error": max(errors, default=None)}
    classes = accuracy.classes
    for prefix in ("", "reference_", "unpruned_") if classes else ():
        ranks = getattr(classes, f"{prefix}rank")
        agrees = getattr(classes, f"{prefix}agrees", None)
        found.update({f"{prefix}top{k}": round(top(ranks, k), 6) for k in (1, 5) if ranks})
        found[f"{prefix}agreement"] = round(sum(agrees) / len(agrees), 6) if agrees else None
    return found
