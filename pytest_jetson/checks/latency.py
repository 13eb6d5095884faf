"""A measurement's latency against its baseline."""

from __future__ import annotations

from ..records.measurement import Environment, Measurement
from .explain import clock_changes, explain, slight_cap_changes
from .gate import LONE_ROUND_ALLOWANCE, LatencyVerdict, judge_latency
from .verdict import Details, Verdict, change, counted, ms, percent

KEY = ("latency", "tolerance")
DEFAULT_TOLERANCE = 0.05
CPU_TOLERANCE = 0.4  # a shared CPU drifts by 10% and more between minutes


def why_not_comparable(baseline: Measurement, current: Environment) -> str | None:
    """An imported baseline says too little about its board to be refused."""
    then = baseline.environment
    if baseline.source == "imported":
        return None
    if then.power_mode != current.power_mode:
        kind = "on" if current.module in ("cpu", "cuda") else "in power mode"
        return (
            f"the baseline was measured {kind} {then.power_mode or 'unknown'}, "
            f"and this run {kind} {current.power_mode or 'unknown'}"
        )
    return ", ".join(clock_changes(then, current)) or None


def figures(found: LatencyVerdict, old: float, new: float, rounds: tuple[int, int], extra: str = "") -> str:
    spread = f"{change(found.interval[0])} to {change(found.interval[1])}"
    lone = f", with {percent(LONE_ROUND_ALLOWANCE)} allowed for the noise of a lone round" if 1 in rounds else ""
    return f"{ms(new)}, was {ms(old)}   ({spread}; {counted(rounds[1], 'round')}{lone}{extra})"


def judge_against(current: Measurement, baseline: Measurement, tolerance: float, confirmed: bool = False) -> Verdict:
    """Both must have rounds."""
    assert current.timing and baseline.timing
    old = baseline.timing.series
    new = current.timing.series
    found = judge_latency(old, new, tolerance)
    then = baseline.typical("median_ms") or 0
    now = current.typical("median_ms") or 0
    figure = f"{ms(now)} {change(found.ratio)}"
    limit = f"(tolerance {percent(tolerance)})"
    title = "its imported baseline" if baseline.source == "imported" else "its baseline"
    if baseline.environment.power_mode != current.environment.power_mode:
        title += f" from mode {baseline.environment.power_mode or 'unknown'}"
    extra = "; confirmed by a rebuild" if confirmed else ""
    details: Details = [("median", figures(found, then, now, (len(old), len(new)), extra))]
    if current.timing.throttled:
        heat = current.typical("temperature_c")
        headline = f"inconclusive: the board was throttled{f' at {heat:.0f} C' if heat else ''}; cool it and run again"
        return Verdict("unchecked", headline, KEY, details, figure)
    details += explain(baseline, current, slower=found.status == "regressed")
    if found.status == "regressed":
        return Verdict(
            "failed", f"{found.ratio - 1:.1%} slower than {title} {limit}", KEY, details, figure, kind="regressed"
        )
    if found.status == "inconclusive":
        mend = (
            "run again on a quiet machine"
            if current.environment.module == "cpu"
            else "lock the clocks (sudo jetson_clocks) and run again"
        )
        if len(old) == 1:
            mend = "import more logs, or record a baseline with --jetson-update"
        headline = f"inconclusive: {change(found.ratio)} against {title} is too noisy to decide {limit}; {mend}"
        return Verdict("unchecked", headline, KEY, details, figure)
    advice = [f"against {title}: {change(found.ratio)}"] if title != "its baseline" else []
    advice += slight_cap_changes(baseline.environment, current.environment)
    if found.status == "improved":
        advice.append(f"{1 - found.ratio:.1%} faster than {title}; keep the gain with --jetson-update")
    return Verdict("passed", f"{change(found.ratio)} against {title} {limit}", KEY, details, figure, advice)
