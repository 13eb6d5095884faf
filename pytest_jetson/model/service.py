"""The requests that the model process answers. Each one that writes is given an empty folder."""

from __future__ import annotations

import os
from collections import Counter
from typing import NoReturn

import numpy as np
import onnx.parser
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from ..worker.protocol import Arrays, Channel, Message, WorkerError, read_batches
from . import factory, files, fitness, graph, quantise, sparsity, suspects
from .dequantise import quantised_as, quantised_nodes, strip_qdq
from .graph import QDQ
from .lower import lower
from .normalise import normalise
from .observe import Observer
from .widen import kept_by_exporter, widen
from .work import work

_BLANK = 1e-5  # an output that stays below this has no digits to compare


def _describe(item: ValueInfoProto, role: str) -> Message:
    form = item.type.WhichOneof("value") or "tensor_type"
    mend = "cut the model before it with model.outputs" if role == "output" else "export the model with such inputs"
    if form != "tensor_type":
        kind = form[: -len("_type")].replace("optional", "value that may be absent")
        raise WorkerError(f"{role} {item.name!r} is a {kind}, and TensorRT takes plain tensors alone; {mend}")
    tensor = item.type.tensor_type
    name = TensorProto.DataType.Name(tensor.elem_type)
    if not name.startswith(("FLOAT", "DOUBLE", "INT", "UINT", "BOOL")) or name.startswith(("FLOAT8", "FLOAT4")):
        raise WorkerError(f"{item.name!r} is of type {name}; inputs and outputs must be numeric tensors; {mend}")
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return {"name": item.name, "dtype": dtype, "shape": graph.shape_of(tensor)}


def externals(path: str) -> Message:
    return {"files": files.external_files(files.read(path))}


def _opened(path: str, outputs: list[str]) -> tuple[ModelProto, str | None]:
    """The user's file in the form that every step starts from, and the type that it was widened from."""
    model = files.load(path)
    normalise(model, outputs)
    return model, widen(model)


def inspect(path: str, outputs: list[str], dense_layers: list[str]) -> Message:
    model, exported_as = _opened(path, outputs)
    return {
        "inputs": [_describe(item, "input") for item in model.graph.input],
        "outputs": [_describe(item, "output") for item in model.graph.output],
        "sparse": {weight.node: weight.is_sparse() for weight in sparsity.eligible(model, dense_layers)},
        "has_qdq": quantised_as(model) is not None,
        "quantised": quantised_as(model) if quantised_nodes(model) else None,
        "exported_as": exported_as,
        "refusal": fitness.refusal(model),
        "doubts": list(fitness.doubts(model)),
        "plugins": fitness.plugins(model),
        "metadata": {entry.key: entry.value for entry in model.metadata_props},
    }


def base(
    path: str,
    outputs: list[str],
    shapes: dict[str, list[int | str]],
    strip: bool,
    prune: bool,
    dense_layers: list[str],
    folder: str,
) -> Message:
    """`strip` takes out the model's Q/DQ nodes."""
    model, _ = _opened(path, outputs)
    if strip:
        strip_qdq(model)
    graph.pin(model, shapes)
    weights = list(sparsity.eligible(model, dense_layers))
    for weight in weights if prune else ():
        weight.prune()
    files.save(model, folder)
    sizes = work(model)
    return {
        "sparse": sum(weight.is_sparse() for weight in weights),
        "work": sizes,
        "kept_by_exporter": [name for name in kept_by_exporter(model) if name in sizes],
    }


def try_once(path: str, outputs: list[str], arrays: Arrays) -> Message:
    """Each output's shape on this input, and whether it says anything."""
    model, _ = _opened(path, outputs)
    seen = Observer(model, [item.name for item in model.graph.output])(arrays)
    return {
        "outputs": {
            name: {
                "shape": list(values.shape),
                "finite": bool(np.isfinite(values).all()),
                "blank": not np.any(np.abs(values.astype(np.float64)) > _BLANK),
            }
            for name, values in seen.items()
        }
    }


def select(path: str, patterns: list[str]) -> Message:
    chosen = graph.match_nodes(files.read(path).graph, patterns, "build.keep_fp32")
    chosen = [node for node in chosen if node.op_type not in QDQ]
    return {"nodes": [node.name for node in chosen], "tensors": [name for node in chosen for name in node.output]}


def calibrate(path: str, batches: str, method: str, for_dla: bool, folder: str) -> Message:
    return {"ranges": quantise.calibrate(files.load(path), lambda: read_batches(batches), method, for_dla)}


def convert(
    path: str,
    precision: str,
    keep: list[str],
    ranges: dict[str, float] | None,
    purpose: str,
    for_dla: bool,
    folder: str,
) -> Message:
    """`purpose` is "engine", "emulation", or "timing" on a CPU. Without ranges, Q/DQ are the user's own."""
    model = files.load(path)
    names = [node.name for node in graph.nodes(model.graph) if node.op_type not in QDQ]
    quantised: set[str] = set()
    lowered: set[str] = set()
    narrow = "fp16" if precision in ("int8", "fp8") else precision
    if narrow != precision and ranges is not None:
        quantised = quantise.quantise(model, precision, ranges, keep, for_dla)
    elif narrow != precision:
        quantised = quantised_nodes(model)
    if narrow == precision or purpose != "timing":  # ONNX Runtime has int8 kernels only between fp32 tensors
        lowered = lower(model, narrow, {*keep, *kept_by_exporter(model)}, emulate=purpose == "emulation")
    files.save(model, folder)
    precisions = {**dict.fromkeys(lowered, narrow), **dict.fromkeys(quantised, precision)}
    return {"precisions": Counter(precisions.get(name, "fp32") for name in names)}


def find_suspects(path: str, emulation: str, arrays: Arrays) -> Message:
    return suspects.find(files.load(path), files.load(emulation), arrays)


def run_factory(declaration: str, search_path: list[str], folder: str) -> Message:
    return {"read": factory.run(declaration, search_path, folder)}


def open_session() -> Message:
    """Run the least model there is. Where ONNX Runtime aborts, it takes this process with it."""
    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["": 13]> g (float[1] x) => (float[1] y) {y = Neg(x)}'
    )
    Observer(model, ["y"])({"x": np.ones(1, np.float32)})
    return {}


def main() -> NoReturn:
    handlers = (
        externals,
        inspect,
        base,
        try_once,
        select,
        calibrate,
        convert,
        find_suspects,
        run_factory,
        open_session,
    )
    Channel().serve({handler.__name__: handler for handler in handlers})
    os._exit(0)  # ONNX Runtime can crash while it unloads
