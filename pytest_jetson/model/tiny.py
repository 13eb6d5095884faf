"""The self-test's model: convolutions alone, which DLA takes, and enough of them to be worth timing."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

CHANNELS = 128
LAYERS = 8


def for_cpu() -> ModelProto:
    return _convolutions(side=16)


def for_tensorrt() -> ModelProto:
    """19 billion multiply-adds, five times ResNet-50's, so that the GPU sets the pace and enqueueing does not."""
    return _convolutions(side=128)


def _convolutions(side: int) -> ModelProto:
    generator = np.random.RandomState(0)
    nodes = []
    weights = []
    last = "x"
    for index in range(LAYERS):
        values = generator.normal(0, (2 / (9 * CHANNELS)) ** 0.5, (CHANNELS, CHANNELS, 3, 3))
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{index}"))
        nodes.append(
            helper.make_node(
                "Conv", [last, f"w{index}"], [f"c{index}"], f"conv{index}", pads=[1] * 4, kernel_shape=[3, 3]
            )
        )
        last = f"r{index}"
        nodes.append(helper.make_node("Relu", [f"c{index}"], [last], f"relu{index}"))
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, CHANNELS, side, side]) for name in ("x", last)]
    graph = helper.make_graph(nodes, "self-test", ends[:1], ends[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
