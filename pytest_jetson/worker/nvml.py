"""NVIDIA's management library, which tells the load of the GPUs that have no file for it: Thor's, and discrete ones."""

from __future__ import annotations

import ctypes
from typing import Any, Iterator

_NAME_BYTES = 96


class Nvml:
    """Of all the machine's GPUs together. What it cannot tell is None."""

    def __init__(self) -> None:
        self._devices: list[ctypes.c_void_p] = []
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        self._library.nvmlInit_v2()
        device = ctypes.c_void_p()
        while not self._library.nvmlDeviceGetHandleByIndex_v2(len(self._devices), ctypes.byref(device)):
            self._devices.append(ctypes.c_void_p(device.value))

    def _each(self, function: str, answer: Any, *more: int) -> Iterator[Any]:
        for device in self._devices:
            if not getattr(self._library, f"nvmlDeviceGet{function}")(device, answer, *more):
                yield answer

    def name(self) -> str | None:
        """Of the first."""
        names = self._each("Name", ctypes.create_string_buffer(_NAME_BYTES), _NAME_BYTES)
        return next((str(name.value.decode(errors="replace")) for name in names), None)

    def load(self) -> float | None:
        """The share of its last period, of up to a second, in which the busiest ran a kernel."""
        loads = [int(kernels) for kernels, _ in self._each("UtilizationRates", (ctypes.c_uint * 2)())]
        return max(loads) / 100 if loads else None

    def used_bytes(self) -> int | None:
        sizes = [int(used) for _, _, used in self._each("MemoryInfo", (ctypes.c_ulonglong * 3)())]
        return sum(sizes) if sizes else None
