"""One measurement's timing against another's, as figures. Tests, `diff` and reports all compare here."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from statistics import median, variance
from typing import Callable, Iterator, List

from ..records.interference import Interference, another_process, interference
from ..records.measurement import TIME, Measurement, Quantity, Round
from ..worker.codec import Word
from .caveats import is_enqueue_bound
from .conditions import Shift, obstacles
from .gate import TIMER_ERROR_MS, LatencyVerdict, Status, judge_figure, judge_timed, typical
from .layer_diff import has_profile
from .rebuilds import timing_error_ms
from .verdict import amount, change

DEFAULT_TOLERANCE = 0.05
CPU_TOLERANCE = 0.4  # a shared CPU drifts by 10% and more between minutes
LEAST_ENQUEUE_TOLERANCE = 0.1  # for the same reason
FAR = 0.2  # a figure that is not gated gets a note when it is worse by this much
_MOST_LUCK = 0.75  # of the tolerance
Series = List[List[float]]


class Basis(Word):
    """The figure that is compared."""

    HELD = "GPU time"
    MEDIAN = "median"
    LATENCY = "latency"
    PROFILE = "profile"
    PERIOD = "1 / qps"
    ENQUEUE = "enqueue"
    TAIL = "p99"


@dataclass
class Gated:
    """One figure of both measurements, and what the gate made of it."""

    basis: Basis
    before: Series
    after: Series
    tolerance: float
    gate: LatencyVerdict  # its ratio is above 1 for what is worse
    quantity: Quantity = TIME
    error_ms: float = TIMER_ERROR_MS  # a time may rise by this much, whatever the tolerance

    @property
    def title(self) -> str:
        return self.quantity.name or str(self.basis)

    @property
    def now(self) -> str:
        return amount(self.quantity, typical(self.after))

    @property
    def then(self) -> str:
        return amount(self.quantity, typical(self.before))

    def in_its_terms(self, cost_ratio: float) -> float:
        return 1 / cost_ratio if self.quantity.is_gain else cost_ratio

    @property
    def is_from_nothing(self) -> bool:
        """Then no share tells how far it has moved."""
        return typical(self.before) == 0 and typical(self.after) > 0

    @property
    def change(self) -> str:
        return "up from 0" if self.is_from_nothing else change(self.in_its_terms(self.gate.ratio))

    @property
    def movement(self) -> str:
        """Such as "12.0% slower"."""
        ratio = self.in_its_terms(self.gate.ratio)
        up, down = ("higher", "lower") if self.quantity.name else ("slower", "faster")
        word = up if ratio > 1 else down
        return word if self.is_from_nothing else f"{abs(ratio - 1):.1%} {word}"

    @property
    def has_risen(self) -> bool:
        return self.gate.status is Status.REGRESSED

    @property
    def allows_builders_error(self) -> bool:
        return self.error_ms > TIMER_ERROR_MS

    @property
    def is_an_unlucky_build(self) -> bool:
        """Slower than the tolerance and the timer allow, and within the builder's error."""
        if not self.allows_builders_error or self.gate.status is not Status.OK:
            return False
        return self.gate.ratio > 1 + max(self.tolerance, TIMER_ERROR_MS / typical(self.before))

    @property
    def is_undecided(self) -> bool:
        return self.gate.status is Status.INCONCLUSIVE


def tolerance_of(measurement: Measurement) -> float:
    """The one that it was judged with."""
    timing = measurement.timing
    if timing and timing.tolerance is not None:
        return timing.tolerance
    return DEFAULT_TOLERANCE


def tolerance_for(quantity: Quantity) -> float:
    return DEFAULT_TOLERANCE if quantity.tolerance is None else quantity.tolerance


def _gated(basis: Basis, before: Series, after: Series, tolerance: float, error_ms: float) -> Gated | None:
    if not (before and after):
        return None
    return Gated(basis, before, after, tolerance, judge_timed(before, after, tolerance, error_ms), TIME, error_ms)


def _rounds(measurement: Measurement) -> list[Round]:
    return measurement.timing.rounds if measurement.timing else []


def _each(measurement: Measurement, figure: Callable[[Round], float | None]) -> Series:
    return [[value] for value in map(figure, _rounds(measurement)) if value]


def _held(measurement: Measurement) -> Series:
    """Nothing, unless most rounds have it."""
    rounds = _rounds(measurement)
    series = [one.held_samples for one in rounds if one.held_samples]
    return series if 2 * len(series) > len(rounds) else []


def _enqueues(measurement: Measurement) -> Series:
    return [one.enqueue_samples or [one.enqueue_ms] for one in _rounds(measurement) if one.enqueue_ms]


def _tails(measurement: Measurement) -> Series:
    return _each(measurement, lambda one: one.p99_ms)


def _periods(measurement: Measurement) -> Series:
    return _each(measurement, lambda one: one.qps and 1000 / one.qps)


def _stand_ins(measurement: Measurement, without_host: bool) -> Iterator[tuple[Basis, Series]]:
    """What can stand for the compute time, the best first."""
    if without_host:
        yield Basis.HELD, _held(measurement)
    yield Basis.MEDIAN, measurement.timing.series if measurement.timing else []
    yield Basis.LATENCY, _each(measurement, lambda one: one.latency_ms)
    yield Basis.PROFILE, [[sum(x.ms or 0 for x in measurement.layers)]] if has_profile(measurement) else []
    yield Basis.PERIOD, _periods(measurement)


def _by_build(measurement: Measurement, series: Series) -> Series:
    """The samples of each build together. Nothing if the rounds were not spread over builds."""
    builds: dict[int | None, list[float]] = {}
    rounds = _rounds(measurement)
    for one, samples in zip(rounds, series):
        builds.setdefault(one.build, []).extend(samples)
    return list(builds.values()) if len(builds) > 1 and len(rounds) == len(series) else []


