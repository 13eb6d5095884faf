"""What the plugin adds to a pipeline's timed call of `infer` on a GPU, against a plain program with the same engine.

python benchmarks/stage_on_tensorrt.py    # with the Python that has TensorRT 8.5 or later
"""

import itertools
import sys
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from pytest_jetson.worker.cuda import Buffer, Cuda, Stream
from pytest_jetson.worker.messages import Backend, Job
from pytest_jetson.worker.pipeline import Stage
from pytest_jetson.worker.trt_api import Api
from pytest_jetson.worker.trt_run import TrtEngine

TARGET_MS = 0.1
CALLS = 500
PAIRS = 15
FLOAT = np.dtype(np.float32)


def plan(api, names):
    """A Relu for each input."""
    trt = api.trt
    builder = trt.Builder(api.logger)
    explicit = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit is None else 1 << int(explicit))
    profile = builder.create_optimization_profile()
    for name in names:
        layer = network.add_activation(network.add_input(name, trt.float32, (-1, 4)), trt.ActivationType.RELU)
        network.mark_output(layer.get_output(0))
        profile.set_shape(name, (1, 4), (2, 4), (8, 4))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    return bytes(builder.build_serialized_network(network, config))


class PlainProgram:
    """What any program must do for a call: set the shapes that changed, copy in, launch, and copy out."""

    def __init__(self, api, serialized, stream):
        self.stream = stream
        self.runtime = api.create(api.trt.Runtime)
        self.engine = self.runtime.deserialize_cuda_engine(serialized)
        self.context = self.engine.create_execution_context()
        self.inputs = {}
        self.outputs = {}
        self.shapes = {}
        for name in map(self.engine.get_tensor_name, range(self.engine.num_io_tensors)):
            is_input = self.engine.get_tensor_mode(name) == api.trt.TensorIOMode.INPUT
            side = self.inputs if is_input else self.outputs
            side[name] = Buffer(stream, 8 * 4 * FLOAT.itemsize)
            self.context.set_tensor_address(name, side[name].address)

    def infer(self, inputs):
        changed = [name for name, array in inputs.items() if array.shape != self.shapes.get(name)]
        for name in changed:
            self.shapes[name] = inputs[name].shape
            self.context.set_input_shape(name, self.shapes[name])
        if changed:
            self.shapes.update({name: tuple(self.context.get_tensor_shape(name)[:]) for name in self.outputs})
        for name, buffer in self.inputs.items():
            buffer.fill(inputs[name])
            buffer.upload()
        self.context.execute_async_v3(self.stream.handle)
        for buffer in self.outputs.values():
            buffer.download()
        self.stream.synchronize()
        return {name: buffer.read(FLOAT, self.shapes[name]) for name, buffer in self.outputs.items()}


def milliseconds(side, frames):
    inputs = itertools.cycle(frames)
    return 1000 * timeit.timeit(lambda: side.infer(next(inputs)), number=CALLS) / CALLS


def timed(api, cuda, count, batches):
    """The milliseconds of a call, in a plain program and through a stage. Calls take turns at these batch sizes."""
    names = [f"x{index}" for index in range(count)]
    serialized = plan(api, names)
    job = Job(Backend.TENSORRT, "", shapes={name: [2, 4] for name in names})
    engine = TrtEngine(api, job, serialized, Stream(cuda))
    stage = Stage("net", partial(engine.infer, is_timed=True), [end for end in engine.ends() if end.is_input])
    plain = PlainProgram(api, serialized, Stream(cuda))
    frames = [{name: np.full((batch, 4), batch, FLOAT) for name in names} for batch in batches]
    for frame in frames:
        np.testing.assert_equal(stage.infer(frame), plain.infer(frame))
    pairs = [[milliseconds(side, frames) for side in (plain, stage)] for _ in range(PAIRS)]
    return [median(side) for side in zip(*pairs)]


def main():
    api = Api()
    cuda = Cuda()
    costs = []
    for count, batches in itertools.product((1, 13), ([2], [2, 3])):
        plain, ours = timed(api, cuda, count, batches)
        costs.append(ours - plain)
        figures = f"{ours:.4f} ms against {plain:.4f} ms, {ours / plain:.2f}x, +{ours - plain:.4f} ms"
        print(f"{count} inputs and outputs, at batch {batches}: {figures}")
    return f"the target is at most {TARGET_MS} ms" if max(costs) > TARGET_MS else None


if __name__ == "__main__":
    sys.exit(main())
