"""Where an emulated graph leaves its fp32 original: the nodes that overflow, and those that lose the most."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from ..worker.frames import Arrays
from . import graph as graphs
from .lower import FP16_MAX, low_name
from .messages import Suspect, Suspects
from .observe import Observer

_AFTER_A_SQUARE = ("ReduceMean", "ReduceSum", "Add", "Sqrt", "Reciprocal", "Div")
_LARGEST = 1e300  # stands for infinity, which JSON lacks
_MASKED = -1e9  # what attention masks add; it does its job as minus infinity too


def _normalisation(square: NodeProto, nodes: list[NodeProto]) -> list[NodeProto]:
    """The rest of the hand-written normalisation around a square. Kept in part, it loses its digits elsewhere."""
    if square.op_type != "Pow" and (square.op_type != "Mul" or square.input[0] != square.input[1]):
        return []
    makers = {name: node for node in nodes for name in node.output}
    found = []
    centred = makers.get(square.input[0])
    if centred and centred.op_type == "Sub":
        found += [centred, *(makers[n] for n in centred.input if n in makers and makers[n].op_type == "ReduceMean")]
    following = [square]
    while following and following[0].op_type != "Div":
        following = [n for n in nodes if following[0].output[0] in n.input and n.op_type in _AFTER_A_SQUARE]
        found += following[:1]
    return found


def find(original: ModelProto, emulated: ModelProto, inputs: Arrays) -> Suspects:
    types = graphs.inferred(original)
    varying = graphs.varying(original.graph)
    nodes = list(original.graph.node)
    made = {name for node in emulated.graph.node for name in node.output} | set(inputs)
    twins = {
        name: low_name(name) if low_name(name) in made else name
        for name in (*inputs, *(name for node in nodes for name in node.output))
        if name in varying and name in types and types[name].elem_type == TensorProto.FLOAT
    }
    twins = {name: twin for name, twin in twins.items() if twin in made}
    exact = Observer(original, twins)(inputs)
    rounded = Observer(emulated, twins.values())(inputs)
    peak = {}
    loss = {}
    broken = set()
    with np.errstate(all="ignore"):
        for name, twin in twins.items():
            true = exact[name].astype(np.float64)
            got = rounded[twin]
            if true.shape != got.shape:
                continue
            finite = np.isfinite(true) & (true > _MASKED)
            if not np.isfinite(got[finite]).all():
                broken.add(name)
            usable = finite & np.isfinite(got) & (np.abs(true) <= FP16_MAX)
            peak[name] = float(np.abs(true[finite]).max(initial=0))
            loss[name] = float(np.sum((true - got)[usable] ** 2) / max(np.sum(true[usable] ** 2), 1e-30))

    too_large = {name for name in peak if peak[name] > FP16_MAX and (name in broken or exact[name].max() > FP16_MAX)}
    fresh = broken - set(inputs)
    first = [
        n
        for n in nodes
        if (broken.intersection(n.output) or broken.intersection(n.input)) and fresh.isdisjoint(n.input)
    ]
    rounded_weights = {tensor.name: tensor for tensor in emulated.graph.initializer}
    for tensor in original.graph.initializer:
        narrow = rounded_weights.get(low_name(tensor.name))
        if narrow is not None and np.isinf(numpy_helper.to_array(narrow)).any():
            peak[tensor.name] = float(np.abs(numpy_helper.to_array(tensor)).max())
            users = [n for n in nodes if tensor.name in n.input and n.op_type not in ("Clip", "Min", "Max")]
            first += [node for node in users if node not in first and np.isfinite(peak[tensor.name])]
    keep = [*first, *(n for n in nodes if first and too_large.intersection([*n.input, *n.output]))]
    keep += [member for node in keep for member in _normalisation(node, nodes)]
    kept = {node.name for node in keep}
    added = {
        node.name: max(loss[name] for name in node.output if name in loss)
        - max((loss[name] for name in node.input if name in loss and name not in inputs), default=0)
        for node in nodes
        if loss.keys() & set(node.output)
    }
    kinds = {node.name: node.op_type for node in nodes}
    overflows = []
    for node in first:
        reached = max(peak.get(name, 0) for name in (*node.input, *node.output))
        overflows.append(Suspect(node.name, node.op_type, min(reached, _LARGEST)))
    losing = sorted((name for name in added if added[name] > 0), key=lambda name: -added[name])
    losses = [Suspect(name, kinds[name], min(added[name] ** 0.5, _LARGEST)) for name in losing]
    return Suspects(overflows, [node.name for node in nodes if node.name in kept], losses)
