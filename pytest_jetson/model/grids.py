"""Keeping a constant that varies from pixel to pixel, such as a detector's grid, out of a quantised convolution.

TensorRT 8.5 folds any constant that follows such a convolution into its bias, of which there is one for each channel.
Of a grid it takes the first few values, without a word. It folds nothing across a change of rank.
"""

from __future__ import annotations

from typing import Collection

import numpy as np
from onnx import ModelProto, NodeProto, TypeProto, helper, numpy_helper

from . import graph as graphs

_FOLDED = ("Add", "Sub", "Mul", "Div", "BatchNormalization", "Identity")
_FIRST_AXIS = "grids__first_axis"


def _is_a_grid(constant: TypeProto.Tensor | None, rank: int) -> bool:
    """One of unknown shape may be."""
    shape = graphs.shape_of(constant) if constant else None
    if shape is None:
        return True
    sizes = [1] * (rank - len(shape)) + shape
    return any(size != 1 for axis, size in enumerate(sizes) if axis != 1)


def _at_another_rank(node: NodeProto, position: int) -> list[NodeProto]:
    before = f"{node.name}__unsqueezed"
    after = f"{node.name}__to_squeeze"
    first = helper.make_node("Unsqueeze", [node.input[position], _FIRST_AXIS], [before], f"{node.name}__Unsqueeze")
    last = helper.make_node("Squeeze", [after, _FIRST_AXIS], [node.output[0]], f"{node.name}__Squeeze")
    node.input[position] = before
    node.output[0] = after
    return [first, node, last]


def keep_grids_apart(model: ModelProto, quantised: Collection[str]) -> None:
    """In place, at opset 13 or later. `quantised` has the names of the quantised nodes. No value changes."""
    graph = model.graph
    types = graphs.inferred(model)
    varying = graphs.varying(graph)
    ranks: dict[str, int] = {}  # of the tensors that a convolution can still take in
    ordered = []
    for node in graph.node:
        ordered.append(node)
        if node.name in quantised and node.op_type in ("Conv", "ConvTranspose"):
            ranks[node.output[0]] = len(types[node.input[1]].shape.dim)
        computed = [position for position, name in enumerate(node.input) if name in varying]
        if node.op_type not in _FOLDED or len(computed) != 1 or node.input[computed[0]] not in ranks:
            continue
        rank = ranks[node.input[computed[0]]]
        result = graphs.shape_of(types[node.output[0]]) if node.output[0] in types else None
        if result is not None and len(result) > rank:
            continue  # its constant changes the rank already
        if len(node.input) == 2 and _is_a_grid(types.get(node.input[1 - computed[0]]), rank):
            ordered[-1:] = _at_another_rank(node, computed[0])
        else:
            ranks[node.output[0]] = rank
    if len(ordered) > len(graph.node):
        graph.initializer.append(numpy_helper.from_array(np.array([0], np.int64), _FIRST_AXIS))
        graphs.set_nodes(graph, ordered)
