"""Turning a run's measurements into baselines."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from typing import Callable

from ..errors import JetsonError
from ..files import write_atomically
from ..kind_table import kinds_of
from .folders import in_turn
from .interference import interference, workload_interference
from .measurement import TIMING, Measurement, Standing
from .record_files import NewerFormat
from .run import Origin
from .store import RecordKey, Store

Tell = Callable[[RecordKey, "Measurement | None", Measurement], None]  # of a baseline, and what is about to replace it


@dataclass
class Acceptance:
    written: list[RecordKey] = field(default_factory=list)
    refused: list[tuple[RecordKey, str]] = field(default_factory=list)
    calls: int = 0
    error: str | None = None  # what stopped it, such as a full disk


def refusal(measurement: Measurement) -> str | None:
    """Why the measurement must not become a baseline."""
    if measurement.error:
        return f"measuring it failed: {measurement.error.splitlines()[0]}"
    timings = [measurement.timing, *(t for member in measurement.members for t in (member.alone, member.together))]
    course = measurement.workload
    if course and not course.is_whole:
        return "it was interrupted"
    spoilt = workload_interference(course) if course else interference(*timings)
    if spoilt:
        return f"{spoilt.what} while it was timed"
    for name in (name for each in measurement.executions for name in each.missing):
        return f"its figure {name} is missing"
    if measurement.source is Origin.IMPORTED or measurement.members:
        return None
    for check in [*(kind.name for kind in kinds_of(measurement.variant) if kind.guards_baseline), TIMING]:
        if measurement.verdicts.get(check) is Standing.FAILED:
            return f"it failed its {check} test"
        if check not in measurement.verdicts:
            return f"its {check} is missing; --jetson-update measures a variant whole"
    return None


def _why_unasked(run: Store, key: RecordKey, measurement: Measurement) -> str | None:
    """A group's figures hold its members' regressions too."""
    if measurement.unasked:
        return f"it fails its {measurement.unasked[0]} test, which this update did not select"
    for name in (member.variant for member in measurement.members if "/" not in member.variant):
        own = run.read(replace(key, variant=name), with_accuracy=False)
        if own and own.unasked:
            return f"its member {name} is refused"
    return None


def _is_known_not_to_build(measurement: Measurement) -> bool:
    return not measurement.build and Standing.XFAILED in measurement.verdicts.values()


def _replaced(baselines: Store, key: RecordKey) -> Measurement | None:
    try:
        return baselines.read(key)
    except NewerFormat:
        raise
    except JetsonError:
        return None  # an update is how a damaged baseline is mended


def _take(run: Store, baselines: Store, key: RecordKey, measurement: Measurement, tell: Tell) -> int:
    """Returns the number of recorded calls. The JSON goes last, since it is what makes the rest a baseline."""
    outputs = run.kept_outputs(key, measurement)
    tell(key, _replaced(baselines, key), measurement)
    calls = sorted(run.path(key, ".calls").glob("*.npz"))
    for call in calls:
        write_atomically(baselines.call_path(key, call.stem), call.read_bytes())
    baselines.write(key, replace(measurement, regressions=[], unasked=[]), outputs.read_bytes() if outputs else None)
    return len(calls)


def accept(
    run: Store, baselines: Store, tell: Tell, chosen: Callable[[RecordKey], bool] = lambda _: True, whole: bool = True
) -> Acceptance:
    """Copy what is fit to be a baseline. Other variants' baselines are left as they are.

    With `whole`, the user has asked for each measurement as it is, and not only for some of its tests.
    """
    outcome = Acceptance()
    try:
        with contextlib.ExitStack() as turn:
            is_our_turn = False
            for key in list(filter(chosen, run.record_keys())):
                measurement = run.read(key)
                if measurement is None or _is_known_not_to_build(measurement):
                    continue
                reason = refusal(measurement)
                if not (whole or reason):
                    reason = _why_unasked(run, key, measurement)
                if reason:
                    outcome.refused.append((key, reason))
                    continue
                if not is_our_turn:  # only now, since it makes the folder
                    turn.enter_context(in_turn(baselines.root))
                    is_our_turn = True
                try:
                    outcome.calls += _take(run, baselines, key, measurement, tell)
                except NewerFormat as error:
                    outcome.refused.append((key, str(error)))
                else:
                    outcome.written.append(key)
    except JetsonError as error:
        outcome.error = str(error)
    return outcome
