"""CPU cores: how many we may use, and the kernel's way to write a set of them, such as `0-3,8`."""

from __future__ import annotations

import os
import re
from typing import Iterable


def cpu_numbers(text: str) -> list[int]:
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)]


def cpu_ranges(cpus: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for cpu in sorted(cpus):
        if spans and spans[-1][-1] == cpu - 1:
            spans[-1].append(cpu)
        else:
            spans.append([cpu])
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def usable_cores() -> int:
    """At most eight, beyond which one model gains little."""
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), 8)
    return min(os.cpu_count() or 1, 8)
