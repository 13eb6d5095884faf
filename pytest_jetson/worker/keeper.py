"""A script that runs a user's program, and ends all its processes when the worker is done with it, or dead.

The worker cannot do that itself, since an interrupt or a lost connection kills it at once. This process outlives it.
It reads the arguments as a line of JSON, and takes the end of its input as the order to stop.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import subprocess
import sys
import time
from typing import Any

GRACE_S = 5.0  # between SIGTERM, which `docker run` hands on to its container, and SIGKILL
_PR_SET_CHILD_SUBREAPER = 36
_INTERVAL_S = 0.01


def descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = children.pop(ancestor, [])
    for process in found:
        found += children.pop(process, [])
    return found


def _reaped() -> dict[int, int]:
    """The children that have ended, each with its exit status, or the negative of its signal."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (waited := os.waitpid(-1, os.WNOHANG))[0]:
            process, status = waited
            ended[process] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return ended


def _signal_all(number: int) -> None:
    for process in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            os.kill(process, number)


def _end_all() -> int:
    """Returns how many are left, such as those that sudo started."""
    _signal_all(signal.SIGTERM)  # once, since they may start others to clean up
    began = time.monotonic()
    while (left := descendants(os.getpid())) and time.monotonic() < began + 2 * GRACE_S:
        if time.monotonic() > began + GRACE_S:
            _signal_all(signal.SIGKILL)
        time.sleep(_INTERVAL_S)
        _reaped()
    return len(left)


def _keep(arguments: list[str]) -> dict[str, Any]:
    try:
        program = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        return {"unstarted": error.strerror}
    while (status := _reaped().get(program.pid)) is None and not select.select([0], [], [], _INTERVAL_S)[0]:
        pass
    survivors = _end_all()
    return {"status": status, "survivors": survivors, "peak_kb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a child that makes itself a daemon stays ours
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # the program would inherit SIG_IGN
    os.write(int(sys.argv[1]), json.dumps(_keep(json.loads(input()))).encode())
