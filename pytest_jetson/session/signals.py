"""A CI runner ends a job with SIGTERM. It is taken as Ctrl-C, after which pytest still writes its results."""

from __future__ import annotations

import functools
import math
import signal
import threading
import time

import pytest

# `timeout` sends its signal twice, and people press Ctrl-C twice. A repeat counts only after this long.
PATIENCE_S = 10


class Interruptions:
    def __init__(self) -> None:
        self.is_closing = False  # the tests are over, so there is nothing left to interrupt but the writing
        self._last = math.inf  # when a signal last counted

    def _handle(self, number: int, frame: object) -> None:
        now = time.monotonic()
        is_first = self._last == math.inf
        if not is_first and now - self._last < PATIENCE_S:
            return
        self._last = now
        if not (is_first and self.is_closing):
            raise KeyboardInterrupt(*([] if number == signal.SIGINT else [signal.Signals(number).name]))

    def install(self, config: pytest.Config) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            before = signal.getsignal(number)
            if before in (signal.SIG_DFL, signal.default_int_handler):  # or somebody else handles or ignores it
                signal.signal(number, self._handle)
                config.add_cleanup(functools.partial(self._restore, number, before))

    def _restore(self, number: int, before: signal._HANDLER) -> None:
        signal.signal(number, before)
