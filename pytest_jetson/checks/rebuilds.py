"""How far two builds of one engine can differ by the builder's luck alone."""

from __future__ import annotations

import math
from collections import Counter

from ..records.measurement import Measurement
from ..records.run import Origin
from .changes import find_changes
from .gate import TIMER_ERROR_MS


def _kernels(measurement: Measurement) -> Counter[tuple[str, str]]:
    return Counter((layer.name, layer.tactic) for layer in measurement.layers if layer.tactic and layer.ms)


def _is_only_rebuilt(old: Measurement, new: Measurement) -> bool:
    """Whether the same builder had the same task both times, and the two engines were timed alike."""
    if Origin.IMPORTED in (old.source, new.source):
        return False  # a log cannot show that the model is the same
    changes = find_changes(old, new)
    of_the_task = changes.content or changes.route or changes.is_other_variant
    return not (of_the_task or changes.versions or changes.hardware or changes.state or changes.method)


def timing_error_ms(old: Measurement, new: Measurement) -> float:
    """The difference that is no slowdown: the timer's error, once for each kernel that only one of two builds has.

    The builder picks each kernel with that timer. Its errors are independent, so their squares add up.
    """
    before = _kernels(old)
    after = _kernels(new)
    picked_otherwise = sum((before - after).values()) + sum((after - before).values())
    if before and after and picked_otherwise and _is_only_rebuilt(old, new):
        return TIMER_ERROR_MS * math.sqrt(picked_otherwise)
    return TIMER_ERROR_MS
