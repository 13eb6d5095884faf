"""The wheel on emulated aarch64, with an AGX Orin's CPUs as it leaves the factory: `nox -s aarch64`.

User-mode qemu needs neither root nor binfmt. Each Python here is a script that starts qemu, so children are emulated
too. The board and its TensorRT are the simulated ones; Python, numpy, ONNX and ONNX Runtime are real.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from boards import Board, write

REPOSITORY = Path(__file__).parent.parent
PYTHON = "3.10"  # JetPack 6's, for which there is no ONNX Runtime that bears offline cores
DEBIAN_PACKAGES = ["qemu-user-static", "libc6-arm64-cross", "libstdc++6-arm64-cross", "libgcc-s1-arm64-cross"]
CORES = 12
VARIANTS = "model or gpu-fp16-sparse or dla0-int8-dense"  # each takes half a minute here
OPEN_A_SESSION = "from pytest_jetson.model.service import open_session; open_session(None)"
CPUINFO = """\
processor\t: {core}
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1

"""


def run(*command, **options):
    print("$", shlex.join(map(str, command)), flush=True)
    return subprocess.run(list(map(str, command)), **{"check": True, **options})


def output_of(*command, **options):
    done = run(*command, check=False, stdout=subprocess.PIPE, text=True, **options)
    print(done.stdout, flush=True)
    done.check_returncode()
    return done.stdout


def install(folder, wheel):
    run(
        "micromamba",
        "create",
        "-qy",
        "-p",
        folder / "py",
        "--platform=linux-aarch64",
        "-c",
        "conda-forge",
        f"python={PYTHON}",
    )
    run("apt-get", "download", "-qq", *DEBIAN_PACKAGES, cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "-x", package, folder / "debian")
    platform = [f"--python-version={PYTHON}", "--python-platform=aarch64-manylinux_2_28", "--only-binary=:all:"]
    run("uv", "pip", "install", "-q", f"--target={folder}/py/lib/python{PYTHON}/site-packages", *platform, wheel)


def write_cpus(root, online):
    """What ONNX Runtime's cpuinfo library reads. qemu looks for a file under the root first."""
    write(root, "/proc/cpuinfo", "".join(CPUINFO.format(core=core) for core in range(online)))
    lists = {"possible": f"0-{CORES - 1}", "present": f"0-{CORES - 1}", "online": f"0-{online - 1}", "kernel_max": 255}
    for name, content in lists.items():
        write(root, f"/sys/devices/system/cpu/{name}", f"{content}\n")
    for core in range(CORES):
        files = {"cpufreq/cpuinfo_max_freq": 2201600, "cpufreq/cpuinfo_min_freq": 115200}
        if core < online:
            files["topology/physical_package_id"] = 0
            files["topology/core_id"] = core
            files["topology/core_siblings_list"] = lists["online"]
        for name, content in files.items():
            write(root, f"/sys/devices/system/cpu/cpu{core}/{name}", f"{content}\n")


def python_with(folder, online):
    root = folder / f"root-{online}"
    shutil.copytree(folder / "debian/usr/aarch64-linux-gnu", root, symlinks=True)
    write_cpus(root, online)
    script = folder / f"py/bin/python-{online}-cores"
    qemu = [folder / "debian/usr/bin/qemu-aarch64-static", "-cpu", "cortex-a76", "-L", root, "-0", script]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*qemu, folder / f"py/bin/python{PYTHON}"]))} "$@"\n')
    script.chmod(0o755)
    return script


def main(folder, wheel):
    install(folder, wheel)
    python = python_with(folder, online=8)
    # The stand-in for TensorRT computes with ONNX Runtime, which the real one does not need.
    engines = f"--jetson-python={python_with(folder, online=CORES)}"
    project = folder / "project"
    shutil.copytree(REPOSITORY / "suites", project / "suites")
    (project / "pytest.ini").touch()
    os.chdir(project)
    os.environ.update(PYTEST_JETSON_CACHE=str(folder / "cache"), OPENBLAS_NUM_THREADS="1")

    uncured = run(python, "-c", OPEN_A_SESSION, check=False, capture_output=True, text=True)
    assert uncured.returncode < 0, f"ONNX Runtime does not abort here, so this shows nothing: {uncured}"
    on_the_board = {**os.environ, **Board(folder / "board").environment}
    assert "hidden from ONNX Runtime" in output_of(python, "-m", "pytest_jetson", "doctor", engines, env=on_the_board)

    suite = project / "suites/digits.toml"
    shipped = suite.read_text()
    suite.write_text(f"{shipped}\n[latency]\nrounds = 2\nround_s = 0.02\n")
    session = ["-m", "pytest", "-q", "suites/digits.toml", "--device=orin", "--jetson-strict", "-k", VARIANTS]
    recorded = output_of(python, *session, "--jetson-update", engines, env=on_the_board)
    assert "accepted: 2 baselines" in recorded
    # With TensorRT 10 our own calibration and conversion are not needed, so device cpu tries them.
    emulated = output_of(
        python, "-m", "pytest", "-q", "suites/digits.toml::accuracy[cpu-int8-dense]", "--jetson-strict"
    )
    assert "1 calibration" in emulated

    suite.write_text(shipped)
    replayed = output_of(sys.executable, *session)
    assert "4 replayed, 0 imported, 0 unchecked" in replayed


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
