"""Did each frame of a workload come in time, and did the board stay within its limits?"""

from __future__ import annotations

from typing import Iterator

from ..records.interference import workload_interference
from ..records.run import Outcome
from ..records.workload import Course, Frames, Paced
from ..suite.schema import Workload
from . import soak
from .budget import only_a_floor
from .verdict import Verdict, change, counted, ms, percent, worst_of

LEAST_FRAMES_IN_A_TENTH = 3
# The limits on the board, each with its figure, its unit, and what it takes for that to be known.
_PEAKS = {
    "max_temperature_c": ("peak_temperature_c", "C", "readable thermal zones"),
    "max_watts": ("peak_watts", "W", "readable power sensors, and a second or more"),
    "max_ram_mb": ("peak_ram_mb", "MB", "a readable /proc/meminfo"),
}


def pace(member: Paced) -> str:
    rate = f"at {member.rate_hz:g} Hz" if member.rate_hz else "flat out"
    deadline = f", deadline {ms(member.deadline_ms)}" if member.deadline_ms else ""
    return f"{member.label} {rate}{deadline}"


def _told(frames: Frames, member: Paced) -> str:
    told = f"p50 {ms(frames.p50_ms)}, p99 {ms(frames.p99_ms)}, max {ms(frames.max_ms)}"
    if not member.deadline_ms:
        return f"{told}, {counted(frames.count, 'frame')}"
    told += f", {frames.missed} of {frames.count} missed"
    return f"{told} ({frames.unfinished} never ran)" if frames.unfinished else told


def phases(member: Paced, course: Course) -> dict[str, Frames]:
    """Those that have frames. An only member is always alone."""
    found = {"together": member.together, "alone": member.alone}
    if len(course.members) == 1:
        found = {"alone": member.together}
    return {name: frames for name, frames in found.items() if frames}


def _slowdown(member: Paced) -> float | None:
    first = member.first_tenth
    last = member.last_tenth
    if (
        not (first and last and first.typical_ms and last.typical_ms)
        or min(first.count, last.count) < LEAST_FRAMES_IN_A_TENTH
    ):
        return None
    return last.typical_ms / first.typical_ms


def _deadlines(spec: Workload, course: Course, place: int) -> Iterator[Verdict]:
    member = course.members[place]
    frames = member.together
    if frames is None:
        yield Verdict(Outcome.UNCHECKED, f"{member.label} ran no frame; raise seconds", ("run", place))
        return
    share = frames.missed / frames.count
    told = f"{share:.2%}"
    share_of_time = min(frames.missed_s / course.seconds, 1)
    if not member.rate_hz and share_of_time > share:  # flat out, no frames queue up behind a stall
        share = share_of_time
        told = f"{share:.2%} of the time"
    if share <= spec.max_missed * (1 + 1e-9):
        return
    headline = f"{member.label} missed {frames.missed} of {frames.count} deadlines"
    headline += f" ({told}; max_missed {percent(spec.max_missed)})"
    if member.alone and not member.alone.missed:
        headline += ", and none when it ran alone"
    yield Verdict(Outcome.FAILED, headline, ("run", place))


def _slowdowns(most: float, course: Course) -> Iterator[Verdict]:
    key = ("max_slowdown",)
    for member in course.members:
        ratio = _slowdown(member)
        if ratio is None:
            problem = f"{member.label} has fewer than {LEAST_FRAMES_IN_A_TENTH} frames in a tenth of the time"
            yield Verdict(Outcome.UNCHECKED, f"{problem}, too few for max_slowdown; raise seconds", key)
        elif ratio > 1 + most:
            headline = f"{member.label} is {change(ratio)} in the last tenth against the first"
            headline += f" (max_slowdown {percent(most)})"
            if course.throttling:
                headline += f"; throttling began after {soak.span(course.throttling.at_s)}"
            yield Verdict(Outcome.FAILED, headline, key, figure=f"{change(ratio)} in the last tenth")
    if soak.began_throttled(course):
        problem = "the board was throttled in the first tenth already, so max_slowdown has nothing to go by"
        yield Verdict(Outcome.UNCHECKED, f"{problem}; cool it and run again", key)


