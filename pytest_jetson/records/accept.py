"""Turning a run's measurements into baselines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable

from ..errors import JetsonError
from ..files import write_atomically
from .measurement import Measurement
from .store import NewerFormat, RecordKey, Store


@dataclass
class Acceptance:
    written: list[RecordKey] = field(default_factory=list)
    refused: list[tuple[RecordKey, str]] = field(default_factory=list)
    calls: int = 0


def refusal(measurement: Measurement) -> str | None:
    """Why the measurement must not become a baseline."""
    if measurement.error:
        return f"measuring it failed: {measurement.error.splitlines()[0]}"
    timings = [measurement.timing, *(t for m in measurement.members for t in (m.alone, m.together))]
    if any(timing and timing.throttled for timing in timings):
        return "the board was throttled while it was timed"
    if measurement.source == "imported" or measurement.members:
        return None
    for check in ("build", "accuracy", "timing"):
        if measurement.verdicts.get(check) == "failed":
            return f"it failed its {check} test"
        if check not in measurement.verdicts:
            return f"its {check} is missing; --jetson-update measures a variant whole"
    return None


def accept(run: Store, baselines: Store, chosen: Callable[[RecordKey], bool] = lambda _: True) -> Acceptance:
    """Copy what is fit to be a baseline. Other variants' baselines are left as they are."""
    outcome = Acceptance()
    for place, measurement in list(run.measurements()):
        if not chosen(place):
            continue
        reason = refusal(measurement)
        try:
            baselines.read(place)
        except JetsonError as error:
            reason = str(error) if isinstance(error, NewerFormat) else reason
        if reason:
            outcome.refused.append((place, reason))
            continue
        tensors = run.tensors_path(place, measurement)
        baselines.write(place, measurement, tensors.read_bytes() if tensors and tensors.is_file() else None)
        outcome.written.append(place)
        for call in sorted(run.path(place, ".calls").glob("*.npz")):
            write_atomically(baselines.call_path(place, call.stem), call.read_bytes())
            outcome.calls += 1
    return outcome
