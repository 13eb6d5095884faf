"""`doctor`: its readings, its warnings, the self-test and the capture."""

import getpass
import json
import os
import re
import socket
import zipfile

import pytest

from pytest_jetson.cli import diagnosis
from pytest_jetson.worker import sensors


def rows_of(output):
    return {line.split()[0]: line for line in output.splitlines() if line.startswith(("  gpu", "  dla"))}


@pytest.fixture
def quick_self_test(monkeypatch):
    """Two precisions of a small model. `nox -s first_day` runs the whole one."""
    from pytest_jetson.cli import self_test

    monkeypatch.setattr(self_test, "PRECISIONS", ["fp32", "int8"])
    monkeypatch.setattr(self_test, "_SUITE", self_test._SUITE.replace("{backend}", "cpu"))


def test_a_healthy_board_shows_every_sensor_and_no_warning(project, board):
    board.write("/sys/devices/system/cpu/present", "0-3\n")
    status, output = project.cli("doctor")
    assert status == 0 and "warning" not in output
    for row in ("temperatures +gpu-thermal 48.0 C", "rails +VDD_GPU_SOC 5.00 W", "power +15.00 W", "gpu load +0%"):
        assert re.search(row, output), output
    assert re.search("cpus offline +2-3", output) and re.search("throttled +False", output)


def test_a_busy_and_throttled_board_whose_rails_are_roots(project, board):
    board.write("/sys/class/devfreq/17000000.gpu/device/load", "874\n")
    board.set_throttled(True)
    for path in board.root.glob("sys/class/hwmon/hwmon1/*_input"):
        path.unlink()
    status, output = project.cli("doctor")
    assert status == 0 and "busy: its GPU is at 87% load" in output
    assert "throttled (devfreq-17000000.gpu)" in output and "the power rails cannot be read" in output


def test_the_cpu_load_is_the_share_of_ticks_that_were_not_idle(board, monkeypatch):
    board.write("/proc/stat", "cpu  100 0 100 700 100 0 0 0 0 0\n")
    monkeypatch.setattr(
        sensors.time, "sleep", lambda _: board.write("/proc/stat", "cpu  150 0 110 730 110 0 0 0 0 0\n")
    )
    glance = sensors.Sampler().glance()
    assert glance.cpu_load == pytest.approx(0.6)
    assert "its CPU is at 60% load" in str(next(diagnosis._of_the_sensors(glance)))


@pytest.mark.parametrize(
    ("version", "cure", "not_this"),
    [("10.3.0", "nvidia-l4t-dla-compiler", "7.2"), ("8.5.2.2", "container", "7.2"), ("10.16.2.10", "7.2.2", "10.8")],
)
def test_the_advice_on_missing_dla_fits_the_jetpack(project, board, version, cure, not_this):
    board.install(version)
    board.simulate(dla_cores=0)
    advice = project.cli("doctor")[1].partition("warning: TensorRT")[2]
    assert "offers 0 DLA cores" in advice and cure in advice and not_this not in advice


def test_what_else_is_in_this_python_or_shell(project, monkeypatch):
    assert "warning" not in project.cli("doctor")[1]
    project.write("site/onnxruntime_gpu-1.20.0.dist-info/METADATA", "Name: onnxruntime-gpu\nVersion: 1.20.0\n")
    monkeypatch.syspath_prepend(project.root / "site")
    monkeypatch.setenv("AMENT_PREFIX_PATH", "/opt/ros/humble")
    output = project.cli("doctor")[1]
    assert "a virtual environment of its own" in output and "ROS 2 is sourced" in output


def test_an_onnx_runtime_that_does_not_run_is_a_problem(project, monkeypatch):
    broken = project.write("site/onnxruntime.py", "import os\nos.abort()")
    monkeypatch.setenv("PYTHONPATH", str(broken.parent))
    status, output = project.cli("doctor")
    assert status == 1 and "ONNX Runtime, which computes the references, does not run" in output


