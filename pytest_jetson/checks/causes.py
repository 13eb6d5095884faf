"""Which differences can explain a slowdown, and how much of it each.

A difference counts only in the direction that costs time: a clock that rose explains nothing.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Iterable

from ..records.interference import is_disturbed
from ..records.layers import role
from ..records.measurement import Build, Measurement
from ..records.trtexec_flags import Effect, effect_of
from ..worker.codec import Word
from ..worker.readings import BETWEEN
from .caveats import is_enqueue_bound
from .changes import DEFAULT, READINGS, Changes
from .comparison import Basis, Comparison
from .conditions import Shift
from .layer_diff import Change

MOST = 0.5  # of a slowdown: a cause must be able to explain this much
ANY = math.inf  # the share of a difference whose cost cannot be measured
_FEW_FALLBACKS = 3  # such as a classifier's pooling and last product
_SLIGHT = 0.1  # of the fallbacks or subgraphs that there were, or of the model's multiply-adds
_BITS = {"int8": 8, "fp8": 8, "fp16": 16, "bf16": 16, "tf32": 19, "fp32": 32}
_COSTLY_WHEN_ADDED = ("--dumpProfile", "--exportProfile", "--loadInputs", "--device")
_QUICKER_METHODS = {("CUDA graph", "on"), ("data transfers", "off"), ("spin wait", "on")}


class Cause(Word):
    """From the board inwards. Of those that can explain most of a slowdown, the first is named."""

    OTHER_HARDWARE = "other hardware"
    NEIGHBOUR = "another process on the GPU"
    BOARD_STATE = "the board's state, not the software"
    FALLBACK = "layers falling back from DLA to the GPU"
    ONTO_DLA = "layers moving onto DLA, where they take longer"
    SPLIT = "DLA's work being split into more subgraphs"
    NO_GRAPH = "launching without a CUDA graph"
    PACE = "a different way of timing, in which inferences wait or compete"
    CONTENT = "a change of the model or its build options"
    PIPELINE = "a change of the pipeline's code or its stages"
    COMMAND = "a change of the command or its files"
    OTHER_VARIANT = "another variant"
    VERSIONS = "the change of versions"
    METHOD = "a different way of timing"
    HOST = "the host, which takes longer to enqueue"
    KERNELS = "the builder chose other kernels"
    STAGE = "a stage of the pipeline"
    CODE = BETWEEN
    TOOL = "timing by another tool"


@dataclass(frozen=True)
class Suspect:
    cause: Cause
    share: float  # the most of the slowdown that it can explain


def _ratio(before: float | None, after: float | None) -> float | None:
    return before / after if before and after else None


def _board_factor(old: Measurement, new: Measurement, changes: Changes) -> float:
    """How many times as long the board's state can make an inference take."""
    then = old.environment
    now = new.environment
    is_hot = bool(new.timing and any(one.throttled for one in new.timing.rounds))
    if is_hot or (then.clocks_locked and now.clocks_locked is False):
        return ANY
    if not (changes.state or changes.readings):
        return 1
    sms = _ratio(then.sm_count, now.sm_count) or 1
    speeds = [_ratio(old.typical(figure), new.typical(figure)) for figure in READINGS]
    speeds += [_ratio(cap, now.clock_caps_mhz.get(name)) for name, cap in then.clock_caps_mhz.items()]
    known = [speed for speed in speeds if speed]
    factor = sms * max(known, default=1)
    is_other_mode = bool(then.power_mode and now.power_mode and then.power_mode != now.power_mode)
    has_only_gained = factor <= 1 and sms * min(known, default=1) < 1
    # A mode also sets the memory's clock, which only root can read. Without the probe, any change may hide its fall.
    is_memory_known = bool(old.typical("bandwidth_gbs") and new.typical("bandwidth_gbs"))
    if changes.state and not (has_only_gained or is_memory_known):
        return ANY if is_other_mode or factor > 1 else 1
    if changes.layers and factor > 1:  # it slows no layer by more than that
        within_reach = sum(min(max(each.gain_ms, 0), each.old_ms * (factor - 1)) for each in changes.layers)
        before = sum(each.old_ms for each in changes.layers)
        if _layer_factor(changes, changes.layers) >= factor:
            return 1 + within_reach / before
    return factor


