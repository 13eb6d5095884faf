"""What the plugin adds to a pipeline's call of `infer` on a GPU, against the same engine's copies and launch alone.

python benchmarks/stage_on_tensorrt.py    # with the Python that has TensorRT
"""

import itertools
import sys
import timeit
from pathlib import Path
from statistics import median

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from pytest_jetson.worker.cuda import Cuda, Stream
from pytest_jetson.worker.messages import Backend, Job
from pytest_jetson.worker.pipeline import Stage
from pytest_jetson.worker.trt_api import Api
from pytest_jetson.worker.trt_run import TrtEngine

TARGET_MS = 0.1
CALLS = 500
PAIRS = 15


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


def timed(api, cuda, count, batches):
    """The milliseconds of a call, bare and through a stage. Those through a stage take turns at these batch sizes."""
    names = [f"x{index}" for index in range(count)]
    job = Job(Backend.TENSORRT, "", shapes={name: [2, 4] for name in names})
    engine = TrtEngine(api, job, plan(api, names), Stream(cuda))
    stage = Stage("net", engine.infer, [end for end in engine.ends() if end.is_input])
    frames = [{name: np.ones((batch, 4), np.float32) for name in names} for batch in batches]
    inputs = itertools.cycle(frames)
    sides = (lambda: engine.run_frame(engine.enqueue, frames[0]), lambda: stage.infer(next(inputs)))
    pairs = [[1000 * timeit.timeit(side, number=CALLS) / CALLS for side in sides] for _ in range(PAIRS)]
    return [median(side) for side in zip(*pairs)]


def main():
    api = Api()
    cuda = Cuda()
    costs = []
    for count, batches in itertools.product((1, 13), ([2], [2, 3])):
        bare, ours = timed(api, cuda, count, batches)
        costs.append(ours - bare)
        figures = f"{ours:.4f} ms against {bare:.4f} ms, {ours / bare:.2f}x, +{ours - bare:.4f} ms"
        print(f"{count} inputs and outputs, at batch {batches}: {figures}")
    return f"the target is at most {TARGET_MS} ms" if max(costs) > TARGET_MS else None


if __name__ == "__main__":
    sys.exit(main())
