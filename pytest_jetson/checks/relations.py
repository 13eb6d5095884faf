"""Variants against each other: side by side, and running at once."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..records.interference import interference
from ..records.measurement import Measurement, Member
from ..records.run import Origin, Outcome
from ..suite.matrix import Variant
from ..suite.schema import Compare, Concurrent
from .gate import TIMER_ERROR_MS, Status, judge_latency, judge_timed, typical
from .verdict import Verdict, change, ms, percent, worst_of

_NOISY = "within the noise; run again on a quiet machine, and on a Jetson lock the clocks"
_ON_DLA = "DLA is built for efficiency, not speed: a core has a fraction of the GPU's TOPS, and leaves the GPU free"


class Speedup(NamedTuple):
    """The twin's time per sample over ours."""

    ratio: float
    at_best: float  # the top of its interval

    def __str__(self) -> str:
        if self.ratio >= 1:
            return f"{self.ratio:.3f}x as fast"
        return f"{1 / self.ratio:.2f}x slower"


def _speedup(ours: Measurement, twin: Measurement, batches: float) -> Speedup | None:
    if ours.timing and twin.timing and ours.timing.series and twin.timing.series:
        found = judge_latency(ours.timing.series, twin.timing.series)
        if Origin.IMPORTED in (ours.source, twin.source):  # summaries are taken at their word
            return Speedup(found.ratio * batches, found.ratio * batches)
        within_the_timers_error = found.ratio + TIMER_ERROR_MS / typical(ours.timing.series)
        return Speedup(found.ratio * batches, max(found.interval[1], within_the_timers_error) * batches)
    our_qps = ours.typical("qps")
    twin_qps = twin.typical("qps")
    if not (our_qps and twin_qps):
        return None
    ratio = our_qps / twin_qps * batches
    return Speedup(ratio, ratio)


def _side(measurement: Measurement) -> str:
    median = measurement.typical("median_ms")
    qps = measurement.typical("qps")
    energy = measurement.typical("energy_mj")
    figures = []
    if median:
        figures.append(ms(median))
    if qps:
        figures.append(f"{qps:.4g} qps")
    figures.append(f"{energy:.3g} mJ per inference" if energy else "energy unknown")
    return f"{measurement.variant}: {', '.join(figures)}"


def _judge_speedup(found: Speedup | None, least: float, other: Variant) -> Verdict:
    key = ("min_speedup",)
    if found is None:
        return Verdict(Outcome.UNCHECKED, "one of the two has no timing; record both", key)
    if found.ratio >= least:
        return Verdict(Outcome.PASSED)
    word = "as" if found.ratio >= 1 else "than"
    headline = f"{found} {word} {other.id} (min_speedup {least:g})"
    if found.at_best < least:
        return Verdict(Outcome.FAILED, headline, key)
    return Verdict(Outcome.UNCHECKED, f"inconclusive: {headline}, {_NOISY}", key)


def _judge_energy(ours: Measurement, twin: Measurement, batches: float, most: float, other: Variant) -> Verdict:
    key = ("max_energy_ratio",)
    energy = ours.typical("energy_mj")
    twin_energy = twin.typical("energy_mj")
    if not (energy and twin_energy):
        return Verdict(Outcome.UNCHECKED, "the energy is unknown; it needs a board with readable power sensors", key)
    ratio = energy / twin_energy / batches
    if ratio > most:
        return Verdict(Outcome.FAILED, f"takes {ratio:.2f}x the energy of {other.id} (max_energy_ratio {most:g})", key)
    return Verdict(Outcome.PASSED)


