"""Reading a board's files. Any of them may be absent, forbidden or asleep; the answer is then None."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import subprocess
from contextvars import ContextVar
from typing import Iterator

_ANSWERS = "/pytest-jetson/answers"  # where a capture keeps what programs printed
_noted: ContextVar[dict[str, bytes] | None] = ContextVar("noted", default=None)


def rooted(path: str) -> str:
    return os.path.join(os.environ.get("PYTEST_JETSON_SYSROOT") or "/", path.lstrip("/"))


@contextlib.contextmanager
def noting_reads() -> Iterator[dict[str, bytes]]:
    """Collects, by path, what this thread reads. Laid out as files, that is a sysroot which gives the same facts."""
    files: dict[str, bytes] = {}
    token = _noted.set(files)
    try:
        yield files
    finally:
        _noted.reset(token)


def _note(path: str, content: bytes) -> None:
    files = _noted.get()
    if files is not None:
        files[path] = content


def find(pattern: str) -> list[str]:
    root = rooted("")
    found = glob.glob(glob.escape(root) + pattern.lstrip("/"))
    return sorted("/" + path[len(root) :] for path in found)


def _followed(path: str) -> str:
    """An absolute link, as /etc/nvpmodel.conf is, would lead out of a container's sysroot."""
    if os.path.islink(rooted(path)):
        return rooted(os.path.join(os.path.dirname(path), os.readlink(rooted(path))))
    return rooted(path)


def text(path: str) -> str | None:
    # A power-gated sensor answers EAGAIN, which Python's file objects turn into a TypeError.
    try:
        descriptor = os.open(_followed(path), os.O_RDONLY | os.O_NONBLOCK)
        try:
            content = os.read(descriptor, 1 << 17)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    _note(path, content)
    return content.decode(errors="replace").replace("\0", " ").strip()


def number(path: str) -> int | None:
    content = text(path) or ""
    return int(content) if re.fullmatch(r"-?[0-9]+", content) else None


def answer(*command: str) -> str:
    """What a program prints, or printed when this sysroot was captured. Empty if it does not run."""
    stored = f"{_ANSWERS}/{os.path.basename(command[0])}.txt"
    earlier = text(stored)
    if earlier is not None:
        return earlier
    try:
        printed = subprocess.run(command, capture_output=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    _note(stored, printed)
    return printed.decode(errors="replace")
