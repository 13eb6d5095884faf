"""Variants against each other: side by side, and running at once."""

from __future__ import annotations

from typing import Iterator

from ..records.measurement import Measurement, Member
from ..records.run import Origin, Outcome
from ..suite.matrix import Variant
from ..suite.schema import Compare, Concurrent
from .gate import Status, judge_latency
from .verdict import Details, Verdict, change, ms, percent, worst_of

_THROTTLED = "inconclusive: the board was throttled; cool it and run again"


def speedup(ours: Measurement, twin: Measurement, batches: float) -> tuple[float, float, float] | None:
    """The twin's time per sample over ours, with its interval. Imported summaries are taken at their word."""
    if ours.timing and twin.timing and ours.timing.series and twin.timing.series:
        found = judge_latency(ours.timing.series, twin.timing.series)
        lone = Origin.IMPORTED in (ours.source, twin.source)
        low, high = (found.ratio, found.ratio) if lone else found.interval
        return found.ratio * batches, low * batches, high * batches
    our_qps = ours.typical("qps")
    twin_qps = twin.typical("qps")
    if not (our_qps and twin_qps):
        return None
    ratio = our_qps / twin_qps * batches
    return ratio, ratio, ratio


def _side(measurement: Measurement) -> str:
    median, qps, energy = (measurement.typical(figure) for figure in ("median_ms", "qps", "energy_mj"))
    figures = [
        median and ms(median),
        qps and f"{qps:.4g} qps",
        f"{energy:.3g} mJ per inference" if energy else "energy unknown",
    ]
    return f"{measurement.variant}: " + ", ".join(str(figure) for figure in figures if figure)


def _speed(speedup: float) -> str:
    return f"{speedup:.3f}x as fast" if speedup >= 1 else f"{1 / speedup:.2f}x slower"


def judge_compare(spec: Compare, variant: Variant, ours: Measurement, other: Variant, twin: Measurement) -> Verdict:
    batches = variant.batch / other.batch
    found = speedup(ours, twin, batches)
    figure = _speed(found[0]) if found else ""
    verdicts = []
    if any(side.timing and side.timing.throttled for side in (ours, twin)):
        return Verdict(Outcome.UNCHECKED, _THROTTLED)
    if spec.min_speedup is not None:
        headline = (
            f"{figure} {'as' if found and found[0] >= 1 else 'than'} {other.id} (min_speedup {spec.min_speedup:g})"
        )
        if found is None:
            verdicts.append(Verdict(Outcome.UNCHECKED, "one of the two has no timing; record both", ("min_speedup",)))
        elif found[2] < spec.min_speedup:
            verdicts.append(Verdict(Outcome.FAILED, headline, ("min_speedup",)))
        elif found[0] < spec.min_speedup:
            verdicts.append(
                Verdict(
                    Outcome.UNCHECKED,
                    f"inconclusive: {headline}, within the noise; lock the clocks and run again",
                    ("min_speedup",),
                )
            )
    if spec.max_energy_ratio is not None:
        energy = ours.typical("energy_mj")
        twin_energy = twin.typical("energy_mj")
        if not (energy and twin_energy):
            verdicts.append(
                Verdict(
                    Outcome.UNCHECKED,
                    "the energy is unknown; it needs a board with readable power sensors",
                    ("max_energy_ratio",),
                )
            )
        elif energy / twin_energy / batches > spec.max_energy_ratio:
            headline = (
                f"takes {energy / twin_energy / batches:.2f}x the energy of {other.id} "
                f"(max_energy_ratio {spec.max_energy_ratio:g})"
            )
            verdicts.append(Verdict(Outcome.FAILED, headline, ("max_energy_ratio",)))
    verdict = worst_of(verdicts)
    verdict.headline = verdict.headline or f"{figure}, against {other.id}"
    verdict.figure = figure
    verdict.details += [("variant", _side(ours)), ("against", _side(twin))]
    if found and found[0] < 1 and variant.dla_core is not None and other.dla_core is None:
        verdict.details.append(
            (
                "note",
                (
                    "DLA is built for efficiency, not speed: a core has a fraction "
                    "of the GPU's TOPS, and leaves the GPU free"
                ),
            )
        )
    return verdict


def _slowdowns(spec: Concurrent, members: list[Member]) -> Iterator[Verdict]:
    for member in members if spec.max_slowdown is not None else ():
        limit = spec.max_slowdown or 0
        found = judge_latency(member.alone.series, member.together.series, limit)
        headline = f"{member.variant} is {change(found.ratio)} beside the others (max_slowdown {percent(limit)})"
        if found.status is Status.REGRESSED:
            yield Verdict(Outcome.FAILED, headline, ("max_slowdown",))
        elif found.ratio > 1 + limit:
            yield Verdict(
                Outcome.UNCHECKED,
                f"inconclusive: {headline}, within the noise; lock the clocks and run again",
                ("max_slowdown",),
            )


def judge_concurrent(spec: Concurrent, members: list[Member], batches: list[int]) -> Verdict:
    if any(member.alone.throttled or member.together.throttled for member in members):
        return Verdict(Outcome.UNCHECKED, _THROTTLED)
    alone = [(m.alone.typical("qps") or 0) * batch for m, batch in zip(members, batches)]
    total = sum((m.together.typical("qps") or 0) * batch for m, batch in zip(members, batches))
    if not all(alone) or not all(m.alone.series and m.together.series for m in members):
        return Verdict(Outcome.UNCHECKED, "the recording holds no timing; record it again")
    scaling = total / max(alone)
    verdicts = list(_slowdowns(spec, members))
    headline = f"together they give {scaling:.2f}x the throughput of the fastest alone"
    if spec.min_scaling is not None and scaling < spec.min_scaling:
        verdicts.insert(0, Verdict(Outcome.FAILED, f"{headline} (min_scaling {spec.min_scaling:g})", ("min_scaling",)))
    verdict = worst_of(verdicts)
    verdict.headline = verdict.headline or headline
    verdict.figure = f"{scaling:.2f}x throughput"
    details: Details = [
        (
            "latency",
            (
                f"{m.variant}: {ms(m.together.typical('median_ms') or 0)} together, "
                f"{ms(m.alone.typical('median_ms') or 0)} alone"
            ),
        )
        for m in members
    ]
    details.append(
        (
            "total",
            (
                f"{total:.4g} samples a second, against {max(alone):.4g}: "
                f"more engines raise throughput, and never lower latency"
            ),
        )
    )
    verdict.details += details
    return verdict
