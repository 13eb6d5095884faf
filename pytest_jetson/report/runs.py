"""What a report is made from: runs, each measurement beside its baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from ..checks.diff import judge_diff
from ..checks.latency import DEFAULT_TOLERANCE
from ..errors import JetsonError
from ..records.baselines import find_baseline
from ..records.measurement import Measurement, Result, Run
from ..records.store import RecordKey, Store


@dataclass
class Entry:
    place: RecordKey
    measurement: Measurement
    baseline: Measurement | None  # None too where the measurement is the baseline itself
    is_baseline: bool

    @property
    def tolerance(self) -> float:
        timing = self.measurement.timing
        return timing.tolerance if timing and timing.tolerance is not None else DEFAULT_TOLERANCE


@dataclass
class LoadedRun:
    name: str
    run: Run
    entries: list[Entry]

    @property
    def when(self) -> str:
        return self.run.started or max((entry.measurement.taken or "" for entry in self.entries), default="")


def _unjudged(entry: Entry) -> Result:
    """A folder that no session finished, such as an import, is set against its baselines and no more."""
    measurement = entry.measurement
    place = entry.place
    median = measurement.typical("median_ms")
    result = Result(f"{place.suite}::latency[{place.variant}]", place.suite, "latency", place.variant, "unchecked")
    result.message = "unchecked: no test judged it"
    result.figure = f"{median:.3g} ms" if median else ""
    if measurement.error:
        result.outcome = "failed"
        result.message = measurement.error
    elif entry.baseline:
        verdict = judge_diff(entry.baseline, measurement, entry.tolerance)
        result.outcome = verdict.outcome
        result.message = verdict.headline
        result.source = measurement.source
    return result


def read_sheet(
    store: Store, run: Run, baselines: Store, module: str | None = None, modes: Sequence[str] = ()
) -> LoadedRun:
    """`module` and `modes` pick among the recordings that a session replayed."""
    judged = {(result.suite, result.variant) for result in run.results}
    entries = []
    for place in store.record_keys():
        if module not in (None, place.module) or (modes and place.mode not in modes):
            continue
        try:
            measurement = store.read(place) if not judged or (place.suite, place.variant) in judged else None
            baseline = measurement and find_baseline(baselines, place, baselines.modes(place.module))
        except JetsonError:
            if not judged:
                raise
            continue  # its tests have said what is wrong with it
        if measurement and not measurement.members:
            same = baseline == measurement
            entries.append(Entry(place, measurement, None if same else baseline, same))
    return LoadedRun(
        store.root.name, run if run.results else Run(results=[_unjudged(entry) for entry in entries]), entries
    )
