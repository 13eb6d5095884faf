"""Each variant over many runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Sequence

from ..checks.explain import version_changes
from ..records.store import RecordKey
from .runs import Entry, LoadedRun


@dataclass
class Night:
    label: str
    median_ms: float
    changes: list[str]  # of versions, since the run before


@dataclass
class History:
    latest: Entry
    nights: list[Night] = field(default_factory=list)

    @property
    def baseline_ms(self) -> float | None:
        baseline = self.latest.measurement if self.latest.is_baseline else self.latest.baseline
        return baseline.typical("median_ms") if baseline else None


def histories(sheets: Sequence[LoadedRun]) -> list[History]:
    """Power modes and modules are kept apart, since their timings are not comparable."""
    found: dict[RecordKey, History] = {}
    for sheet in sheets if len(sheets) > 1 else ():
        for entry in sheet.entries:
            median = entry.measurement.typical("median_ms")
            if median:
                history = found.setdefault(entry.place, History(entry))
                changes = version_changes(history.latest.measurement.environment, entry.measurement.environment)
                history.nights.append(Night(sheet.when[:10] or sheet.name, median, changes))
                history.latest = entry
    return list(found.values())
