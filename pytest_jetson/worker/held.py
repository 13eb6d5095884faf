"""GPU time without the host: a kernel holds the stream until the whole inference is enqueued behind it."""

from __future__ import annotations

from typing import Callable

from .cuda import Stream
from .kernels import Kernels

LEAST_SAMPLES = 4
MOST_SAMPLES = 100  # a round keeps only nine of them
_HOLD_IN_ENQUEUES = 2
_HOLD_EXTRA_MS = 0.2
_MISSES_PER_SAMPLE = 3  # an enqueue that merely jitters outlasts its hold a few times in a hundred


def held_times(
    kernels: Kernels, stream: Stream, enqueue: Callable[[], None], enqueue_ms: float, seconds: float
) -> list[float]:
    """Each inference's milliseconds. Empty for an engine whose enqueue waits for the GPU, which no hold outlasts.

    The holding kernel ends by itself, so such an engine cannot deadlock.
    """
    start = stream.event()
    end = stream.event()
    hold_ms = _HOLD_IN_ENQUEUES * enqueue_ms + _HOLD_EXTRA_MS
    times: list[float] = []
    misses = 0
    spent_ms = 0.0
    while len(times) < LEAST_SAMPLES or (spent_ms < seconds * 1000 and len(times) < MOST_SAMPLES):
        kernels.launch("hold", stream, round(hold_ms * 1e6))
        stream.record(start)
        enqueue()
        stream.record(end)
        began_early = stream.has_reached(start)
        compute_ms = stream.elapsed_ms(start, end)
        spent_ms += hold_ms + compute_ms
        if began_early:
            misses += 1
        else:
            times.append(compute_ms)
        if misses >= _MISSES_PER_SAMPLE * (1 + len(times)):
            return []
    return times
