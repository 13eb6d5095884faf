"""Verdicts and costs on real TensorRT engines, on a GPU that nothing else uses.

    python benchmarks/real_engines.py FOLDER [PART...]

The folder keeps the suites, their baselines and each session's output, so the parts can be run one by one.
`TENSORRT_PYTHON` names the Python that has TensorRT, and for the last part Polygraphy and ONNX Runtime too.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.records.record_files import read_measurement

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(REPOSITORY / "tests"), str(REPOSITORY / "tests/real_models")]
TENSORRT_PYTHON = os.environ.get("TENSORRT_PYTHON", sys.executable)
SHORT_ROUNDS = "[latency]\nround_s = 0.3\n"
SMALL = f'[model]\npath = "{REPOSITORY}/suites/digits/digits.onnx"\n[matrix]\nprecision = "fp16"\n{SHORT_ROUNDS}'
LARGE = '[model]\npath = "model.onnx"\n[matrix]\nprecision = "fp16"\nbatch = 32\n'
SAMPLES = 200
ON_SAMPLES = '[model]\npath = "model.onnx"\n[inputs.input]\ndata = "x.npy"\n[matrix]\nprecision = "fp16"\n'
LOADER = 'import numpy\nload_data = lambda: ({"input": sample[None]} for sample in numpy.load("suites/x.npy"))\n'


def pytest(name, *arguments, cache="cache"):
    """One session, whose run and output go by that name. Returns its results."""
    options = [f"--jetson-python={TENSORRT_PYTHON}", "--jetson-mode=live", f"--jetson-out=runs/{name}"]
    command = [sys.executable, "-m", "pytest", *arguments, *options, f"--junitxml=runs/{name}.xml"]
    with open(f"runs/{name}.log", "w") as log:
        subprocess.run(command, stdout=log, env={**os.environ, "PYTEST_JETSON_CACHE": os.path.abspath(cache)})
    results = json.loads(Path(f"runs/{name}/run.json").read_text())["results"]
    if not results or any(result.get("source") not in ("measured", None) for result in results):
        sys.exit(f"no engine was measured; see runs/{name}.log")
    return results


def latency(name, suite, *arguments):
    results = pytest(name, f"suites/{suite}.toml", "-k", "build or latency", *arguments)
    return next(result for result in results if result["check"] == "latency")


def prepare():
    from cases import resnet18

    if not Path("suites").exists():
        for folder in ("suites", "runs"):
            Path(folder).mkdir()
        Path("pytest.ini").touch()
        resnet18(Path("suites"))
    Path("suites/small.toml").write_text(SMALL)
    Path("suites/large.toml").write_text(LARGE + SHORT_ROUNDS)


def recorded(suite):
    """The exported engine of the suite's baseline."""
    if not Path(f"release/{suite}").exists():
        pytest(f"{suite}-baseline", f"suites/{suite}.toml", "--jetson-update", f"--jetson-export=release/{suite}")
    (engine,) = Path(f"release/{suite}").glob("*/*.engine")
    return engine


def hold(title, results):
    outcomes = Counter(result["outcome"] for result in results)
    print(f"{title}: {dict(outcomes)}; {', '.join(result['figure'] for result in results)}")
    return outcomes["passed"] >= len(results) - 1 and not outcomes["failed"]


def unchanged():
    met = []
    for suite in ("small", "large"):
        recorded(suite)
        met.append(hold(f"{suite}, unchanged", [latency(f"{suite}-{run}", suite) for run in range(10)]))
    return all(met)


def timer():
    met = []
    for suite in ("small", "large"):
        engine = recorded(suite)
        figures = latency(f"{suite}-timer", suite)["figures"]
        plain = subprocess.check_output([TENSORRT_PYTHON, REPOSITORY / "benchmarks/plain_tensorrt.py", engine])
        theirs = json.loads(plain)["ms"]
        ours = figures["median_ms"]
        print(f"{suite}: median {ours:.4f} ms, GPU time {figures['held_ms']:.4f} ms; by the wall clock {theirs:.4f} ms")
        met.append(abs(ours - theirs) <= max(0.02 * theirs, 0.003))
    return all(met)


def night():
    recorded("large")
    Path("suites/large.toml").write_text(LARGE)
    latency("night", "large")
    (stored,) = Path("runs/night").glob("*/*/large/*.json")
    sampled = sum(one["count"] / one["qps"] for one in json.loads(stored.read_text())["timing"]["rounds"])
    cases = ElementTree.parse("runs/night.xml").iter("testcase")
    taken = next(float(case.get("time")) for case in cases if case.get("name").startswith("latency"))
    print(f"a night's latency test: {taken:.2f} s to sample {sampled:.2f} s, {taken / sampled:.2f} times as long")
    return taken <= 2.5 * sampled


