"""The `figure` tests: a number that a command prints, against its limits and its baseline."""

from __future__ import annotations

from ..checks.comparison import Comparison, compare_figure
from ..checks.limits import limits_in
from ..checks.program import first_absence, judge_limits
from ..checks.verdict import Verdict, amount
from ..kind_table import check_name
from ..measure.source import Plan
from ..records.measurement import Measurement, Quantity
from ..records.run import Outcome, Reason
from . import gated
from .run import circumstances, spoilt_by
from .subject import Subject


def _compared(subject: Subject, measurement: Measurement, quantity: Quantity) -> Comparison | None:
    baseline = subject.baseline
    return compare_figure(baseline, measurement, quantity, bool(subject.context.against)) if baseline else None


def _comparisons(subject: Subject) -> dict[str, Comparison | None]:
    """Of each figure that the program has not failed to give."""
    known = subject.source.known
    assert known is not None
    missing = {name for run in known.executions for name in run.missing}
    quantities = subject.source.quantities.items()
    return {name: _compared(subject, known, quantity) for name, quantity in quantities if name not in missing}


def _settled(subject: Subject) -> Measurement:
    """The figures share their rounds, so all those are taken before any figure is judged."""
    plan = Plan(lambda timing: gated.wants_more(subject, timing, _comparisons(subject).values()), subject.tolerance)
    measurement = subject.source.timing(plan)
    is_worse = any(
        each and each.is_slower and not (each.obstacles or each.interference)
        for name, each in _comparisons(subject).items()
        if not subject.accepts(check_name("figure", name))
    )
    is_broken = any(run.is_broken for run in measurement.executions)
    if subject.live and is_worse and not (subject.is_confirmed or is_broken):
        subject.is_confirmed = True
        subject.live.forget_timing()
        return subject.source.timing(plan)
    return measurement


def _lowest(measurement: Measurement, quantity: Quantity) -> float:
    return min(map(min, measurement.series(quantity)), default=0)


def _against_baseline(subject: Subject, measurement: Measurement, quantity: Quantity) -> Verdict:
    if not subject.context.has_own_baselines:
        return Verdict(Outcome.SKIPPED, "hardware only: a baseline cannot be worse than itself")
    baseline = subject.baseline_to_keep(check_name("figure", quantity.name))
    lowest = _lowest(measurement, quantity)
    if lowest < 0 and baseline and baseline.series(quantity) and _lowest(baseline, quantity) >= 0:
        headline = f"it was {amount(quantity, lowest)}, while its baseline is never below zero"
        return Verdict(Outcome.FAILED, headline, ("figures", quantity.name), circumstances(subject, measurement))
    if lowest < 0 or (baseline and _lowest(baseline, quantity) < 0):
        mend = "remove better and tolerance, and write min or max"
        return Verdict(Outcome.UNCHECKED, f"a tolerance is for figures from 0 on; {mend}", ("figures", quantity.name))
    if subject.accepts(check_name("figure", quantity.name)):
        return gated.as_new_baseline(subject, measurement, quantity)
    comparison = _compared(subject, measurement, quantity)
    remark = "confirmed by new rounds" if subject.is_confirmed and comparison and comparison.is_slower else ""
    verdict = gated.against_baseline(subject, measurement, quantity, comparison, remark)
    if verdict.failed:
        verdict.details += subject.log_details()
    return verdict


def _judged(subject: Subject, measurement: Measurement, quantity: Quantity) -> Verdict:
    figure = subject.source.settings.figures[quantity.name]
    verdict = first_absence(measurement, quantity.name, figure) or judge_limits(measurement, quantity, figure)
    if verdict.failed:
        verdict.details += circumstances(subject, measurement)
    if verdict.outcome is not Outcome.PASSED or not quantity.better:
        return verdict
    compared = _against_baseline(subject, measurement, quantity)
    if not figure.has_limits:
        return compared
    if compared.reason is Reason.NO_BASELINE and quantity.tolerance is None:
        verdict.advice.append(compared.headline)
        return verdict
    if compared.outcome is Outcome.SKIPPED:
        return verdict
    compared.details.append(("limits", verdict.headline))
    return compared


def judge(subject: Subject, name: str) -> Verdict:
    measurement = _settled(subject)
    quantity = subject.source.quantities[name]
    verdict = spoilt_by(subject, measurement) or _judged(subject, measurement, quantity)
    level = measurement.level(quantity)
    verdict.limits += limits_in(subject.source.settings.figures[name])
    if level is not None and verdict.reason is not Reason.BROKEN:
        verdict.figures = {name: level, **verdict.figures}
    return verdict
