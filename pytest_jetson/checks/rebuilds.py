"""How far two builds of one engine can differ by the builder's luck alone."""

from __future__ import annotations

import math
from collections import Counter

from ..records.measurement import Measurement
from ..records.run import Origin
from .changes import find_changes
from .gate import TIMER_ERROR_MS
from .layer_diff import lasting_name

MOST_BUILDERS_ERROR_MS = 0.012  # so that many kernels cannot hide a slowdown of a large engine


def _kernels(measurement: Measurement) -> Counter[tuple[str, str]]:
    return Counter((lasting_name(layer), layer.tactic) for layer in measurement.layers if layer.tactic and layer.ms)


def _is_one_free_choice(measurement: Measurement) -> bool:
    """Whether it is of a single build of ours, whose kernels nothing pinned."""
    is_pinned = "timing_cache" in measurement.options
    return not (measurement.source is Origin.IMPORTED or measurement.is_spread_over_builds or is_pinned)


def _has_only_other_kernels(old: Measurement, new: Measurement) -> bool:
    changes = find_changes(old, new)
    of_the_build = changes.content or changes.route or changes.is_other_variant or changes.versions
    of_the_board = changes.hardware or changes.state or changes.readings
    has_moved = changes.placement.fell_back or changes.placement.came_back or changes.placement.counts
    return not (of_the_build or of_the_board or has_moved or changes.method)


def timing_error_ms(old: Measurement, new: Measurement) -> float:
    """The difference that is no slowdown: the timer's error, once for each kernel that only one of two builds has.

    The builder picks each kernel with that timer. Its errors are independent, so their squares add up.
    """
    before = _kernels(old)
    after = _kernels(new)
    if not (before and after) or before == after:
        return TIMER_ERROR_MS
    if not (_is_one_free_choice(old) and _is_one_free_choice(new) and _has_only_other_kernels(old, new)):
        return TIMER_ERROR_MS
    picked_otherwise = sum((before - after).values()) + sum((after - before).values())
    return min(TIMER_ERROR_MS * math.sqrt(picked_otherwise), MOST_BUILDERS_ERROR_MS)
