"""Each variant over many runs. Only a few numbers are kept of each, so that a year of nights fits in memory."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple, Sequence, Tuple, TypeVar

from ..checks.changes import brief_value
from ..checks.conditions import board_state, libraries_seen, library_shifts, shifts, versions
from ..checks.verdict import counted
from ..records.measurement import Measurement
from ..records.run import Result
from ..records.store import RecordKey
from .fleet import parts_of
from .gauges import Gauge, OfAQuantity, OfAScore
from .runs import LoadedRun, Pair
from .score_tables import headline_of
from .steps import Drift, Step, find_drift, find_steps

_CONTENT = {"model": "the model", "inputs": "the data", "calibration data": "the calibration data"}
_Facts = Tuple[Tuple[str, object], ...]
T = TypeVar("T")


class Night(NamedTuple):
    when: str
    name: str  # of its run's folder
    values: dict[str, float]  # by the titles of their gauges
    is_comparable: bool  # with the baseline
    commit: str | None
    facts: _Facts
    libraries: dict[str, str] | None = None  # that a command loaded


@functools.lru_cache(maxsize=256)
def _shared(found: T) -> T:
    """One copy for all the nights that have the same."""
    return found


def _facts(measurement: Measurement) -> _Facts:
    environment = measurement.environment
    options = ", ".join(f"{name} {value}" for name, value in sorted(measurement.options.items()))
    titles = {**_CONTENT, "model": "the pipeline's code"} if measurement.parts else _CONTENT
    found = {
        **versions(environment),
        **board_state(environment),
        **{f"{name} clock cap": f"{mhz:g} MHz" for name, mhz in environment.clock_caps_mhz.items()},
        "board": environment.board,
        **{titles.get(name, name): brief_value(text) for name, text in measurement.fingerprint.items()},
        **{f"the unit of {each.name}": each.unit or "none" for each in measurement.quantities},
        "options": f"({options or 'none'})",
    }
    facts: _Facts = _shared(tuple(found.items()))
    return facts


def changes_between(old: Night, new: Night) -> list[str]:
    """Apart from the commit, which may change every night."""
    return list(map(str, shifts(dict(old.facts), dict(new.facts)) + library_shifts(old.libraries, new.libraries)))


def _cause(nights: Sequence[Night]) -> str:
    """What changed from the first of them to the last."""
    found = changes_between(nights[0], nights[-1])
    commits = [night.commit for night in nights if night.commit]
    if len(set(commits)) > 1:
        others = set(commits) - {commits[0], commits[-1]}
        between = f" (with {counted(len(others), 'other')} run between)" if others else ""
        found.append(f"commit {commits[0]} -> {commits[-1]}{between}")
    return ", ".join(found) or "nothing that is recorded"


def _labels(nights: Sequence[Night]) -> list[str]:
    """The shortest that tell them apart: dates, then times, then the runs' names."""
    found: list[str] = []
    for width in (10, 16):
        found = [night.when[:width].replace("T", " ") or night.name for night in nights]
        if len(set(found)) == len(found):
            return found
    uses = Counter(found)
    return [f"{label} {night.name}" if uses[label] > 1 else label for label, night in zip(found, nights)]


@dataclass
class Track:
    """One figure over the nights."""

    gauge: Gauge
    baseline: float | None  # that of the newest run
    values: list[float | None]
    steps: list[Step]
    drift: Drift | None


class Remark(NamedTuple):
    text: str
    is_worse: bool | None


@dataclass
class Timeline:
    """A history with its findings."""

    key: RecordKey
    nights: list[Night]
    labels: list[str]
    tracks: list[Track]

    def changes_on(self, night: int) -> list[str]:
        return changes_between(self.nights[night - 1], self.nights[night]) if night else []

    def _of_step(self, track: Track, step: Step) -> str:
        gauge = track.gauge
        before = next(night for night in reversed(range(step.night)) if track.values[night] is not None)
        under = "" if gauge.counts(step.old, step.new) else ", under its tolerance"
        cause = _cause(self.nights[before : step.night + 1])
        return f"{self.labels[step.night]}: {gauge.title} {gauge.moved(step.old, step.new)}{under}; changed: {cause}"

    def _of_drift(self, track: Track, drift: Drift) -> str:
        span = f"from {self.labels[drift.first]} to {self.labels[drift.last]}"
        cause = _cause(self.nights[drift.first : drift.last + 1])
        return f"drift {span}: {track.gauge.title} {track.gauge.moved(drift.old, drift.new)}; changed: {cause}"

    @functools.cached_property
    def remarks(self) -> list[Remark]:
        """The drifts, and then the steps by their nights."""
        found = [
            Remark(self._of_drift(track, track.drift), track.gauge.is_worse(track.drift.old, track.drift.new))
            for track in self.tracks
            if track.drift
        ]
        steps = sorted(((step, track) for track in self.tracks for step in track.steps), key=lambda each: each[0].night)
        return found + [
            Remark(self._of_step(track, step), track.gauge.is_worse(step.old, step.new)) for step, track in steps
        ]


@dataclass
class History:
    """Power modes and modules have one each, since their timings are not comparable."""

    key: RecordKey
    _nights: list[Night] = field(default_factory=list)
    _gauges: dict[str, tuple[str, Gauge, float | None]] = field(default_factory=dict)  # the newest, with its baseline

    def add(self, night: Night, gauges: Sequence[tuple[Gauge, float | None]]) -> None:
        self._nights.append(night)
        for gauge, baseline in gauges:
            if gauge.title not in self._gauges or night.when >= self._gauges[gauge.title][0]:
                self._gauges[gauge.title] = (night.when, gauge, baseline)

    def timeline(self) -> Timeline:
        nights = sorted(self._nights, key=lambda night: night.when)
        tracks = []
        for title, (_, gauge, baseline) in self._gauges.items():
            values = [night.values.get(title) for night in nights]
            steps = find_steps(values, gauge.counts, gauge.is_notable)
            tracks.append(Track(gauge, baseline, values, steps, find_drift(values, steps, gauge.is_notable)))
        return Timeline(self.key, nights, _labels(nights), tracks)


def _readings(pair: Pair, accuracy: Result | None) -> Iterator[tuple[Gauge, float, float | None]]:
    """Each figure of a measurement, with its baseline's."""
    baseline = pair.measurement if pair.is_baseline else pair.timed_against
    for quantity, tolerance in pair.quantities.items():
        level = pair.measurement.level(quantity)
        if level is not None:
            yield OfAQuantity(quantity, tolerance), level, baseline.level(quantity) if baseline else None
    headline = headline_of(accuracy) if accuracy else None
    if accuracy and headline:
        yield OfAScore(headline), accuracy.figures[headline.name], None


def add_to_histories(histories: dict[RecordKey, History], loaded: LoadedRun) -> None:
    if loaded.run.is_replay:
        return  # its figures are of another night
    commit = loaded.run.commit[:10] if loaded.run.commit else None
    when = loaded.when
    for part in parts_of(loaded):
        scores = {(each.suite, each.variant): each for each in part.run.results if each.check == "accuracy"}
        for pair in part.pairs:
            readings = list(_readings(pair, scores.get((pair.key.suite, pair.key.variant))))
            if readings and not any(run.is_broken for run in pair.measurement.executions):
                values = {gauge.title: value for gauge, value, _ in readings}
                facts = _facts(pair.measurement)
                libraries = libraries_seen(pair.measurement)
                night = Night(when, loaded.name, values, pair.is_comparable, commit, facts, libraries)
                history = histories.setdefault(pair.key, History(pair.key))
                history.add(night, [(gauge, baseline) for gauge, _, baseline in readings])
