"""Locks that the kernel releases when their process dies."""

from __future__ import annotations

import contextlib
import fcntl
import os
from typing import Callable, Iterator

WAITING = "another job has the hardware"


def _ignore(waiting: bool) -> None:
    pass


@contextlib.contextmanager
def hold(path: str, shared: bool = False, tell_waiting: Callable[[bool], None] = _ignore) -> Iterator[int]:
    """Lock a file without writing to it, so that all users of the machine can share it. Gives its descriptor."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
        with contextlib.suppress(PermissionError):
            os.fchmod(descriptor, 0o644)
    try:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            tell_waiting(True)
            fcntl.flock(descriptor, mode)
            tell_waiting(False)
        yield descriptor
    finally:
        os.close(descriptor)
