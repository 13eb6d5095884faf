"""Why one measurement is slower than another: the differences are found first, and put into words last."""

from __future__ import annotations

from dataclasses import dataclass

from ..records.identity import Identity, differences
from ..records.measurement import Build, Fallback, Measurement
from ..suite.keys import Affects
from ..worker.codec import Word
from .build import fallback_reasons
from .conditions import Shift, hardware_shifts, listed, shifts, slight_cap_notes, state_shifts, versions
from .layer_diff import Change, diff_layers, time_by_role
from .verdict import Details, ms, short

ENQUEUE_BOUND = 0.8  # as in trtexec
_WORTH_NAMING = 0.1  # of all the time that layers gained
_SLOWER_CLOCK = 0.97


class Cause(Word):
    OTHER_HARDWARE = "other hardware"
    BOARD_STATE = "the board's state, not the software"
    FALLBACK = "layers falling back from DLA to the GPU"
    CONTENT = "a change of the model or its build options"
    OTHER_VARIANT = "another variant"
    VERSIONS = "the change of versions"
    METHOD = "a different way of timing"
    KERNELS = "the builder chose other kernels"
    TOOL = "timing by another tool"
    UNKNOWN = "unknown: nothing that was recorded differs"


@dataclass
class Changes:
    """All that differs between two measurements."""

    hardware: list[Shift]
    state: list[Shift]
    fallbacks: list[Fallback]  # the new ones
    placement: list[Shift]
    content: list[Shift]
    route: list[Shift]
    is_other_variant: bool
    versions: list[Shift]
    tool: list[Shift]
    method: list[Shift]
    kernels: list[Shift]
    layers: list[Change]  # those that gained the most time


def _content(old: Measurement, new: Measurement) -> list[Shift]:
    """Of the model and of how it was built."""
    if old.source is not new.source:  # trtexec's options and a suite's have other names
        return []
    found = []
    sides = [Identity(side.fingerprint, side.options) for side in (old, new)]
    for change in differences(*sides):
        if change.affects & (Affects.ENGINE | Affects.SCORES):
            found.append(Shift(change.name, _value(change.old), _value(change.new)))
    return found


def _value(text: str | None) -> str:
    if text is None:
        return "(default)"
    is_checksum = len(text) in (32, 64) and set(text) <= set("0123456789abcdef")
    return text[:12] if is_checksum else short(text, 40)


def _placement(build: Build) -> dict[str, int | None]:
    return {"DLA subgraphs": build.dla_subgraphs, "compute layers on the GPU": build.gpu_layers}


def _kernels(old: Build, new: Build) -> list[Shift]:
    found = shifts({"sparse kernels": old.sparse_chosen}, {"sparse kernels": new.sparse_chosen})
    if old.precisions and new.precisions:
        for name in sorted({*old.precisions, *new.precisions} - {"other", "unknown"}):
            title = f"{name} layers"
            found += shifts({title: old.precisions.get(name, 0)}, {title: new.precisions.get(name, 0)})
    return found


def has_profile(measurement: Measurement) -> bool:
    return any(layer.ms for layer in measurement.layers)


def culprits(old: Measurement, new: Measurement, most: int = 3) -> list[Change]:
    if not (has_profile(old) and has_profile(new)):
        return []
    changes = [change for change in diff_layers(old.layers, new.layers) if change.gain_ms > 0]
    least = max(_WORTH_NAMING * sum(c.gain_ms for c in changes), 0.005 * sum(x.ms or 0 for x in old.layers))
    return [change for change in changes[:most] if change.gain_ms >= least]


def is_enqueue_bound(measurement: Measurement) -> bool:
    enqueue = measurement.typical("enqueue_ms")
    median = measurement.typical("median_ms")
    return bool(enqueue and median and enqueue > ENQUEUE_BOUND * median)


def caveats(measurement: Measurement) -> list[str]:
    """What makes one timing say less about its engine."""
    found = []
    rounds = measurement.timing.rounds if measurement.timing else []
    if is_enqueue_bound(measurement):
        enqueue = ms(measurement.typical("enqueue_ms") or 0)
        median = ms(measurement.typical("median_ms") or 0)
        mend = "try latency.cuda_graph = true"
        if measurement.variant.startswith("dla"):
            mend = "on DLA, the wait may be booked as enqueue time"
        found.append(f"enqueue-bound: enqueueing takes {enqueue} of {median}, so the CPU may set the pace; {mend}")
    if any(one.throttled for one in rounds):
        found.append("the board was throttled")
    if any(one.steady is False for one in rounds):
        found.append("the timing never became steady in its warm-up")
    events = sum(one.overcurrent_events or 0 for one in rounds)
    if events:
        found.append(f"{events} over-current events, which slow the clocks briefly")
    return found


