"""Timing, exporting, tuning and the self-test. The GPU must have no other user."""

import json
import re
import subprocess

import models
import numpy as np
import onnx
import onnxruntime
import pytest
from cases import REPOSITORY

VARIANT = "gpu-fp32-dense"


def timed_suite(project, latency):
    project.suite(precision="fp32", model=models.wide_net(), latency=f"rounds = 4\n{latency}")
    project.edit("round_s = 0.02", "round_s = 0.2")


def test_a_cuda_graph_is_timed_and_holds(project, on_gpu):
    timed_suite(project, "cuda_graph = true")
    assert on_gpu("--jetson-update").status == 0
    assert project.stored(VARIANT)["timing"]["method"]["CUDA graph"] == "on"
    assert on_gpu()[f"latency[{VARIANT}]"] == "passed"


def test_rounds_take_turns_over_builds(project, on_gpu):
    timed_suite(project, "builds = 2")
    assert on_gpu("--jetson-update").status == 0
    assert [one["build"] for one in project.stored(VARIANT)["timing"]["rounds"]] == [1, 2, 1, 2]
    assert on_gpu()[f"latency[{VARIANT}]"] == "passed"


def test_a_timing_cache_pins_the_kernels_of_a_small_engine(project, on_gpu):
    def kernels():
        assert on_gpu("-k", "build", "--jetson-rebuild").status == 0
        return [(layer["name"], layer["tactic"]) for layer in project.stored("gpu-fp16-dense", "run")["layers"]]

    digits = onnx.load(str(REPOSITORY / "suites/digits/digits.onnx"))
    project.suite('[build]\nio = "fp16"\ntiming_cache = "net.timing"', "fp16", digits)
    assert kernels() == kernels() == kernels()


def test_plain_tensorrt_runs_an_exported_engine(project, on_gpu, tensorrt_python):
    timed_suite(project, "")
    assert on_gpu("--jetson-update", "--jetson-export=release").status == 0
    given = np.random.RandomState(0).uniform(-1, 1, (1, 32, 12, 12)).astype("f4")
    np.savez("inputs.npz", x=given)
    program = REPOSITORY / "benchmarks/plain_tensorrt.py"
    done = subprocess.run(
        [tensorrt_python, program, f"release/net/{VARIANT}.engine", "inputs.npz"], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    (expected,) = onnxruntime.InferenceSession("suites/net.onnx").run(None, {"x": given})
    assert json.loads(done.stdout)["outputs"]["logits"] == pytest.approx(expected.ravel().tolist(), abs=1e-4)


def test_tune_confirms_its_settings_on_an_engine(project, on_gpu, device):
    project.suite("[accuracy]\nsamples = 16", "int8", models.planted(layers=6, sensitive=3))
    status, output = project.cli("tune", "suites/net.toml", "--precision=int8", "--write", *device)
    assert status == 0 and "passes its limits, measured" in output, output
    assert "layer3" in (project.root / "suites/net.toml").read_text()
    assert on_gpu("-k", "accuracy").only("passed") == ["accuracy[gpu-int8-dense]"]


def test_the_self_test(project, device):
    """It passes only in part where there is no trtexec to set its timings against."""
    status, output = project.cli("doctor", "--self-test", *device)
    assert status == 0 and "self-test: passed" in output, output
    for precision in ("fp32", "tf32", "fp16", "int8"):
        assert re.search(rf"gpu-{precision}-dense +ok .* ok error .* ms", output), output
