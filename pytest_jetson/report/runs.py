"""What a report is made from: a run, each of its measurements beside its baseline."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timezone
from typing import Collection, Iterator, Sequence

from ..checks.comparison import tolerance_for, tolerance_of
from ..checks.conditions import obstacles
from ..checks.diff import judge_diff
from ..checks.verdict import lines, ms
from ..errors import JetsonError
from ..records.baselines import find_baseline
from ..records.measurement import TIME, Measurement, Quantity, Standing
from ..records.pictures import Picture
from ..records.run import Outcome, Reason, Result, Run
from ..records.store import RecordKey, Store

_FRESH_DAYS = 3  # a nightly job may rest over a weekend


@dataclass
class Pair:
    """A measurement and its baseline."""

    key: RecordKey
    measurement: Measurement
    baseline: Measurement | None  # that it was judged against; never the measurement itself
    is_baseline: bool  # today
    is_comparable: bool

    @property
    def quantities(self) -> dict[Quantity, float]:
        """Its latency or its figures, each with its tolerance."""
        if self.measurement.is_of_a_command:
            return {each: tolerance_for(each) for each in self.measurement.quantities}
        return {TIME: tolerance_of(self.measurement)}

    @property
    def timed_against(self) -> Measurement | None:
        """The baseline, if its times may be shown beside the measurement's."""
        return self.baseline if self.is_comparable else None


@dataclass
class LoadedRun:
    name: str
    run: Run
    pairs: list[Pair]
    workloads: dict[RecordKey, Measurement] = field(default_factory=dict)
    pictures: dict[str, list[Picture]] = field(default_factory=dict)  # by test

    def part(self, board: str | None, results: Sequence[Result]) -> LoadedRun:
        """With these results alone, and the measurements of their suites on that board."""
        suites = {result.suite for result in results}
        tests = {result.test for result in results}
        return LoadedRun(
            self.name,
            replace(self.run, results=list(results), board=board),
            [pair for pair in self.pairs if pair.key.suite in suites and self._is_on(pair.key, board)],
            {key: each for key, each in self.workloads.items() if key.suite in suites and self._is_on(key, board)},
            {test: pictures for test, pictures in self.pictures.items() if test in tests},
        )

    def _is_on(self, key: RecordKey, board: str | None) -> bool:
        return key.board == board or not any(result.board for result in self.run.results)

    @property
    def when(self) -> str:
        return self.run.started or max((pair.measurement.taken or "" for pair in self.pairs), default="")

    @property
    def age(self) -> str | None:
        """In words, if it is too old to stand for the board as it is today."""
        try:
            days = (datetime.now(timezone.utc).date() - date.fromisoformat(self.when[:10])).days
        except ValueError:
            return None
        return f"{days} days ago" if days > _FRESH_DAYS else None


def _unjudged(pair: Pair) -> Result:
    """A folder that no session finished, such as an import, is set against its baselines and no more."""
    measurement = pair.measurement
    key = pair.key
    median = measurement.typical("median_ms")
    result = Result(f"{key.suite}::latency[{key.variant}]", key.suite, "latency", key.variant, Outcome.UNCHECKED)
    result.figure = ms(median) if median else ""
    result.board = key.board
    failed = [check for check, standing in measurement.verdicts.items() if standing is Standing.FAILED]
    if measurement.error or failed:
        return replace(result, outcome=Outcome.FAILED, message=measurement.error or f"it failed its {failed[0]} test")
    if not pair.baseline:
        return replace(result, message="unchecked: no test judged it")
    verdict = judge_diff(pair.baseline, measurement).verdict
    message = "\n".join([verdict.headline, *lines(verdict.details)])
    return replace(result, outcome=verdict.outcome, message=message, source=measurement.source, reason=verdict.reason)


def _pair(store: Store, key: RecordKey, baselines: Store, run: Run) -> Pair | None:
    measurement = store.read(key, with_accuracy=False)
    if not measurement or measurement.members:
        return None
    baseline = find_baseline(baselines, key, baselines.modes(key.module), run.against, with_accuracy=False)
    is_baseline = baseline == replace(measurement, regressions=[], unasked=[])
    if run.holds_baselines:
        baseline = store.kept_baseline(key)
    elif is_baseline or (baseline and run.started and (baseline.taken or "") > run.started and not run.is_replay):
        baseline = None  # the one that it was judged against has been replaced
    is_comparable = bool(run.against) or not (baseline and obstacles(baseline, measurement))
    return Pair(key, measurement, baseline, is_baseline, is_comparable)


def _is_among(key: RecordKey, places: Collection[tuple[str | None, str, str | None]]) -> bool:
    """Each place is a result's board, suite and variant. Only a run of several boards names the board."""
    return (key.board, key.suite, key.variant) in places or (None, key.suite, key.variant) in places


def _judged_pairs(store: Store, run: Run, baselines: Store, keys: Sequence[RecordKey]) -> Iterator[Pair | None]:
    """A stale recording is of another model, so its figures are left out."""
    shown = {(result.board, result.suite, result.variant) for result in run.results}
    shown -= {(result.board, result.suite, result.variant) for result in run.results if result.stale}
    for key in keys:
        if _is_among(key, shown):
            with contextlib.suppress(JetsonError):  # its tests have said what is wrong with it
                yield _pair(store, key, baselines, run)


def _workloads(store: Store, run: Run, keys: Sequence[RecordKey]) -> Iterator[tuple[RecordKey, Measurement]]:
    """Those that were run or replayed, and are not stale."""
    shown = {
        (result.board, result.suite, result.own_record)
        for result in run.results
        if result.own_record and result.source and result.reason is not Reason.NO_RECORDING
    }
    for key in keys:
        if _is_among(key, shown):
            with contextlib.suppress(JetsonError):
                measurement = store.read(key)
                if measurement and measurement.workload:
                    yield key, measurement


def pictures_of(store: Store, run: Run, keys: Sequence[RecordKey]) -> dict[str, list[Picture]]:
    """Those of the accuracy tests that failed, by test."""
    failed = [each for each in run.results if each.check == "accuracy" and each.is_red and not each.stale]
    found = {
        each.test: store.read_pictures(key)
        for each in failed
        for key in keys
        if _is_among(key, [(each.board, each.suite, each.variant)])
    }
    return {test: pictures for test, pictures in found.items() if pictures}


def load_run(store: Store, run: Run, baselines: Store, keys: Sequence[RecordKey] | None = None) -> LoadedRun:
    """`keys` picks among the store's measurements."""
    if keys is None:
        keys = list(store.record_keys())
    if run.started or run.results:
        judged = list(filter(None, _judged_pairs(store, run, baselines, keys)))
        return LoadedRun(store.root.name, run, judged, dict(_workloads(store, run, keys)))
    pairs = list(filter(None, (_pair(store, key, baselines, run) for key in keys)))
    return LoadedRun(store.root.name, Run(results=list(map(_unjudged, pairs)), problems=run.problems), pairs)
