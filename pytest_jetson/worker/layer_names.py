"""What the names and metadata of TensorRT's layers say of the ONNX graph."""

from __future__ import annotations

import re


def onnx_nodes(metadata: str) -> list[str]:
    """The ONNX nodes that a TensorRT layer's metadata names."""
    return re.findall(r"\[ONNX Layer: (.*?)\](?=$|[\x1e\x1f\[])", metadata)
