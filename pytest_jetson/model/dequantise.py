"""Reading a Q/DQ model: its precision, and the float model that is left when the Q/DQ nodes are taken out."""

from __future__ import annotations

import math

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from . import graph as graphs


def quantised_as(model: ModelProto) -> str | None:
    """The precision of its Q/DQ nodes, "int8" or "fp8"; None if it has none."""
    nodes = [node for node in graphs.nodes(model.graph) if node.op_type == "DequantizeLinear"]
    if not nodes:
        return None
    read = {name for node in nodes for name in node.input}
    kinds = {t.data_type for graph in graphs.graphs(model.graph) for t in graph.initializer if t.name in read}
    return "fp8" if TensorProto.FLOAT8E4M3FN in kinds else "int8"


def quantised_nodes(model: ModelProto) -> set[str]:
    """Those that read a quantised activation. With quantised weights alone, TensorRT computes in floats."""
    varying = graphs.varying(model.graph)
    nodes = list(graphs.nodes(model.graph))
    sources = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"} & varying
    return {node.name for node in nodes if sources.intersection(node.input)}


def is_unsigned(quantise: NodeProto, weights: dict[str, TensorProto]) -> bool:
    """Without a zero point, ONNX's default is uint8."""
    if len(quantise.input) > 2 and quantise.input[2]:
        zero = weights.get(quantise.input[2])
        return zero is not None and zero.data_type == TensorProto.UINT8
    return graphs.attribute(quantise, "output_dtype") in (None, TensorProto.UINT8)


def _clamp(node: NodeProto, quantise: NodeProto, graph: GraphProto, weights: dict[str, TensorProto]) -> list[NodeProto]:
    """What an unsigned pair does apart from rounding. Quantisers drop a ReLU or a Clip that this makes needless."""
    source = quantise.input[0]
    scale = weights.get(node.input[1])
    if source in weights or not is_unsigned(quantise, weights) or scale is None or math.prod(scale.dims) != 1:
        return []
    step = numpy_helper.to_array(scale).reshape(())
    top = numpy_helper.from_array(np.asarray(step * 255, step.dtype), f"{node.name}__top")
    graph.initializer.append(top)
    positive = f"{node.output[0]}__positive"
    return [
        helper.make_node("Relu", [source], [positive], f"{node.name}__relu"),
        helper.make_node("Min", [positive, top.name], node.output, node.name),
    ]


def _float_weight(node: NodeProto, weights: dict[str, TensorProto]) -> TensorProto | None:
    """What a DequantizeLinear makes of stored int8 values, if they are that."""
    if not all(name in weights for name in node.input if name) or graphs.attribute(node, "block_size"):
        return None
    if weights[node.input[0]].data_type not in (TensorProto.INT8, TensorProto.UINT8):
        return None
    values = numpy_helper.to_array(weights[node.input[0]])
    scale = numpy_helper.to_array(weights[node.input[1]])
    if scale.size > 1:
        axis = graphs.attribute(node, "axis")
        shape = [1] * values.ndim
        shape[axis if isinstance(axis, int) else 1] = -1
        scale = scale.reshape(shape)
    return numpy_helper.from_array(np.asarray(values * scale, scale.dtype).reshape(values.shape), node.output[0])


def _strip(graph: GraphProto, weights: dict[str, TensorProto]) -> None:
    quantisers = {node.output[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    outputs = {item.name for item in graph.output}
    bypassed: dict[str, str] = {}
    kept = []
    for node in graph.node:
        if node.op_type != "DequantizeLinear":
            kept.append(node)
            continue
        quantise = quantisers.get(node.input[0])
        source = quantise.input[0] if quantise else None
        weight = _float_weight(node, weights)
        clamp = _clamp(node, quantise, graph, weights) if quantise else []
        if clamp:
            kept += clamp
        elif source and node.output[0] in outputs:
            kept.append(helper.make_node("Identity", [source], node.output, node.name))
        elif source:
            bypassed[node.output[0]] = bypassed.get(source, source)
        elif weight:
            graph.initializer.append(weight)
        else:
            kept.append(node)
    graphs.set_nodes(graph, kept)
    graphs.rename_reads(graph, bypassed)


def strip_qdq(model: ModelProto) -> None:
    """In place. Zero points must be 0, as TensorRT wants them."""
    every = list(graphs.graphs(model.graph))
    weights = {tensor.name: tensor for graph in every for tensor in graph.initializer}
    for graph in reversed(every):  # rewriting a graph copies the subgraphs in it
        _strip(graph, weights)
    graphs.lift_constants(model.graph)
    graphs.drop_unused(model.graph)
