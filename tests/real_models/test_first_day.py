"""The shipped commands, whole, on the simulated Jetson of each JetPack: `nox -s first_day`. Its timings are made up."""

import re

import models
import numpy as np
import onnx
import pytest

JETPACKS = ["8.5.2.2", "10.3.0", "11.4.1.3"]


@pytest.mark.parametrize("version", JETPACKS)
def test_the_self_test_passes(project, board, version):
    board.install(version)
    board.install_trtexec()
    status, output = project.cli("doctor", "--self-test")
    assert status == 0 and output.splitlines().count("self-test: passed") == 1, output


@pytest.mark.parametrize("version", JETPACKS)
def test_the_examples_pass_and_then_hold_against_their_baselines(project, board, version):
    board.install(version)
    project.copy_examples()
    assert project.run("suites/", "--device=orin").status == 0
    assert project.run("suites/", "--device=orin", "--jetson-update").status == 0
    session = project.run("suites/", "--device=orin", "--jetson-strict")
    assert session.status == 0 and "24 measured" in session.output


def test_the_sparsity_example_counts_its_kernels_on_10_3(project, board):
    """It downloads ResNet-50."""
    project.copy_examples()
    test = "build[gpu-int8-sparse-b8]"
    session = project.run(f"suites/sparsity.toml::{test}", "--device=orin", "--jetson-strict")
    assert session[test] == "passed" and re.search(r"\d+ eligible, 5\d chosen", session.messages[test])


@pytest.mark.parametrize("device", ["cpu", "orin"])
def test_a_model_of_over_2_gib(project, board, cold_cache, device):
    """It needs 7 GB of memory on cpu, and more on the simulated board."""
    count, width = 33, 4096
    body = " ".join(f"y{index + 1} = MatMul(y{index}, w{index})" for index in range(count))
    model = models.parse(f"net (float[N, {width}] y0) => (float[N, {width}] y{count}) {{ {body} }}")
    weight = (np.random.default_rng(0).standard_normal((width, width), dtype="f4") / width**0.5).tobytes()
    with open("suites/net.data", "wb") as file:
        for index in range(count):
            tensor = model.graph.initializer.add(name=f"w{index}", data_type=1, dims=[width, width])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "net.data", "offset": file.tell(), "length": len(weight)}.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(weight)
    project.suite("[accuracy]\nsamples = 2\n[build]\ncalibration_samples = 2", ["fp32", "fp16", "int8"], model)
    session = project.run("-k", "not latency", f"--device={device}")
    assert len(session.only("passed")) == 7, session.output
