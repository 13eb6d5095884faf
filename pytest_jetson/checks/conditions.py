"""How the boards of two measurements differ, and whether their timings can be compared all the same."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from ..records.measurement import VERSIONS, Environment, Measurement
from ..records.run import Origin

LOCK_CLOCKS = "the clocks are not locked, so timings will be slower and noisier; run: sudo jetson_clocks"
CAP_TOLERANCE = 0.03  # going to Super moves the GPU cap of the mode "15W" from 625 to 612 MHz
_CLOCK_STATES = {True: "locked", False: "unlocked", None: None}


@dataclass(frozen=True)
class Shift:
    """A fact that was one thing, and is now another."""

    name: str
    old: object
    new: object
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.old} -> {self.new} {self.unit}".strip()


def listed(shifts: list[Shift]) -> str:
    return ", ".join(map(str, shifts))


def shifts(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Shift]:
    """Only what is known on both sides can differ."""
    known = [name for name in old if old[name] is not None and new.get(name) is not None]
    return [Shift(name, old[name], new[name]) for name in known if old[name] != new[name]]


def versions(environment: Environment) -> dict[str, str | None]:
    return {title: getattr(environment, key) for key, title in VERSIONS.items()}


def libraries_seen(measurement: Measurement) -> dict[str, str] | None:
    """A program that ended at once may have been missed, and so none at all says nothing."""
    if measurement.libraries or any(each.seconds > 1 for each in measurement.executions):
        return measurement.libraries
    return None


def library_shifts(old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> list[Shift]:
    if not old or new is None:
        return []
    names = sorted({*old, *new})
    before, after = ({name: side.get(name, "not loaded") for name in names} for side in (old, new))
    return shifts(before, after)


def _cap_shifts(old: Environment, new: Environment, slight: bool) -> list[Shift]:
    found = []
    for name, before in old.clock_caps_mhz.items():
        after = new.clock_caps_mhz.get(name, before)
        is_slight = abs(after - before) <= CAP_TOLERANCE * before
        if after != before and is_slight == slight:
            found.append(Shift(f"{name} clock cap", before, after, "MHz"))
    return found


def slight_cap_notes(old: Environment, new: Environment) -> list[str]:
    """A note on clock caps that moved too little to rule out a comparison, if any did."""
    found = _cap_shifts(old, new, slight=True)
    if not found:
        return []
    return [f"compared although a clock cap moved by up to {CAP_TOLERANCE:.0%}: {listed(found)}"]


def hardware_shifts(old: Environment, new: Environment) -> list[Shift]:
    if old.module == new.module and old.module not in ("", "cuda"):
        return []  # a driver may rename its GPU
    return shifts({"module": old.module or None, "GPU": old.gpu}, {"module": new.module or None, "GPU": new.gpu})


def board_state(environment: Environment) -> dict[str, object]:
    mode = "processor" if environment.module in ("cpu", "cuda") else "power mode"
    return {
        mode: environment.power_mode,
        "SMs": environment.sm_count,
        "clocks": _CLOCK_STATES[environment.clocks_locked],
    }


def state_shifts(old: Environment, new: Environment) -> list[Shift]:
    return shifts(board_state(old), board_state(new)) + _cap_shifts(old, new, slight=False)


def obstacles(old: Measurement, new: Measurement) -> list[Shift]:
    """What makes two timings not comparable."""
    if old.source is Origin.IMPORTED and new.source is not Origin.IMPORTED:
        return []  # a log says too little about its board to be refused as a baseline
    before = old.environment
    after = new.environment
    found = hardware_shifts(before, after) + state_shifts(before, after)
    both_measured = Origin.IMPORTED not in (old.source, new.source)
    if both_measured and (before.power_mode is None) != (after.power_mode is None):
        found.append(Shift("power mode", before.power_mode or "unknown", after.power_mode or "unknown"))
    return found
