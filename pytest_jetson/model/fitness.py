"""What in a graph TensorRT refuses or only TensorRT can run, found without TensorRT. Each finding is a sentence."""

from __future__ import annotations

import re
from typing import Iterator

from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from . import graph as graphs
from .dequantise import is_unsigned
from .messages import Plugins

_INTEGER_OPERATORS = re.compile(r"QLinear|DynamicQuantize|QGemm|QAttention|QOrdered|MatMulNBits|(Conv|MatMul)Integer")
_RUNTIME_DOMAINS = ("com.microsoft", "ai.onnx.ml")
# ONNX Runtime keeps these in the standard domain, though the standard does not have them.
_RUNTIME_EXTRAS = ("SimplifiedLayerNormalization", "ImageScaler", "Affine", "Crop", "ScaledTanh", "ParametricSoftplus")
_REQUANTISE = (
    "name the float model as model.path, and either let int8 be calibrated or give a symmetric Q/DQ model as "
    "model.int8_path (ONNX Runtime: QuantFormat.QDQ, QInt8, ActivationSymmetric, WeightSymmetric, QuantizeBias off)"
)


def _named(node: NodeProto) -> str:
    return f"{node.op_type} {node.name!r}"


def _weights(model: ModelProto) -> dict[str, TensorProto]:
    return {tensor.name: tensor for graph in graphs.graphs(model.graph) for tensor in graph.initializer}


def _input(node: NodeProto, index: int, weights: dict[str, TensorProto]) -> TensorProto | None:
    return weights.get(node.input[index]) if index < len(node.input) else None


def _is_nonzero(tensor: TensorProto | None) -> bool:
    if tensor is None:
        return False
    return any(tensor.raw_data) if tensor.raw_data else bool(numpy_helper.to_array(tensor).astype(float).any())


def _why_its_quantising_is_refused(node: NodeProto, weights: dict[str, TensorProto], varying: set[str]) -> str | None:
    if _INTEGER_OPERATORS.match(node.op_type):
        return f"with ONNX Runtime's integer operators ({_named(node)})"
    if node.op_type not in graphs.QDQ:
        return None
    zero = _input(node, 2, weights)
    if _is_nonzero(zero):
        return f"asymmetrically ({_named(node)} has a zero point that is not 0)"
    if zero is not None and zero.data_type in (TensorProto.INT16, TensorProto.UINT16):
        return f"to 16 bits ({_named(node)})"
    if node.op_type == "QuantizeLinear" and varying.intersection(node.input[1:]):
        return f"dynamically ({_named(node)} takes its scale from the input)"
    stored = _input(node, 0, weights)
    if stored is not None and stored.data_type == TensorProto.INT32:
        return f"with int32 biases ({_named(node)})"
    return None


def _is_training(node: NodeProto, weights: dict[str, TensorProto], varying: set[str]) -> bool:
    if node.op_type == "Dropout":
        return _is_nonzero(_input(node, 2, weights)) or not varying.isdisjoint(node.input[2:])
    if node.op_type == "BatchNormalization":
        return bool(graphs.attribute(node, "training_mode")) or sum(map(bool, node.output)) > 1
    return False


def refusal(model: ModelProto) -> str | None:
    """The rest of a sentence that starts with the file's name, if no TensorRT builds this model."""
    weights = _weights(model)
    varying = graphs.varying(model.graph)
    for node in graphs.nodes(model.graph):
        how = _why_its_quantising_is_refused(node, weights, varying)
        if how:
            return f"is quantised {how}, which TensorRT refuses; {_REQUANTISE}"
        if _is_training(node, weights, varying):
            return (
                f"was exported in training mode ({_named(node)}), which TensorRT refuses; "
                "call model.eval(), and export it again"
            )
        if "Sequence" in node.op_type and node.op_type != "ReverseSequence" and graphs.is_standard(node):
            return (
                f"uses a sequence of tensors ({_named(node)}), which TensorRT refuses; export it with splits and "
                "loops of fixed sizes, or cut it before that node with model.outputs"
            )
    return None


def doubts(model: ModelProto) -> Iterator[str]:
    """Likewise, for what runs on the CPU and may not on a board."""
    weights = _weights(model)
    nodes = list(graphs.nodes(model.graph))
    foreign = sorted({n.op_type for n in nodes if n.domain in _RUNTIME_DOMAINS and n.op_type not in graphs.QDQ})
    if foreign:
        yield (
            f"uses operators of ONNX Runtime's own or of ai.onnx.ml ({', '.join(foreign[:5])}), most of which TensorRT "
            "lacks; export it without ONNX Runtime's optimiser, or cut it with model.outputs"
        )
    if any(node.op_type == "QuantizeLinear" and is_unsigned(node, weights) for node in nodes):
        yield "is quantised to uint8, which TensorRT 8 refuses and TensorRT 10 reads as int8; quantise it to int8"


def _is_plugin(node: NodeProto) -> bool:
    return not (graphs.is_standard(node) or node.domain in _RUNTIME_DOMAINS or node.op_type in _RUNTIME_EXTRAS)


def _cut_before_plugins(model: ModelProto) -> list[str]:
    """The outputs that leave the plugins out, if they end the model. Empty if a product follows one."""
    graph = model.graph
    computed = graphs.varying(graph) - {item.name for item in graph.input}
    beyond: set[str] = set()
    cut = []
    for node in graph.node:
        inner = [child for subgraph in graphs.subgraphs(node) for child in graphs.nodes(subgraph)]
        if not any(map(_is_plugin, [node, *inner])) and beyond.isdisjoint(graphs.reads(node)):
            continue
        if node.op_type in graphs.PRODUCTS:
            return []
        cut += [name for name in node.input if name in computed and name not in beyond]
        beyond.update(node.output)
    cut += [item.name for item in graph.output if item.name not in beyond]
    return list(dict.fromkeys(cut))


def plugins(model: ModelProto) -> Plugins | None:
    """The operators that ONNX Runtime cannot run, and where to cut the model to be rid of them."""
    operators = sorted({node.op_type for node in graphs.nodes(model.graph) if _is_plugin(node)})
    if not operators:
        return None
    return Plugins(operators, _cut_before_plugins(model))
