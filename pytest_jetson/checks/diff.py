"""Any two measurements against each other, however little they hold."""

from __future__ import annotations

from dataclasses import dataclass

from ..records.measurement import Measurement, Standing
from ..records.run import Outcome
from .comparison import Comparison, compare_all
from .explain import explain
from .latency import judge_comparison
from .new_model import clear_losses, scores_beside, side_by_side
from .regression import Earlier
from .shared_samples import changed_preparation
from .verdict import Verdict


@dataclass
class Diff:
    verdict: Verdict
    is_worse: bool  # it is slower, for whatever cause, or newly fails
    is_empty: bool = False  # nothing could be compared


def _newly_failed(old: Measurement, new: Measurement) -> list[str]:
    passed = [check for check, standing in old.verdicts.items() if standing is Standing.PASSED]
    return [check for check in passed if new.verdicts.get(check) in (Standing.FAILED, Standing.DRIFTED)]


def _judge_each(comparisons: list[Comparison]) -> Verdict:
    """The worst verdict, with the figures of all."""
    verdicts = list(map(judge_comparison, comparisons))
    if not comparisons[0].new.is_of_a_command:
        return verdicts[0]
    for verdict, comparison in zip(verdicts, comparisons):
        verdict.headline = f"{comparison.compute.title}: {verdict.headline}"
        verdict.details[0] = (comparison.compute.title, verdict.details[0][1])
    worst = min(verdicts, key=lambda verdict: (not verdict.failed, verdict.outcome is Outcome.PASSED))
    worst.details[:1] = [verdict.details[0] for verdict in verdicts]
    return worst


def judge_diff(old: Measurement, new: Measurement, tolerance: float | None = None) -> Diff:
    """By the tolerances that `new` was judged with, unless one is given."""
    if new.error and not old.error:
        headline = f"no longer runs: {new.error.splitlines()[0]}"
        return Diff(Verdict(Outcome.FAILED, headline, details=explain(old, new)), is_worse=True)
    comparisons = compare_all(old, new, tolerance)
    if comparisons:
        diff = Diff(_judge_each(comparisons), any(each.is_slower for each in comparisons))
    elif old.executions and new.executions:
        diff = Diff(Verdict(Outcome.UNCHECKED, "no figure is compared", details=explain(old, new)), is_worse=False)
    else:
        verdict = Verdict(Outcome.UNCHECKED, "the two have no timing in common", details=explain(old, new))
        diff = Diff(verdict, is_worse=False, is_empty=True)
    earlier = Earlier(old, is_own=True)
    scores = scores_beside(earlier, new)
    diff.verdict.details += (side_by_side(earlier, new) or scores).items()
    diff.verdict.details += [("changed", change) for change in changed_preparation(new, old)]
    diff.is_empty &= not scores
    for loss in clear_losses(old, new)[:1]:
        diff.verdict.headline = f"{loss}; in latency, {diff.verdict.headline}"
    failed = _newly_failed(old, new)
    if failed:
        diff = Diff(diff.verdict, is_worse=True)
        diff.verdict.outcome = Outcome.FAILED
        diff.verdict.headline = f"now fails its {' and '.join(failed)} test; {diff.verdict.headline}"
    diff.verdict.details += [("note", note) for note in dict.fromkeys(old.notes + new.notes)]
    return diff
