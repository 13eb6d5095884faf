"""A CI runner ends a job with SIGTERM. It is taken as Ctrl-C, after which pytest still writes its results."""

from __future__ import annotations

import functools
import signal
import threading

import pytest


def _interrupt(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    raise KeyboardInterrupt(signal.Signals(number).name)


def interrupt_on_termination(config: pytest.Config) -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # or somebody else handles or ignores it
            signal.signal(number, _interrupt)
            config.add_cleanup(functools.partial(_restore, number))


def _restore(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
