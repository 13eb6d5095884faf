"""From a workload's frames and readings, as they come in, to its record. The memory that it takes is bounded."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Iterable, Sequence

import numpy as np

from ..records.workload import WINDOWS, Course, Frames, Paced, Series, Throttling
from ..worker.messages import Slice
from ..worker.readings import Moment

_BIN = 0.001  # a quantile is right to this share of its value
_LEAST_MS = 1e-3
_AT_A_TIME = 100_000
_READINGS = ("gpu_mhz", "temperature_c", "watts", "ram_mb")


def _short(value: float) -> float:
    return float(f"{value:.4g}")


@dataclass
class _Histogram:
    """Of milliseconds, in bins of equal ratio."""

    bins: Counter[int] = field(default_factory=Counter)
    highest: float = 0

    def add(self, times: np.ndarray) -> None:
        bins, counts = np.unique(np.rint(np.log(np.maximum(times, _LEAST_MS)) / _BIN), return_counts=True)
        self.bins.update(dict(zip(bins.astype(int).tolist(), counts.tolist())))
        self.highest = max(self.highest, float(times.max(initial=0)))

    def quantile(self, share: float) -> float:
        left = share * sum(self.bins.values())
        for each in sorted(self.bins):
            left -= self.bins[each]
            if left <= 0:
                return _short(min(math.exp(each * _BIN), self.highest))
        return 0

    def trimmed_mean(self) -> float:
        """Of the middle eight tenths. A median would jump between the frames that collide and those that do not."""
        bins = sorted(self.bins)
        edges = np.cumsum([0, *(self.bins[each] for each in bins)])
        weights = np.diff(np.clip(edges, 0.1 * edges[-1], 0.9 * edges[-1]))
        return _short(float(np.average(np.exp(np.array(bins) * _BIN), weights=weights)))


@dataclass
class _Frames:
    deadline_ms: float | None
    count: int = 0
    missed: int = 0
    missed_ms: float = 0
    unfinished: int = 0
    latency: _Histogram = field(default_factory=_Histogram)
    lateness: _Histogram = field(default_factory=_Histogram)

    def add(self, rows: np.ndarray, are_finished: bool) -> None:
        due, began, ended = rows.T * 1000
        self.count += len(rows)
        self.unfinished += 0 if are_finished else len(rows)
        latencies = ended - due
        missed = latencies[latencies > (self.deadline_ms or math.inf)]
        self.missed += len(missed)
        self.missed_ms += float(missed.sum())
        self.latency.add(latencies)
        self.lateness.add(began - due)

    def record(self) -> Frames | None:
        if not self.count:
            return None
        return Frames(
            self.count,
            self.missed,
            p50_ms=self.latency.quantile(0.5),
            p99_ms=self.latency.quantile(0.99),
            max_ms=_short(self.latency.highest),
            late_p99_ms=self.lateness.quantile(0.99),
            unfinished=self.unfinished,
            typical_ms=self.latency.trimmed_mean(),
            missed_s=_short(self.missed_ms / 1000),
        )


class _Phase:
    """One member's frames in one phase: in all, and by the time at which they were due."""

    def __init__(self, member: Paced, seconds: float) -> None:
        self._member = member
        self._seconds = seconds
        self.at_s = 0.0
        self.whole = _Frames(member.deadline_ms)
        self.first_tenth = _Frames(member.deadline_ms)
        self.last_tenth = _Frames(member.deadline_ms)
        self.p50_ms: Series = [None] * WINDOWS
        self.max_ms: Series = [None] * WINDOWS
        self._window = 0
        self._in_window = _Histogram()

    def add(self, rows: np.ndarray, are_finished: bool = True) -> None:
        """Frames come in the order in which they were due."""
        windows = np.minimum((rows[:, 0] / self._seconds * WINDOWS).astype(int), WINDOWS - 1)
        self.whole.add(rows, are_finished)
        self.first_tenth.add(rows[windows < WINDOWS // 10], are_finished)
        self.last_tenth.add(rows[windows >= WINDOWS - WINDOWS // 10], are_finished)
        for window in np.unique(windows).tolist():
            if window != self._window:
                self._window = window
                self._in_window = _Histogram()
            own = rows[windows == window]
            self._in_window.add((own[:, 2] - own[:, 0]) * 1000)
            self.p50_ms[window] = self._in_window.quantile(0.5)
            self.max_ms[window] = _short(self._in_window.highest)

    def add_backlog(self) -> None:
        """The frames that were due and past their deadline by the last slice, and had not ended."""
        rate_hz = self._member.rate_hz
        if not rate_hz:
            return
        until_s = min(self._seconds, self.at_s - (self._member.deadline_ms or 0) / 1000)
        for first in range(self.whole.count, math.ceil(until_s * rate_hz) + 1, _AT_A_TIME):
            due = np.arange(first, first + _AT_A_TIME) / rate_hz
            due = due[due < until_s]
            now = np.full_like(due, self.at_s)
            self.add(np.stack([due, now, now], axis=1), are_finished=False)


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


class Tally:
    def __init__(self, members: Sequence[Paced], seconds: float, alone_s: float) -> None:
        self._course = Course(seconds, ran_s=0, is_whole=False, members=list(members))
        self._alone = [_Phase(member, alone_s) for member in members]
        self._together = [_Phase(member, seconds) for member in members]
        self._sums = {name: [0.0] * WINDOWS for name in _READINGS}
        self._counts = {name: [0] * WINDOWS for name in _READINGS}
        self.progress = ""

    def _add_moment(self, moment: Moment) -> None:
        course = self._course
        course.ran_s = round(min(moment.at_s, course.seconds), 2)
        course.peak_temperature_c = _highest([course.peak_temperature_c, moment.temperature_c])
        course.peak_watts = _highest([course.peak_watts, moment.watts])
        course.peak_ram_mb = _highest([course.peak_ram_mb, moment.peak_ram_mb])
        course.is_ram_a_floor = moment.is_ram_a_floor
        if moment.throttled and not course.throttling:
            course.throttling = Throttling(course.ran_s, moment.temperature_c)
        window = course.window_of(moment.at_s)
        for name in _READINGS:
            value = getattr(moment, name)
            if value is not None:
                self._sums[name][window] += value
                self._counts[name][window] += 1

    def add(self, piece: Slice) -> None:
        phases = self._alone if piece.is_alone else self._together
        for place, rows in piece.arrays.items():
            phases[int(place)].add(rows)
            phases[int(place)].at_s = piece.moment.at_s
        if piece.is_alone:
            self.progress = f"{self._course.members[int(next(iter(piece.arrays)))].label} alone"
            return
        self._add_moment(piece.moment)
        missed = sum(phase.whole.missed for phase in phases)
        self.progress = f"{self._course.ran_s:.0f} of {self._course.seconds:g} s, {missed} frames missed"
        if piece.moment.temperature_c:
            self.progress += f", {piece.moment.temperature_c:.0f} C"
        if piece.moment.throttled:
            self.progress += ", throttled"

    def _series(self, name: str) -> Series:
        if not any(self._counts[name]):
            return []
        return [
            round(total / count, 2) if count else None for total, count in zip(self._sums[name], self._counts[name])
        ]

    def finish(self, is_whole: bool) -> Course:
        members = []
        for member, alone, together in zip(self._course.members, self._alone, self._together):
            alone.add_backlog()
            together.add_backlog()
            members.append(
                replace(
                    member,
                    alone=alone.whole.record(),
                    together=together.whole.record(),
                    first_tenth=together.first_tenth.record(),
                    last_tenth=together.last_tenth.record(),
                    p50_ms=together.p50_ms,
                    max_ms=together.max_ms,
                )
            )
        course = replace(self._course, is_whole=is_whole, members=members)
        for name in _READINGS:
            setattr(course, name, self._series(name))
        return course
