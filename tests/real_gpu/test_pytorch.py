"""A PyTorch program as a command, on a real GPU: `nox -s pytorch`. `TORCH_PYTHON` names a Python that has PyTorch."""

import json
import os
import sys

import pytest

from pytest_jetson.worker import board

PYTHON = os.environ.get("TORCH_PYTHON", sys.executable)
DEVICE = board.module() or "cuda"
FIGURE = "figure[steps_per_s]"
PROGRAM = """
import os, time, torch

device = "cuda" if torch.cuda.is_available() else "cpu"
if os.environ.get("ONLY_A_CONTEXT"):
    torch.zeros(1, device=device)
    device = "cpu"
side = int(os.environ.get("SIDE", 4096 if device == "cuda" else 256))
x = torch.randn(side, side, device=device)
for _ in range(int(os.environ.get("STEPS", 12))):
    began = time.perf_counter()
    for _ in range(int(os.environ.get("PRODUCTS", 30))):
        y = x @ x
    y[0, 0].item()
    print(f"{1 / (time.perf_counter() - began):.4f} steps/s on {device}")
"""
SUITE = f"""
[command]
run = [{json.dumps(PYTHON)}, "app.py"]
[figures.steps_per_s]
pattern = '([\\d.]+) steps/s'
better = "higher"
[latency]
rounds = 4
[budget]
ram_mb = 20000
"""


@pytest.fixture
def on_gpu(project, monkeypatch):
    monkeypatch.delenv("PYTEST_JETSON_SYSROOT")
    project.write("suites/app.py", PROGRAM)
    project.write("suites/app.toml", SUITE)

    def run(*arguments, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return project.run(f"--device={DEVICE}", "--jetson-mode=live", *arguments)

    return run


def test_it_passes_unchanged_and_is_caught_slower_or_on_the_cpu(project, on_gpu):
    assert on_gpu("-k", "run", CUDA_VISIBLE_DEVICES="").says("run", "did not use the GPU", "on cpu")
    assert on_gpu("--jetson-update", "--jetson-strict").status == 0
    assert {"libcuda", "libcudart", "libtorch_cuda"} <= project.stored("command")["libraries"].keys()
    print(json.dumps(project.stored("command")))
    assert on_gpu("--jetson-strict").status == 0
    slower = on_gpu("-k", "figure", PRODUCTS="33")
    assert slower[FIGURE] == "failed" and slower.says(FIGURE, "lower than its baseline")
    assert on_gpu("-k", "run", ONLY_A_CONTEXT="1").says("run", "hardly uses the GPU")


def test_the_lightest_work_is_not_red(on_gpu):
    assert on_gpu("-k", "run", SIDE="8", STEPS="1", PRODUCTS="1")["run"] in ("passed", "unchecked")
