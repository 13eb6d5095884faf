"""Making an fp32 model of one that was exported in fp16, bf16 or double, so that it has an fp32 reference."""

from __future__ import annotations

import json
from collections import Counter

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from . import graph as graphs

_NAMES: dict[int, str] = {TensorProto.FLOAT16: "fp16", TensorProto.BFLOAT16: "bf16", TensorProto.DOUBLE: "double"}
_KEPT = "pytest-jetson.kept_fp32"


def _arithmetic(model: ModelProto) -> list[tuple[NodeProto, int]]:
    """Each node that computes floats from the model's input, with their type."""
    types = graphs.inferred(model)
    varying = graphs.varying(model.graph)
    found = []
    for node in graphs.nodes(model.graph):
        name = node.output[0] if node.output else ""
        kind = types[name].elem_type if name in types else 0
        if node.op_type != "Cast" and name in varying and kind in (TensorProto.FLOAT, *_NAMES):
            found.append((node, kind))
    return found


def _commonest_type(arithmetic: list[tuple[NodeProto, int]]) -> int:
    """Of the products, or else of all nodes. A few casts in an fp32 model are part of what it means."""
    of_products = [kind for node, kind in arithmetic if node.op_type in graphs.PRODUCTS]
    kinds = of_products or [kind for _, kind in arithmetic] or [TensorProto.FLOAT]
    return Counter(kinds).most_common(1)[0][0]


def _widen_tensor(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.BFLOAT16:  # numpy lacks it; it is the upper half of an fp32
        bits = np.frombuffer(tensor.raw_data, np.uint16) if tensor.raw_data else np.array(tensor.int32_data)
        values = (bits.astype(np.uint32) << 16).view(np.float32).reshape(tuple(tensor.dims))
    else:
        values = numpy_helper.to_array(tensor).astype(np.float32)
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _widen_attribute(attribute: AttributeProto) -> None:
    if attribute.name in ("to", "dtype", "output_dtype") and attribute.i in _NAMES:
        attribute.i = TensorProto.FLOAT
    elif attribute.HasField("t") and attribute.t.data_type in _NAMES:
        _widen_tensor(attribute.t)


def _cast_fp16_ends(model: ModelProto) -> list[str]:
    """fp16 inputs and outputs keep their type, as the user's application feeds it. Returns their names."""
    graph = model.graph
    inputs = [item.name for item in graph.input if item.type.tensor_type.elem_type == TensorProto.FLOAT16]
    outputs = [item.name for item in graph.output if item.type.tensor_type.elem_type == TensorProto.FLOAT16]
    wide = {name: f"{name}__wide" for name in (*inputs, *outputs)}
    graphs.rename_reads(graph, wide)
    for node in graph.node:
        node.output[:] = [wide.get(name, name) for name in node.output]
    for tensor in graph.initializer:
        tensor.name = wide.get(tensor.name, tensor.name)
    first = [helper.make_node("Cast", [n], [wide[n]], f"{n}__widen", to=TensorProto.FLOAT) for n in inputs]
    made = [name for name in outputs if name not in inputs]
    last = [helper.make_node("Cast", [wide[n]], [n], f"{n}__narrow", to=TensorProto.FLOAT16) for n in made]
    graphs.set_nodes(graph, [*first, *graph.node, *last])
    return list(wide)


def widen(model: ModelProto) -> str | None:
    """In place. Returns the type that the model was exported in, or None if that is fp32."""
    arithmetic = _arithmetic(model)
    exported = _commonest_type(arithmetic)
    if exported == TensorProto.FLOAT:
        return None
    for node in graphs.nodes(model.graph):
        for attribute in node.attribute:
            _widen_attribute(attribute)
    fp16_ends = _cast_fp16_ends(model)
    for graph in graphs.graphs(model.graph):
        del graph.value_info[:]
        for tensor in graph.initializer:
            if tensor.data_type in _NAMES:
                _widen_tensor(tensor)
        for item in (*graph.input, *graph.output):
            if item.type.tensor_type.elem_type in _NAMES and item.name not in fp16_ends:
                item.type.tensor_type.elem_type = TensorProto.FLOAT
    kept = [node.name for node, kind in arithmetic if kind == TensorProto.FLOAT]
    if kept and exported != TensorProto.DOUBLE:
        model.metadata_props.add(key=_KEPT, value=json.dumps(kept))
    return _NAMES[exported]


def kept_by_exporter(model: ModelProto) -> list[str]:
    """The nodes that a widened model had in fp32 all along, since they need it."""
    return next((json.loads(entry.value) for entry in model.metadata_props if entry.key == _KEPT), [])
