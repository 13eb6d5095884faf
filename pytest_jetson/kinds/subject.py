"""The subject of a test: one variant, with its source, its baseline, and what its earlier tests left behind."""

from __future__ import annotations

import contextlib
import functools
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Iterator, Sequence, cast

from ..checks.comparison import CPU_TOLERANCE, DEFAULT_TOLERANCE
from ..checks.refusals import cure_for
from ..checks.regression import Earlier
from ..checks.verdict import Details, Verdict
from ..errors import JetsonError
from ..files import describe_os_error, shown
from ..machines.child import ChildError
from ..measure.context import Context
from ..measure.recorded import RecordedSource
from ..measure.source import NoData, Plan, Source, Unavailable, Unrecorded
from ..records.baselines import find_baseline
from ..records.measurement import TIMING, Measurement, Standing
from ..records.record_files import Damaged, NewerFormat
from ..records.run import Outcome, Reason
from ..records.store import mode_folder
from ..suite.matrix import Variant
from ..suite.members import Named
from ..suite.suite import Suite
from ..worker.protocol import Fault

if TYPE_CHECKING:
    from ..measure.live import LiveSource

ROUNDS_FOR_A_LIMIT = 3
_CRASHES = (Fault.DIED, Fault.TIMED_OUT, Fault.LOST)
_REFUSALS = (None, Fault.REFUSED, Fault.UNLOADABLE)


def disk_failure(error: OSError) -> Verdict:
    return Verdict(Outcome.FAILED, describe_os_error(error), reason=Reason.DISK)


def without_data(error: NoData) -> Verdict:
    if not isinstance(error, Unavailable):
        return Verdict(Outcome.SKIPPED, str(error), error.key)
    reason = Reason.NO_RECORDING if isinstance(error, Unrecorded) else None
    return Verdict(Outcome.UNCHECKED, str(error), error.key, reason=reason)


