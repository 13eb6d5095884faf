"""All that differs between two measurements, as typed differences."""

from __future__ import annotations

from dataclasses import dataclass

from ..records.identity import Identity, differences
from ..records.measurement import Build, Fallback, Measurement
from ..records.run import Origin
from ..records.trtexec_flags import Effect, comparable_options, effect_of
from ..suite.keys import Affects
from .conditions import Shift, hardware_shifts, libraries_seen, library_shifts, shifts, state_shifts, versions
from .layer_diff import Change, diff_layers, has_profile
from .verdict import short

# What a round reads of the board's speed, with the name and unit of each.
READINGS = {
    "gpu_mhz": ("GPU clock while timing", "MHz"),
    "sm_mhz": ("SM clock by the probe", "MHz"),
    "bandwidth_gbs": ("memory bandwidth", "GB/s"),
}
DEFAULT = "(default)"
_SLOWER_READING = 0.98  # an idle GPU's readings repeat within about 1%


@dataclass
class Placement:
    """Of an engine that uses DLA."""

    fell_back: list[Fallback]  # to the GPU, and did not before
    came_back: list[Fallback]  # onto DLA
    counts: list[Shift]


@dataclass
class Changes:
    hardware: list[Shift]
    state: list[Shift]
    readings: list[Shift]  # those that fell
    placement: Placement
    content: list[Shift]
    route: list[Shift]
    is_other_variant: bool
    versions: list[Shift]
    tool: list[Shift]
    method: list[Shift]
    idle: list[Shift]  # trtexec options that only say what to print or save, and the model's file name
    kernels: list[Shift]
    layers: list[Change]  # all of them, the greatest gain first; none without two profiles


def brief_value(text: str | None) -> str:
    if text is None:
        return DEFAULT
    is_checksum = len(text) in (32, 64) and set(text) <= set("0123456789abcdef")
    return text[:12] if is_checksum else short(text, 40)


def _content(old: Measurement, new: Measurement) -> list[Shift]:
    """Of the model and of how it was built, as the suite tells it."""
    if Origin.IMPORTED in (old.source, new.source):
        return []
    found = []
    for change in differences(*(Identity(side.fingerprint, side.options) for side in (old, new))):
        if change.affects & (Affects.ENGINE | Affects.SCORES):
            before, after = change.old, change.new
            if change.name == "run" and before and after:
                before, after = _around_the_change(before.split(), after.split())
            found.append(Shift(change.name, brief_value(before), brief_value(after)))
    return found


def _around_the_change(old: list[str], new: list[str]) -> tuple[str, str]:
    """Two command lines, from the word before the first that differs to the last that does."""
    while len(old) > 1 and len(new) > 1 and old[:2] == new[:2]:
        old, new = old[1:], new[1:]
    while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return " ".join(old), " ".join(new)


def _flags(old: Measurement, new: Measurement) -> dict[Effect, list[Shift]]:
    """Between two command lines of trtexec. A suite's keys have other names."""
    found: dict[Effect, list[Shift]] = {effect: [] for effect in Effect}
    if old.source is new.source is Origin.IMPORTED:
        before, after = comparable_options(old, new)
        for name in {**before, **after}:
            if before.get(name) != after.get(name):
                found[effect_of(name)].append(Shift(name, brief_value(before.get(name)), brief_value(after.get(name))))
    return found


def _readings(old: Measurement, new: Measurement) -> list[Shift]:
    found = []
    for figure, (name, unit) in READINGS.items():
        before = old.typical(figure)
        after = new.typical(figure)
        if before and after and after < _SLOWER_READING * before:
            found.append(Shift(name, round(before), round(after), unit))
    return found


def _counts(build: Build) -> dict[str, int | None]:
    return {"DLA subgraphs": build.dla_subgraphs, "compute layers on the GPU": build.gpu_layers}


def placement_changes(old: Build, new: Build) -> Placement:
    before = {fallback.layer for fallback in old.fallbacks}
    after = {fallback.layer for fallback in new.fallbacks}
    fell_back = [fallback for fallback in new.fallbacks if fallback.layer not in before]
    came_back = [fallback for fallback in old.fallbacks if fallback.layer not in after]
    if not new.dla_layers:
        came_back = []  # a log that is silent on placement shows nothing
    if len(fell_back) == len(came_back) and old.gpu_layers == new.gpu_layers and old.dla_share == new.dla_share:
        fell_back = came_back = []  # the parser names the same layers otherwise
    return Placement(fell_back, came_back, shifts(_counts(old), _counts(new)))


def precision_shifts(old: Build, new: Build) -> list[Shift]:
    if not (old.precisions and new.precisions):
        return []
    names = sorted({*old.precisions, *new.precisions} - {"other", "unknown"})
    before = {f"{name} layers": old.precisions.get(name, 0) for name in names}
    after = {f"{name} layers": new.precisions.get(name, 0) for name in names}
    return shifts(before, after)


def sparsity_shifts(old: Build, new: Build) -> list[Shift]:
    return shifts({"sparse kernels": old.sparse_chosen}, {"sparse kernels": new.sparse_chosen})


def find_changes(old: Measurement, new: Measurement) -> Changes:
    old_build = old.build or Build()
    new_build = new.build or Build()
    flags = _flags(old, new)
    method = shifts(old.timing.method, new.timing.method) if old.timing and new.timing else []
    return Changes(
        hardware=hardware_shifts(old.environment, new.environment),
        state=state_shifts(old.environment, new.environment),
        readings=_readings(old, new),
        placement=placement_changes(old_build, new_build),
        content=_content(old, new) + flags[Effect.ENGINE],
        route=shifts({"precision by": old_build.route}, {"precision by": new_build.route}),
        is_other_variant=bool(old.variant and new.variant and old.variant != new.variant),
        versions=shifts(versions(old.environment), versions(new.environment))
        + library_shifts(old.libraries, libraries_seen(new)),
        tool=[shift for shift in method if shift.name == "tool"],
        method=[shift for shift in method if shift.name != "tool"] + flags[Effect.PACE] + flags[Effect.METHOD],
        idle=flags[Effect.NONE],
        kernels=sparsity_shifts(old_build, new_build) + precision_shifts(old_build, new_build),
        layers=diff_layers(old.layers, new.layers) if has_profile(old) and has_profile(new) else [],
    )
