"""Bringing any export to the one form that the other steps expect. Tensors keep their names."""

from __future__ import annotations

from typing import Callable, Sequence

import onnx.inliner
from onnx import GraphProto, ModelProto, TensorProto, helper

from ..errors import nearest
from ..worker.protocol import WorkerError
from . import graph as graphs
from .fold import fold_weights

_USUAL_OPSET = 13
_MEND = "export it again, or mend the script that edited it"


def normalise(model: ModelProto, outputs: Sequence[str]) -> None:
    """`outputs` are the tensors to cut the graph at, if any."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    _keep_inputs(graph, lambda name: name not in weights)
    _check_names(graph)
    del graph.value_info[:]  # they go stale when shapes are pinned
    graphs.name_nodes(graph)
    _sort(graph)
    _import_domains(model)
    if model.functions:
        graphs.rewrite(model, onnx.inliner.inline_local_functions)
    if graphs.opset(model) < 9:
        graphs.raise_opset(model, _USUAL_OPSET)
    if outputs:
        _cut(model, outputs)
    graphs.lift_constants(graph)
    fold_weights(model)
    graphs.drop_unused(graph)
    _check_wiring(graph)
    _check_inputs_are_given(model)
    _type_outputs(model)
    if outputs:
        used = {name for node in graph.node for name in graphs.reads(node)}
        _keep_inputs(graph, used.__contains__)


def _import_domains(model: ModelProto) -> None:
    """Graph editors add a plugin's node and forget its domain, which TensorRT does not mind and ONNX's tools do."""
    if not graphs.opset(model):
        model.opset_import.append(helper.make_opsetid("", _USUAL_OPSET))
    imported = {"", "ai.onnx", *(entry.domain for entry in model.opset_import)}
    for domain in sorted({node.domain for node in graphs.nodes(model.graph)} - imported):
        model.opset_import.append(helper.make_opsetid(domain, 1))


def _check_inputs_are_given(model: ModelProto) -> None:
    """The other steps rely on a node having the inputs that its operator demands."""
    for node in graphs.nodes(model.graph):
        if node.op_type in (*graphs.PRODUCTS, *graphs.QDQ) and graphs.is_standard(node) and len(node.input) < 2:
            raise WorkerError(f"the graph is malformed: {node.op_type} {node.name!r} lacks its second input; {_MEND}")


def _check_names(graph: GraphProto) -> None:
    """A suite refers to the inputs and outputs by name."""
    for item in (*graph.input, *graph.output):
        if not item.name or not isinstance(item.name, str):  # protobuf gives bytes for what is not UTF-8
            raise WorkerError(f"the graph is malformed: an input or output is named {item.name!r}; {_MEND}")
    names = [item.name for item in graph.input]
    for name in names:
        if names.count(name) > 1:
            raise WorkerError(f"the graph is malformed: it lists its input {name!r} twice; {_MEND}")


def _check_wiring(graph: GraphProto) -> None:
    known = {item.name for item in graph.input} | {tensor.name for tensor in graph.initializer}
    known.update(sparse.values.name for sparse in graph.sparse_initializer)
    for node in graph.node:
        for name in sorted(graphs.reads(node) - known):
            raise WorkerError(
                f"the graph is malformed: node {node.name!r} reads {name!r}, which nothing makes; {_MEND}"
            )
        for name in sorted(known.intersection(node.output) - {""}):
            raise WorkerError(f"the graph is malformed: node {node.name!r} makes {name!r} a second time; {_MEND}")
        known.update(node.output)
    for item in graph.output:
        if item.name not in known:
            raise WorkerError(f"the graph is malformed: no node makes its output {item.name!r}; {_MEND}")


def _type_outputs(model: ModelProto) -> None:
    """Graph editors leave outputs without a type."""
    untyped = [
        item
        for item in model.graph.output
        if item.type.WhichOneof("value") in (None, "tensor_type") and not item.type.tensor_type.elem_type
    ]
    types = graphs.inferred(model) if untyped else {}
    for item in untyped:
        item.type.tensor_type.elem_type = types[item.name].elem_type or TensorProto.FLOAT


def _sort(graph: GraphProto) -> None:
    """Some exporters and graph editors leave nodes out of order."""
    made = {name for node in graph.node for name in node.output}
    waiting = [(node, graphs.reads(node) & made) for node in graph.node]
    ordered = []
    done: set[str] = set()
    while waiting:
        blocked = []
        for node, needs in waiting:
            if needs <= done:
                ordered.append(node)
                done.update(node.output)
            else:
                blocked.append((node, needs))
        if len(blocked) == len(waiting):
            raise WorkerError(f"the graph has a cycle through node {blocked[0][0].name!r}")
        waiting = blocked
    graphs.set_nodes(graph, ordered)


def _keep_inputs(graph: GraphProto, wanted: Callable[[str], bool]) -> None:
    for index in reversed(range(len(graph.input))):
        if not wanted(graph.input[index].name):
            del graph.input[index]


def _cut(model: ModelProto, outputs: Sequence[str]) -> None:
    types = graphs.inferred(model)
    made = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    for name in dict.fromkeys(outputs):
        if name not in made:
            raise WorkerError(f"model.outputs: no tensor {name!r}; {nearest(name, made[::-1])}", key="model.outputs")
        kind = types[name].elem_type if name in types else 0
        model.graph.output.append(helper.make_tensor_value_info(name, kind or TensorProto.FLOAT, None))