def find_changes(old: Measurement, new: Measurement, slower: bool) -> Changes:
    """Layers are named only for a slowdown that the board does not explain."""
    hardware = hardware_shifts(old.environment, new.environment)
    state = state_shifts(old.environment, new.environment)
    old_mhz = old.typical("gpu_mhz")
    new_mhz = new.typical("gpu_mhz")
    if old_mhz and new_mhz and new_mhz < _SLOWER_CLOCK * old_mhz:
        state.append(Shift("GPU clock while timing", round(old_mhz), round(new_mhz), "MHz"))
    old_build = old.build or Build()
    new_build = new.build or Build()
    fell_back_before = {fallback.layer for fallback in old_build.fallbacks}
    method = shifts(old.timing.method, new.timing.method) if old.timing and new.timing else []
    return Changes(
        hardware=hardware,
        state=state,
        fallbacks=[fallback for fallback in new_build.fallbacks if fallback.layer not in fell_back_before],
        placement=shifts(_placement(old_build), _placement(new_build)),
        content=_content(old, new),
        route=shifts({"precision by": old_build.route}, {"precision by": new_build.route}),
        is_other_variant=bool(old.variant and new.variant and old.variant != new.variant),
        versions=shifts(versions(old.environment), versions(new.environment)),
        tool=[shift for shift in method if shift.name == "tool"],
        method=[shift for shift in method if shift.name != "tool"],
        kernels=_kernels(old_build, new_build),
        layers=culprits(old, new) if slower and not (hardware or state) else [],
    )


def likeliest_cause(changes: Changes) -> Cause:
    """The first difference that can explain a slowdown, from the board inwards."""
    evidence = {
        Cause.OTHER_HARDWARE: changes.hardware,
        Cause.BOARD_STATE: changes.state,
        Cause.FALLBACK: changes.fallbacks or changes.placement,
        Cause.CONTENT: changes.content,
        Cause.OTHER_VARIANT: changes.is_other_variant,
        Cause.VERSIONS: changes.versions,
        Cause.METHOD: changes.method,
        Cause.KERNELS: changes.layers,
        Cause.TOOL: changes.tool,
    }
    return next((cause for cause, found in evidence.items() if found), Cause.UNKNOWN)


def _board_details(old: Measurement, new: Measurement, changes: Changes) -> Details:
    found = [str(shift) for shift in changes.hardware + changes.state]
    for shift in shifts({"board": old.environment.board}, {"board": new.environment.board}):
        found.append(f"this is not the baseline's board ({shift.old} -> {shift.new})")
    return [("board", ", ".join(found))] if found else []


def _placement_details(old: Measurement, changes: Changes) -> Details:
    found = []
    if changes.fallbacks:
        more = "more " if old.build and old.build.fallbacks else ""
        found.append(f"{len(changes.fallbacks)} {more}compute layers fall back from DLA to the GPU")
        found += fallback_reasons(Build(fallbacks=changes.fallbacks))
    if changes.placement:
        found.append(listed(changes.placement))
    return [("placement", text) for text in found]


def _layer_details(old: Measurement, new: Measurement, changes: Changes) -> Details:
    details = []
    for change in changes.layers:
        details.append(("where", f"+{ms(change.gain_ms)}  {short(change.name)}   {', '.join(change.notes())}".rstrip()))
    if has_profile(old) and has_profile(new):
        then = time_by_role(old.layers)
        now = time_by_role(new.layers)
        roles = [f"{role} {then[role]:.3g} -> {now[role]:.3g} ms" for role in now if then[role] or now[role]]
        details.append(("split", ", ".join(roles)))
    return details


def explain(old: Measurement, new: Measurement, slower: bool) -> Details:
    """What differs, in words. Only a slowdown gets a cause."""
    changes = find_changes(old, new, slower)
    details: Details = [("cause", str(likeliest_cause(changes)))] if slower else []
    details += _board_details(old, new, changes)
    details += _placement_details(old, changes)
    for found in (changes.versions, changes.content + changes.route, changes.kernels):
        if found:
            details.append(("changed", listed(found)))
    if changes.tool or changes.method:
        details.append(("method", f"timed differently: {listed(changes.tool + changes.method)}"))
    details += _layer_details(old, new, changes)
    notes = caveats(new) or [f"before: {text}" for text in caveats(old)]
    return details + [("note", text) for text in slight_cap_notes(old.environment, new.environment) + notes]
