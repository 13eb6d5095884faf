"""How time and memory grow: a huge log, large profiles, and ten times the samples, the runs or the soak."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from pytest_jetson.checks.layer_diff import diff_layers
from pytest_jetson.records.measurement import Layer

# In a child, so that this process stays small: a child's peak memory starts from its parent's.
MAKE_DATA = """
import sys, numpy, onnx.parser
text = '<ir_version: 8, opset_import: ["": 13]> '
text += 'g (float[1, 3, 128, 128] x) => (float[1, 3, 128, 128] y) { y = Tanh(x) }'
onnx.save(onnx.parser.parse_model(text), "net.onnx")
numpy.save("x.npy", numpy.random.RandomState(0).rand(int(sys.argv[1]), 3, 128, 128).astype("f4"))
"""
OWN_PEAK = """
import pathlib, re, sys, pytest
status = pytest.main(sys.argv[1:])
kb = re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
pathlib.Path("peak").write_text(str(int(kb) / 1024))
sys.exit(status)
"""


def measured(folder, *command):
    """Wall seconds, and the peak MB of the largest process."""
    began = time.monotonic()
    environment = {**os.environ, "PYTEST_JETSON_CACHE": str(folder / "cache")}
    process = subprocess.Popen([sys.executable, *command], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.monotonic() - began, usage.ru_maxrss / 1024


def huge_log(folder):
    with (folder / "huge.log").open("w") as file:
        file.write("&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=a.onnx --fp16 --verbose\n")
        while file.tell() < 100e6:
            file.write(f"[01/02/2026-03:04:05] [V] [TRT] Tactic: {file.tell():#x} Time: 0.0123 for Layer conv\n")
        file.write("[I] GPU Compute Time: median = 1 ms\n&&&& PASSED TensorRT.trtexec # trtexec\n")
    return measured(folder, "-m", "pytest_jetson", "import", "huge.log", "--suite=a", "--device=cuda", "--out=run")[1]


def diff_seconds(count):
    """A third of the layers stay, a third are fused, and a third are renamed."""
    old = [Layer(f"block{index}/conv + block{index}/relu", 1.0) for index in range(count)]
    names = [
        [a.name, f"{b.name} + PWN({c.name})", f"__myl_kernel{i}"] for i, (a, b, c) in enumerate(zip(*[iter(old)] * 3))
    ]
    new = [Layer(name, 1.1) for group in names for name in group]
    return min(timeit.repeat(lambda: diff_layers(old, new), number=1, repeat=7))


def accuracy(folder, samples):
    measured(folder, "-c", MAKE_DATA, str(samples))
    (folder / "net.jetson.toml").write_text('[model]\npath = "net.onnx"\n[inputs.x]\ndata = "x.npy"\n')
    return measured(folder, "-m", "pytest", "net.jetson.toml", "--device=cpu", "-k", "accuracy and fp16")


def baseline_kb(folder):
    """Of 50,000 samples. It leaves a run behind."""
    measured(folder, "-c", MAKE_DATA.replace("[1, 3, 128, 128]", "[N, 10]").replace("3, 128, 128", "10"), "50000")
    suite = '[model]\npath = "net.onnx"\n[inputs.x]\ndata = "x.npy"\n[matrix]\nprecision = "fp16"\nbatch = 500\n'
    (folder / "net.jetson.toml").write_text(suite)
    measured(folder, "-m", "pytest", "net.jetson.toml", "--device=cpu", "--jetson-update", "--jetson-out=night")
    (path,) = folder.glob("baselines/*/*/*/*.json")
    return path.stat().st_size / 1000


def report_memory(folder):
    """For a year of that run, given 2,000 layers, over that for 36 nights."""
    (path,) = folder.glob("night/*/*/*/*.json")
    layers = [{"name": f"layer{index}", "ms": 0.01} for index in range(2000)]
    path.write_text(json.dumps({**json.loads(path.read_text()), "layers": layers}))
    nights = [f"nights/{number}" for number in range(365)]
    for night in nights:
        shutil.copytree(folder / "night", folder / night, copy_function=os.link)
    few, many = (measured(folder, "-m", "pytest_jetson", "report", *nights[:count])[1] for count in (36, 365))
    return many / few


def report_time(folder):
    """For 3,000 runs of one suite each, as a CI matrix writes them, over that for 300."""
    files = {path.relative_to(folder / "night"): path.read_text() for path in (folder / "night").rglob("*.json")}
    for number in range(3000):
        for name, text in files.items():
            path = folder / f"single/{number}" / str(name).replace("/net/", f"/s{number}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(re.sub(r'"net\b', f'"s{number}', text))
    runs = [f"single/{number}" for number in range(3000)]
    few, many = (measured(folder, "-m", "pytest_jetson", "report", *runs[:count])[0] for count in (300, 3000))
    return many / few


def chatter(folder, megabytes):
    """The peak MB of pytest and its children, while a command prints that much."""
    script = f"yes fps 30 and some more words | head -c {megabytes}000000"
    figure = "[figures.fps]\npattern = 'fps (\\d+)'\nmin = 1\n"
    (folder / "app.jetson.toml").write_text(f'[command]\nrun = ["sh", "-c", "{script}"]\n{figure}')
    return measured(folder, "-m", "pytest", "app.jetson.toml::run", "--device=cpu")[1]


def soak(folder, seconds):
    """The peak MB of pytest and of its worker, and the kB of the record. One member runs flat out."""
    measured(folder, "-c", MAKE_DATA.replace("3, 128, 128", "10"), "16")
    members = '{ variant = "gpu-fp32-dense" }, { variant = "gpu-fp32-dense", rate_hz = 200, deadline_ms = 1000 }'
    suite = f'[model]\npath = "net.onnx"\n[[workload]]\nname = "soak"\nseconds = {seconds}\nrun = [{members}]\n'
    (folder / "net.jetson.toml").write_text(suite)
    arguments = ["net.jetson.toml", "--device=cpu", "-k", "workload", "--jetson-out=soak"]
    measured(folder, "-c", OWN_PEAK, *arguments)
    (path,) = folder.glob("soak/*/*/*/workload-soak.json")
    worker_mb = json.loads(path.read_text())["workload"]["peak_ram_mb"]
    return float((folder / "peak").read_text()), worker_mb, path.stat().st_size / 1000


def report(rows):
    """Print each figure beside its target, and say whether any missed."""
    for title, found, target in rows:
        print(f"{found:.2f} {title} (target {target})")
    return any(found > target for _, found, target in rows)


def main(folder):
    (few_s, few_mb), (many_s, many_mb) = accuracy(folder, 500), accuracy(folder, 5000)
    short, long = soak(folder, 12), soak(folder, 120)
    rows = [
        ("MB to import a 100 MB verbose log", huge_log(folder), 200),
        ("times as long to diff 5,000 layers as 500", diff_seconds(5000) / diff_seconds(500), 15),
        ("times the memory for 5,000 samples as for 500", many_mb / few_mb, 1.2),
        ("times as long for 5,000 samples as for 500", many_s / few_s, 12),
        ("kB of JSON in a baseline of 50,000 samples", baseline_kb(folder), 200),
        ("times as long for a report on 3,000 runs of one suite each as on 300", report_time(folder), 12),
        (
            "times the memory for a command that prints 400 MB as for 40",
            chatter(folder, 400) / chatter(folder, 40),
            1.1,
        ),
        ("times the memory for a report on 365 runs as on 36", report_memory(folder), 2),
        ("times pytest's memory for a soak of 120 s as for 12 s", long[0] / short[0], 1.1),
        ("times the worker's memory for it", long[1] / short[1], 1.1),
        ("kB in its record", long[2], 200),
    ]
    return report(rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
