"""What the stand-in logs on the way through a build, in the words of real logs, most of them of TensorRT 8.5."""

import numpy as np
from onnx import TensorProto, numpy_helper

ERROR, WARNING, INFO, VERBOSE = 1, 2, 3, 4
NO_ENGINE = (
    "2: [builder.cpp::buildSerializedNetwork::751] Error Code 2: Internal Error (Assertion engine != nullptr failed. )"
)
_FP16_LEAST_NORMAL = 2.0**-14
_FP16_LEAST_SUBNORMAL = 2.0**-24


def _weights(model, data_type):
    return (numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.data_type == data_type)


def on_parsing(log, model, path, version):
    facts = {"Input filename:": path, "ONNX IR version:": f"0.0.{model.ir_version}"}
    facts.update({"Opset version:": model.opset_import[0].version, "Producer name:": model.producer_name})
    for line in ("-" * 64, *(f"{label:18}{value}" for label, value in facts.items()), "-" * 64):
        log(INFO, line)
    whole_numbers = list(_weights(model, TensorProto.INT64)) if version < (10,) else []
    if whole_numbers:
        log(
            WARNING,
            "onnx2trt_utils.cpp:377: Your ONNX model has been generated with INT64 weights, "
            "while TensorRT does not natively support INT64. Attempting to cast down to INT32.",
        )
    for values in whole_numbers:
        if (values != values.astype(np.int32)).any():
            log(WARNING, "onnx2trt_utils.cpp:403: One or more weights outside the range of INT32 was clamped")


def on_timing_cache(log, version, is_attached, is_warm):
    """The two errors stop nothing."""
    if is_warm and version[:2] == (8, 5):
        log(
            ERROR,
            "1: [myelinCache.h::deserializeFromBuffer::52] Error Code 1: Myelin (Myelin error from unknown graph)",
        )
        log(ERROR, "4: The timing cache will not be used!")
    if is_attached:
        log(INFO, "Global timing cache in use. Profiling results in this builder pass will be stored.")


def on_fp16_weights(log, model):
    """The flag is enough for these warnings, even if no layer ends up in fp16."""
    subnormal = 0
    lost = 0
    for values in _weights(model, TensorProto.FLOAT):
        sizes = np.abs(values[values != 0])
        subnormal += bool((sizes < _FP16_LEAST_NORMAL).any())
        lost += bool((sizes < _FP16_LEAST_SUBNORMAL).any())
    if not subnormal:
        return
    lines = [
        "TensorRT encountered issues when converting weights between types and that could affect accuracy.",
        "If this is not the desired behavior, please modify the weights or retrain with regularization to adjust "
        "the magnitude of the weights.",
        "Check verbose logs for the list of affected weights.",
        f"- {subnormal} weights are affected by this issue: Detected subnormal FP16 values.",
    ]
    if lost:
        lines.append(
            f"- {lost} weights are affected by this issue: Detected values less than smallest positive FP16 "
            "subnormal value and converted them to the FP16 minimum subnormalized value."
        )
    for line in lines:
        log(WARNING, line)


def on_calibration(log, batches, header):
    log(INFO, "Starting Calibration.")
    for index in range(batches):
        log(INFO, f"  Calibrated batch {index} in 0.01 seconds.")
    log(INFO, "Calibration completed in 1 seconds.")
    log(INFO, f"Writing Calibration Cache for calibrator: {header}")


def on_missing_profile(log):
    problem = "values are not self-consistent. Assertion profile != nullptr failed. need profile"
    log(WARNING, f"Profile kMAX {problem}")
    place = "memoryComputation.cpp::computeEngineAuxMemorySizes::203"
    log(ERROR, f"4: [{place}] Error Code 4: Internal Error (Profile kOPT {problem})")


def on_missing_kernel(log, layer):
    problem = f"Could not find any implementation for node {layer}."
    log(ERROR, f"10: [optimizer.cpp::computeCosts::3728] Error Code 10: Internal Error ({problem})")


def on_sparsity(log, version, eligible, chosen):
    if version < (10,):
        log(INFO, f"(Sparsity) Layers eligible for sparse math: {', '.join(eligible)}".rstrip())
        log(
            INFO, f"(Sparsity) TRT inference plan picked sparse implementation for layers: {', '.join(chosen)}".rstrip()
        )
    elif version[:2] == (10, 3):  # it counts the chosen layers into the wrong figure
        found = len(eligible) + len(chosen)
        log(INFO, f"(Sparsity) Found {found} layer(s) eligible to use sparse tactics: {', '.join(eligible)}")
        log(INFO, "(Sparsity) Chose 0 layer(s) using sparse tactics:" + "".join(f", {name}" for name in chosen))
    else:
        log(VERBOSE, f"(Sparsity) Found {len(eligible)} layer(s) eligible to use sparse tactics: {', '.join(eligible)}")
        log(VERBOSE, f"(Sparsity) Chose {len(chosen)} layer(s) using sparse tactics: {', '.join(chosen)}")