def _neighbour_factor(old: Measurement, new: Measurement) -> float:
    if new.timing and any(map(is_disturbed, new.timing.rounds)):
        return ANY
    return (1 - (old.typical("taken_share") or 0)) / (1 - (new.typical("taken_share") or 0))


def _layer_factor(changes: Changes, among: Iterable[Change]) -> float:
    """As if these layers alone had changed."""
    before = sum(change.old_ms for change in changes.layers)
    return 1 + sum(max(change.gain_ms, 0) for change in among) / before


def _placement_factor(changes: Changes) -> float:
    """A move costs in the layers that moved, in the subgraphs that they left or joined, and in the copies around."""

    def is_touched(change: Change) -> bool:
        layers = change.old + change.new
        return any(layer.device != "gpu" or role(layer) != "compute" for layer in layers) or not change.old

    if not changes.layers:
        return ANY
    return _layer_factor(changes, filter(is_touched, changes.layers))


def _placement_cause(before: Measurement, after: Measurement, changes: Changes) -> Cause | None:
    old = before.build or Build()
    new = after.build or Build()
    if after.variant.startswith("gpu"):
        return None
    if before.variant.startswith("gpu") and after.variant.startswith("dla"):
        # All of it was on the GPU. Fallbacks are to blame only if they cut DLA's work into pieces.
        is_in_pieces = (new.dla_subgraphs or 0) > 1 or len(new.fallbacks) > _FEW_FALLBACKS
        return Cause.FALLBACK if is_in_pieces else Cause.ONTO_DLA
    if old.dla_share is not None and new.dla_share is not None and old.dla_share != new.dla_share:
        to_gpu = old.dla_share - new.dla_share
    elif old.gpu_layers is not None and new.gpu_layers is not None:
        to_gpu = new.gpu_layers - old.gpu_layers
    else:
        to_gpu = len(changes.placement.fell_back) - len(changes.placement.came_back)
    if to_gpu > 0:
        return Cause.FALLBACK
    if to_gpu < 0:
        return Cause.ONTO_DLA
    if old.dla_subgraphs and (new.dla_subgraphs or 0) > old.dla_subgraphs:
        return Cause.SPLIT
    return None


def _demands(variant: str) -> dict[str, int]:
    """What makes a variant slower as it grows: its precision's width, its density and its sizes."""
    found = {"b": 1, "dense": int("-dense" in variant)}
    for part in variant.split("-")[1:]:
        size = re.fullmatch(r"(\w*?)(\d+)", part)
        if part in _BITS:
            found["bits"] = _BITS[part]
        elif size:
            found[size[1]] = int(size[2])
    return found


def _is_heavier(old: Measurement, new: Measurement) -> bool:
    before = _demands(old.variant)
    after = _demands(new.variant)
    return bool(old.variant) and any(after[name] > before[name] for name in before.keys() & after.keys())


def _is_slight_move(before: Measurement, after: Measurement) -> bool:
    """Whether little moved: against what was there already, or a few layers beside a heavier variant."""
    if before.variant.startswith("gpu"):
        return False
    old = before.build or Build()
    new = after.build or Build()
    if old.dla_share is not None and new.dla_share is not None and abs(old.dla_share - new.dla_share) > _SLIGHT:
        return False
    few = _FEW_FALLBACKS if _is_heavier(before, after) else 0
    counts = [(old.dla_subgraphs, new.dla_subgraphs)]
    if old.gpu_layers is None or new.gpu_layers is None:
        counts.append((len(old.fallbacks), len(new.fallbacks)))
    else:
        counts.append((old.gpu_layers, new.gpu_layers))
    known = [(then, now) for then, now in counts if then is not None and now is not None]
    return all(abs(now - then) <= max(few, _SLIGHT * then) for then, now in known)


