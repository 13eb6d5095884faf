"""Why one measurement is slower than another: the likeliest cause first."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

from ..records.measurement import Build, Environment, Measurement
from .build import fallback_reasons
from .layer_diff import Change, diff_layers, time_by_role
from .verdict import Details, ms, short

VERSIONS = {"tensorrt": "TensorRT", "l4t": "L4T", "jetpack": "JetPack", "cuda": "CUDA", "onnxruntime": "ONNX Runtime"}
ENQUEUE_BOUND = 0.8  # as in trtexec
CAP_TOLERANCE = 0.03  # going to Super moves the GPU cap of the mode "15W" from 625 to 612 MHz
_WORTH_NAMING = 0.1  # of all the time that layers gained


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Only what is known on both sides can differ."""
    return [
        f"{name} {old[name]} -> {new[name]}".strip()
        for name in old
        if old[name] is not None and new.get(name) is not None and old[name] != new[name]
    ]


def _cap_changes(old: Environment, new: Environment, slight: bool) -> list[str]:
    found = []
    for name, before in old.clock_caps_mhz.items():
        after = new.clock_caps_mhz.get(name, before)
        is_slight = abs(after - before) <= CAP_TOLERANCE * before
        if after != before and is_slight == slight:
            found.append(f"{name} clock cap {before} -> {after} MHz")
    return found


def slight_cap_changes(old: Environment, new: Environment) -> list[str]:
    """A note on clock caps that moved too little to rule out a comparison, if any did."""
    changes = _cap_changes(old, new, slight=True)
    if not changes:
        return []
    return [f"compared although a clock cap moved by up to {CAP_TOLERANCE:.0%}: {', '.join(changes)}"]


def clock_changes(old: Environment, new: Environment) -> list[str]:
    """The differences that make two timings not comparable, apart from the power mode."""
    locks = [{"clocks": {True: "locked", False: "unlocked", None: None}[side.clocks_locked]} for side in (old, new)]
    return _differing(locks[0], locks[1]) + _cap_changes(old, new, slight=False)


def board_changes(old: Environment, new: Environment) -> list[str]:
    before, after = (
        {"module": e.module or None, "GPU": e.gpu, "power mode": e.power_mode, "SMs": e.sm_count} for e in (old, new)
    )
    return _differing(before, after) + clock_changes(old, new)


def version_changes(old: Environment, new: Environment) -> list[str]:
    before, after = ({title: getattr(side, key) for key, title in VERSIONS.items()} for side in (old, new))
    return _differing(before, after)


def content_changes(old: Measurement, new: Measurement) -> list[str]:
    """Of the model and of how it was built."""
    found = [
        f"{name} {checksum[:12]} -> {new.fingerprint[name][:12]}"
        for name, checksum in old.fingerprint.items()
        if new.fingerprint.get(name, checksum) != checksum
    ]
    if old.source == new.source:  # trtexec's options and a suite's have other names
        names = dict.fromkeys([*old.options, *new.options])
        before, after = (
            {name: short(side.options.get(name, "(default)"), 40) for name in names} for side in (old, new)
        )
        found += _differing(before, after)
    routes = [{"precision by": side.build and side.build.route} for side in (old, new)]
    return found + _differing(routes[0], routes[1])


def _placement(old: Build, new: Build) -> Iterator[str]:
    known = {fallback.layer for fallback in old.fallbacks}
    fresh = Build(fallbacks=[fallback for fallback in new.fallbacks if fallback.layer not in known])
    if fresh.fallbacks:
        yield f"{len(fresh.fallbacks)} {'more ' * bool(known)}compute layers fall back from DLA to the GPU"
        yield from fallback_reasons(fresh)
    before, after = ({"DLA subgraphs": b.dla_subgraphs, "compute layers on the GPU": b.gpu_layers} for b in (old, new))
    counts = _differing(before, after)
    if counts:
        yield ", ".join(counts)


