"""One run of a user's program."""

from __future__ import annotations

import contextlib
import json
import os
import select
import subprocess
import sys
import time
import tty
from typing import Any, Callable

from . import keeper
from .loaded_libraries import versions_of
from .messages import Printed, RunProgram, Timed
from .program_output import Output
from .program_watch import LOAD_INTERVAL_S, Watch
from .protocol import WorkerError

_PIECE = 1 << 16


def _stdout(is_stopped: bool) -> tuple[int, int]:
    """What C holds back from a pipe is lost when the program is stopped. A terminal gets each line at once."""
    if not is_stopped:
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    return ours, theirs


def _read(descriptor: int) -> bytes:
    with contextlib.suppress(OSError):  # that is how a terminal ends
        return os.read(descriptor, _PIECE)
    return b""


def _kept(request: RunProgram, folder: str, lock: int, output: Output, watch: Watch) -> dict[str, Any]:
    """Returns the keeper's report. The keeper shares the board's lock, which so lasts as long as the program."""
    stdout, their_stdout = _stdout(is_stopped=request.seconds is not None)
    stderr, their_stderr = os.pipe()
    report, their_report = os.pipe()
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", keeper.__file__, str(their_report)],
        stdin=subprocess.PIPE,
        stdout=their_stdout,
        stderr=their_stderr,
        pass_fds=(their_report, lock),
        cwd=folder,
        env={"PYTHONUNBUFFERED": "1", **os.environ, "PWD": folder},
        start_new_session=True,
    )
    for descriptor in (their_stdout, their_stderr, their_report):
        os.close(descriptor)
    assert process.stdin is not None
    process.stdin.write(json.dumps(request.arguments).encode() + b"\n")
    process.stdin.flush()
    deadline = time.monotonic() + (request.seconds or request.timeout_s)
    streams = [stdout, stderr]
    told = None
    # After the report, only a process that could not be ended can write on.
    while told is None or (streams and not told.get("survivors", True)):
        for descriptor in select.select(streams if told else [*streams, report], [], [], LOAD_INTERVAL_S)[0]:
            piece = _read(descriptor)
            if descriptor == report:
                told = json.loads(piece or "{}")
            elif piece:
                output.add(piece, is_stdout=descriptor == stdout)
            else:
                streams.remove(descriptor)
        if told and not select.select(streams, [], [], 0.1)[0]:
            break  # a process outside the program, such as a daemon that it spoke to, holds the pipe
        watch.look(process.pid)
        if time.monotonic() > deadline:
            process.stdin.close()
    process.stdin.close()
    process.wait()
    for descriptor in (stdout, stderr):
        output.add(b"", is_stdout=descriptor == stdout, is_cut=told.get("status") is None)
        os.close(descriptor)
    os.close(report)
    return dict(told)


def run_program(request: RunProgram, lock: int, tell: Callable[[Printed], None]) -> Timed:
    folder = os.path.abspath(os.path.expanduser(request.cwd))
    if not os.path.isdir(folder):
        raise WorkerError("the folder that the program starts in does not exist", key="command.cwd")
    output = Output(request, lambda text: tell(Printed(text)))
    watch = Watch(request.watches_gpu)
    report = _kept(request, folder, lock, output, watch)
    if "unstarted" in report:
        raise WorkerError(f"the program does not start: {report['unstarted']}", key="command.run")
    if not report:
        raise WorkerError("the process that keeps the program was killed, so the program may still run")
    if report["survivors"]:
        problem = f"{report['survivors']} of the program's processes cannot be ended, as happens under sudo"
        raise WorkerError(f"{problem}; end them, and run it as this user", key="command.run")
    watch.finish(report["peak_kb"])
    execution = watch.execution
    output.fill_in(execution)
    execution.status = report["status"]
    execution.timed_out = execution.status is None and request.seconds is None
    return Timed(watch.round, {}, libraries=versions_of(watch.libraries))
