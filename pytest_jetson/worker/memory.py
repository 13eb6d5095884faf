"""How much memory this process holds, together with what the GPU holds for it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from . import board
from .sysfs import text

if TYPE_CHECKING:
    from .cuda import Cuda

MB = 1 << 20
DRIFT_BYTES = 16 * MB  # a quiet system's figures move by less than this, and a CUDA context takes more


def _figures(content: str | None) -> dict[str, int]:
    """In bytes, from the lines of a file under /proc."""
    return {name: int(size) << 10 for name, size in re.findall(r"(\w+):\s+(\d+) kB", content or "")}


def of_process(process: int | str = "self") -> dict[str, int]:
    try:
        with open(f"/proc/{process}/status", errors="replace") as file:
            return _figures(file.read())
    except OSError:
        return {}


def system() -> dict[str, int]:
    return _figures(text("/proc/meminfo"))


class Gauge:
    """Make it before CUDA starts. Without `watch_gpu` it counts the process alone."""

    def __init__(self) -> None:
        self._is_jetson = board.is_jetson()
        self._own_before = of_process()
        self._system_before = system()
        self._cuda: Cuda | None = None
        self._free_before = 0
        self.least_gpu_bytes = 0  # what the engines are known to need
        self.peak_mb: float | None = None
        self.is_blind: bool | None = None  # True once it has missed memory that the GPU is known to hold

    def watch_gpu(self, cuda: Cuda) -> None:
        self._cuda = cuda
        if not self._is_jetson:
            self._free_before = cuda.free_bytes()

    def _gpu_bytes(self, own: dict[str, int]) -> int | None:
        """A Jetson tells a process's share only to root, so there it is the change in the whole system's figures."""
        if not self._cuda:
            return 0
        if not self._is_jetson:
            return self._free_before - self._cuda.free_bytes()
        before = self._system_before
        now = system()
        if "NvMapMemUsed" in before and "NvMapMemUsed" in now:
            return now["NvMapMemUsed"] - before["NvMapMemUsed"]
        if "MemAvailable" in before and "MemAvailable" in now:
            grown = own.get("RssAnon", 0) - self._own_before.get("RssAnon", 0)
            return before["MemAvailable"] - now["MemAvailable"] - grown
        return None

    def _misses_some(self, gpu_bytes: int) -> bool:
        """Whether a reading is too low to be true.

        A Jetson's driver hands out pages from a pool of its own first, and MemAvailable does not count those. On any
        machine, memory that another program frees is taken off ours.
        """
        if self._cuda and self._is_jetson:
            return gpu_bytes < self.least_gpu_bytes + DRIFT_BYTES
        return gpu_bytes < 0  # CUDA's context came before the first reading, and may have had room for a small engine

    def read_mb(self) -> float | None:
        own = of_process()
        gpu = self._gpu_bytes(own)
        if gpu is None or "VmRSS" not in own:
            return None
        if self._misses_some(gpu):
            self.is_blind = True
        gpu = max(gpu, self.least_gpu_bytes)
        held_mb = round((own["VmRSS"] + gpu) / MB, 1)
        # The process was at its largest while it still held an engine's file, and the GPU its weights already.
        at_most_mb = round((own.get("VmHWM", 0) + gpu) / MB, 1)
        self.peak_mb = max(self.peak_mb or 0, held_mb, at_most_mb)
        return held_mb
