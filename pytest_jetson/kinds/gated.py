"""Setting a latency or a command's figure against its baseline: how many rounds that takes, and what comes of it."""

from __future__ import annotations

from typing import Iterable

from ..checks.caveats import caveats, neighbour_notes
from ..checks.comparison import Comparison
from ..checks.conditions import obstacles
from ..checks.latency import judge_against_baseline, key_of
from ..checks.verdict import Verdict, amount, change
from ..records.interference import interference
from ..records.measurement import Measurement, Quantity, Timing
from ..records.run import Outcome, Reason
from ..records.store import mode_folder
from .subject import Subject

LEAST_ROUNDS = 2
ROUNDS_WITHOUT_BASELINE = 4


def wants_more(subject: Subject, timing: Timing, comparisons: Iterable[Comparison | None]) -> bool:
    """Against a baseline: two rounds at least, then more only while something is undecided."""
    taken = len(timing.rounds)
    if taken >= subject.source.settings.latency.rounds:
        return False

    def is_open(comparison: Comparison | None) -> bool:
        if subject.context.options.update or taken < LEAST_ROUNDS:
            return True
        if comparison and not comparison.obstacles:
            return comparison.needs_more_rounds
        return taken < ROUNDS_WITHOUT_BASELINE

    return any(map(is_open, comparisons))


def as_new_baseline(subject: Subject, measurement: Measurement, quantity: Quantity) -> Verdict:
    spoilt = interference(measurement.timing)
    if spoilt:
        return Verdict(Outcome.UNCHECKED, f"inconclusive: {spoilt.what}, so it is no baseline; {spoilt.cure}")
    level = measurement.level(quantity) or 0
    figure = amount(quantity, level)
    baseline = subject.baseline
    before = baseline.level(quantity) if baseline and not obstacles(baseline, measurement) else None
    if before:
        figure += f" {change(level / before)}"
    headline = f"{'measured' if quantity.name else 'timed'} for a new baseline: {figure}"
    verdict = Verdict(Outcome.PASSED, headline, figure=figure, reason=Reason.NEW_BASELINE)
    verdict.advice = neighbour_notes(measurement)
    return verdict


def _without_baseline(subject: Subject, measurement: Measurement, quantity: Quantity) -> Verdict:
    median = amount(quantity, measurement.level(quantity) or 0)
    lack = f"the baseline holds no {quantity.name or 'compute time'}" if subject.baseline else "no baseline"
    mend = "--jetson-update" if subject.live else "pytest-jetson accept"
    details = [("median", median), *(("note", note) for note in caveats(measurement))]
    headline = f"{lack}; record one with {mend}"
    elsewhere = None if subject.baseline else subject.context.whereabouts.of(subject.source.key, measurement)
    if elsewhere:
        headline += f". {elsewhere}"
    return Verdict(Outcome.UNCHECKED, headline, key_of(quantity), details, median, reason=Reason.NO_BASELINE)


def against_baseline(
    subject: Subject, measurement: Measurement, quantity: Quantity, comparison: Comparison | None, remark: str
) -> Verdict:
    if not comparison:
        return _without_baseline(subject, measurement, quantity)
    baseline = comparison.old
    if (baseline.timing, baseline.taken, baseline.origin) == (
        measurement.timing,
        measurement.taken,
        measurement.origin,
    ):
        return Verdict(
            Outcome.SKIPPED, "hardware only: this recording is the baseline, and cannot be slower than itself"
        )
    verdict = judge_against_baseline(comparison, remark)
    if verdict.reason is Reason.NOT_COMPARABLE:
        anyway = f"compare anyway with --jetson-against={mode_folder(baseline.environment.power_mode)}"
        verdict.details.append(("to mend", f"restore the board's state, {anyway}, or record with --jetson-update"))
        return verdict
    verdict.figures[f"baseline_{quantity.name or 'median_ms'}"] = baseline.level(quantity) or 0
    if verdict.failed:
        verdict.details += subject.reproduce()
    return verdict
