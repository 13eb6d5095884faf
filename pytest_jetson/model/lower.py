"""Running a graph's arithmetic in a narrower float type: really, or emulated in fp32.

One pass makes both graphs, so the emulation rounds exactly where the converted graph does. ONNX
Runtime's converter is not used: it cannot emulate, and its CPU kernels compute an fp16 graph in fp32.
"""

from __future__ import annotations

from typing import Collection, cast

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from . import graph as graphs
from .graph import PRODUCTS, QDQ

FP16_MAX = 65504.0
_FP16_TINY = 2.0**-24


def low_name(name: str) -> str:
    return f"{name}__low"


def to_fp16(weights: np.ndarray) -> np.ndarray:
    """Attention masks and "no limit" bounds stay finite, and an epsilon stays above zero. The rest overflows."""
    bounded = np.where(
        np.isfinite(weights) & ((weights < -FP16_MAX) | (weights > 1e30)), np.sign(weights) * FP16_MAX, weights
    )
    bounded = np.where(np.abs(bounded) < _FP16_TINY, np.sign(bounded) * _FP16_TINY, bounded)
    with np.errstate(over="ignore"):
        return np.asarray(bounded, np.float16)


class _Lowering:
    def __init__(self, model: ModelProto, precision: str, keep: Collection[str], emulate: bool) -> None:
        self.precision = precision
        self.keep = keep
        self.emulate = emulate
        self.opset = graphs.opset(model)
        self.floats = {name for name, t in graphs.inferred(model).items() if t.elem_type == TensorProto.FLOAT}
        self.varying = graphs.varying(model.graph)
        self.weights = {t.name: t for graph in graphs.graphs(model.graph) for t in graph.initializer}
        self.lowered: set[str] = set()
        self.scopes = 0

    def positions(self, node: NodeProto) -> list[int]:
        """The inputs of a node that take the narrow type; none if the node stays fp32."""
        floats = [index for index, name in enumerate(node.input) if name in self.floats]
        if node.name in self.keep or node.domain not in ("", "ai.onnx") or graphs.subgraphs(node):
            return []
        if (self.precision, node.op_type) == ("bf16", "ConvTranspose"):
            return []  # TensorRT's compiler fails on it
        if self.precision != "fp16":
            if node.op_type not in PRODUCTS:
                return []
            return floats[: 2 if self.precision == "tf32" else 3]
        if node.op_type in QDQ:
            return floats
        if node.op_type == "Cast" or self.varying.isdisjoint(node.input) or not onnx.defs.has(node.op_type):
            return []
        schema = onnx.defs.get_schema(node.op_type, self.opset)
        narrow = {c.type_param_str for c in schema.type_constraints if "tensor(float16)" in c.allowed_type_strs}
        takes = [schema.inputs[min(index, len(schema.inputs) - 1)].type_str for index in range(len(node.input))]
        gives = [schema.outputs[min(index, len(schema.outputs) - 1)].type_str for index in range(len(node.output))]
        # Resize's scales and region are coordinates, which TensorRT wants in fp32.
        chosen = [index for index in floats if takes[index] in narrow and not (index and node.op_type == "Resize")]
        tied = {takes[index] for index in chosen}
        # A tensor of unknown type, as after a plugin, may be a float: then the node must stay as it is.
        tensors = zip((*node.input, *node.output), (*takes, *gives))
        if any(
            name and (name in self.floats) != (kind in tied)
            for name, kind in tensors
            if kind in tied or name in node.output
        ):
            return []
        return chosen

    def convert(self, graph: GraphProto) -> None:
        self.scopes += 1
        scope = _Scope(self, graph, f"_{self.scopes}" if self.scopes > 1 else "")
        for node in graph.node:
            scope.add(node)
        for output in graph.output:
            scope.full(output.name)
        graphs.set_nodes(graph, scope.nodes)


