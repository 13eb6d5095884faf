"""End-to-end tests on a real GPU with a real TensorRT: `nox -s tensorrt`. Without them, every test fails.

`TENSORRT_PYTHON` names the Python that has TensorRT, if that is neither this one nor the system's.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_jetson.machines import child
from pytest_jetson.worker import board

sys.path.insert(0, str(Path(__file__).parent.parent / "real_models"))

# The other tests hide the machine and its caches from the plugin.
THE_MACHINES = {
    name: os.environ.get(name) for name in ("HOME", "TMPDIR", "PYTEST_JETSON_CACHE", "PYTEST_JETSON_SYSROOT")
}
DEVICE = board.module() or "cuda"
PYTHON = os.environ.get("TENSORRT_PYTHON")


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setattr(child, "subprocess", subprocess)
    for name, value in THE_MACHINES.items():
        if value is None:
            monkeypatch.delenv(name, raising=False)
        else:
            monkeypatch.setenv(name, value)
    return project


@pytest.fixture
def device():
    """The options that take a command to the GPU."""
    return [f"--device={DEVICE}", *([f"--jetson-python={PYTHON}"] if PYTHON else [])]


@pytest.fixture
def on_gpu(project, device):
    """Runs pytest there, with nothing left unchecked. The run is in the folder `run`."""
    return lambda *arguments: project.run(
        *device, "--jetson-mode=live", "--jetson-strict", "--jetson-out=run", *arguments
    )


@pytest.fixture
def tensorrt_python():
    if PYTHON:
        return PYTHON
    return sys.executable if importlib.util.find_spec("tensorrt") else "/usr/bin/python3"
