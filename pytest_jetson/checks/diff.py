"""Any two measurements against each other, however little they hold."""

from __future__ import annotations

from statistics import median
from typing import Iterator

from ..records.measurement import Measurement
from .explain import board_changes, explain, has_profile
from .gate import judge_latency
from .latency import figures
from .verdict import Verdict, change, percent


def _series(measurement: Measurement) -> Iterator[tuple[str, list[list[float]]]]:
    """What can stand for the compute time, the best first."""
    rounds = measurement.timing.rounds if measurement.timing else []
    yield "median", measurement.timing.series if measurement.timing else []
    yield "latency", [[one.latency_ms] for one in rounds if one.latency_ms]
    yield "profile", [[sum(layer.ms or 0 for layer in measurement.layers)]] if has_profile(measurement) else []
    yield "1 / qps", [[1000 / one.qps] for one in rounds if one.qps]


def judge_diff(old: Measurement, new: Measurement, tolerance: float) -> Verdict:
    if new.error and not old.error:
        return Verdict("failed", f"no longer runs: {new.error.splitlines()[0]}", details=explain(old, new, False))
    broke = [
        check
        for check, was in old.verdicts.items()
        if was == "passed" and new.verdicts.get(check) in ("failed", "drifted")
    ]
    common = next(((name, a, b) for (name, a), (_, b) in zip(_series(old), _series(new)) if a and b), None)
    if common is None:
        verdict = Verdict(
            "unchecked",
            "the two have no timing in common",
            details=explain(old, new, False),
            kind="" if broke else "nothing",
        )
    else:
        name, before, after = common
        found = judge_latency(before, after, tolerance)
        then, now = (_typical(series) for series in (before, after))
        slower = found.status == "regressed"
        headline = {
            "regressed": f"{found.ratio - 1:.1%} slower",
            "improved": f"no regression: {1 - found.ratio:.1%} faster",
            "ok": f"no regression: {change(found.ratio)}",
            "inconclusive": f"inconclusive: {change(found.ratio)} is too close to the noise",
        }[found.status] + f" (tolerance {percent(tolerance)})"
        if board_changes(old.environment, new.environment):
            headline = f"not comparable: {change(found.ratio)}, on another board, or one in another state"
        details = [(name, figures(found, then, now, (len(before), len(after)))), *explain(old, new, slower)]
        outcome = "failed" if slower else "unchecked" if found.status == "inconclusive" else "passed"
        verdict = Verdict(outcome, headline, details=details)
    if broke:
        verdict.outcome = "failed"
        verdict.headline = f"now fails its {' and '.join(broke)} test; {verdict.headline}"
    verdict.details += [("note", note) for note in dict.fromkeys(old.notes + new.notes)]
    return verdict


def _typical(series: list[list[float]]) -> float:
    return median(map(median, series))
