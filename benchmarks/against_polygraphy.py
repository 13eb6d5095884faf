"""Our accuracy check beside Polygraphy's: the same fp32 graph and 200 samples, both through ONNX Runtime.

The graph is the example's ResNet-50, or the ONNX file given, which must take [1, 3, 224, 224] as `input`.
Each tool runs as its users would run it, computing a reference and a candidate, and comparing them.
Single runs differ by a tenth, so the tools take turns and the fastest of each counts.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

SAMPLES = 200
TURNS = 3
SUITE = '[model]\npath = "net.onnx"\n[inputs.input]\ndata = "x.npy"\n[matrix]\nprecision = "fp32"\n'
POLYGRAPHY = """
import numpy as np
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator
runners = [OnnxrtRunner(SessionFromOnnx("net.onnx"), name=name) for name in ("reference", "candidate")]
results = Comparator.run(runners, data_loader=[{"input": sample[None]} for sample in np.load("x.npy")])
assert Comparator.compare_accuracy(results)
"""


def seconds(folder, *command):
    began = time.monotonic()
    environment = {**os.environ, "PYTEST_JETSON_CACHE": str(folder / "cache")}
    subprocess.run([sys.executable, *command], cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def main(folder):
    sys.path.insert(0, str(Path(__file__).parent.parent / "suites"))
    from resnet50_model import resnet50

    onnx.save(onnx.load(sys.argv[1]) if sys.argv[1:] else resnet50(), folder / "net.onnx")
    np.save(folder / "x.npy", np.random.RandomState(0).uniform(-2, 2, (SAMPLES, 3, 224, 224)).astype(np.float32))
    (folder / "net.jetson.toml").write_text(SUITE)
    ours = ("-m", "pytest", "net.jetson.toml::accuracy[cpu-fp32-dense]", "--device=cpu")
    turns = []
    for _ in range(TURNS):
        turns.append([seconds(folder, *command) for command in (("-c", POLYGRAPHY), ours, ours)])
        shutil.rmtree(folder / "cache")
    theirs, cold, cached = np.min(turns, axis=0)
    print(f"Polygraphy {theirs:.1f} s; ours {cold:.1f} s cold and {cached:.1f} s with the reference cached")
    print(f"cold: {theirs / cold:.2f} times as fast (target 1); cached: {theirs / cached:.2f} times as fast (target 2)")
    return bool(theirs < cold or theirs < 2 * cached)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
