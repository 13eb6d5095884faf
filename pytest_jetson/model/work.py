"""How much arithmetic each node of a graph does."""

from __future__ import annotations

import math
from typing import Mapping

from onnx import ModelProto, NodeProto, TypeProto

from . import graph as graphs


def _multiply_adds(node: NodeProto, types: Mapping[str, TypeProto.Tensor]) -> int:
    def sizes(name: str) -> list[int]:
        shape = graphs.shape_of(types[name]) if name in types else None
        return [size if isinstance(size, int) else 1 for size in shape or [1]]

    first = sizes(node.input[0])
    kernel = math.prod(sizes(node.input[1])[1:])
    results = math.prod(sizes(node.output[0]))
    if node.op_type == "Conv":
        return results * kernel
    if node.op_type == "ConvTranspose":
        return math.prod(first) * kernel
    return results * first[0 if graphs.attribute(node, "transA") else -1]


def work(model: ModelProto) -> dict[str, int]:
    """Every node in order: the multiply-adds of a convolution or product, else 0. An unknown axis counts as 1."""
    types = graphs.inferred(model)
    varying = graphs.varying(model.graph)
    found = {}
    for node in graphs.nodes(model.graph):
        is_product = node.op_type in graphs.PRODUCTS and node.output[0] in varying
        found[node.name] = _multiply_adds(node, types) if is_product else 0
    return found