def _kernels(old: Build, new: Build) -> list[str]:
    found = _differing({"sparse kernels": old.sparse_chosen}, {"sparse kernels": new.sparse_chosen})
    if old.precisions and new.precisions:
        names = sorted({*old.precisions, *new.precisions} - {"other", "unknown"})
        before, after = ({f"{n} layers": side.get(n, 0) for n in names} for side in (old.precisions, new.precisions))
        found += _differing(before, after)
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


def conditions(measurement: Measurement) -> list[str]:
    """What makes one timing say less about its engine."""
    found = []
    rounds = measurement.timing.rounds if measurement.timing else []
    enqueue = measurement.typical("enqueue_ms")
    median = measurement.typical("median_ms")
    if enqueue and median and is_enqueue_bound(measurement):
        mend = (
            "on DLA, the wait may be booked as enqueue time"
            if measurement.variant.startswith("dla")
            else "try latency.cuda_graph = true"
        )
        found.append(
            f"enqueue-bound: enqueueing takes {ms(enqueue)} of {ms(median)}, so the CPU may set the pace; {mend}"
        )
    if any(one.throttled for one in rounds):
        found.append("the board was throttled")
    if any(one.steady is False for one in rounds):
        found.append("the timing never became steady in its warm-up")
    if any(one.overcurrent_events for one in rounds):
        found.append(
            f"{sum(one.overcurrent_events or 0 for one in rounds)} over-current events, which slow the clocks briefly"
        )
    return found


def explain(old: Measurement, new: Measurement, slower: bool) -> Details:
    """What differs. Only a slowdown gets a cause, and only then are layers named."""
    before = old.environment
    after = new.environment
    board = board_changes(before, after)
    clocks = [side.typical("gpu_mhz") for side in (old, new)]
    if clocks[0] and clocks[1] and clocks[1] < 0.97 * clocks[0]:
        board.append(f"GPU clock while timing {clocks[0]:.0f} -> {clocks[1]:.0f} MHz")
    builds = old.build or Build(), new.build or Build()
    placement = list(_placement(*builds))
    content = content_changes(old, new)
    versions = version_changes(before, after)
    method = _differing(old.timing.method, new.timing.method) if old.timing and new.timing else []
    blamed = culprits(old, new) if slower and not board else []
    causes = [
        ([text for text in board if text.startswith(("module", "GPU ")) and "clock" not in text], "other hardware"),
        (board, "the board's state, not the software"),
        (placement, "layers falling back from DLA to the GPU"),
        (
            [text for text in content if not text.startswith("precision by")],
            "a change of the model or its build options",
        ),
        ([new.variant] * (old.variant != new.variant and bool(old.variant and new.variant)), "another variant"),
        (versions, "the change of versions"),
        ([text for text in method if not text.startswith("tool")], "a different way of timing"),
        (blamed, "the builder chose other kernels"),
        (method, "timing by another tool"),
    ]
    cause = next((text for evidence, text in causes if evidence), "unknown: nothing that was recorded differs")
    details: Details = [("cause", cause)] if slower else []
    if before.board and after.board and before.board != after.board:
        board.append(f"this is not the baseline's board ({before.board} -> {after.board})")
    details += [("board", ", ".join(board))] if board else []
    details += [("placement", text) for text in placement]
    details += [("changed", ", ".join(found)) for found in (versions, content, _kernels(*builds)) if found]
    details += [("method", "timed differently: " + ", ".join(method))] if method else []
    details += [("where", f"+{ms(c.gain_ms)}  {short(c.name)}   {', '.join(c.notes())}".rstrip()) for c in blamed]
    if has_profile(old) and has_profile(new):
        then = time_by_role(old.layers)
        now = time_by_role(new.layers)
        details.append(
            (
                "split",
                ", ".join(f"{role} {then[role]:.3g} -> {now[role]:.3g} ms" for role in now if then[role] or now[role]),
            )
        )
    details += [("note", text) for text in slight_cap_changes(before, after) + conditions(new)]
    return details + [("note", f"before: {text}") for text in conditions(old) if not conditions(new)]
