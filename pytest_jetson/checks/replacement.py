"""What changes when a measurement replaces a baseline. Nothing becomes one without this being shown."""

from __future__ import annotations

from typing import Iterator

from ..records.measurement import TIME, Measurement
from .changes import find_changes
from .comparison import DEFAULT_TOLERANCE, compare_all
from .conditions import listed
from .explain import engine_notes
from .new_model import clear_losses, scores_beside
from .regression import Earlier
from .verdict import Details, amount, change, ms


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


def _gated(old: Measurement, new: Measurement) -> Iterator[tuple[str, str]]:
    comparisons = compare_all(old, new)
    if not comparisons and old.timing and not new.timing:
        yield "latency", "the new baseline has none"
    for comparison in comparisons:
        risen = comparison.risen
        for gated in [comparison.compute] if risen in (None, comparison.compute) else [comparison.compute, risen]:
            assert gated is not None
            moved = f"{gated.then} -> {gated.now} ({gated.change})"
            word = "worse" if new.is_of_a_command else "slower"
            yield gated.title, f"{moved}, {word} beyond its tolerance" if gated is risen else moved


def _levels(measurement: Measurement) -> Details:
    found = [(quantity, measurement.level(quantity)) for quantity in (TIME, *measurement.quantities)]
    return [(each.name or "median", amount(each, level)) for each, level in found if level is not None]


def _differences(old: Measurement, new: Measurement) -> Details:
    details = list(_gated(old, new))
    details += [level for level in _levels(new) if new.is_of_a_command and level[0] not in dict(details)]
    details += _moved_costs(old, new)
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
    return [*_levels(new), *_figures(new).items()]
