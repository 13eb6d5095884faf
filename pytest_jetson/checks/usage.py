"""What a command took of the board."""

from __future__ import annotations

from statistics import median
from typing import Iterable

from ..records.measurement import Measurement
from .verdict import Details


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def mean_load(measurement: Measurement) -> float | None:
    """Of the GPU, over a whole run."""
    return _median(min(each.gpu_s / each.seconds, 1) for each in measurement.executions if each.gpu_s is not None)


def _usage(measurement: Measurement) -> dict[str, str]:
    runs = measurement.executions
    found = {
        "GPU load": (mean_load(measurement), "{:.1%}"),
        "memory": (_median(each.ram_mb for each in runs), "{:.0f} MB"),
        "power": (measurement.typical("watts"), "{:.1f} W"),
        "GPU clock": (measurement.typical("gpu_mhz"), "{:.0f} MHz"),
        "a run": (_median(each.seconds for each in runs), "{:.3g} s"),
    }
    return {name: form.format(value) for name, (value, form) in found.items() if runs and value is not None}


def usage_details(old: Measurement | None, new: Measurement) -> Details:
    before = _usage(old) if old else {}
    told = [
        f"{name} {now}" if before.get(name, now) == now else f"{name} {before[name]} -> {now}"
        for name, now in _usage(new).items()
    ]
    return [("usage", ", ".join(told))] if told else []