class _Scope:
    """One graph. Each tensor keeps its name in fp32, and is cast only where the other form is read."""

    def __init__(self, lowering: _Lowering, graph: GraphProto, suffix: str) -> None:
        self.lowering = lowering
        self.graph = graph
        self.suffix = suffix
        self.nodes: list[NodeProto] = []
        self.narrow: dict[str, str] = {}
        self.only_narrow: set[str] = set()

    def emit(self, op: str, inputs: list[str], output: str, to: int | None = None) -> str:
        node = helper.make_node(op, inputs, [output], name=f"{output}__{op}")
        node.attribute.extend([helper.make_attribute("to", to)] if to else [])
        self.nodes.append(node)
        return output

    def constant(self, value: np.ndarray, name: str) -> str:
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def round(self, source: str, target: str) -> None:
        precision = self.lowering.precision
        if precision == "tf32":  # Veltkamp's split leaves the 11 leading bits
            factor = self.constant(np.array(2**13 + 1, np.float32), f"{target}_factor")
            scaled = self.emit("Mul", [source, factor], f"{target}_scaled")
            self.emit("Sub", [scaled, self.emit("Sub", [scaled, source], f"{target}_rest")], target)
            return
        kind = TensorProto.FLOAT16 if precision == "fp16" else TensorProto.BFLOAT16
        if self.lowering.emulate:
            self.emit("Cast", [self.emit("Cast", [source], f"{target}_cast", kind)], target, TensorProto.FLOAT)
        else:
            self.emit("Cast", [source], target, kind)

    def low(self, name: str) -> str:
        if name not in self.narrow:
            self.narrow[name] = target = low_name(name) + self.suffix
            if name in self.lowering.weights and self.lowering.precision == "fp16":
                values = to_fp16(numpy_helper.to_array(self.lowering.weights[name]))
                self.constant(values.astype(np.float32) if self.lowering.emulate else values, target)
            else:
                self.round(name, target)
        return self.narrow[name]

    def full(self, name: str) -> None:
        if name in self.only_narrow:
            self.only_narrow.remove(name)
            if self.lowering.emulate:
                self.emit("Identity", [self.narrow[name]], name)
            else:
                self.emit("Cast", [self.narrow[name]], name, TensorProto.FLOAT)

    def add(self, node: NodeProto) -> None:
        lowering = self.lowering
        positions = lowering.positions(node)
        for index in positions:
            node.input[index] = self.low(node.input[index])
        for name in sorted(graphs.reads(node)):
            self.full(name)
        for inner in graphs.subgraphs(node):
            lowering.convert(inner)
        self.nodes.append(node)
        if positions:
            lowering.lowered.add(node.name)
        for index, name in enumerate(node.output):
            if positions and name in lowering.floats and lowering.precision != "tf32":
                self.narrow[name] = node.output[index] = low_name(name) + self.suffix
                self.only_narrow.add(name)
                if lowering.emulate:
                    node.output[index] += "_exact"
                    self.round(node.output[index], self.narrow[name])


def _fold_statistics(model: ModelProto) -> None:
    """A batch normalisation's variance can lie far beyond fp16, though its effect does not. Builders fold it too."""
    weights = {tensor.name: tensor for graph in graphs.graphs(model.graph) for tensor in graph.initializer}
    for graph in graphs.graphs(model.graph):
        for node in graph.node:
            if node.op_type != "BatchNormalization" or not all(name in weights for name in node.input[1:]):
                continue
            scale, bias, mean, variance = (numpy_helper.to_array(weights[name]) for name in node.input[1:])
            epsilon = cast("float | None", graphs.attribute(node, "epsilon"))
            epsilon = 1e-5 if epsilon is None else epsilon
            gain = scale * np.sqrt((1 + epsilon) / (variance.astype(np.float64) + epsilon))
            folded = (gain, bias - mean * gain / np.sqrt(1 + epsilon), np.zeros_like(mean), np.ones_like(variance))
            for index, values in enumerate(folded, 1):
                node.input[index] = f"{node.name}__folded{index}"
                graph.initializer.append(numpy_helper.from_array(values.astype(scale.dtype), node.input[index]))


def lower(model: ModelProto, precision: str, keep: Collection[str], emulate: bool) -> set[str]:
    """Convert in place, leaving inputs and outputs fp32. Returns the names of the converted nodes."""
    quantised = any(node.op_type in QDQ for node in graphs.nodes(model.graph))
    if precision == "bf16" or quantised:
        graphs.raise_opset(model, 19 if quantised else 13)
    if precision == "fp16":
        _fold_statistics(model)
    lowering = _Lowering(model, precision, keep, emulate)
    for graph in graphs.graphs(model.graph):
        del graph.value_info[:]
    lowering.convert(model.graph)
    graphs.drop_unused(model.graph)
    return lowering.lowered
