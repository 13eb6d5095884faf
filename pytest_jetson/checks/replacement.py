"""What changes when a measurement replaces a baseline. Nothing becomes one without this being shown."""

from __future__ import annotations

from typing import Iterator

from ..records.measurement import Measurement
from .changes import find_changes
from .comparison import DEFAULT_TOLERANCE, compare_latency, tolerance_of
from .conditions import listed
from .explain import engine_notes
from .gate import typical
from .new_model import clear_losses, scores_beside
from .regression import Earlier
from .verdict import Details, change, ms


def _figures(measurement: Measurement) -> dict[str, str]:
    """Those that are told as they are, by their names."""
    found = {}
    error = measurement.accuracy.figures().get("relative_error") if measurement.accuracy else None
    if error is not None:
        found["error"] = f"{error:.2g}"
    for member in measurement.members:
        together = member.together.typical("median_ms")
        if together:
            found[member.variant] = f"{ms(together)} together"
    for paced in measurement.workload.members if measurement.workload else ():
        frames = paced.together
        if frames:
            found[paced.label] = f"p99 {ms(frames.p99_ms)}, {frames.missed} of {frames.count} missed"
    return found


def _costs(measurement: Measurement) -> dict[str, float | None]:
    """Those that budgets limit, beside the latency."""
    found = {name: measurement.typical(name) for name in ("p99_ms", "qps", "watts", "energy_mj")}
    found["memory_mb"] = measurement.build.memory_mb if measurement.build else None
    if measurement.startup:
        found.update(load_ms=measurement.startup.load_ms, ram_mb=measurement.startup.ram_mb)
    return found


def _moved_costs(old: Measurement, new: Measurement) -> Iterator[tuple[str, str]]:
    now = _costs(new)
    for name, before in _costs(old).items():
        after = now.get(name)
        if before and not after:
            yield name, f"{before:.4g} -> unknown"
        elif before and after and abs(after / before - 1) > DEFAULT_TOLERANCE:
            yield name, f"{before:.4g} -> {after:.4g} ({change(after / before)})"


def _latency(old: Measurement, new: Measurement) -> Iterator[tuple[str, str]]:
    tail_tolerance = new.timing.tail_tolerance if new.timing else None
    comparison = compare_latency(old, new, tolerance_of(new), tail_tolerance=tail_tolerance)
    if not comparison:
        if old.timing and not new.timing:
            yield "latency", "the new baseline has none"
        return
    risen = comparison.risen
    for gated in [comparison.compute] if risen in (None, comparison.compute) else [comparison.compute, risen]:
        assert gated is not None
        times = f"{ms(typical(gated.before))} -> {ms(typical(gated.after))} ({change(gated.gate.ratio)})"
        yield str(gated.basis), f"{times}, slower beyond its tolerance" if gated is risen else times


def _differences(old: Measurement, new: Measurement) -> Details:
    details = [*_latency(old, new), *_moved_costs(old, new)]
    before = _figures(old)
    for name, now in _figures(new).items():
        if before.get(name, now) != now:
            details.append((name, f"{before[name]} -> {now}"))
    if old.accuracy != new.accuracy:
        details += scores_beside(Earlier(old, is_own=True), new).items()
    changes = find_changes(old, new)
    for shifts in (changes.hardware + changes.state, changes.versions, changes.content + changes.route, changes.method):
        if shifts:
            details.append(("changed", listed(shifts)))
    return details + [("changed", note) for note in engine_notes(old.build, new.build)]


def warnings(old: Measurement | None, new: Measurement) -> Details:
    """What a user may not want."""
    regressions = new.regressions
    if old and not regressions:  # it may no longer be the baseline that the run was judged against
        regressions = clear_losses(old, new)[:1]
    found = [("accepted a regression", regression) for regression in regressions]
    if old and old.taken and new.taken and old.taken > new.taken:
        found.append(("warning", f"its baseline is newer ({old.taken[:19]}) than this measurement ({new.taken[:19]})"))
    return found


def changes_taken(old: Measurement | None, new: Measurement) -> Details:
    if old:
        return _differences(old, new)
    median = new.typical("median_ms")
    return [*([("median", ms(median))] if median else []), *_figures(new).items()]
