"""One measurement's latency against another's. Tests, `diff` and reports all compare here."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import median
from typing import Iterator, List

from ..records.measurement import Measurement
from ..records.run import Origin, Outcome, Reason
from .conditions import Shift, listed, obstacles, slight_cap_notes
from .explain import explain, has_profile
from .gate import LONE_ROUND_ALLOWANCE, LatencyVerdict, Status, judge_latency
from .verdict import Verdict, change, counted, ms, percent

KEY = ("latency", "tolerance")
DEFAULT_TOLERANCE = 0.05
CPU_TOLERANCE = 0.4  # a shared CPU drifts by 10% and more between minutes
Series = List[List[float]]


def _series(measurement: Measurement) -> Iterator[tuple[str, Series]]:
    """What can stand for the compute time, the best first."""
    rounds = measurement.timing.rounds if measurement.timing else []
    yield "median", measurement.timing.series if measurement.timing else []
    yield "latency", [[one.latency_ms] for one in rounds if one.latency_ms]
    yield "profile", [[sum(layer.ms or 0 for layer in measurement.layers)]] if has_profile(measurement) else []
    yield "1 / qps", [[1000 / one.qps] for one in rounds if one.qps]


@dataclass
class Comparison:
    old: Measurement
    new: Measurement
    tolerance: float
    basis: str  # the figure that was compared
    before: Series
    after: Series
    gate: LatencyVerdict
    obstacles: list[Shift]  # why the ratio says nothing of the engine

    @property
    def is_slower(self) -> bool:
        """For whatever cause."""
        return self.gate.status is Status.REGRESSED


def compare_latency(old: Measurement, new: Measurement, tolerance: float, anyway: bool = False) -> Comparison | None:
    """None if the two have no timing in common. `anyway` overlooks the state of their boards."""
    for (basis, before), (_, after) in zip(_series(old), _series(new)):
        if before and after:
            gate = judge_latency(before, after, tolerance)
            return Comparison(old, new, tolerance, basis, before, after, gate, [] if anyway else obstacles(old, new))
    return None


def _typical(series: Series) -> float:
    return median(map(median, series))


def _figures(comparison: Comparison, remark: str) -> str:
    low, high = comparison.gate.interval
    rounds = counted(len(comparison.after), "round")
    if 1 in (len(comparison.before), len(comparison.after)):
        rounds += f", with {percent(LONE_ROUND_ALLOWANCE)} allowed for the noise of a lone round"
    inner = "; ".join(filter(None, [f"{change(low)} to {change(high)}", rounds, remark]))
    return f"{ms(_typical(comparison.after))}, was {ms(_typical(comparison.before))}   ({inner})"


def _cure_for_noise(comparison: Comparison) -> str:
    if len(comparison.before) == 1:
        return "import more logs, or record a baseline with --jetson-update"
    if comparison.new.environment.module == "cpu":
        return "run again on a quiet machine"
    return "lock the clocks (sudo jetson_clocks) and run again"


def _conclusion(comparison: Comparison, other: str) -> Verdict:
    ratio = comparison.gate.ratio
    limit = f"(tolerance {percent(comparison.tolerance)})"
    than = f" than {other}" if other else ""
    against = f" against {other}" if other else ""
    new = comparison.new
    if comparison.obstacles:
        return Verdict(Outcome.FAILED, f"not comparable: {listed(comparison.obstacles)}", reason=Reason.NOT_COMPARABLE)
    if new.timing and new.timing.throttled:
        heat = new.typical("temperature_c")
        at = f" at {heat:.0f} C" if heat else ""
        return Verdict(Outcome.UNCHECKED, f"inconclusive: the board was throttled{at}; cool it and run again")
    if comparison.gate.status is Status.REGRESSED:
        return Verdict(Outcome.FAILED, f"{ratio - 1:.1%} slower{than} {limit}", reason=Reason.SLOWER)
    if comparison.gate.status is Status.IMPROVED:
        return Verdict(Outcome.PASSED, f"no regression: {1 - ratio:.1%} faster{than} {limit}", reason=Reason.FASTER)
    if comparison.gate.status is Status.OK:
        return Verdict(Outcome.PASSED, f"no regression: {change(ratio)}{against} {limit}")
    headline = f"inconclusive: {change(ratio)}{against} is too noisy to decide {limit}; {_cure_for_noise(comparison)}"
    return Verdict(Outcome.UNCHECKED, headline)


def judge_comparison(comparison: Comparison, other: str = "", remark: str = "") -> Verdict:
    """`other` is what to call the old measurement. `remark` goes beside the figures."""
    verdict = _conclusion(comparison, other)
    verdict.key = KEY
    verdict.details = [(comparison.basis, _figures(comparison, remark))]
    verdict.details += explain(comparison.old, comparison.new, comparison.is_slower)
    verdict.figure = ms(_typical(comparison.after))
    if not comparison.obstacles:
        verdict.figure += f" {change(comparison.gate.ratio)}"
    if verdict.outcome is Outcome.PASSED:
        verdict.advice = slight_cap_notes(comparison.old.environment, comparison.new.environment)
    return verdict


def judge_against_baseline(comparison: Comparison, remark: str = "") -> Verdict:
    baseline = comparison.old
    usual = "its baseline"
    title = "its imported baseline" if baseline.source is Origin.IMPORTED else usual
    if baseline.environment.power_mode != comparison.new.environment.power_mode:
        title += f" from mode {baseline.environment.power_mode or 'unknown'}"
    verdict = judge_comparison(comparison, title, remark)
    if verdict.outcome is Outcome.PASSED and title != usual:
        verdict.advice.insert(0, f"against {title}: {change(comparison.gate.ratio)}")
    if verdict.reason is Reason.FASTER:
        verdict.advice.append(
            f"{1 - comparison.gate.ratio:.1%} faster than {title}; keep the gain with --jetson-update"
        )
    return verdict
