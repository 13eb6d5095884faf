"""What makes one timing say less about its engine."""

from __future__ import annotations

from ..records.interference import interference
from ..records.measurement import Measurement, Round
from .verdict import counted, ms

ENQUEUE_BOUND = 0.8  # of the median, as in trtexec
_MAY_BE_BOUND = 0.5
_BUSY = 0.9  # of the median: a GPU that needs less without the host has been waiting for it
_WORTH_A_NOTE = 0.01  # of the GPU's time


def _waits_for_the_host(one: Round) -> bool:
    if not (one.enqueue_ms and one.median_ms):
        return False
    share = one.enqueue_ms / one.median_ms
    if share > ENQUEUE_BOUND:
        return True
    # Recording the timer's events is the host's work too, and with a small engine it is a large part of that work.
    is_idle_at_times = one.held_ms is not None and one.held_ms < _BUSY * one.median_ms
    return share > _MAY_BE_BOUND and is_idle_at_times


def is_enqueue_bound(measurement: Measurement) -> bool:
    """In any of its rounds, since a host's pace comes and goes."""
    rounds = measurement.timing.rounds if measurement.timing else []
    return any(map(_waits_for_the_host, rounds))


def _of_enqueueing(measurement: Measurement) -> str:
    enqueue = ms(measurement.typical("enqueue_ms") or 0)
    median = ms(measurement.typical("median_ms") or 0)
    mend = "try latency.cuda_graph = true"
    if measurement.variant.startswith("dla"):
        mend = "on DLA, the wait may be booked as enqueue time"
    elif (measurement.typical("waits_on_host") or 0) > 0.5:
        mend = "the enqueue waits for the GPU, as it does with data-dependent shapes"
    return f"enqueue-bound: enqueueing takes {enqueue} of {median}, so the CPU may set the pace; {mend}"


def neighbour_notes(measurement: Measurement) -> list[str]:
    """Of other processes that did not spoil the timing."""
    timing = measurement.timing
    if not timing or interference(timing):
        return []
    found = []
    taken = timing.typical("taken_share") or 0
    if taken >= _WORTH_A_NOTE:
        found.append(f"something else, such as a desktop, took {taken:.0%} of the GPU")
    if timing.retaken:
        found.append(f"{counted(timing.retaken, 'round')} had to be taken again, since something else used the GPU")
    return found


def caveats(measurement: Measurement) -> list[str]:
    found = []
    rounds = measurement.timing.rounds if measurement.timing else []
    if is_enqueue_bound(measurement):
        found.append(_of_enqueueing(measurement))
    spoilt = interference(measurement.timing)
    if spoilt:
        found.append(spoilt.what)
    found += neighbour_notes(measurement)
    if any(one.steady is False for one in rounds):
        found.append("the timing never became steady in its warm-up")
    events = sum(one.overcurrent_events or 0 for one in rounds)
    if events:
        found.append(f"{events} over-current events, which slow the clocks briefly")
    return found