def _independent(
    old: Measurement, before: Series, new: Measurement, after: Series, tolerance: float
) -> tuple[Series, Series]:
    """Where the luck of a few builds is about as large as the tolerance, the build is the unit, and not the round."""
    sides = (_by_build(old, before), _by_build(new, after))
    if not all(sides):
        return before, after
    luck = math.sqrt(sum(variance(math.log(median(build)) for build in side) / len(side) for side in sides))
    return sides if luck > _MOST_LUCK * tolerance else (before, after)


@dataclass
class Comparison:
    old: Measurement
    new: Measurement
    compute: Gated
    enqueue: Gated | None  # where the compute time leaves the host out, and the host now sets the pace
    tail_tolerance: float | None
    obstacles: list[Shift]  # why the ratio says nothing of the engine

    @property
    def tail(self) -> Gated | None:
        if self.tail_tolerance is None:
            return None
        return _gated(Basis.TAIL, _tails(self.old), _tails(self.new), self.tail_tolerance, self.compute.error_ms)

    @property
    def risen(self) -> Gated | None:
        """The first gated figure that is beyond its tolerance, for whatever cause."""
        enqueue = self.enqueue if self.has_median_risen else None  # or the GPU still hides it
        return next((each for each in (self.compute, enqueue, self.tail) if each and each.has_risen), None)

    @property
    def is_slower(self) -> bool:
        return self.risen is not None

    @property
    def enqueue_may_have_risen(self) -> bool:
        enqueue = self.enqueue
        return bool(enqueue and enqueue.is_undecided and enqueue.gate.ratio > 1 + enqueue.tolerance)

    @property
    def needs_more_rounds(self) -> bool:
        tail = self.tail
        is_open = self.compute.is_undecided or self.enqueue_may_have_risen or bool(tail and tail.is_undecided)
        return is_open and not self.is_slower

    @property
    def interference(self) -> Interference | None:
        """Also a neighbour too slight to spoil a timing, if it can be all of a slowdown, or hide one."""
        found = interference(self.new.timing)
        if found:
            return found
        then = self.old.typical("lost_share") or 0
        now = self.new.typical("lost_share") or 0
        without = self.compute.gate.ratio * (1 - now) / (1 - then)
        if self.compute.has_risen and without <= 1 + self.compute.tolerance / 4:
            return another_process(now)
        if not self.is_slower and then > now and without > 1 + self.compute.tolerance >= self.compute.gate.ratio:
            what = f"something else took {then:.0%} of the GPU from the baseline, which can hide a slowdown"
            return Interference(what, "record it again on a quiet board")
        return None

    @property
    def has_median_risen(self) -> bool:
        """Beyond the tolerance, though perhaps within the noise."""
        before = self.old.typical("median_ms")
        after = self.new.typical("median_ms")
        return bool(before and after and after > before * (1 + self.compute.tolerance))

    def far_moved(self) -> list[Gated]:
        """The figures that are not gated, and are clearly worse all the same."""
        far = max(FAR, self.compute.tolerance)
        found = [_gated(Basis.PERIOD, _periods(self.old), _periods(self.new), far, self.compute.error_ms)]
        if self.tail_tolerance is None:
            found.insert(0, _gated(Basis.TAIL, _tails(self.old), _tails(self.new), far, self.compute.error_ms))
        return [each for each in found if each and each.has_risen]


def compare_latency(
    old: Measurement, new: Measurement, tolerance: float, anyway: bool = False, tail_tolerance: float | None = None
) -> Comparison | None:
    """None if the two have no timing in common. `anyway` overlooks the state of their boards."""
    without_host = is_enqueue_bound(old) or is_enqueue_bound(new)
    error_ms = timing_error_ms(old, new)
    for (basis, before), (_, after) in zip(_stand_ins(old, without_host), _stand_ins(new, without_host)):
        if basis in (Basis.HELD, Basis.MEDIAN):
            before, after = _independent(old, before, new, after, tolerance)
        compute = _gated(basis, before, after, tolerance, error_ms)
        if not compute:
            continue
        enqueue = None
        if basis is Basis.HELD and is_enqueue_bound(new):
            wider = max(tolerance, LEAST_ENQUEUE_TOLERANCE)
            enqueue = _gated(Basis.ENQUEUE, _enqueues(old), _enqueues(new), wider, error_ms)
        return Comparison(old, new, compute, enqueue, tail_tolerance, [] if anyway else obstacles(old, new))
    return None


def compare_figure(old: Measurement, new: Measurement, quantity: Quantity, anyway: bool = False) -> Comparison | None:
    """Of a command. None unless the figure has a direction, both have it, and it is never below zero."""
    before = old.series(quantity)
    after = new.series(quantity)
    if not (quantity.better and before and after) or min(map(min, before + after)) < 0:
        return None
    tolerance = tolerance_for(quantity)
    gate = judge_figure(before, after, tolerance, quantity.is_gain)
    compute = Gated(Basis.MEDIAN, before, after, tolerance, gate, quantity)
    return Comparison(old, new, compute, None, None, [] if anyway else obstacles(old, new))


def compare_all(old: Measurement, new: Measurement, tolerance: float | None = None) -> list[Comparison]:
    """Its latency, or each of its figures; by the tolerances that `new` was judged with, unless one is given."""
    found = []
    for quantity in new.quantities:
        found.append(
            compare_figure(old, new, quantity if tolerance is None else replace(quantity, tolerance=tolerance))
        )
    tail_tolerance = new.timing.tail_tolerance if new.timing else None
    found.append(
        compare_latency(old, new, tolerance_of(new) if tolerance is None else tolerance, False, tail_tolerance)
    )
    return list(filter(None, found))
