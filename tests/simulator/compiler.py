"""The stand-in builder's insides: from a network and its settings to a plan that ONNX Runtime can compute."""

import base64
import collections
import json
import os
import signal
import struct
import tempfile
import time

import numpy as np
import onnx
import remarks
import simulation
from fusion import Fusion
from jetpack5 import JetPack5Fusion
from simulation import SETTINGS

from pytest_jetson.model import files, graph, lower, quantise, sparsity, work

# Multiply-adds. A real Orin timed fp16 and int8 kernels for MNIST, whose layers are below this, and kept fp32.
_WORTH_NARROWING = 1_000_000
_GLUE = ("Cast", "QuantizeLinear", "DequantizeLinear", "Flatten", "Reshape")


Kept = collections.namedtuple("Kept", "fp32 fp16")  # the layers whose precision is set


class BuildError(Exception):
    pass


def misbehave(log, flags):
    fault = SETTINGS.get("builder")
    time.sleep(SETTINGS.get("build_s", 0))
    if not fault or not set(SETTINGS.get("builder_needs", ())) <= flags:
        return
    if fault == "checkLinks":
        raise BuildError("[checkSanity.cpp::checkLinks::218] Error Code 2: Internal Error (Assertion failed.)")
    remarks.on_missing_kernel(log, "conv0")
    if fault == "hang":
        time.sleep(600)
    if fault in ("SIGSEGV", "SIGKILL"):
        os.kill(os.getpid(), getattr(signal, fault))
    raise BuildError(remarks.NO_ENGINE)


def _refuse_convolutions_in_branches(model, log):
    """Myelin takes a whole If, and on JetPack 5 it finds no kernel for a convolution."""
    for node in graph.nodes(model.graph):
        inside = [child for branch in graph.subgraphs(node) for child in graph.nodes(branch)]
        if node.op_type == "If" and any(child.op_type == "Conv" for child in inside):
            log(2, "Skipping tactic 0x0000000000000000 due to exception No conv tactic found")
            remarks.on_missing_kernel(log, f"{{ForeignNode[{node.input[0]}...{node.name}_OutputLayer]}}")
            raise BuildError(remarks.NO_ENGINE)


def _ranges(model, log, calibrator, read_batch, header):
    cache = calibrator.read_calibration_cache()
    if cache and bytes(cache).split(b"\n")[0].split(b"-")[-1] == header.split("-")[-1].encode():
        rows = [line.rsplit(": ", 1) for line in bytes(cache).decode().splitlines()[1:]]
        return {name: struct.unpack(">f", bytes.fromhex(bits))[0] * 127 for name, bits in rows}
    batches = list(iter(read_batch, None))
    if not batches:
        raise BuildError("Calibration failure occurred with no scaling factors detected.")
    simulation.record(
        "calibration", batches=len(batches), header=header, peak=max(float(a.max()) for a in batches[0].values())
    )
    remarks.on_calibration(log, len(batches), header)
    ranges = quantise.calibrate(model, lambda: iter(batches), "minmax")
    ranges = {name: peak * SETTINGS.get("calibrator_clips_to", 1) for name, peak in ranges.items()}
    rows = "".join(f"{name}: {struct.pack('>f', peak / 127).hex()}\n" for name, peak in ranges.items())
    calibrator.write_calibration_cache(f"{header}\n{rows}".encode())
    return ranges


def _left_in_fp32(model, flags, for_dla, for_myelin):
    """Flags only permit. Small products stay fp32, with the cheap layers that only they feed."""
    sizes = work.work(model)
    varying = graph.varying(model.graph)
    wide_tensors = {item.name for item in model.graph.input}
    left = set()
    for node in model.graph.node:
        if node.name in for_dla:
            continue
        if sizes[node.name]:
            stays = sizes[node.name] < _WORTH_NARROWING or ("BF16" in flags and node.op_type.startswith("Conv"))
        else:
            stays = node.op_type not in for_myelin and varying.intersection(node.input) <= wide_tensors
        if stays:
            left.add(node.name)
            wide_tensors.update(node.output)
    return left


def _apply_flags(model, flags, keep, calibrate, for_dla, for_myelin):
    """Weak typing. Returns each node's precision."""
    quantised = set()
    wide = {*keep.fp32, *_left_in_fp32(model, flags, for_dla, for_myelin)}
    if any(node.op_type == "DequantizeLinear" for node in model.graph.node):
        if "INT8" not in flags:
            raise BuildError("Int8 precision has been set for a layer or layer output, but int8 is not configured")
        quantised = {name for name, kind in _typed(model).items() if kind == "Int8"}
    elif "INT8" in flags:
        ranges = calibrate()
        unquantised = wide.union(keep.fp16)
        if not SETTINGS.get("no_int8_kernels"):
            quantised = quantise.quantise(model, "int8", ranges, unquantised) | (for_dla - unquantised)
    narrow = "fp16" if "FP16" in flags else "bf16" if "BF16" in flags else None
    lowered = lower.lower(model, narrow, wide, emulate=True) if narrow else set()
    return {**dict.fromkeys(lowered, "Half" if narrow == "fp16" else "BFloat16"), **dict.fromkeys(quantised, "Int8")}