def judge_compare(spec: Compare, variant: Variant, ours: Measurement, other: Variant, twin: Measurement) -> Verdict:
    spoilt = interference(ours.timing, twin.timing)
    if spoilt:
        return Verdict(Outcome.UNCHECKED, f"inconclusive: {spoilt}")
    batches = variant.batch / other.batch
    found = _speedup(ours, twin, batches)
    verdicts = []
    if spec.min_speedup is not None:
        verdicts.append(_judge_speedup(found, spec.min_speedup, other))
    if spec.max_energy_ratio is not None:
        verdicts.append(_judge_energy(ours, twin, batches, spec.max_energy_ratio, other))
    verdict = worst_of(verdicts)
    verdict.figure = str(found or "")
    verdict.headline = verdict.headline or f"{verdict.figure}, against {other.id}"
    verdict.details += [("variant", _side(ours)), ("against", _side(twin))]
    if found and found.ratio < 1 and variant.dla_core is not None and other.dla_core is None:
        verdict.details.append(("note", _ON_DLA))
    return verdict


def judge_faster(ours: Measurement, twin: Measurement) -> Verdict:
    """Whether it is faster than its twin of the same batch size, beyond the noise."""
    spoilt = interference(ours.timing, twin.timing)
    if spoilt or not (ours.timing and twin.timing):
        return Verdict(Outcome.UNCHECKED, f"inconclusive: {spoilt or 'one of the two has no timing'}")
    found = judge_latency(ours.timing.series, twin.timing.series)
    times = f"{ms(ours.typical('median_ms') or 0)} against {ms(twin.typical('median_ms') or 0)}"
    figures = f"{twin.variant}: {times}, {Speedup(found.ratio, found.interval[1])}"
    if found.interval[0] > 1:
        return Verdict(Outcome.PASSED, f"still faster than {figures}")
    if found.interval[1] < 1:
        return Verdict(Outcome.FAILED, f"no longer faster than {figures}")
    return Verdict(Outcome.UNCHECKED, f"not clearly faster than {figures}")


def _slowdowns(members: list[Member], most: float) -> Iterator[Verdict]:
    for member in members:
        found = judge_timed(member.alone.series, member.together.series, most)
        headline = f"{member.variant} is {change(found.ratio)} beside the others (max_slowdown {percent(most)})"
        if found.status is Status.REGRESSED:
            yield Verdict(Outcome.FAILED, headline, ("max_slowdown",))
        elif found.status is Status.INCONCLUSIVE and found.ratio > 1 + most:
            yield Verdict(Outcome.UNCHECKED, f"inconclusive: {headline}, {_NOISY}", ("max_slowdown",))


def _latencies(member: Member) -> str:
    together = member.together.typical("median_ms") or 0
    alone = member.alone.typical("median_ms") or 0
    return f"{member.variant}: {ms(together)} together, {ms(alone)} alone"


def judge_concurrent(spec: Concurrent, members: list[Member], batches: list[int]) -> Verdict:
    timings = [timing for member in members for timing in (member.alone, member.together)]
    spoilt = interference(*timings)
    if spoilt:
        return Verdict(Outcome.UNCHECKED, f"inconclusive: {spoilt}")
    if not all(timing.series and timing.typical("qps") for timing in timings):
        return Verdict(Outcome.UNCHECKED, "the recording holds no timing; record it again")
    fastest = max((member.alone.typical("qps") or 0) * batch for member, batch in zip(members, batches))
    total = sum((member.together.typical("qps") or 0) * batch for member, batch in zip(members, batches))
    scaling = total / fastest
    headline = f"together they give {scaling:.2f}x the throughput of the fastest alone"
    verdicts = []
    if spec.min_scaling is not None and scaling < spec.min_scaling:
        verdicts.append(Verdict(Outcome.FAILED, f"{headline} (min_scaling {spec.min_scaling:g})", ("min_scaling",)))
    if spec.max_slowdown is not None:
        verdicts += _slowdowns(members, spec.max_slowdown)
    verdict = worst_of(verdicts)
    verdict.headline = verdict.headline or headline
    verdict.figure = f"{scaling:.2f}x throughput"
    verdict.details += [("latency", _latencies(member)) for member in members]
    lesson = "more engines raise throughput, and never lower latency"
    verdict.details.append(("total", f"{total:.4g} samples a second, against {fastest:.4g}: {lesson}"))
    return verdict
