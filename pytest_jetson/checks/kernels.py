"""Kernels of TensorRT's that have been seen to compute something else than the graph says."""

from __future__ import annotations

from typing import Sequence

from ..records.measurement import Layer
from .verdict import counted, short

_ADDS_UNSCALED = "avdt_sparse_int8"


def suspect_kernels(layers: Sequence[Layer]) -> list[str]:
    """What to tell of an engine that has any of them."""
    suspects = [layer for layer in layers if _ADDS_UNSCALED in (layer.tactic or "")]
    if not suspects:
        return []
    most_fused = max(suspects, key=lambda layer: layer.name.count(" + "))
    return [
        f"the kernel {_ADDS_UNSCALED} runs {counted(len(suspects), 'layer')}, such as {short(most_fused.name)}",
        "in TensorRT 8.5 that kernel adds a residual shortcut at the wrong scale, so a layer of these is wrong if it "
        "holds an Add; keep each convolution that feeds an Add dense, and name it in model.dense_layers",
    ]
