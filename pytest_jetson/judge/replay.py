"""A variant judged from its recording, by today's limits."""

from __future__ import annotations

import functools
from dataclasses import replace

from ..checks.limits import scoring_digest
from ..checks.verdict import Verdict
from ..data.paths import Use
from ..errors import JetsonError
from ..files import lfs_oid
from ..records.engine_facts import product_precisions
from ..records.measurement import Accuracy, Build, Environment, Measurement
from ..records.store import UNKNOWN, RecordKey, unpack
from ..worker.digests import digest
from .trial import Stop, Trial

RECORD = "record it on the board with --jetson-update"


class ReplayedTrial(Trial):
    _partly = False  # the outputs had to be scored again, and not all were kept

    @functools.cached_property
    def _found(self) -> tuple[RecordKey, Measurement | None] | JetsonError:
        device = self.bench.device
        assert device.recordings is not None
        try:
            for mode in device.modes or (UNKNOWN,):
                place = RecordKey(device.folder, mode, self.suite.name, self.variant.id)
                recording = device.recordings.read(place)
                if recording:
                    break
        except JetsonError as error:
            return error
        return place, recording

    @property
    def known(self) -> Measurement | None:
        return None if isinstance(self._found, JetsonError) else self._found[1]

    @functools.cached_property
    def place(self) -> RecordKey:
        if isinstance(self._found, JetsonError):
            raise self._found
        return self._found[0]

    @functools.cached_property
    def environment(self) -> Environment:  # type: ignore[override]
        modes = self.bench.device.modes
        return (
            self.known.environment if self.known else Environment(self.bench.device.module, modes[0] if modes else None)
        )

    @functools.cached_property
    def _stale(self) -> list[str]:
        recording = self.recording
        if recording.source == "imported":
            return []
        now = self.prints.options(self.variant, self.settings)
        options = [key for key in {**recording.options, **now} if now.get(key) != recording.options.get(key)]
        return self.prints.differences(self.variant, self.settings, recording.fingerprint) + options

    @property
    def recording(self) -> Measurement:
        assert self.known is not None
        return self.known

    def source(self, check: str) -> str:
        return "imported" if self.known and self.known.source == "imported" else "replayed"

    def admit(self) -> None:
        if isinstance(self._found, JetsonError):
            raise self._found
        if not self.known:
            reason = self.impossible(None)
            if reason:
                raise Stop(Verdict("skipped", reason, ("matrix",)))
            raise Stop(
                Verdict("unchecked", f"no recording on {self.bench.device.folder}; {RECORD}", kind="no recording")
            )
        if self._stale:
            headline = (
                f"stale: {', '.join(self._stale)} changed since the recording; {RECORD}, or check it with --device=cpu"
            )
            raise Stop(Verdict("unchecked", headline, ("model",), kind="no recording"))

    def _lacks(self, what: str) -> Stop:
        recording = self.recording
        if recording.error:
            self.ended = "its recording ends in an error"
            return Stop(
                Verdict(
                    "failed",
                    f"when it was recorded: {recording.error}",
                    kind="build" if not recording.build else "broken",
                )
            )
        origin = "it was imported from trtexec, and " if recording.source == "imported" else ""
        return Stop(Verdict("unchecked", f"{origin}the recording holds no {what}; {RECORD}"))

    def built(self) -> Measurement:
        build = self.recording.build
        if not build:
            raise self._lacks("build")
        # An older recording lacks DLA's own precisions, but its layers tell them.
        if build.product_precisions is None and self.variant.dla_core is not None:
            build.product_precisions = product_precisions(self.recording.layers, on_dla=True, work={})
        return self.recording

    def timed(self) -> Measurement:
        if not self.recording.timing:
            raise self._lacks("timing")
        return self.recording

    def scored(self) -> Accuracy:
        recorded = self.recording.accuracy
        limits = self.settings.accuracy
        if not recorded:
            raise self._lacks("outputs to check accuracy on")
        labels = self._labels(recorded)
        relabelled = labels is not None and digest(labels) != recorded.labels
        changed = relabelled or scoring_digest(limits) != recorded.scoring
        if not changed and not limits.metrics:
            return recorded
        rescored = self._rescore(recorded, labels)
        if rescored and (changed or rescored.samples == recorded.samples):
            self._partly = rescored.samples < recorded.samples
            self.recording.accuracy = rescored
            return rescored
        if changed:
            raise Stop(
                Verdict(
                    "unchecked",
                    f"the outputs are scored by other rules now, and were too large to keep; {RECORD}",
                    ("accuracy",),
                )
            )
        return recorded

    def _labels(self, recorded: Accuracy) -> list[int] | None:
        """None where the labels or their data are not at hand; the recorded ranks then stand."""
        source = self.settings.accuracy.labels
        if not source or not self.prints.inputs(self.variant, Use.DATA):
            return None
        from ..data.labels import FOLDERS, read_labels

        path = self.suite.file(self.variant.fill(source))
        if source.lower() != FOLDERS and (not path.is_file() or lfs_oid(path)):
            return None
        return read_labels(self.suite, self.variant, source, recorded.total, recorded.samples, None)

    def _rescore(self, recorded: Accuracy, labels: list[int] | None) -> Accuracy | None:
        from ..checks.scoring import Scorer
        from ..records.kept_outputs import play

        store = self.bench.device.recordings
        path = store.tensors_path(self.place, self.recording) if store else None
        if not path or not path.is_file() or lfs_oid(path):
            return None
        scorer = Scorer(self.settings.accuracy, self.variant.precision, recorded.batch, labels, self.bench.metrics())
        for got, expected, unpruned in play(unpack(path)):
            scorer.add(got, expected, min(recorded.batch, recorded.samples - scorer.result.samples), unpruned)
        found = scorer.result
        total = recorded.total * found.samples // max(recorded.samples, 1)
        return replace(found, total=total, random_input=recorded.random_input, fault=recorded.fault)

    def earlier_build(self) -> Build | None:
        return super().earlier_build() if self.bench.options.replay else None  # or the recording is the baseline

    def drift_base(self, accuracy: Accuracy) -> Accuracy | None:
        return super().drift_base(accuracy) if self.bench.options.replay else None

    def accuracy(self) -> Verdict:
        verdict = super().accuracy()
        accuracy = self.recording.accuracy
        assert accuracy is not None
        if verdict.failed:
            verdict.details += [("fault", line) for line in accuracy.fault]
        elif self._partly:
            headline = (
                f"the outputs are scored by other rules now, and only {accuracy.samples} samples were kept; {RECORD}"
            )
            return Verdict("unchecked", headline, ("accuracy",))
        return verdict

    def judge(self, check: str) -> Verdict:
        if check == "search" or (check == "latency" and not self.bench.options.replay):
            why = "a search needs the engine" if check == "search" else "a baseline cannot be slower than itself"
            return Verdict("skipped", f"hardware only: {why}")
        return super().judge(check)

    def latency(self) -> Verdict:
        if self.recording.verdicts.get("timing") == "skipped":
            return Verdict("skipped", f"{self.variant.precision} is not timed on cpu")
        recording = self.timed()
        assert recording.timing is not None
        if not recording.timing.series:
            raise self._lacks("compute time")
        baseline = self.baseline
        if baseline and (baseline.timing, baseline.taken, baseline.origin) == (
            recording.timing,
            recording.taken,
            recording.origin,
        ):
            return Verdict("skipped", "hardware only: this recording is the baseline, and cannot be slower than itself")
        return self.against_baseline(recording)