class Subject:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.context = source.context
        self.suite = source.suite
        self.variant = source.variant
        self.ended: str | None = None  # why its later tests skip
        self.judged: set[str] = set()  # the kinds of test that it has been through
        self.unasked: set[str] = set()  # those that an update did not select, and runs only to have a whole baseline
        self.is_confirmed = False  # a command's rounds were taken anew, since a figure was worse
        self.is_staged = False  # its engine has been set aside for the export
        self._has_kept_baseline = False
        self.is_ours = False  # this process judges it, and does more than run it for a hand-written test

    @property
    def live(self) -> LiveSource | None:
        return cast("LiveSource", self.source) if self.context.live else None

    @functools.cached_property
    def baseline(self) -> Measurement | None:
        context = self.context
        if not context.has_own_baselines:
            return None
        try:
            return find_baseline(context.baselines, self.source.key, context.baseline_modes, context.against)
        except Damaged as error:
            if context.options.update and not isinstance(error, NewerFormat):
                return None  # an update is how a damaged baseline is mended
            raise

    def accepts(self, check: str) -> bool:
        """Whether what that test finds is to become the baseline, and is not to be judged against it."""
        return self.context.options.update and check not in self.unasked

    def baseline_to_keep(self, check: str) -> Measurement | None:
        """The baseline that it must not drift from. An update is how drift is accepted."""
        return None if self.accepts(check) else self.baseline

    @property
    def replaces_a_baseline(self) -> bool:
        """Under an update. One of another power mode stays as it is."""
        baseline = self.baseline
        return baseline is not None and mode_folder(baseline.environment.power_mode) == self.source.key.mode

    def earlier(self) -> Iterator[Earlier]:
        """The baselines that its scores can be set against, the best first."""
        if not self.context.has_own_baselines:
            return
        if self.baseline:
            yield Earlier(self.baseline, is_own=True)
        for other in self.context.other_baselines.like(self.source.key):
            yield Earlier(other, is_own=False)

    @property
    def tolerance(self) -> float:
        given = self.source.settings.latency.tolerance
        if given is not None:
            return given
        return CPU_TOLERANCE if self.variant.is_emulated else DEFAULT_TOLERANCE

    def timed_for_a_limit(self) -> Measurement:
        """With several builds, the timing of the first."""
        latency = self.source.settings.latency
        builds = 1 if self.variant.is_emulated else latency.builds
        count = latency.rounds
        if not self.context.options.update:
            count = min(count, ROUNDS_FOR_A_LIMIT * builds)
        return self.source.timing(Plan(lambda timing: len(timing.rounds) < count, self.tolerance)).of_first_build()

    def _enter(self) -> Verdict | None:
        """The verdict of a variant that takes no part."""
        if self.ended:
            return Verdict(Outcome.SKIPPED, self.ended, reason=Reason.ENDED)
        skip = self.source.settings.skip
        if skip:
            return Verdict(Outcome.SKIPPED, skip, ("skip",))
        try:
            self.source.admit()
        except NoData as error:
            if not (self.live and self.baseline):
                raise
            mend = 'if that is expected, write skip = "reason" in an [[override]]'
            raise JetsonError(f"has a baseline, but can no longer run: {error}; {mend}", ("matrix", "target")) from None
        return None

    def _guarded(self, action: Callable[[], Verdict | None], spoils: bool) -> Verdict | None:
        try:
            return self._enter() or action()
        except NoData as error:
            return without_data(error)
        except JetsonError as error:
            return self._failure(error, spoils)
        except OSError as error:
            return disk_failure(error)

    def attempt(self, action: Callable[[], Verdict], spoils: bool = True) -> Verdict:
        """The action's verdict, or that of whatever stopped it. What was measured meanwhile is saved.

        With `spoils`, an error makes the measurement unfit to be a baseline.
        """
        verdict = self._guarded(action, spoils)
        assert verdict is not None
        return self.saved(verdict)

    def obstacle_to(self, step: Callable[[], object], spoils: bool = True) -> Verdict | None:
        """Take one step of a larger test, and save nothing. Returns the verdict that stops that test, if any does."""

        def action() -> None:
            step()

        return self._guarded(action, spoils)

    def _has_built_before(self) -> bool:
        try:
            return bool(self.baseline and self.baseline.build)
        except JetsonError:
            return True

    def _failure(self, error: JetsonError, spoils: bool) -> Verdict:
        verdict = Verdict(Outcome.FAILED, str(error), error.key, reason=Reason.BROKEN)
        if isinstance(error, Damaged):
            return verdict
        cure = cure_for(str(error), self.variant.precision)
        if cure:
            verdict.details.append(("to mend", cure))
        fault = error.fault if isinstance(error, ChildError) else None
        if fault is Fault.REFUSED and error.key == ("build", "engine"):
            verdict.details += self._where_it_loaded()
        live = self.live
        if live and isinstance(error, ChildError) and fault is Fault.LOST:
            live.machine.lost()
            if error.detail:
                verdict.details.append(("ssh", error.detail))
        if live and not live.has_answered:
            self.ended = "its board cannot be reached"
            return verdict
        known = self.source.known
        is_built = bool(known and known.build)
        if fault in _CRASHES or (not is_built and (live or fault)):
            first_line = str(error).partition("\n")[0]
            self.ended = f"it failed in an earlier test: {first_line[:120]}"
            if not is_built and fault in _REFUSALS and not self._has_built_before():
                verdict.reason = Reason.NO_ENGINE
        if live and fault:
            verdict.details += self.log_details() + self.reproduce()[:1]
        if live and spoils:
            with contextlib.suppress(JetsonError):  # its settings may be what is wrong
                if not live.measurement.error:
                    live.measurement.error = self.context.scrub(str(error))
                    live.measurement.fault = fault
        return verdict

    def _where_it_loaded(self) -> Details:
        """Of the user's engine, which need not tell what built it."""
        with contextlib.suppress(JetsonError):  # the baseline is damaged
            source = self.source
            before = self.baseline
            checksum = source.prints.file(self.variant.fill(source.settings.build.engine or ""))
            if before and checksum and before.fingerprint.get("engine") == checksum:
                then = f"TensorRT {before.environment.tensorrt}"
                return [("baseline", f"this very file ran with {then}, and this is {source.environment.tensorrt}")]
        return []

    def log_details(self) -> Details:
        live = self.live
        for log in (live.log, self.context.workspace.log) if live else ():
            if log and log.is_file() and log.stat().st_size:
                return [("log", shown(log))]
        return []

    def _keep_baseline(self) -> None:
        """In the run, so that what it was judged against is known after the baselines have changed."""
        if self._has_kept_baseline:
            return
        with contextlib.suppress(Damaged):  # the tests that need it say what is wrong with it
            if self.baseline:
                self.context.run.keep_baseline(self.source.key, self.baseline)
        self._has_kept_baseline = True

    def save(self) -> Verdict | None:
        """Write what is known into the run. Returns the failure to do so."""
        live = self.live
        if not (live and live.known) or live.guest_of:
            return None
        # A hand-written test may run in another process than the suite's own, whose measurement is fuller.
        if not self.is_ours and self.context.run.path(live.key).exists():
            return None
        if live.known.timing:
            live.known.verdicts[TIMING] = Standing.DONE
        elif not live.can_be_timed:
            live.known.verdicts[TIMING] = Standing.SKIPPED
        try:
            self._keep_baseline()
            self.context.run.write(live.key, live.known, live.kept_outputs)
        except JetsonError as error:
            return Verdict(Outcome.FAILED, str(error), reason=Reason.DISK)
        live.kept_outputs = None
        return None

    def saved(self, verdict: Verdict) -> Verdict:
        """If saving fails, so does a test that has not failed already."""
        failure = self.save()
        return failure if failure and not verdict.failed else verdict

    @property
    def engine_checksum(self) -> str:
        """Empty where it is unknown."""
        known = self.source.known
        return (known and known.build and known.build.engine_sha256) or ""

    def reproduce(self) -> Details:
        """The same engine under NVIDIA's own tools."""
        known = self.source.known
        if not (known and known.trtexec):
            return []
        paths = self.source.paths()
        words = ["trtexec"]
        for option in known.trtexec:
            flag, sign, value = option.partition("=")
            words.append(flag + sign + paths.get(value, value))
        command = shlex.join(words)
        return [("trtexec", command), ("profile", f"nsys profile -t cuda,nvtx -o {self.variant.id} {command}")]


class Subjects:
    """A session's subjects, each made when it is first asked for."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._made: dict[tuple[Suite, Variant, Suite | None], Subject] = {}

    def of(self, suite: Suite, variant: Variant, guest_of: Suite | None = None) -> Subject:
        key = (suite, variant, guest_of)
        if key not in self._made:
            source: Source
            if self.context.live:
                from ..measure.live import LiveSource  # it imports numpy, which a replay does without
                from ..measure.live_command import LiveCommand

                source = (LiveCommand if suite.document.command else LiveSource)(self.context, suite, variant, guest_of)
            else:
                source = RecordedSource(self.context, suite, variant, guest_of)
            self._made[key] = Subject(source)
        return self._made[key]

    def named(self, member: Named, by: Suite) -> Subject:
        return self.of(member.suite, member.variant, by if member.is_guest else None)


@dataclass(frozen=True)
class Case:
    """One test of a kind that does not have a test per variant."""

    label: str | None  # what its id has in brackets
    judge: Callable[[Subjects], Verdict]
    variants: Sequence[Variant] = ()  # all of its own suite's that it measures
    about: Variant | None = None  # the one that its marker and its messages name
    guests: Sequence[Named] = ()  # those of other suites