def _peaks(spec: Workload, course: Course) -> Iterator[Verdict]:
    for key, (figure, unit, needs) in _PEAKS.items():
        limit = getattr(spec, key)
        found = getattr(course, figure)
        if limit is None:
            continue
        if found is None:
            yield Verdict(Outcome.UNCHECKED, f"{key} has no figure here: it needs {needs}", (key,))
        elif found > limit:
            peak = f"{found:.4g} {unit}"
            yield Verdict(Outcome.FAILED, f"it reached {peak} ({key} {limit:g})", (key,), figure=peak)
        elif key == "max_ram_mb" and course.is_ram_a_floor:
            yield only_a_floor(found, (key,))


def _limits(spec: Workload, course: Course) -> Verdict:
    verdicts = [verdict for place in range(len(course.members)) for verdict in _deadlines(spec, course, place)]
    if spec.max_slowdown is not None:
        verdicts += _slowdowns(spec.max_slowdown, course)
    verdict = worst_of([*verdicts, *_peaks(spec, course)])
    spoilt = workload_interference(course)
    if spoilt and verdict.failed:
        return Verdict(
            Outcome.UNCHECKED, f"inconclusive: {verdict.headline}, but {spoilt}", verdict.key, verdict.details
        )
    return verdict


def _figures(course: Course) -> dict[str, float]:
    """For JUnit: of the member that did worst, and the board's peaks."""
    frames = [member.together for member in course.members if member.together]
    timed = [member.together for member in course.members if member.together and member.deadline_ms]
    found = {
        "missed": max((each.missed / each.count for each in timed), default=None),
        "p99_ms": max((each.p99_ms for each in frames), default=None),
        "temperature_c": course.peak_temperature_c,
        "watts": course.peak_watts,
        "ram_mb": course.peak_ram_mb,
        "throttled_at_s": course.throttling.at_s if course.throttling else None,
    }
    return {name: value for name, value in found.items() if value is not None}


def _figure(course: Course) -> str:
    timed = [member.together for member in course.members if member.together and member.deadline_ms]
    if not timed:
        return f"ran {soak.span(course.ran_s)}"
    return f"{sum(each.missed for each in timed)} of {sum(each.count for each in timed)} frames missed"


def _known_peaks(course: Course) -> Iterator[str]:
    for key, (figure, unit, _) in _PEAKS.items():
        value = getattr(course, figure)
        if value is None:
            continue
        is_floor = key == "max_ram_mb" and course.is_ram_a_floor
        yield f"at least {value:.4g} {unit}" if is_floor else f"{value:.4g} {unit}"


def judge_workload(spec: Workload, course: Course) -> Verdict:
    if course.is_whole:
        verdict = _limits(spec, course)
    else:
        ran = f"{soak.span(course.ran_s)} of {soak.span(course.seconds)}"
        verdict = Verdict(Outcome.UNCHECKED, f"interrupted after {ran}; what was measured until then is kept")
    verdict.headline = verdict.headline or f"within its limits for {soak.span(course.seconds)}"
    verdict.figure = verdict.figure or _figure(course)
    verdict.figures = _figures(course)
    spoilt = workload_interference(course)
    notes = [note for note in (soak.throttling(course), soak.growing_memory(course)) if note]
    notes += filter(None, map(soak.falling_behind, course.members))
    if spoilt:
        notes.append(spoilt.what)
    summary = []
    for member in course.members:
        told = [(name, _told(frames, member)) for name, frames in phases(member, course).items()]
        verdict.details += [("member", pace(member)), *told]
        summary += [f"{member.label} {name}: {text}" for name, text in told]
    known = list(_known_peaks(course))
    if known:
        verdict.details.append(("peaks", ", ".join(known)))
    verdict.details += [("note", note) for note in notes]
    if not verdict.failed:
        verdict.advice = notes + summary
    return verdict
