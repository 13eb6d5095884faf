"""What the plugin costs pytest, as ratios in one run: start-up elsewhere, collecting, and replaying."""

import os
import resource
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from statistics import median

from pytest_jetson.measure.fingerprint import Fingerprints
from pytest_jetson.metrics.limits import scoring_digest
from pytest_jetson.records import measurement as m
from pytest_jetson.records.accuracy import Accuracy, Part
from pytest_jetson.records.run import Origin
from pytest_jetson.records.store import RecordKey, Store
from pytest_jetson.suite.load import load

# As on a user's machine, bytecode is cached.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
VARIANTS = 2500  # four tests each
SUITE = f"""
[model]
path = "absent.onnx"
[matrix]
precision = "fp16"
batch = {list(range(1, VARIANTS + 1))}
[budget]
median_ms = 2
"""
EMPTY = f"import pytest\n@pytest.mark.parametrize('n', range({4 * VARIANTS}))\ndef test_empty(n): pass\n"


def seconds(folder, arguments):
    """CPU time, which other work on the machine disturbs less than wall time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    subprocess.run(command, cwd=folder, check=True, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ratio(folder, ours, plain, pairs):
    seconds(folder, ours)
    return median(seconds(folder, ours) / seconds(folder, plain) for _ in range(pairs))


def record(root, suite):
    """Made-up recordings of the usual size: ten rounds, eight samples and sixty layers."""
    figures = {name: [0.00123] * 8 for name in ("error", "cosine", "atol", "wrong", "got", "expected")}
    part = Part("y", [1, 10], sample=list(range(8)), worst=[0] * 8, **figures)
    accuracy = Accuracy(scoring_digest(suite.document.accuracy), 8, parts={"y": part})
    timing = m.Timing(rounds=[m.Round(1.0, samples=[1 + i / 1e4 for i in range(101)])] * 10)
    layers = [m.Layer(f"conv{i} + relu{i}", 0.0166, "CaskConvolution", "fp16", "gpu", "sm80_xmma") for i in range(60)]
    prints = Fingerprints(suite)
    for variant in suite.variants:
        recording = m.Measurement(
            "net",
            variant.id,
            Origin.MEASURED,
            m.Environment("agx-orin-64gb", "MAXN"),
            build=m.Build(precisions={"fp16": 60}),
            accuracy=accuracy,
            timing=timing,
            layers=layers,
            **asdict(prints.identity(variant, suite.settings(()))),
        )
        Store(root / "baselines").write(RecordKey("agx-orin-64gb", "MAXN", "net", variant.id), recording)


def main(root):
    for name, text in {"pytest.ini": "", "test_empty.py": EMPTY, "net.jetson.toml": SUITE}.items():
        (root / name).write_text(text)
    (root / "other").mkdir()
    (root / "other/pytest.ini").touch()
    (root / "other/test_one.py").write_text("def test_one(): pass")
    record(root, load(root / "net.jetson.toml"))
    replay, empty = ["net.jetson.toml", "--device=orin"], ["test_empty.py", "-p", "no:jetson"]
    rows = [
        ("start-up in an unrelated project", ratio(root / "other", [], ["-p", "no:jetson"], 61), 1.02),
        ("collecting 10,000 tests", ratio(root, [*replay, "--co"], [*empty, "--co"], 11), 1.5),
        ("replaying 10,000 tests", ratio(root, replay, empty, 3), 3),
    ]
    for title, found, target in rows:
        print(f"{title}: {found:.3f} times pytest's own (target {target})")
    return any(found > target for _, found, target in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
