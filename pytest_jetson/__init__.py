"""Accuracy and latency regression tests for TensorRT engines on NVIDIA Jetson.

`Score` and `judge_latency` are the only public names; every submodule is private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checks.gate import judge_latency
    from .metrics.score import Score

__version__ = "0.5.0"
__all__ = ["Score", "judge_latency"]


def __getattr__(name: str) -> Any:
    # Late, because pytest imports this package in every project that has it installed.
    if name == "judge_latency":
        from .checks.gate import judge_latency

        return judge_latency
    if name == "Score":
        from .metrics.score import Score

        return Score
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
