"""Made-up time for a workload: its threads take turns, and the one whose clock is earliest runs.

So an hour's soak takes seconds, and gives the same frames however busy this machine is.
"""

import heapq
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

PACED = "frames"  # the name of a member's thread
LEAST_SLEEP_MS = 0.05
_sleep = time.sleep
_start = threading.Thread.start
_submit = ThreadPoolExecutor.submit
_waiting = []
_order = itertools.count()


class _Host(threading.local):
    clock_ms = 0.0
    takes_turns = False
    began_ms = None  # of a member's thread


host = _Host()


def _queue(ms):
    turn = threading.Event()
    heapq.heappush(_waiting, (ms, next(_order), turn))
    return turn


def _pass_on():
    heapq.heappop(_waiting)[2].set()


def wait_until(ms):
    host.clock_ms = max(host.clock_ms, ms)
    if host.takes_turns and _waiting and _waiting[0][0] < host.clock_ms:
        turn = _queue(host.clock_ms)
        _pass_on()
        turn.wait()


def sleep(seconds):
    if host.takes_turns:
        wait_until(host.clock_ms + max(seconds * 1000, LEAST_SLEEP_MS))
    else:
        _sleep(seconds)


def start(thread):
    if thread.name == PACED:
        host.takes_turns = True
        began_ms = host.clock_ms
        turn = _queue(began_ms)
        run = thread.run

        def in_turn():
            turn.wait()
            host.takes_turns = True
            host.clock_ms = host.began_ms = began_ms
            run()
            _pass_on()

        thread.run = in_turn
    _start(thread)


def submit(pool, task, *arguments, **keywords):
    """A pool's task begins when it is handed over, and whoever takes its result has waited for its end."""
    clock_ms = host.clock_ms

    def on_the_clock():
        nonlocal clock_ms
        wait_until(clock_ms)
        returned = task(*arguments, **keywords)
        clock_ms = host.clock_ms
        return returned

    future = _submit(pool, on_the_clock)
    result = future.result

    def waited_for(timeout=None):
        returned = result(timeout)
        wait_until(clock_ms)
        return returned

    future.result = waited_for
    return future


ThreadPoolExecutor.submit = submit
time.perf_counter = lambda: host.clock_ms / 1000
time.sleep = sleep
threading.Thread.start = start
