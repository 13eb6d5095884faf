"""What `doctor` concludes from the facts of a machine, and the way to mend each finding."""

from __future__ import annotations

import os
from importlib import metadata
from typing import Iterator, NamedTuple

from ..checks.conditions import LOCK_CLOCKS
from ..devices import MODULES, is_family, missing_dla
from ..measure.context import Context
from ..records.measurement import Environment
from ..worker.codec import Word
from ..worker.messages import Backend
from ..worker.readings import Sensors

BUSY_GPU = 0.05  # an idle desktop stays below these
BUSY_CPUS = 0.25

_IN_A_CONTAINER = "in a container: start it with --runtime nvidia, from an image made for this JetPack"
# Without the version, apt takes that of a later L4T.
_DLA_COMPILER = (
    "sudo apt install nvidia-l4t-dla-compiler=$(dpkg-query -W -f='${Version}' nvidia-l4t-core) && sudo ldconfig"
)
# What a loader's message may hold, and the way to mend that.
_CURES = {
    "libnvdla_compiler": f"on JetPack 6, run: {_DLA_COMPILER} ({_IN_A_CONTAINER})",
    "No module named 'tensorrt'": (
        "run: sudo apt install python3-libnvinfer; or name a Python that has it, with --jetson-python"
    ),
    "libcudart": "run: sudo apt install nvidia-jetpack; or add CUDA's lib64 folder to LD_LIBRARY_PATH",
    "CUDA error 35": "the CUDA runtime is newer than the driver; put JetPack's own lib64 folder in LD_LIBRARY_PATH",
    "CUDA": f"run: sudo usermod -aG video,render $USER, and log in again ({_IN_A_CONTAINER})",
    "": "run: sudo apt install --reinstall nvidia-jetpack",
}


class Severity(Word):
    PROBLEM = "problem"
    WARNING = "warning"
    NOTE = "note"


class Finding(NamedTuple):
    severity: Severity
    text: str
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.severity}: {self.text}\n  {self.cure}".rstrip()


def _is_installed(package: str) -> bool:
    try:
        metadata.version(package)
    except metadata.PackageNotFoundError:
        return False
    return True


def _of_this_python(context: Context) -> Iterator[Finding]:
    """References are computed here, wherever the engines run."""
    problem = context.workspace.onnx_runtime_problem()
    if problem:
        yield Finding(Severity.PROBLEM, problem)
    elif context.workspace.launcher.prefix:
        yield Finding(Severity.NOTE, "some CPU cores are offline; they are hidden from ONNX Runtime, which would abort")
    if _is_installed("onnxruntime-gpu"):
        yield Finding(
            Severity.WARNING,
            "onnxruntime-gpu is installed beside our onnxruntime, and the two overwrite each other's files",
            "give pytest-jetson a virtual environment of its own, and install onnxruntime-gpu here again",
        )
    if os.environ.get("AMENT_PREFIX_PATH"):
        yield Finding(
            Severity.WARNING,
            "ROS 2 is sourced in this shell, and its pytest plugins break pytest 9",
            "run: env -u PYTHONPATH pytest ...; or use a shell without ROS 2",
        )


def _of_the_stack(context: Context) -> Iterator[Finding]:
    machine = context.machines[0]
    problem = machine.capabilities(context.device.backend).problem
    if problem and context.device.is_jetson:
        yield Finding(Severity.PROBLEM, problem, next(cure for sign, cure in _CURES.items() if sign in problem))
    elif problem:
        yield Finding(Severity.PROBLEM, problem)
    if context.device.module == "cpu" and not context.options.device:
        reason = machine.capabilities(Backend.TENSORRT).problem if machine.facts.has_gpu else "no NVIDIA GPU"
        yield Finding(
            Severity.NOTE,
            f"no Jetson, and no device cuda ({reason}): accuracy is emulated, and --device=orin replays recordings",
        )


def _dla_cure(found: Environment) -> str:
    release = tuple(int(part) for part in (found.l4t or "").split(".") if part.isdigit())
    if (39, 2) <= release < (39, 2, 2):
        return (
            "JetPack 7.2 and 7.2.1 have no DLA; on AGX Orin it returns with 7.2.2: sudo apt update && sudo apt upgrade"
        )
    if release >= (39, 2, 2):
        return f"JetPack 7 has DLA on AGX Orin alone, with TensorRT 11.4.1 or later ({_IN_A_CONTAINER})"
    command = _DLA_COMPILER if release[:1] == (36,) else "sudo apt install --reinstall nvidia-jetpack"
    return f"use JetPack's own TensorRT, since 10.8 to 11.4.0 have no DLA, and run: {command} ({_IN_A_CONTAINER})"


def _of_the_board(found: Environment) -> Iterator[Finding]:
    if found.clocks_locked is False:
        yield Finding(Severity.WARNING, LOCK_CLOCKS)
    if found.power_mode is None:
        yield Finding(
            Severity.WARNING,
            "the power mode is unknown, so baselines of different modes would be mixed",
            "in a container, run it with: -v /:/host:ro -e PYTEST_JETSON_SYSROOT=/host",
        )
    if found.module not in MODULES or is_family(found.module):
        yield Finding(
            Severity.WARNING, "the exact module is unknown", "name it with --device, such as --device=orin-nx-16gb"
        )
    elif found.dla_cores is not None and found.dla_cores < MODULES[found.module].dla_cores:
        yield Finding(Severity.WARNING, missing_dla(found.module, found.tensorrt, found.dla_cores), _dla_cure(found))


def _of_the_sensors(sensors: Sensors) -> Iterator[Finding]:
    for title, load, limit in (("GPU", sensors.gpu_load, BUSY_GPU), ("CPU", sensors.cpu_load, BUSY_CPUS)):
        if load is not None and load >= limit:
            yield Finding(
                Severity.WARNING,
                f"the board is busy: its {title} is at {load:.0%} load, which would slow the timings",
                "stop the other work before you record or check latency",
            )
    if sensors.throttled:
        yield Finding(
            Severity.WARNING,
            f"the board is throttled ({', '.join(sensors.throttling)}), so latency would go unchecked",
            "let it cool, and check the fan: sudo jetson_clocks --fan",
        )
    if sensors.has_power_monitor and not sensors.rail_watts:
        yield Finding(
            Severity.NOTE,
            "the power rails cannot be read, so energy limits go unchecked; JetPack 5 keeps them to root",
            "after each boot, run: sudo chmod a+r /sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/{in,curr}*",
        )


def findings(context: Context, sensors: Sensors | None) -> list[Finding]:
    """`sensors` is None on a machine that is no Jetson."""
    found = [*_of_this_python(context), *_of_the_stack(context)]
    if sensors is not None:
        found += _of_the_board(context.environment(context.machines[0]))
        found += _of_the_sensors(sensors)
    return found
