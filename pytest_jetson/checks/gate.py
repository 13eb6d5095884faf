"""The latency gate: is one series of rounds slower than another, beyond tolerance and noise?"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from statistics import fmean, median
from typing import Sequence

from ..worker.codec import Word

CONFIDENCE = 0.99
# Public trtexec runs of one model on one board differ by up to 3%; a lone round cannot show that.
LONE_ROUND_ALLOWANCE = 0.03
# A machine that jitters inside a round also drifts between sittings, where no round can see it.
SPREAD_WEIGHT = 0.75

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


def judge_latency(baseline: Rounds, current: Rounds, tolerance: float = 0.05) -> LatencyVerdict:
    """Judge two lists of rounds, each round a list of milliseconds.

    The round is the unit, since samples from one process are not independent. A status other than
    "inconclusive" means that the whole interval lies on one side of the tolerance.
    """
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a share from 0 on, such as 0.05; found {tolerance!r}")
    (old, old_spread) = _summary("baseline", baseline)
    (new, new_spread) = _summary("current", current)
    shift = fmean(new) - fmean(old)
    margin = _standard_margin(old, new) + SPREAD_WEIGHT * max(old_spread, new_spread)
    if min(len(old), len(new)) == 1:
        margin += math.log1p(LONE_ROUND_ALLOWANCE)
    limit = math.log1p(tolerance)
    if shift - margin > limit:
        status = Status.REGRESSED
    elif shift + margin < -limit:
        status = Status.IMPROVED
    elif shift + margin <= limit:
        status = Status.OK
    else:
        status = Status.INCONCLUSIVE
    ratio, low, high = (math.exp(min(value, 700)) for value in (shift, shift - margin, shift + margin))
    return LatencyVerdict(status, ratio, (low, high))


def wants_more(baseline: Rounds, current: Rounds, tolerance: float, most: int) -> bool:
    """Whether to take another round: two at least, then more only while undecided."""
    if len(current) < 2:
        return True
    return len(current) < most and judge_latency(baseline, current, tolerance).status is Status.INCONCLUSIVE


def _summary(name: str, rounds: Rounds) -> tuple[list[float], float]:
    """Each round's log median, and the typical log ratio of a round's quartiles."""
    try:
        ordered = [sorted(map(float, samples)) for samples in rounds]
    except TypeError:
        ordered = []
    if not ordered or not all(samples and samples[0] > 0 and math.isfinite(sum(samples)) for samples in ordered):
        raise ValueError(f"{name} must be a list of rounds, each a list of finite times above zero")
    spreads = [math.log(s[-1 - len(s) // 4]) - math.log(s[len(s) // 4]) for s in ordered]
    return [math.log(median(samples)) for samples in ordered], median(spreads)


def _standard_margin(old: list[float], new: list[float]) -> float:
    """Half the width of a t-interval on the difference of two means, with pooled variance."""
    freedom = len(old) + len(new) - 2
    if not freedom:
        return 0.0
    squares = sum(sum((x - mean) ** 2 for x in side) for side, mean in ((old, fmean(old)), (new, fmean(new))))
    return _t_quantile(freedom) * math.sqrt(squares / freedom * (1 / len(old) + 1 / len(new)))


@functools.lru_cache(maxsize=None)
def _t_quantile(freedom: int) -> float:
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
        low, high = (angle, high) if mass < CONFIDENCE else (low, angle)
    return math.sqrt(freedom) * math.tan(low)
