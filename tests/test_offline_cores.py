"""ONNX Runtime while CPU cores are offline. `nox -s aarch64` meets the real abort; here a stand-in aborts alike."""

import os
import subprocess

import pytest

from pytest_jetson.machines import offline_cores
from pytest_jetson.worker.cpu_lists import cpu_numbers, cpu_ranges

ABORT_ON_IMPORT = """
    import os, pathlib, sys

    def abort_if_offline(event, arguments):
        if event == "import" and arguments[0] == "onnxruntime":
            cpus = pathlib.Path({cpus!r})
            if (cpus / "present").read_text() != (cpus / "online").read_text():
                os.abort()

    sys.addaudithook(abort_if_offline)
"""


def namespaces_are_allowed():
    return subprocess.run("unshare --user --map-root-user --mount true", shell=True).returncode == 0


@pytest.fixture
def factory_mode(project, monkeypatch):
    """An AGX Orin's CPU lists at 30 W."""
    cpus = project.write("cpus/present", "0-11\n").parent
    project.write("cpus/online", "0-7\n")
    monkeypatch.setattr(offline_cores, "CPUS", cpus)
    return cpus


@pytest.fixture
def aborting_runtime(project, factory_mode, monkeypatch):
    hook = project.write("hook/sitecustomize.py", ABORT_ON_IMPORT.format(cpus=str(factory_mode)))
    monkeypatch.setenv("PYTHONPATH", str(hook.parent))


@pytest.fixture
def no_namespaces(project, monkeypatch):
    refusal = project.write("bin/unshare", "#!/bin/sh\necho 'unshare failed: Operation not permitted' >&2\nexit 1\n")
    refusal.chmod(0o755)
    monkeypatch.setenv("PATH", f"{refusal.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.skipif(not namespaces_are_allowed(), reason="needs user namespaces")
def test_references_calibration_and_timing_still_run(project, cold_cache, factory_mode, aborting_runtime):
    project.suite(precision="int8")
    session = project.run("--jetson-update")
    assert set(session.outcomes.values()) == {"passed"} and "1 calibration, 1 reference" in session.output
    assert (factory_mode / "present").read_text() == "0-11\n"
    assert project.cli("doctor")[0] == 0


def test_where_the_cure_is_forbidden_nothing_starts(project, cold_cache, aborting_runtime, no_namespaces):
    project.suite()
    session = project.run()
    status, doctor = project.cli("doctor")
    assert (session.status, session.outcomes, status) == (4, {}, 1) and not cold_cache.exists()
    for output in (session.output, doctor):
        assert all(text in output for text in ("offline (here: 8-11)", "not permitted", "nvpmodel", "--jetson-host"))
    assert project.run("--device=orin")["model"] == "passed"  # a replay needs no ONNX Runtime


def test_a_runtime_that_does_not_mind_needs_no_cure(project, factory_mode, no_namespaces):
    project.suite()
    assert project.run("-k", "accuracy").only("passed") == ["accuracy[cpu-fp16-dense]"]


@pytest.mark.parametrize("text", ["0", "0-11", "0-3,8,10-11", ""])
def test_cpu_lists_read_and_write_alike(text):
    assert cpu_ranges(cpu_numbers(text)) == text
