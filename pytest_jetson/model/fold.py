"""Computing the weights that an export leaves as formulas, such as those of weight normalisation or LoRA.

Pruning, quantising and the count of multiply-adds find a weight only if it is an initializer.
"""

from __future__ import annotations

import sys
from typing import Dict, Union

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from . import graph as graphs

_TAKE_WEIGHTS = (*graphs.PRODUCTS, *graphs.QDQ, "BatchNormalization")
# Q/DQ must reach TensorRT as they are, and the others give another value each time.
_NEVER_FOLDED = (*graphs.QDQ, "Dropout", "Bernoulli", "Multinomial", "Random")

Constants = Dict[str, Union[TensorProto, NodeProto]]  # by tensor: the initializer, or the node that computes it


def _evaluate(model: ModelProto, name: str, constants: Constants) -> np.ndarray:
    from onnx.reference import ReferenceEvaluator  # it takes a while to import, and few models need it

    needed = {name}
    formula = GraphProto(name="formula", output=[ValueInfoProto(name=name)])
    steps: dict[str, NodeProto] = {}
    for tensor, source in reversed(list(constants.items())):
        if tensor in needed and isinstance(source, TensorProto):
            formula.initializer.append(source)
        elif tensor in needed and isinstance(source, NodeProto):
            steps[source.name] = source
            needed.update(source.input)
    formula.node.extend(reversed(list(steps.values())))
    evaluator = ReferenceEvaluator(formula, opsets={"": graphs.opset(model)})
    (value,) = evaluator.run(None, {})
    return np.asarray(value)


def _is_constant(node: NodeProto, constants: Constants) -> bool:
    if not graphs.is_standard(node) or graphs.subgraphs(node) or node.op_type.startswith(_NEVER_FOLDED):
        return False
    return all(name in constants for name in node.input if name)


def _fold(model: ModelProto, graph: GraphProto, outer: Constants) -> None:
    constants: Constants = {**outer, **{tensor.name: tensor for tensor in graph.initializer}}
    for node in graph.node:
        for inner in graphs.subgraphs(node):
            _fold(model, inner, constants)
        if _is_constant(node, constants):
            constants.update(dict.fromkeys(node.output, node))
            continue
        for index, name in enumerate(node.input if node.op_type in _TAKE_WEIGHTS else ()):
            if not isinstance(constants.get(name), NodeProto):
                continue
            folded = f"{name}__folded"
            if folded not in constants:
                try:
                    graph.initializer.append(numpy_helper.from_array(_evaluate(model, name, constants), folded))
                except Exception as error:  # the formula still runs; its layer is only passed over by conversions
                    print(f"weight {name!r} was not folded: {error}", file=sys.stderr)
                    continue
                constants[folded] = graph.initializer[-1]
            node.input[index] = folded


def fold_weights(model: ModelProto) -> None:
    """The formulas stay in the graph, unused."""
    _fold(model, model.graph, {})
