"""NVIDIA's management library, which tells the load of the GPUs that have no file for it: Thor's, and discrete ones."""

from __future__ import annotations

import ctypes
from typing import Any


class Nvml:
    """Of the first GPU. What it cannot tell is None."""

    def __init__(self) -> None:
        self._device = ctypes.c_void_p()
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
        if not self._library.nvmlInit_v2():
            self._library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(self._device))

    def _fill(self, function: str, *arguments: Any) -> bool:
        return bool(self._device) and not getattr(self._library, f"nvmlDeviceGet{function}")(self._device, *arguments)

    def name(self) -> str | None:
        text = ctypes.create_string_buffer(96)
        return text.value.decode(errors="replace") if self._fill("Name", text, len(text)) else None

    def load(self) -> float | None:
        """The share of its last period, of up to a second, in which a kernel ran."""
        kernels_and_memory = (ctypes.c_uint * 2)()
        return kernels_and_memory[0] / 100 if self._fill("UtilizationRates", kernels_and_memory) else None

    def used_bytes(self) -> int | None:
        total_free_used = (ctypes.c_ulonglong * 3)()
        return total_free_used[2] if self._fill("MemoryInfo", total_free_used) else None
