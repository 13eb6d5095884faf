"""The latency gate: is one series of rounds slower than another, beyond tolerance and noise?"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Sequence

from ..worker.codec import Word

CONFIDENCE = 0.99
# Public trtexec runs of one model on one board differ by up to 3%; a lone round cannot show that.
LONE_ROUND_ALLOWANCE = 0.03
# A machine that jitters inside a round also drifts between sittings, where no round can see it.
SPREAD_WEIGHT = 0.75
# A close call is settled once this many rounds are in, or as many as the baseline has.
FULL_SERIES = 10
# It takes a steady series: enough rounds and samples to tell, and no round whose quartiles are further apart than this.
STEADY_SPREAD = 0.05
_LEAST_ROUNDS = 3
_LEAST_SAMPLES = 4
# The interval must then rule out an unchanged engine, or a slowdown of twice the tolerance, by this share of it.
_CLEARANCE = 0.25
# CUDA events read a kernel of known length up to this much too long.
TIMER_ERROR_MS = 0.003

Rounds = Sequence[Sequence[float]]


class Status(Word):
    """Each is a string too, and equals its value."""

    OK = "ok"
    IMPROVED = "improved"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class LatencyVerdict:
    status: Status
    ratio: float  # current over baseline
    interval: tuple[float, float]


@dataclass(frozen=True)
class _Series:
    """Logarithms: of each round's median, and of the ratio of its quartiles."""

    medians: list[float]
    spreads: list[float]
    is_steady: bool


def judge_latency(baseline: Rounds, current: Rounds, tolerance: float = 0.05) -> LatencyVerdict:
    """Judge two lists of rounds, each round a list of milliseconds.

    The round is the unit, since samples from one process are not independent. The status is decided when the whole
    interval lies on one side of the tolerance. With ten rounds, or as many as the baseline, a close call between
    steady series goes by the ratio.
    """
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a share from 0 on, such as 0.05; found {tolerance!r}")
    old = _summary("baseline", baseline)
    new = _summary("current", current)
    shift = fmean(new.medians) - fmean(old.medians)
    between_rounds = _standard_margin(old.medians, new.medians)
    margin = between_rounds + SPREAD_WEIGHT * max(median(old.spreads), median(new.spreads))
    if min(len(old.medians), len(new.medians)) == 1:
        margin += math.log1p(LONE_ROUND_ALLOWANCE)
    status = _clear_status(shift, margin, tolerance)
    is_full = len(new.medians) >= min(len(old.medians), FULL_SERIES)
    if status is Status.INCONCLUSIVE and is_full and old.is_steady and new.is_steady:
        # The spread that every round has is the engine's own. What comes and goes is the machine's.
        spreads = old.spreads + new.spreads
        status = _close_call(shift, between_rounds + SPREAD_WEIGHT * (max(spreads) - min(spreads)), tolerance)
    ratio, low, high = (math.exp(min(value, 700)) for value in (shift, shift - margin, shift + margin))
    return LatencyVerdict(status, ratio, (low, high))


def typical(rounds: Rounds) -> float:
    return median(map(median, rounds))


def judge_timed(
    baseline: Rounds, current: Rounds, tolerance: float, error_ms: float = TIMER_ERROR_MS
) -> LatencyVerdict:
    """As `judge_latency`, for times that a timer took: a difference within its own error is no slowdown."""
    error = error_ms / typical(baseline)
    found = judge_latency(baseline, current, max(tolerance, error))
    is_unmeasurable = found.ratio <= 1 + error and found.interval[1] <= 1 + 2 * error
    if found.status is Status.INCONCLUSIVE and is_unmeasurable:
        return replace(found, status=Status.OK)
    return found


def judge_figure(baseline: Rounds, current: Rounds, tolerance: float, is_gain: bool) -> LatencyVerdict:
    """As `judge_latency`, for any figure from zero on. A gain is judged by its inverse, and so is its ratio."""
    nothing = 1e-9 * max(max(map(max, (*baseline, *current))), 1e-200)  # zero has no logarithm

    def costs(rounds: Rounds) -> Rounds:
        return [[max(value, nothing) ** (-1 if is_gain else 1) for value in samples] for samples in rounds]

    if is_gain:
        tolerance = 1 / max(1 - tolerance, 1e-6) - 1
    return judge_latency(costs(baseline), costs(current), tolerance)


def _clear_status(shift: float, margin: float, tolerance: float) -> Status:
    limit = math.log1p(tolerance)
    if shift - margin > limit:
        return Status.REGRESSED
    if shift + margin < -limit:
        return Status.IMPROVED
    if shift + margin <= limit:
        return Status.OK
    return Status.INCONCLUSIVE


def _close_call(shift: float, margin: float, tolerance: float) -> Status:
    """Builds of one model differ by a few percent, so their interval may never clear the tolerance."""
    if shift > math.log1p(tolerance):
        if shift - margin > math.log1p(_CLEARANCE * tolerance):
            return Status.REGRESSED
    elif shift + margin < math.log1p((2 - _CLEARANCE) * tolerance):
        return Status.OK
    return Status.INCONCLUSIVE


def _summary(name: str, rounds: Rounds) -> _Series:
    try:
        ordered = [sorted(map(float, samples)) for samples in rounds]
    except TypeError:
        ordered = []
    if not ordered or not all(samples and samples[0] > 0 and math.isfinite(sum(samples)) for samples in ordered):
        raise ValueError(f"{name} must be a list of rounds, each a list of finite times above zero")
    spreads = [math.log(s[-1 - len(s) // 4]) - math.log(s[len(s) // 4]) for s in ordered]
    can_tell = len(ordered) >= _LEAST_ROUNDS and min(map(len, ordered)) >= _LEAST_SAMPLES
    is_steady = can_tell and max(spreads) <= math.log1p(STEADY_SPREAD)
    return _Series([math.log(median(samples)) for samples in ordered], spreads, is_steady)


def _standard_margin(old: list[float], new: list[float]) -> float:
    """Half the width of a t-interval on the difference of two means, with pooled variance."""
    freedom = len(old) + len(new) - 2
    if not freedom:
        return 0.0
    squares = sum(sum((x - mean) ** 2 for x in side) for side, mean in ((old, fmean(old)), (new, fmean(new))))
    return t_quantile(freedom) * math.sqrt(squares / freedom * (1 / len(old) + 1 / len(new)))


@functools.lru_cache(maxsize=None)
def t_quantile(freedom: int, confidence: float = CONFIDENCE) -> float:
    """Student's two-sided quantile, by bisection on the distribution's closed form."""
    low = 0.0
    high = math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        odd = freedom % 2
        term = math.cos(angle) if odd else 1.0
        series = 0.0
        for k in range(1 + odd, freedom, 2):
            series += term
            term *= math.cos(angle) ** 2 * k / (k + 1)
        mass = 2 / math.pi * (angle + math.sin(angle) * series) if odd else math.sin(angle) * series
        low, high = (angle, high) if mass < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)
