"""Keeping ONNX Runtime alive while CPU cores are offline, as they are in most of a Jetson's power modes.

On aarch64, releases before 1.27 abort when the kernel lists more cores as `present` than as `online`, whatever
their thread counts. A child can be shown the second list in place of the first, in a mount namespace of its own.
That needs no root, and changes nothing for any other process.
"""

from __future__ import annotations

import os
import platform
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Callable, Sequence

from ..errors import JetsonError
from ..worker.cpu_lists import cpu_numbers, cpu_ranges

CPUS = Path("/sys/devices/system/cpu")
MENDED_IN = (1, 27)
_BIND_AND_RUN = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'


@dataclass(frozen=True)
class Launcher:
    """How to start a child that uses ONNX Runtime."""

    prefix: Sequence[str] = ()  # the words before its command
    problem: str | None = None  # why no such child can work here


def offline_cores() -> list[int]:
    try:
        present = cpu_numbers((CPUS / "present").read_text())
        online = cpu_numbers((CPUS / "online").read_text())
    except OSError:
        return []
    return sorted(set(present) - set(online))


def _is_affected() -> bool:
    """Whether this release has the fault. Built without assertions, it corrupts its memory and seems to work."""
    if platform.machine() != "aarch64":
        return False
    try:
        version = metadata.version("onnxruntime")
    except metadata.PackageNotFoundError:
        return True
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2]) < MENDED_IN


def _kernel_path(path: Path) -> str:
    """The file that opening `path` really reaches, which differs under an emulator."""
    with path.open() as file:
        return os.readlink(f"/proc/self/fd/{file.fileno()}")


def _hiding_prefixes() -> list[list[str]]:
    """Root needs no user namespace, and would lose its right to other users' files in one."""
    bind = ["sh", "-c", _BIND_AND_RUN, "sh", _kernel_path(CPUS / "online"), _kernel_path(CPUS / "present")]
    return [["unshare", "--mount", *bind], ["unshare", "--user", "--map-root-user", "--mount", *bind]]


def find_launcher(open_session: Callable[[Sequence[str]], object]) -> Launcher:
    """`open_session` tries ONNX Runtime in a child behind the given prefix, and raises if that fails."""
    offline = offline_cores()
    if not offline:
        return Launcher()
    hiding = _hiding_prefixes()
    prefixes: list[list[str]] = [*hiding, []] if _is_affected() else [[], *hiding]
    why_not_hidden = ""
    for prefix in prefixes:
        try:
            open_session(prefix)
        except JetsonError as error:
            if prefix:
                why_not_hidden = str(error)
        else:
            return Launcher(prefix)
    return Launcher(problem=_ways_out(offline, why_not_hidden))


def _ways_out(offline: list[int], why_not_hidden: str) -> str:
    return (
        f"ONNX Runtime, which computes the references, aborts while CPU cores are offline "
        f"(here: {cpu_ranges(offline)}), and this system does not let us hide them from it ({why_not_hidden}).\n"
        "  Any one of these mends it:\n"
        "  - choose a power mode with all cores: nvpmodel -p --verbose lists them, and sudo nvpmodel -m ID sets one\n"
        "  - run pytest on another machine, with --jetson-host=USER@THIS_BOARD\n"
        "  - allow user namespaces; in Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined\n"
        "  - on Python 3.11 or later: pip install 'onnxruntime>=1.27'"
    )