def test_the_self_test_is_judged_against_trtexec_only_while_the_clocks_are_locked(
    project, board, quick_self_test, monkeypatch
):
    board.simulate(dla_cores=1)
    trtexec = board.install_trtexec(factor=2)
    monkeypatch.setenv("PATH", str(trtexec.parent), prepend=os.pathsep)  # or a real one on this machine comes first
    status, output = project.cli("doctor", "--self-test")
    rows = rows_of(output)
    assert status == 1 and "more than 15% apart" in output and "unchecked" in rows["dla1-int8-dense"]
    for variant in ("gpu-fp32-dense", "gpu-int8-dense", "dla0-int8-dense"):
        assert rows[variant].count("ok") == 2 and "(-50.0%)" in rows[variant]
    board.set_clocks(locked=False)
    status, output = project.cli("doctor", "--self-test")
    assert status == 0 and "since the clocks are not locked" in output and "self-test: passed in part" in output


def test_a_capture_names_nobody_and_serves_as_a_sysroot(project, board, quick_self_test, monkeypatch, tmp_path):
    board.simulate(dla_cores=0)
    board.write("/etc/machine-id", "0123456789abcdef\n")
    board.write("/sys/firmware/devicetree/base/serial-number", "1421022999999\0")
    board.write("/home/ada/modes.conf", "< POWER_MODEL ID=0 NAME=OWN >\n")
    board.write("/var/lib/nvpmodel/conf_file_path", "/home/ada/modes.conf")
    status, before = project.cli("doctor", "--capture", "out/board.zip")
    with zipfile.ZipFile("out/board.zip") as capture:
        capture.extractall(tmp_path / "unpacked")
        everything = "\n".join(f"{name}\n{capture.read(name).decode()}" for name in capture.namelist())
        assert json.loads(capture.read("pytest-jetson/builds/gpu-int8-dense.layers.json"))["Layers"]
        assert "pytest-jetson/builds/gpu-int8-dense.log" in capture.namelist()
    board_hash = re.search(r"(?m)^board +(\w+)", before)[1]
    private = ("1421022999999", "0123456789abcdef", "ada", board_hash, socket.gethostname(), f"/{getpass.getuser()}/")
    assert status == 0 and [text for text in (*private, str(tmp_path)) if re.search(rf"\b{text}\b", everything)] == []

    monkeypatch.setenv("PYTEST_JETSON_SYSROOT", str(tmp_path / "unpacked"))
    monkeypatch.delenv("PYTHONPATH")
    after = project.cli("doctor")[1]
    for title in (
        "module",
        "power mode",
        "l4t",
        "clocks locked",
        "clock caps mhz",
        "temperatures",
        "rails",
        "gpu load",
    ):
        assert re.search(rf"(?m)^{title}  .*", before)[0] in after


def test_a_capture_keeps_what_programs_answered_and_is_written_when_tensorrt_does_not_load(
    project, board, monkeypatch, tmp_path
):
    board.simulate(import_error=f"/mnt/nvme/ada/lib/libnvdla_compiler.so: not found on {socket.gethostname()}")
    monkeypatch.setenv("USER", "ada")
    (board.root / "var/lib/nvpmodel/status").unlink()
    board.write("/usr/sbin/nvpmodel", "#!/bin/sh\necho 'NV Power Mode: 25W'\n").chmod(0o755)
    assert project.cli("doctor", "--capture", "board.zip")[0] == 1
    with zipfile.ZipFile("board.zip") as capture:
        capture.extractall(tmp_path / "unpacked")
        assert (
            "/mnt/nvme/user/lib/libnvdla_compiler.so: not found on host"
            in capture.read("pytest-jetson/doctor.txt").decode()
        )
    monkeypatch.setenv("PYTEST_JETSON_SYSROOT", str(tmp_path / "unpacked"))
    assert re.search("power mode +25W", project.cli("doctor")[1])


@pytest.mark.parametrize(("name", "message"), [("a.zip", "this is device cpu"), ("pytest.ini", "ends in .zip")])
def test_a_capture_that_cannot_be_made(project, name, message):
    status, output = project.cli("doctor", "--capture", name)
    assert status == 2 and message in output and not (project.root / "a.zip").exists()
