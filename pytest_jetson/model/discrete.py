"""Which outputs of a model are decided or counted, as class ids are, and which are amounts."""

from __future__ import annotations

from onnx import ModelProto, TensorProto

from . import graph as graphs

# However large their inputs are, these give only a position, a size or a truth.
_DECIDING = {
    *("ArgMax", "ArgMin", "Hardmax", "NonZero", "NonMaxSuppression", "Shape", "Size", "Sign"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsInf", "IsNaN"),
}
_ID_TYPES = (TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64)


def discrete_outputs(model: ModelProto) -> list[str]:
    """The outputs into whose values no amount flows. An image that is cast to uint8 is still an amount."""
    graph = model.graph
    typed_as_ids = {item.name for item in (*graph.input, *graph.output) if item.type.tensor_type.elem_type in _ID_TYPES}
    amounts = {item.name for item in graph.input} - typed_as_ids
    for node in graph.node:
        is_opaque = not graphs.is_standard(node) or any(attribute.HasField("g") for attribute in node.attribute)
        if is_opaque:
            amounts.update(set(node.output) - typed_as_ids)
        elif node.op_type in _DECIDING or amounts.isdisjoint(node.input):
            continue
        elif node.op_type in ("TopK", "MaxPool", "Unique"):  # their other outputs are positions
            amounts.add(node.output[0])
        else:
            amounts.update(filter(None, node.output))
    return [item.name for item in graph.output if item.name not in amounts]