def rebuilds():
    recorded("large")
    return hold("large, rebuilt", [latency(f"rebuilt-{run}", "large", "--jetson-rebuild") for run in range(5)])


def built_anew(example, precision, count):
    """The timings of so many builds of an example's engine."""
    shutil.copytree(REPOSITORY / "suites", "examples", dirs_exist_ok=True)
    variant = f"gpu-{precision}-dense"
    builds = []
    for run in range(count):
        name = f"{example}-{precision}-{run}"
        pytest(name, f"examples/{example}.toml::latency[{variant}]", "--jetson-rebuild")
        (stored,) = Path(f"runs/{name}").glob(f"*/*/{example}/{variant}.json")
        builds.append(read_measurement(stored))
    return builds


def outcome(baseline, *builds):
    """Of a latency test. Each further build is a confirming rebuild, which counts only after a slowdown."""
    for build in builds:
        verdict = judge_against_baseline(compare_latency(baseline, build, 0.05))
        if not verdict.failed:
            break
    return str(verdict.outcome)


def against_each_other(example, precision, count):
    """Each build is the baseline, the first build and the confirming rebuild in turn."""
    builds = built_anew(example, precision, count)
    pairs = Counter(outcome(*pair) for pair in itertools.permutations(builds, 2))
    triples = Counter(outcome(*triple) for triple in itertools.permutations(builds, 3))
    times = ", ".join(f"{1000 * build.typical('held_ms'):.1f}" for build in builds)
    print(f"{example} in {precision}: {times} µs; at first {dict(pairs)}, and after confirming {dict(triples)}")
    return not triples["failed"]


def rebuilt_digits():
    met = [against_each_other("digits", precision, 5) for precision in ("int8", "fp16")]
    return all(met)


def rebuilt_detector():
    return against_each_other("detector", "int8", 3)


def is_explained(result, kept):
    """The cause is the changed key, and every layer that is named was kept in fp32, or converts for one."""
    named = re.findall(r"(?m)^  (?:where)? +\+[\d.]+ ms  (.*)", result["message"])
    layers = [line for line in named if "reformat" not in line]
    are_right = bool(layers) and all(kept in line and "fp16 -> fp32" in line for line in layers)
    return are_right and "a change of the model or its build options" in result["message"]


def slowdowns():
    recorded("large")
    met = []
    for name, kept in (("one-block-kept", "layer3.1.conv"), ("fp16-lost", "")):
        Path("suites/large.toml").write_text(f'{LARGE}{SHORT_ROUNDS}[build]\nkeep_fp32 = ["{kept}*"]\n')
        for run in range(5):
            result = latency(f"{name}-{run}", "large")
            met.append(result.get("reason") == "slower" and is_explained(result, kept))
            print(f"{name}: {result['outcome']}, {result['figure']}; {'explained' if met[-1] else 'NOT EXPLAINED'}")
    return all(met)


def seconds(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def polygraphy():
    np.save("suites/x.npy", np.random.RandomState(0).uniform(-2, 2, (SAMPLES, 3, 224, 224)).astype(np.float32))
    Path("suites/samples.toml").write_text(ON_SAMPLES)
    Path("loader.py").write_text(LOADER)
    shutil.rmtree("cold", ignore_errors=True)
    command = [TENSORRT_PYTHON, "-c", "import sys; from polygraphy.tools import main; sys.exit(main())", "run"]
    command += ["suites/model.onnx", "--trt", "--onnxrt", "--fp16", "--data-loader-script=loader.py", "--atol=0.1"]

    def theirs():
        with open("runs/polygraphy.log", "w") as log:
            subprocess.run(command, stdout=log, stderr=log, check=True)

    def ours():
        (result,) = pytest("samples", "suites/samples.toml", "-k", "accuracy", cache="cold")
        assert result["outcome"] == "passed" and result["figures"]["samples"] == SAMPLES

    cold, second, their_time = seconds(ours), seconds(ours), seconds(theirs)
    print(f"Polygraphy {their_time:.1f} s; ours {cold:.1f} s cold, and {second:.1f} s on the second night")
    print(f"ours is {their_time / cold:.2f} and {their_time / second:.1f} times as fast (targets 1 and 5)")
    return their_time >= cold and their_time >= 5 * second


PARTS = {
    part.__name__: part
    for part in (unchanged, timer, night, rebuilds, rebuilt_digits, rebuilt_detector, slowdowns, polygraphy)
}


def main(folder, *names):
    sys.stdout.reconfigure(line_buffering=True)
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    missed = []
    for name in names or PARTS:
        prepare()
        if not PARTS[name]():
            missed.append(name)
    return f"a target was missed in {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