def _is_outranked(comparison: Comparison, changes: Changes) -> bool:
    """A slight move gives way to a change of the whole engine, unless the profile shows that it took the time."""
    is_all_changed = changes.content or changes.is_other_variant or changes.versions
    if not (is_all_changed and _is_slight_move(comparison.old, comparison.new)):
        return False
    moved = {fallback.layer for fallback in changes.placement.fell_back}
    now_on_gpu = [layer for layer in comparison.new.layers if moved.intersection([layer.name, *layer.nodes])]
    gained = sum(change.gain_ms for change in changes.layers)
    return not 0 < MOST * gained <= sum(layer.ms or 0 for layer in now_on_gpu)


def _is_the_hosts(comparison: Comparison) -> bool:
    """Whether the enqueue sets the pace, and rose by enough to be the slowdown."""
    old = comparison.old
    new = comparison.new
    risen = comparison.risen
    assert risen is not None
    if comparison.compute.basis is Basis.HELD:
        return risen.basis is Basis.ENQUEUE
    if new.variant.startswith("dla") or new.typical("waits_on_host") or not is_enqueue_bound(new):
        return False  # their enqueue time holds the wait for the device
    before = old.typical("enqueue_ms")
    return bool(before and (new.typical("enqueue_ms") or 0) > before * risen.gate.ratio**MOST)


def _can_cost_time(shift: Shift) -> bool:
    """Of the ways of timing. trtexec's default is one inference after another, as quickly as they go."""
    if not shift.name.startswith("--"):
        return (shift.name, shift.new) not in _QUICKER_METHODS
    return shift.new != DEFAULT and (effect_of(shift.name) is Effect.PACE or shift.name in _COSTLY_WHEN_ADDED)


def _content_cause(measured: Measurement) -> Cause:
    if measured.is_of_a_command:
        return Cause.COMMAND
    if measured.parts:
        return Cause.PIPELINE
    return Cause.CONTENT


def _factors(comparison: Comparison, changes: Changes) -> dict[Cause, float]:
    """How many times as long each cause can make it take."""
    old = comparison.old
    new = comparison.new
    is_the_hosts = _is_the_hosts(comparison)
    costly_methods = list(filter(_can_cost_time, changes.method))
    unmeasured = {
        Cause.OTHER_HARDWARE: changes.hardware,
        Cause.NO_GRAPH: is_the_hosts and any(shift.name == "CUDA graph" for shift in costly_methods),
        Cause.PACE: any(effect_of(shift.name) is Effect.PACE for shift in costly_methods),
        _content_cause(new): changes.content,
        Cause.OTHER_VARIANT: changes.is_other_variant,
        Cause.VERSIONS: changes.versions,
        Cause.METHOD: costly_methods,
        Cause.HOST: is_the_hosts,
        Cause.TOOL: changes.tool,
    }
    factors = {cause: ANY for cause, evidence in unmeasured.items() if evidence}
    factors[Cause.NEIGHBOUR] = _neighbour_factor(old, new)
    factors[Cause.BOARD_STATE] = _board_factor(old, new, changes)
    moved = _placement_cause(old, new, changes)
    if moved and not _is_outranked(comparison, changes):
        factors[moved] = _placement_factor(changes)
    if changes.layers and new.parts:
        factors[Cause.STAGE] = _layer_factor(changes, (each for each in changes.layers if each.name != BETWEEN))
        factors[Cause.CODE] = _layer_factor(changes, (each for each in changes.layers if each.name == BETWEEN))
    elif changes.layers:
        factors[Cause.KERNELS] = _layer_factor(changes, changes.layers)
    return factors


def suspects(comparison: Comparison, changes: Changes) -> list[Suspect]:
    """The likeliest first: those that can explain most of it, from the board inwards, and then the rest by share."""
    assert comparison.risen is not None
    slowdown = math.log(comparison.risen.gate.ratio)
    factors = _factors(comparison, changes)
    found = [Suspect(cause, math.log(factors[cause]) / slowdown) for cause in Cause if factors.get(cause, 1) > 1]
    return sorted(found, key=lambda suspect: -min(suspect.share, MOST))
