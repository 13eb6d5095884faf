"""Whether a stored measurement holds together. One that has lost figures must not pass on those that are left."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Iterator

from .accuracy import Accuracy, Part
from .measurement import TIMING, Measurement, Standing, Timing
from .workload import Course

_NO_SERIES = ("shape", "responses", "matched_by")


def _of_timing(title: str, timing: Timing | None) -> Iterator[str]:
    for one in timing.rounds if timing else ():
        figures = [figure for figure in (one.median_ms, one.p99_ms, one.held_ms, one.qps) if figure is not None]
        if min(one.samples + one.held_samples + one.enqueue_samples, default=1) <= 0 or min(figures, default=0) < 0:
            yield f"{title}.rounds: a time is not above zero"


def _series(record: Any) -> dict[str, list[Any]]:
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return {name: value for name, value in fields.items() if isinstance(value, list) and name not in _NO_SERIES}


def _of_lengths(title: str, series: dict[str, list[Any]], least: int, most: int) -> Iterator[str]:
    """The lists must be alike in length, and within these bounds."""
    expected = min(max([least, *map(len, series.values())]), most)
    for name, values in series.items():
        if len(values) != expected:
            yield f"{title}.{name}: found {len(values)} values where {expected} belong"


def _of_part(title: str, part: Part, batches: int, samples: int) -> Iterator[str]:
    yield from _of_lengths(title, _series(part), 0 if part.broken else batches, samples)
    if not all(number.isascii() and number.isdigit() for number in part.broken):
        yield f"{title}.broken: a key is not a sample's number"
    if min(part.errors, default=0) < 0:
        yield f"{title}.error: a value is below zero"


def _of_accuracy(accuracy: Accuracy) -> Iterator[str]:
    samples = accuracy.samples
    if samples < 1 or accuracy.batch < 1:
        yield "accuracy: samples and batch must be 1 or more"
        return
    if accuracy.has_fp32 and not (accuracy.parts or accuracy.detections or accuracy.masks):
        yield "accuracy holds no output"
    batches = math.ceil(samples / accuracy.batch)  # an output without a batch axis counts once in each
    for name, part in accuracy.parts.items():
        yield from _of_part(f"accuracy.parts.{name}", part, batches, samples)
    least = 0 if any(part.broken for part in accuracy.parts.values()) else batches
    for table in ("ids", "detections", "masks"):
        for name, record in getattr(accuracy, table).items():
            yield from _of_lengths(f"accuracy.{table}.{name}", _series(record), least, samples)
    yield from _of_lengths("accuracy.metrics", accuracy.metrics, samples, samples)
    if accuracy.steps:
        yield from _of_lengths("accuracy", {"steps": accuracy.steps}, samples, samples)
    if accuracy.inputs:
        yield from _of_lengths("accuracy", {"inputs": accuracy.inputs}, samples, samples)
    if accuracy.classes:
        needed = ("agrees", "rank", "reference_rank") if accuracy.labels else ("agrees",)
        series = {name: values for name, values in _series(accuracy.classes).items() if values or name in needed}
        yield from _of_lengths("accuracy.classes", series, samples, samples)


def _of_verdicts(measurement: Measurement, with_accuracy: bool) -> Iterator[str]:
    """What was judged must be there."""
    present = {
        "build": measurement.build,
        "accuracy": measurement.accuracy or not with_accuracy,
        "run": measurement.executions,
        TIMING: measurement.timing and measurement.timing.rounds,
    }
    for name, found in present.items():
        if not found and measurement.verdicts.get(name) in (Standing.PASSED, Standing.DRIFTED, Standing.DONE):
            yield f"{name} is missing, though its verdict is there"


def _of_workload(course: Course, members: int) -> Iterator[str]:
    if len(course.members) != members or course.seconds <= 0:
        yield "workload: its members or its length are missing"
    for member in course.members:
        frames = member.together
        if course.is_whole and not (frames and frames.count > 0 and 0 <= frames.missed <= frames.count):
            yield f"workload.members: the frames of {member.label} are missing"


def flaws(measurement: Measurement, with_accuracy: bool = True) -> Iterator[str]:
    if not measurement.error:
        yield from _of_verdicts(measurement, with_accuracy)
    yield from _of_timing("timing", measurement.timing)
    for member in measurement.members:
        yield from _of_timing("members.alone", member.alone)
        yield from _of_timing("members.together", member.together)
    if measurement.workload:
        yield from _of_workload(measurement.workload, len(measurement.members))
    if measurement.accuracy:
        yield from _of_accuracy(measurement.accuracy)
