"""Reading and writing ONNX files, of any size."""

from __future__ import annotations

import math
import os
from typing import IO, Iterable

import onnx
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ..worker.protocol import WorkerError
from . import graph as graphs
from .impostors import what_it_is

PROTOBUF_LIMIT = 1 << 30  # half of the real one, since tools that read the graph may keep two copies of a weight
_NEWEST_IR = 10  # that ONNX Runtime 1.19 opens
_DATA_FILE = "model.data"
_VALUE_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")
_SMALL = 1024  # bytes; such tensors may be shapes, which readers want inside the graph


def read(path: str) -> ModelProto:
    """Without its external data."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception:
        model = ModelProto()
    name = os.path.basename(path)
    if model.graph.node and model.opset_import and not model.graph.output:
        raise WorkerError(f"{name} is an ONNX model without outputs; export it again, or mark its outputs")
    if not model.graph.output or not model.opset_import:  # a file ends with its opsets
        raise WorkerError(f"{name} {what_it_is(path)}")
    return model


def _weights(model: ModelProto) -> list[TensorProto]:
    tensors = [tensor for graph in graphs.graphs(model.graph) for tensor in graph.initializer]
    return tensors + [a.t for node in graphs.nodes(model.graph) for a in node.attribute if a.HasField("t")]


def external_files(model: ModelProto) -> list[str]:
    return sorted({entry.value for t in _weights(model) for entry in t.external_data if entry.key == "location"})


def _size(tensor: TensorProto) -> int:
    """In bytes; 0 for the types whose values are packed or vary in length."""
    if not TensorProto.FLOAT <= tensor.data_type <= TensorProto.BFLOAT16 or tensor.data_type == TensorProto.STRING:
        return 0
    width = (
        2 if tensor.data_type == TensorProto.BFLOAT16 else helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    )
    return math.prod(tensor.dims) * width


def load(path: str) -> ModelProto:
    model = read(path)
    name = os.path.basename(path)
    try:
        onnx.load_external_data_for_model(model, os.path.dirname(os.path.realpath(path)))
    except Exception as error:
        problem = f"the external data of {name} cannot be read: {str(error).rstrip('.')}"
        raise WorkerError(f"{problem}; copy its weights file again, whole, beside it") from None
    for tensor in _weights(model):
        has_typed_values = any(getattr(tensor, field) for field in _VALUE_FIELDS)
        if not has_typed_values and len(tensor.raw_data) < _size(tensor):
            raise WorkerError(
                f"{name} is malformed: weight {tensor.name!r} has {len(tensor.raw_data)} bytes, and its shape "
                f"{list(tensor.dims)} needs {_size(tensor)}; export or copy it again, with its external data"
            )
    return model


def _stored_apart(tensor: TensorProto, file: IO[bytes]) -> TensorProto:
    """Writes a large tensor's values to the file, and returns the tensor that points to them."""
    if _size(tensor) <= _SMALL:
        return tensor
    content = tensor.raw_data or numpy_helper.to_array(tensor).tobytes()
    pointer = TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
    pointer.data_location = TensorProto.EXTERNAL
    for key, value in {"location": _DATA_FILE, "offset": file.tell(), "length": len(content)}.items():
        pointer.external_data.add(key=key, value=str(value))
    file.write(content)
    return pointer


def save(model: ModelProto, folder: str, more_outputs: Iterable[str] = ()) -> None:
    """As `model.onnx`, with a large model's weights in a file beside it. ONNX's own way would empty `model`."""
    graph = model.graph
    written = ModelProto(
        ir_version=max(4, min(model.ir_version, _NEWEST_IR)),
        opset_import=model.opset_import,
        metadata_props=model.metadata_props,
        functions=model.functions,
        graph=GraphProto(
            name=graph.name or "graph",
            node=graph.node,
            input=graph.input,
            output=[*graph.output, *(ValueInfoProto(name=name) for name in more_outputs)],
            value_info=graph.value_info,
            sparse_initializer=graph.sparse_initializer,
        ),
    )
    if sum(map(_size, _weights(model))) <= PROTOBUF_LIMIT:
        written.graph.initializer.extend(graph.initializer)
    else:
        with open(os.path.join(folder, _DATA_FILE), "wb") as file:
            for tensor in _weights(written):  # so far, those of subgraphs and nodes
                pointer = _stored_apart(tensor, file)
                if pointer is not tensor:
                    tensor.CopyFrom(pointer)
            written.graph.initializer.extend(_stored_apart(tensor, file) for tensor in graph.initializer)
    with open(os.path.join(folder, "model.onnx"), "wb") as file:
        file.write(written.SerializeToString())
