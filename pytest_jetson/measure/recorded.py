"""A variant's numbers from its recording, as long as that is still of what the suite describes."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Sequence

from ..errors import JetsonError
from ..machines.child import ChildError
from ..metrics.limits import scoring_digest
from ..records.accuracy import Accuracy
from ..records.baselines import read_own
from ..records.engine_facts import product_precisions
from ..records.identity import EVERYTHING, Difference, Identified, differences, spoiling
from ..records.measurement import TIMING, Environment, Measurement, Standing, Timing
from ..records.run import Origin
from ..records.store import UNKNOWN, RecordKey, Store
from ..suite.keys import Affects
from ..worker.protocol import Fault
from .scoring import has_decoders, scores_that_hold
from .source import Impossible, Plan, Source, Unrecorded

RECORD = "record it on the board with --jetson-update"


def stale(changes: Sequence[Difference], of: str = "", runs_on_cpu: bool = True) -> Unrecorded:
    names = ", ".join(change.name for change in changes)
    mend = f"{RECORD}, or check it with --device=cpu" if runs_on_cpu else RECORD
    return Unrecorded(f"stale: {names}{of} changed since the recording; {mend}", ("model",))


class RecordedSource(Source):
    @property
    def _store(self) -> Store:
        assert self.context.device.recordings is not None
        return self.context.device.recordings

    @functools.cached_property
    def _found(self) -> tuple[RecordKey, Measurement | None] | JetsonError:
        device = self.context.device
        try:
            for mode in device.modes or (UNKNOWN,):
                key = RecordKey(device.folder, mode, self.suite.name, self.variant.id)
                recording = read_own(self._store, key)
                if recording:
                    break
        except JetsonError as error:
            return error
        return key, recording

    @property
    def known(self) -> Measurement | None:
        return None if isinstance(self._found, JetsonError) else self._found[1]

    @property
    def key(self) -> RecordKey:
        if isinstance(self._found, JetsonError):
            raise self._found
        return self._found[0]

    @property
    def environment(self) -> Environment:
        if self.known:
            return self.known.environment
        return Environment(self.context.device.module, next(iter(self.context.device.modes), None))

    def origin(self, is_timed: bool) -> Origin:
        if self.known and self.known.source is Origin.IMPORTED:
            return Origin.IMPORTED
        return Origin.REPLAYED

    def changes_since(self, recorded: Identified, timing: Timing | None) -> list[Difference]:
        if not recorded.fingerprint:
            return [Difference("its fingerprint", None, None, EVERYTHING)]
        now = self.identity(recorded.fingerprint)
        found = differences(recorded, now)
        # Without `declared`, only the method tells. Its "off" does not, since a capture may have failed.
        used_a_graph = timing is not None and timing.method.get("CUDA graph") == "on"
        if recorded.declared is None and used_a_graph and not self.settings.latency.cuda_graph:
            found.append(Difference("cuda_graph", "True", None, Affects.TIMING))
        return found

    @functools.cached_property
    def _changes(self) -> list[Difference]:
        recording = self.known
        if not recording or recording.source is Origin.IMPORTED:
            return []
        found = self.changes_since(recording, recording.timing)
        names_data = any(spec.has_data for spec in self.suite.document.inputs.values())
        if not found and recording.accuracy and recording.accuracy.random_input and names_data:
            return [Difference("inputs", None, None, Affects.SCORES)]
        return found

    @property
    def is_stale(self) -> bool:
        try:
            return bool(self._changes)
        except JetsonError:
            return True

    def _recording(self, needed: Affects) -> Measurement:
        if isinstance(self._found, JetsonError):
            raise self._found
        if not self.known:
            impossible = self.why_impossible(None)
            if impossible:
                raise Impossible(impossible, ("matrix",))
            raise Unrecorded(f"no recording on {self.context.prefix or self.context.device.folder}; {RECORD}")
        changes = spoiling(self._changes, needed)
        if changes:
            document = self.suite.document
            raise stale(changes, runs_on_cpu=not (document.model.is_an_engine_alone or document.command))
        return self.known

    def admit(self) -> None:
        if not self.guest_of:
            self._recording(Affects.ENGINE)
            return
        impossible = self.why_impossible(None)  # its group's recording is all that a guest needs
        if impossible:
            raise Impossible(impossible, ("matrix",))

    def _lacking(self, recording: Measurement, what: str) -> Exception:
        if recording.error:
            return ChildError(f"when it was recorded: {recording.error}", recording.fault or Fault.REFUSED)
        origin = "it was imported from trtexec, and " if recording.source is Origin.IMPORTED else ""
        return Unrecorded(f"{origin}the recording holds no {what}; {RECORD}")

    def build(self) -> Measurement:
        recording = self._recording(Affects.ENGINE)
        if not recording.build:
            raise self._lacking(recording, "build")
        # An older recording lacks DLA's own precisions, but its layers tell them.
        if recording.build.product_precisions is None and self.variant.dla_core is not None:
            recording.build.product_precisions = product_precisions(recording.layers, on_dla=True, work={})
        return recording

    def timing(self, plan: Plan) -> Measurement:
        recording = self._recording(Affects.TIMING)
        if recording.timing:
            return recording
        if recording.verdicts.get(TIMING) is Standing.SKIPPED:
            raise Impossible(f"{self.variant.precision} is not timed on cpu")
        raise self._lacking(recording, "timing")

    def startup(self) -> Measurement:
        recording = self._recording(Affects.ENGINE)
        if recording.startup:
            return recording
        if recording.verdicts.get(TIMING) is Standing.SKIPPED:
            raise Impossible(f"{self.variant.precision} is not timed on cpu")
        raise self._lacking(recording, "figures of a start")

    def accuracy(self) -> Accuracy:
        recording = self._recording(Affects.SCORES)
        recorded = recording.accuracy
        if not recorded:
            raise self._lacking(recording, "outputs to check accuracy on")
        limits = self.settings.accuracy
        reads_more_than_the_suite = limits.labels or limits.metrics or has_decoders(self)
        if scoring_digest(limits) == recorded.scoring and not reads_more_than_the_suite:
            return self._with_scores(recorded, recorded)
        return self._by_todays_rules(must=False)

    def _with_scores(self, figures: Accuracy, recorded: Accuracy) -> Accuracy:
        """Those by label follow from the ranks among the figures."""
        if not recorded.scores:
            return figures
        return replace(figures, scores=scores_that_hold(self, recorded, figures.labels == recorded.labels))

    def rescored(self) -> Accuracy:
        return self._by_todays_rules(must=True)

    def _by_todays_rules(self, must: bool) -> Accuracy:
        from .rescoring import Rescoring  # it imports numpy, which most replays do without

        recording = self._recording(Affects.SCORES)
        accuracy = Rescoring(self, self._store, recording).accuracy(must)
        if accuracy is None:
            raise Unrecorded(f"the outputs are scored by other rules now, and were not kept; {RECORD}", ("accuracy",))
        assert recording.accuracy is not None
        return self._with_scores(accuracy, recording.accuracy)
