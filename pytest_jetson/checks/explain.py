"""How two measurements differ, and why one is slower, in words."""

from __future__ import annotations

from ..records.measurement import Build, Measurement
from ..records.trtexec_flags import MODEL_FILE
from .build import fallback_reasons
from .causes import MOST, Cause, Suspect, suspects
from .caveats import caveats
from .changes import Changes, Placement, find_changes, placement_changes, precision_shifts, sparsity_shifts
from .comparison import Comparison
from .conditions import listed, shifts, slight_cap_notes
from .layer_diff import Change, time_by_role
from .usage import usage_details
from .verdict import Details, counted, ms, short

_WORTH_NAMING = 0.1  # of all the time that was gained
_OUTSIDE_THE_ENGINE = (Cause.OTHER_HARDWARE, Cause.NEIGHBOUR, Cause.BOARD_STATE, Cause.NO_GRAPH, Cause.PACE, Cause.HOST)


def culprits(changes: Changes, most: int = 3) -> list[Change]:
    """The layers that gained enough time to be named."""
    slower = [change for change in changes.layers if change.gain_ms > 0]
    before = sum(change.old_ms for change in changes.layers)
    least = max(_WORTH_NAMING * sum(change.gain_ms for change in slower), 0.005 * before)
    return [change for change in slower[:most] if change.gain_ms >= least]


def _board_details(old: Measurement, new: Measurement, changes: Changes) -> Details:
    found = [str(shift) for shift in changes.hardware + changes.state + changes.readings]
    for shift in shifts({"board": old.environment.board}, {"board": new.environment.board}):
        found.append(f"this is not the baseline's board ({shift.old} -> {shift.new})")
    return [("board", ", ".join(found))] if found else []


def _placement_lines(old: Build | None, placement: Placement) -> list[str]:
    found = []
    if placement.fell_back:
        more = "more " if old and old.fallbacks else ""
        layers = counted(len(placement.fell_back), f"{more}compute layer")
        found.append(f"{layers} {'falls' if len(placement.fell_back) == 1 else 'fall'} back from DLA to the GPU")
        found += fallback_reasons(Build(fallbacks=placement.fell_back))
    if placement.came_back:
        first = short(placement.came_back[0].layer, 50)
        found.append(f"{counted(len(placement.came_back), 'compute layer')} moved onto DLA ({first})")
    if placement.counts:
        found.append(listed(placement.counts))
    return found


def engine_notes(old: Build | None, new: Build | None) -> list[str]:
    """What a user must hear of even when the latency holds: where layers run, and in which precision."""
    if not (old and new):
        return []
    notes = []
    placement = _placement_lines(old, placement_changes(old, new))
    if placement:
        notes.append(f"placement changed since the baseline: {'; '.join(placement)}")
    precisions = precision_shifts(old, new)
    has_only_fused = len(precisions) == 1 and precisions[0].old and precisions[0].new
    if precisions and not (has_only_fused and old.product_precisions == new.product_precisions):
        notes.append(f"precision changed since the baseline: {listed(precisions)}")
    sparse = sparsity_shifts(old, new)
    if sparse:
        notes.append(f"sparsity changed since the baseline: {listed(sparse)}")
    return notes


def _where(changes: Changes) -> list[str]:
    """The culprits; or, where each layer has only a small share, the one with the largest."""
    slower = [change for change in changes.layers if change.gain_ms > 0]
    named = culprits(changes)
    is_spread = not named and len(slower) > 1 / _WORTH_NAMING
    found = [
        f"+{ms(change.gain_ms)}  {short(change.name)}   {', '.join(change.notes())}".rstrip()
        for change in (slower[:1] if is_spread else named)
    ]
    if is_spread:
        found.append(f"and the rest is spread over {len(slower) - 1} layers that gained less")
    return found


def _details(old: Measurement, new: Measurement, changes: Changes, where: list[str]) -> Details:
    details = _board_details(old, new, changes)
    details += [("placement", text) for text in _placement_lines(old.build, changes.placement)]
    for found in (changes.versions, changes.content + changes.route, changes.kernels):
        if found:
            details.append(("changed", listed(found)))
    details += usage_details(old, new)
    if changes.tool or changes.method:
        details.append(("method", f"timed differently: {listed(changes.tool + changes.method)}"))
    if changes.idle:
        details.append(("ignored", listed(changes.idle)))
    if any(shift.name == MODEL_FILE for shift in changes.idle):
        details.append(("ignored", "a log cannot show whether two files hold the same model"))
    details += [("where", line) for line in where]
    if changes.layers and not new.parts:
        then = time_by_role(old.layers)
        now = time_by_role(new.layers)
        roles = [f"{role} {then[role]:.3g} -> {now[role]:.3g} ms" for role in now if then[role] or now[role]]
        details.append(("split", ", ".join(roles)))
    notes = caveats(new) or [f"before: {text}" for text in caveats(old)]
    return details + [("note", text) for text in slight_cap_notes(old.environment, new.environment) + notes]


def explain(old: Measurement, new: Measurement) -> Details:
    """What differs. Only a slowdown gets a cause."""
    return _details(old, new, find_changes(old, new), where=[])


def _cause_details(found: list[Suspect]) -> Details:
    partial = [suspect for suspect in found if _WORTH_NAMING <= suspect.share < MOST]
    if found and found[0].share >= MOST:
        cause = str(found[0].cause)
        if found[0].share < 1 - _WORTH_NAMING:
            cause += f" (up to {found[0].share:.0%} of the slowdown)"
        partial = [suspect for suspect in partial if suspect.cause is not Cause.KERNELS]  # any cause shows in layers
    elif found:
        cause = "unknown: nothing that was recorded explains most of it"
    else:
        cause = "unknown: nothing that was recorded changed for the worse"
    return [("cause", cause), *(("in part", f"{each.cause} (up to {each.share:.0%})") for each in partial)]


def explain_slowdown(comparison: Comparison) -> Details:
    """The cause, and then what differs. Layers are named only if the cause lies within the engine."""
    changes = find_changes(comparison.old, comparison.new)
    found = suspects(comparison, changes)
    lies_outside = bool(found) and found[0].share >= MOST and found[0].cause in _OUTSIDE_THE_ENGINE
    where = [] if lies_outside else _where(changes)
    return _cause_details(found) + _details(comparison.old, comparison.new, changes, where)
