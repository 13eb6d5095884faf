"""The `latency` test: no slower than the baseline, beyond the tolerance and the noise."""

from __future__ import annotations

from dataclasses import replace

from ..checks.comparison import Comparison, compare_latency
from ..checks.explain import engine_notes
from ..checks.outcome import standing
from ..checks.stage_shares import tell_shares
from ..checks.verdict import Verdict
from ..kind_table import KINDS
from ..measure.context import Context
from ..measure.recorded import RECORD
from ..measure.source import Plan, Unrecorded
from ..records.measurement import TIME, Measurement, Standing, Timing
from ..records.run import Outcome, Reason
from . import gated
from .subject import Subject
from .tests import judge_variant


def why_not_replayed(context: Context) -> str | None:
    return None if context.has_own_baselines else "a baseline cannot be slower than itself"


def _compared(subject: Subject, measurement: Measurement) -> Comparison | None:
    baseline = subject.baseline
    if not (baseline and baseline.typical("median_ms")):
        return None
    tail_tolerance = subject.source.settings.latency.tail_tolerance
    return compare_latency(baseline, measurement, subject.tolerance, bool(subject.context.against), tail_tolerance)


def _timed(subject: Subject) -> Measurement:
    def wants_more(timing: Timing) -> bool:
        known = subject.source.known
        return gated.wants_more(subject, timing, [_compared(subject, known) if known else None])

    measurement = subject.source.timing(Plan(wants_more, subject.tolerance))
    if not measurement.typical("median_ms"):
        raise Unrecorded(f"the recording holds no compute time; {RECORD}")
    return measurement


def _against_baseline(subject: Subject, measurement: Measurement, remark: str = "") -> Verdict:
    return gated.against_baseline(subject, measurement, TIME, _compared(subject, measurement), remark)


def _confirmed(subject: Subject, slow: Verdict) -> Verdict:
    """The builder picks kernels by timing them, so one build can be unlucky. On a CPU, a busy moment passes."""
    live = subject.live
    assert live is not None
    if not live.can_rebuild:
        live.forget_timing()
        return _against_baseline(subject, _timed(subject))
    live.rebuild()
    measurement = _timed(subject)
    verdict = _against_baseline(subject, measurement, "confirmed by a rebuild")
    if not verdict.failed:
        verdict = _against_baseline(subject, measurement, "after a rebuild")
    # What was said of the first engine must hold for this one too.
    for kind in KINDS:
        if kind.guards_baseline and (kind.name in subject.judged or kind.is_the_build):
            again = judge_variant(kind, subject)
            is_excused = standing(again, live.xfail(kind.name)) is Standing.XFAILED
            if again.failed and not is_excused and not verdict.failed:
                headline = f"was slower ({slow.figure}), and its rebuild fails {kind.name}: {again.headline}"
                verdict = replace(again, headline=headline, figures={})
    if verdict.outcome is Outcome.PASSED:
        verdict.advice.append(f"a first build was slower ({slow.figure}), and a rebuild did not confirm it")
    return verdict


def judge(subject: Subject) -> Verdict:
    measurement = _timed(subject)
    if subject.accepts("latency"):
        verdict = gated.as_new_baseline(subject, measurement, TIME)
    else:
        verdict = _against_baseline(subject, measurement)
    if subject.live and verdict.reason is Reason.SLOWER:
        verdict = _confirmed(subject, verdict)
    if subject.baseline and not verdict.failed:
        verdict.note_changes(engine_notes(subject.baseline.build, measurement.build))
    tell_shares(verdict, measurement)
    if measurement.timing:
        verdict.figures = {**measurement.timing.figures(), **verdict.figures}
    return verdict