def _typed(model):
    """Strong typing: the graph says it. It is computed in fp32: ONNX Runtime lacks bf16, and 1.19 errs in fp16 Q/DQ."""
    types = {name: tensor.elem_type for name, tensor in graph.inferred(model).items()}
    types.update(
        {node.output[0]: types.get(node.input[0]) for node in model.graph.node if node.op_type == "DequantizeLinear"}
    )
    names = {10: "Half", 16: "BFloat16", 3: "Int8", 17: "FP8"}
    outputs = {item.name for item in model.graph.output}
    for node in model.graph.node:
        if node.op_type == "Cast" and node.attribute[0].i in (10, 16) and node.output[0] not in outputs:
            node.attribute[0].i = 1
    for tensor in model.graph.initializer:
        if tensor.data_type == 10:
            tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f4"), tensor.name))
    return {node.name: names.get(types.get(node.input[0]), "Float") for node in model.graph.node if node.input}


def _report_sparsity(log, version, layers, eligible, chosen):
    """No log shows what DLA's compiler chose. On JetPack 5 the lines name whole layers, with all that was fused."""
    names = {}
    for layer in layers:
        is_named_whole = version < (8, 6) and layer["type"] != "Myelin"
        if layer["type"] != "DLA":
            names.update({node: layer["name"] if is_named_whole else node for node in layer["nodes"]})
    lists = ([names[node] for node in nodes if node in names] for nodes in (eligible, chosen))
    remarks.on_sparsity(log, version, *lists)


def _stored(model):
    """A plan holds its model, unless that is too large for a protobuf."""
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) <= files.PROTOBUF_LIMIT:
        return {"model": base64.b64encode(model.SerializeToString()).decode()}
    folder = tempfile.mkdtemp(dir=simulation.ROOT)
    files.save(model, folder)
    return {"model_path": os.path.join(folder, "model.onnx")}


def compile_plan(model, version, flags, typed, dla, keep, calibrate, log):
    is_jetpack_5 = version < (8, 6)
    fusion = JetPack5Fusion if is_jetpack_5 else Fusion
    reports_sparsity = "SPARSE_WEIGHTS" in flags and not SETTINGS.get("silent_on_sparsity")

    def ranges():
        if reports_sparsity and is_jetpack_5:  # of the fp32 engine that it calibrates with
            remarks.on_sparsity(log, version, [], [])
        return _ranges(model, log, *calibrate)

    if is_jetpack_5:
        _refuse_convolutions_in_branches(model, log)
    if is_jetpack_5 and "FP16" in flags:
        remarks.on_fp16_weights(log, model)
    every_node = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    nodes = [node for node in every_node if node.op_type not in _GLUE]
    has_qdq = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
    eligible = [w.node for w in sparsity.eligible(model, []) if w.is_sparse()] if "SPARSE_WEIGHTS" in flags else []
    for_dla = {node.name for node in nodes if dla and node.op_type not in SETTINGS.get("not_on_dla", ())}
    kinds = _typed(model) if typed else _apply_flags(model, flags, keep, ranges, for_dla, fusion.for_myelin)
    on_dla = set()
    for node in nodes if dla else ():
        narrow = kinds.get(node.name) in ("Half", "Int8") and (typed or not has_qdq)
        if narrow and node.name in for_dla:
            on_dla.add(node.name)
        elif "GPU_FALLBACK" not in flags:
            raise BuildError(f"Layer '{node.name}' is not supported on DLA, and GPU fallback is not enabled.")
        elif version < (8, 5):
            log(2, f"Default DLA is enabled but layer {node.name} is not supported on DLA, falling back to GPU.")
        else:
            log(2, f"{node.name}: DLA cores do not support {node.op_type}.")
            log(
                2,
                (
                    f"Layer '{node.name}' ({node.op_type.upper()}): "
                    f"Unsupported on DLA. Switching this layer's device type to GPU."
                ),
            )
    chosen = [name for name in eligible if kinds.get(name) in ("Half", "Int8") and not SETTINGS.get("dense_is_faster")]
    unlucky = 0.1 if simulation.count("build") in SETTINGS.get("unlucky_builds", ()) else 0
    model.ir_version = min(model.ir_version, 10)
    allows_tf32 = "TF32" in flags and SETTINGS["capability"][0] >= 8
    layers = fusion(version, every_node, kinds, on_dla, chosen, unlucky, allows_tf32).layers(nodes)
    if reports_sparsity:
        _report_sparsity(log, version, layers, eligible, chosen)
    return {"layers": layers, **_stored(model), "flags": sorted(flags)}


def describe_io(model):
    def entry(value, is_input):
        tensor = value.type.tensor_type
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)).name
        return {
            "name": value.name,
            "input": is_input,
            "dtype": dtype,
            "shape": [d.dim_value or -1 for d in tensor.shape.dim],
        }

    return [entry(value, True) for value in model.graph.input] + [entry(value, False) for value in model.graph.output]


def serialise(plan):
    return json.dumps(plan).encode()
