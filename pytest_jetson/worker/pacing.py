"""Several engines at once, each in a thread of its own and at its own rate. The host makes the statistics."""

from __future__ import annotations

import collections
import gc
import itertools
import sys
import threading
import time
from typing import Callable, Sequence

import numpy as np

from .frames import Arrays
from .memory import Gauge
from .messages import Pace, Slice
from .protocol import Fault, WorkerError
from .sensors import Sampler, power_lag_s

THREAD_NAME = "frames"
WARM_UP_FRAMES = 10
_LEAD_S = 0.05  # for the threads to start
_STAGGER_S = 0.0005  # more than a thread wakes late, so frames that collide always do so in the same order
_LEAST_SPIN_S = 0.0003
_MOST_SPIN_S = 0.002
_SPIN_DECAY = 0.998  # with each sleep
_SWITCH_S = 0.0001  # how long a thread that is due waits for Python's lock at most
_LEAST_SLICE_S = 0.05
_MOST_SLICE_S = 0.5
_SLICES = 200
_MANY_FRAMES = 1000  # a slice ends early once a member has this many, so that a long run needs no more memory
_STUCK_S = 120  # a frame that takes this long is taken to hang


class _Alarm:
    """A sleep ends late, so the last of a wait is spent awake. Awake costs power: it lasts as long as proves needed."""

    def __init__(self) -> None:
        self._spin_s = _MOST_SPIN_S

    def wait_until(self, due: float) -> None:
        wake = due - self._spin_s
        left = wake - time.perf_counter()
        if left > 0:
            time.sleep(left)
            overslept = time.perf_counter() - wake
            self._spin_s = min(max(self._spin_s * _SPIN_DECAY, 1.5 * overslept, _LEAST_SPIN_S), _MOST_SPIN_S)
        while time.perf_counter() < due:
            time.sleep(0)  # lets the other members run


class Member:
    """One engine with its inputs. `run_frame` takes a batch to its result on the host."""

    def __init__(self, pace: Pace, run_frame: Callable[[Arrays], object], batches: Sequence[Arrays]) -> None:
        self._pace = pace
        self._run_frame = run_frame
        self._batches = itertools.cycle(batches)
        self._finished: collections.deque[tuple[float, float, float]] = collections.deque()
        self._began: float | None = None  # of the frame in hand
        self.is_running = False
        self._error: Exception | None = None

    @property
    def is_on_dla(self) -> bool:
        return self._pace.job.dla_core is not None

    def warm_up(self, frames: int) -> None:
        for _ in range(frames):
            self._run_frame(next(self._batches))

    def _frames(self, origin: float, seconds: float) -> None:
        """No frame is dropped: one that is late starts at once. A backlog is given up a deadline after the end."""
        rate_hz = self._pace.rate_hz
        give_up = origin + seconds + (self._pace.deadline_ms or 0) / 1000
        alarm = _Alarm()
        alarm.wait_until(origin)
        for index in itertools.count():
            due_s = index / rate_hz if rate_hz else time.perf_counter() - origin
            if due_s >= seconds or time.perf_counter() > give_up:
                return
            alarm.wait_until(origin + due_s)
            self._began = began = time.perf_counter()
            self._run_frame(next(self._batches))
            self._finished.append((due_s, began - origin, time.perf_counter() - origin))
            self._began = None

    def start(self, origin: float, seconds: float) -> None:
        def run() -> None:
            try:
                self._frames(origin, seconds)
            except Exception as error:
                self._error = error
            self.is_running = False

        self.is_running = True
        threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()

    def raise_trouble(self, place: int) -> None:
        """In the thread that watches."""
        if self._error:
            raise self._error
        began = self._began
        if began is not None and time.perf_counter() - began > _STUCK_S:
            raise WorkerError(f"a frame of member {place + 1} gave no result in {_STUCK_S} s", Fault.TIMED_OUT)

    @property
    def untold(self) -> int:
        return len(self._finished)

    def finished(self) -> np.ndarray:
        """A row for each frame since the last call: when it was due, began and ended, in seconds."""
        rows = [self._finished.popleft() for _ in range(len(self._finished))]
        return np.array(rows, np.float64).reshape(-1, 3)


def _wait_out_slice(members: Sequence[Member], slice_s: float) -> None:
    steps = max(round(slice_s / _LEAST_SLICE_S), 1)
    for _ in range(steps):
        time.sleep(slice_s / steps)
        if any(member.untold >= _MANY_FRAMES for member in members):
            return


def run_phase(
    members: dict[int, Member], seconds: float, is_alone: bool, gauge: Gauge, tell: Callable[[Slice], None]
) -> None:
    """Run these members, by their place in the workload, and tell what happens a slice of time after another."""
    sampler = Sampler()
    lag_s = power_lag_s()
    slice_s = min(max(seconds / _SLICES, _LEAST_SLICE_S), _MOST_SLICE_S)
    # After half a second without work the GPU and DLA are switched off. DLA takes longest to wake, so it goes last.
    for member in sorted(members.values(), key=lambda member: member.is_on_dla):
        member.warm_up(1)
    origin = time.perf_counter() + _LEAD_S
    for order, member in enumerate(members.values()):
        member.start(origin + order * _STAGGER_S, seconds)
    time.sleep(_LEAD_S)
    is_last = False
    while not is_last:
        _wait_out_slice(list(members.values()), slice_s)
        at_s = time.perf_counter() - origin
        is_last = at_s >= seconds and not any(member.is_running for member in members.values())
        moment = sampler.moment(at_s)
        if moment.at_s < lag_s:
            moment.watts = None  # the rails still show what came before
        moment.ram_mb = gauge.read_mb()
        moment.peak_ram_mb = gauge.peak_mb
        moment.is_ram_a_floor = gauge.is_blind
        tell(Slice(moment, is_alone, {str(index): member.finished() for index, member in members.items()}))
        for place, member in members.items():
            member.raise_trouble(place)


def run_workload(
    members: Sequence[Member], seconds: float, alone_s: float, gauge: Gauge, tell: Callable[[Slice], None]
) -> None:
    """Each member alone, unless `alone_s` is 0, and then all together. It is the last thing that a process does."""
    for member in members:
        member.warm_up(WARM_UP_FRAMES)
    gc.disable()  # a collection would stall every thread
    sys.setswitchinterval(_SWITCH_S)
    if alone_s:
        for index, member in enumerate(members):
            run_phase({index: member}, alone_s, True, gauge, tell)
    run_phase(dict(enumerate(members)), seconds, False, gauge, tell)
