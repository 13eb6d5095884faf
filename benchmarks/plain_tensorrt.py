"""Runs and times an engine of static shapes with TensorRT 8.5 or later alone, and nothing of the plugin's.

    python benchmarks/plain_tensorrt.py ENGINE [INPUTS.npz]

It prints JSON. The time is by the wall clock, over inferences that are enqueued back to back.
"""

import ctypes
import ctypes.util
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import tensorrt as trt

TO_DEVICE = 1
TO_HOST = 2
BURSTS = 15
BURST_S = 0.1
cudart = ctypes.CDLL(ctypes.util.find_library("cudart") or "/usr/local/cuda/lib64/libcudart.so")


def cuda(function, *arguments):
    status = getattr(cudart, function)(*arguments)
    if status:
        sys.exit(f"{function} gave error {status}")


def copy(target, source, size, direction):
    cuda("cudaMemcpy", ctypes.c_void_p(target), ctypes.c_void_p(source), ctypes.c_size_t(size), direction)


def burst_ms(context, stream, count):
    began = time.perf_counter()
    for _ in range(count):
        assert context.execute_async_v3(stream.value)
    cuda("cudaStreamSynchronize", stream)
    return (time.perf_counter() - began) * 1000 / count


def main(path, inputs=None):
    given = np.load(inputs) if inputs else {}
    logger = trt.Logger()
    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(Path(path).read_bytes())
    context = engine.create_execution_context()
    if hasattr(context, "nvtx_verbosity"):
        context.nvtx_verbosity = trt.ProfilingVerbosity.NONE
    stream = ctypes.c_void_p()
    cuda("cudaStreamCreate", ctypes.byref(stream))
    outputs = {}
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        kind = {"FLOAT": "f4", "HALF": "f2"}[engine.get_tensor_dtype(name).name]
        array = np.random.RandomState(0).normal(size=tuple(engine.get_tensor_shape(name))).astype(kind)
        if name in given:
            array[...] = given[name]
        address = ctypes.c_void_p()
        cuda("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(array.nbytes))
        copy(address.value, array.ctypes.data, array.nbytes, TO_DEVICE)
        context.set_tensor_address(name, address.value)
        if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT:
            outputs[name] = (array, address.value)
    burst_ms(context, stream, 10)
    count = max(10, round(BURST_S * 1000 / burst_ms(context, stream, 10)))
    times = [burst_ms(context, stream, count) for _ in range(BURSTS)]
    for array, address in outputs.values():
        copy(array.ctypes.data, address, array.nbytes, TO_HOST)
    values = {name: array.ravel().tolist() for name, (array, _) in outputs.items()}
    print(json.dumps({"ms": statistics.median(times), "outputs": values}))


if __name__ == "__main__":
    main(*sys.argv[1:])
