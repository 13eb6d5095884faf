"""Which outputs of a model are decided or counted, as class ids are, and which are amounts."""

from __future__ import annotations

from onnx import GraphProto, ModelProto, TensorProto

from ..records.accuracy import Discrete
from . import graph as graphs

# However large their inputs are, these give only a position, a size or a truth.
_DECIDING = {
    *("ArgMax", "ArgMin", "Hardmax", "NonZero", "NonMaxSuppression", "Shape", "Size", "Sign"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsInf", "IsNaN"),
}
_ID_TYPES = (TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64)
_SUMMING = ("ReduceSum", "CumSum", "ReduceL1", "MatMul")
_PASSING_ON = ("Cast", "Identity", "Squeeze", "Unsqueeze")


def _amounts(graph: GraphProto) -> set[str]:
    """The tensors into whose values an amount flows. An image that is cast to uint8 is still one."""
    typed_as_ids = {item.name for item in (*graph.input, *graph.output) if item.type.tensor_type.elem_type in _ID_TYPES}
    found = {item.name for item in graph.input} - typed_as_ids
    for node in graph.node:
        is_opaque = not graphs.is_standard(node) or any(attribute.HasField("g") for attribute in node.attribute)
        if is_opaque:
            found.update(set(node.output) - typed_as_ids)
        elif node.op_type in _DECIDING or found.isdisjoint(node.input):
            continue
        elif node.op_type in ("TopK", "MaxPool", "Unique"):  # their other outputs are positions
            found.add(node.output[0])
        else:
            found.update(filter(None, node.output))
    return found


def discrete_outputs(model: ModelProto) -> dict[str, Discrete]:
    amounts = _amounts(model.graph)
    decided = graphs.varying(model.graph) - amounts
    kinds: dict[str, Discrete] = {}
    for node in model.graph.node:
        taken = {kinds.get(name) for name in node.input}
        if node.op_type == "TopK":
            kinds[node.output[1]] = Discrete.RANKING
        elif node.op_type in _DECIDING:
            continue
        elif node.op_type == "Concat" and node.output[0] in amounts and decided.intersection(node.input):
            kinds[node.output[0]] = Discrete.MIXED
        elif node.op_type in _SUMMING or Discrete.COUNTS in taken:
            kinds.update(dict.fromkeys(set(filter(None, node.output)) - amounts, Discrete.COUNTS))
        elif node.op_type in _PASSING_ON and node.input[0] in kinds:
            kinds[node.output[0]] = kinds[node.input[0]]
    names = [item.name for item in model.graph.output if item.name in kinds or item.name not in amounts]
    return {name: kinds.get(name, Discrete.IDS) for name in names}
