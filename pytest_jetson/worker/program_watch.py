"""Watching the whole board while a user's program runs, so that work in a container counts too."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from . import board, memory, sensors
from .keeper import descendants
from .loaded_libraries import mapped_by
from .memory import MB
from .nvml import Nvml
from .readings import Execution, Round, rounded
from .sysfs import text

LOAD_INTERVAL_S = 0.01
_NVML_PERIOD_S = 1.0
_GPU_DEVICES = re.compile(r"/dev/(nvidia\d|nvgpu/|nvhost-[\w-]*gpu)")
_CONTAINER_CLIENTS = ("docker", "docker-compose", "nerdctl", "ctr", "kubectl")


def _has_the_gpu_open(process: int) -> bool:
    with contextlib.suppress(OSError):
        for descriptor in Path(f"/proc/{process}/fd").iterdir():
            with contextlib.suppress(OSError):
                if _GPU_DEVICES.match(os.readlink(descriptor)):
                    return True
    return False


def _highest(known: float | None, reading: float | None) -> float | None:
    return max((value for value in (known, reading) if value is not None), default=None)


class _Gpu:
    """Its load and its memory, from whichever source the machine has."""

    def __init__(self) -> None:
        # An Orin's NVML answers too, but with zeros.
        is_told_by_nvml = not board.is_jetson() or "thor" in (board.module() or "")
        self._nvml = Nvml() if is_told_by_nvml else None
        self._devfreq = board.gpu_devfreq()
        self.lag_s = _NVML_PERIOD_S if self._nvml else sensors.LOAD_MEMORY_S

    def load(self) -> float | None:
        return self._nvml.load() if self._nvml else sensors.scaled_load(self._devfreq)

    def used_bytes(self) -> int | None:
        return self._nvml.used_bytes() if self._nvml else memory.system().get("NvMapMemUsed")

    def is_asleep(self) -> bool:
        return bool(self._devfreq) and text(f"{self._devfreq}/device/power/runtime_status") == "suspended"


class Watch:
    """Make it just before the program starts. It keeps sums and peaks alone, however long that runs."""

    def __init__(self, with_gpu: bool) -> None:
        self.execution = Execution()
        self.round = Round(program=self.execution)
        self.libraries: set[str] = set()
        self._gpu = _Gpu() if with_gpu else None
        self._sampler = sensors.Sampler()
        self._awake_before = None
        if self._gpu:
            self._awake_before = sensors.dla_cores_left_awake()
            self.round.idle_load = sensors.idle_load(self._gpu.load, self._gpu.lag_s)
        self._was_asleep = bool(self._gpu and self._gpu.is_asleep())
        self._gpu_bytes_before = self._gpu.used_bytes() if self._gpu else None
        self._available_before = memory.system().get("MemAvailable") if with_gpu and board.is_jetson() else None
        self._ram_bytes = 0
        self._gpu_bytes = 0  # the most that showed of the GPU's share
        self._has_container = False
        self._began = self._last_load = self._next_board = self._next_processes = time.monotonic()

    def _read_load(self) -> None:
        now = time.monotonic()
        load = self._gpu.load() if self._gpu else None
        if load is not None:
            self.execution.gpu_s = (self.execution.gpu_s or 0) + load * (now - self._last_load)
            self.execution.peak_gpu_load = _highest(self.execution.peak_gpu_load, round(load, 4))
        self._last_load = now

    def _read_board(self) -> None:
        moment = self._sampler.moment(0)
        for name in ("gpu_mhz", "temperature_c", "throttled", "watts"):
            setattr(self.round, name, _highest(getattr(self.round, name), getattr(moment, name)))
        if self._awake_before is not None and (sensors.awake_dla_cores() or set()) - self._awake_before:
            self.execution.woke_dla = True
        if self._gpu and self._was_asleep and not self._gpu.is_asleep():
            self.execution.held_gpu = True

    def _read_processes(self, keeper: int) -> None:
        anonymous = shared = 0
        for process in descendants(keeper):
            sizes = memory.of_process(process)
            anonymous += sizes.get("RssAnon", sizes.get("VmRSS", 0))
            shared = max(shared, sizes.get("RssFile", 0) + sizes.get("RssShmem", 0))
            self.libraries |= mapped_by(process)
            with contextlib.suppress(OSError):
                self._has_container |= (
                    Path(f"/proc/{process}/comm").read_text(errors="replace").strip() in _CONTAINER_CLIENTS
                )
            # A discrete GPU's files are opened just to count the GPUs, so there it takes memory to hold one.
            if self._available_before is not None and _has_the_gpu_open(process):
                self.execution.held_gpu = True
        self._read_memory(anonymous, shared)

    def _read_memory(self, anonymous: int, shared: int) -> None:
        beyond = 0  # the GPU's share, and on a Jetson a container's
        used = self._gpu.used_bytes() if self._gpu else None
        if used is not None and self._gpu_bytes_before is not None:
            beyond = max(used - self._gpu_bytes_before, 0)
            self.execution.held_gpu |= beyond > memory.DRIFT_BYTES
        if self._available_before is not None:
            available = memory.system().get("MemAvailable", self._available_before)
            beyond = max(beyond, self._available_before - available - anonymous)
        self._gpu_bytes = max(self._gpu_bytes, beyond)
        self._ram_bytes = max(self._ram_bytes, anonymous + shared + beyond)

    def look(self, keeper: int) -> None:
        """Reads whatever is due. The processes cost most, so they are read less often as time goes on."""
        now = time.monotonic()
        if now >= self._last_load + LOAD_INTERVAL_S:
            self._read_load()
        if now >= self._next_board:
            self._next_board = now + sensors.INTERVAL_S
            self._read_board()
        if now >= self._next_processes:
            self._read_processes(keeper)
            self._next_processes = time.monotonic() + min(max((now - self._began) / 10, 0.02), 0.5)

    def finish(self, largest_process_kb: int) -> None:
        """Once the program has ended. A load shows late, and so the last of its work may still be to come."""
        execution = self.execution
        execution.seconds = rounded(time.monotonic() - self._began)
        self._read_board()
        self._read_load()
        deadline = time.monotonic() + (self._gpu.lag_s if self._gpu else 0)
        while execution.peak_gpu_load == 0 and time.monotonic() < deadline:
            time.sleep(LOAD_INTERVAL_S)
            self._read_load()
        execution.gpu_s = execution.gpu_s and rounded(execution.gpu_s)
        if execution.seconds < sensors.power_lag_s():
            self.round.watts = None
        execution.ram_mb = round(max(self._ram_bytes, largest_process_kb << 10) / MB, 1)
        has_hidden_gpu_share = bool(execution.held_gpu or execution.peak_gpu_load) and (
            self._gpu_bytes < memory.DRIFT_BYTES
        )
        execution.is_ram_a_floor = has_hidden_gpu_share or (self._has_container and self._available_before is None)
