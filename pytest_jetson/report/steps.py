"""Where a series of nights moves to another level and stays there, and how far it has crept since it began."""

from __future__ import annotations

import math
from statistics import median
from typing import Callable, NamedTuple, Sequence

_BEFORE = 5  # nights that set the level
_AFTER = 3  # nights that must all be off it, as far as there are any
_NOISY = 0.9  # the quantile, among the moves from night to night, that stands for a series' noise
_CLEAR = 2  # times the noise
_CLEAR_OF_MEDIANS = 3.5  # times the noise, over the root of the nights in each
_LEAST_NIGHTS = 6  # for a drift
Differs = Callable[[float, float], bool]  # takes a level, and a later value


class Step(NamedTuple):
    night: int
    old: float
    new: float


class Drift(NamedTuple):
    first: int
    last: int
    old: float
    new: float


def _move(old: float, new: float) -> float:
    """As a share of the larger of the two."""
    return (new - old) / (max(abs(old), abs(new)) or 1)


def _known(values: Sequence[float | None]) -> list[tuple[int, float]]:
    return [(night, value) for night, value in enumerate(values) if value is not None]


def _noise_and_slope(values: Sequence[float]) -> tuple[float, float]:
    """From one night to the next. A short series has too few moves to tell its two largest from steps."""
    moves = list(map(_move, values, values[1:]))
    sizes = sorted(map(abs, moves))
    if len(sizes) < 3:
        return 0, 0
    return sizes[min(int(_NOISY * len(sizes)), len(sizes) - 3)], abs(median(moves))


def _widest_stray(values: Sequence[float]) -> float:
    """Of a night or two that left their neighbours' level, and came back."""
    windows = (values[start : start + _BEFORE] for start in range(len(values) - _BEFORE + 1))
    return max((abs(_move(median(window), window[_BEFORE // 2])) for window in windows), default=0)


def find_steps(values: Sequence[float | None], counts: Differs, is_notable: Differs) -> list[Step]:
    """A night or two that stray and come back are no step, nor is a move within the series' own noise.

    With fewer than three nights on one side of it, a step must be one that `counts`, and far beyond any stray.
    """
    known = _known(values)
    series = [value for _, value in known]
    noise, slope = _noise_and_slope(series)
    least = _CLEAR * noise + _AFTER * slope  # a level lags behind a slope by that many nights
    least_at_an_end = max(least, _CLEAR * _widest_stray(series))
    levels = {}  # that were left, by the position of each step
    on_level = series[:1]
    for position, value in enumerate(series[1:], 1):
        level = median(on_level[-_BEFORE:])
        following = series[position : position + _AFTER]
        differs, bar = is_notable, least
        if min(position, len(following)) < _AFTER:
            differs, bar = counts, least_at_an_end
        is_off = [differs(level, later) and abs(_move(level, later)) > bar for later in following]
        if all(is_off) and len({later > level for later in following}) == 1:
            levels[position] = level
            on_level = [value]
        elif not is_off[0]:
            on_level.append(value)
    ends = [*levels, len(series)][1:]
    return [
        Step(known[start][0], level, median(series[start:end][:_AFTER]))
        for (start, level), end in zip(levels.items(), ends)
    ]


def find_drift(values: Sequence[float | None], steps: Sequence[Step], is_notable: Differs) -> Drift | None:
    """From the first nights to the last, unless one of its steps tells it all."""
    known = _known(values)
    if len(known) < _LEAST_NIGHTS:
        return None
    series = [value for _, value in known]
    nights = max(_AFTER, len(series) // 8)
    old = median(series[:nights])
    new = median(series[-nights:])
    least = _CLEAR_OF_MEDIANS / math.sqrt(nights) * _noise_and_slope(series)[0]

    def stands_out(start: float) -> bool:
        return is_notable(start, new) and abs(_move(start, new)) > least

    is_told = any(not stands_out(old + step.new - step.old) for step in steps)
    return Drift(known[0][0], known[-1][0], old, new) if stands_out(old) and not is_told else None
