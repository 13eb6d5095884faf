"""Several engines and the user's code between them, judged as one model."""

import contextlib
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import models
import numpy as np
import pytest
from test_ssh import SSHD, fleet  # noqa: F401

from pytest_jetson.data import signature
from pytest_jetson.errors import JetsonError
from pytest_jetson.model.messages import Tensor
from pytest_jetson.suite.code_digests import code_digest
from pytest_jetson.suite.load import load, load_text
from pytest_jetson.suite.project import Neighbourhood
from pytest_jetson.suite.stages import stage_problems, stages_of
from pytest_jetson.worker.messages import End
from pytest_jetson.worker.pipeline import Stage

PIPE = "suites/pipe.toml"
ON_CPU = "accuracy[cpu-fp16-dense]"
ACCURACY = "accuracy[gpu-fp16-dense]"
LATENCY = "latency[gpu-fp16-dense]"
HEAD = '[model]\npipeline = "app:run"\nstages = ["First", "second"]\n'
INPUT = '[inputs.frame]\nshape = ["batch", 16]\n'
BODY = """
    found = stages["First"].infer({"x": inputs["frame"]})["y"]
    crops = np.concatenate([found * scale for scale in (1, 2, 3)][: 2 + int(found[0, 0] > 0)])
    return {"mean": stages["second"].infer(crops)["y"].mean(axis=0, keepdims=True)}
"""
ONLY_THE_FIRST = '\n    return stages["First"].infer(inputs["frame"])\n'
CACHED = """net (float[1,1,4] x, float[1,P,4] past_k, float[1,P,4] past_v) => (float[1,T,4] new_k, float[1,T,4] new_v) {
    new_k = Concat<axis=1>(past_k, x)
    new_v = Concat<axis=1>(past_v, x)
}"""


def product(seed, gain=1):
    text = "net (float[N, 16] x) => (float[N, 16] y) { wide = MatMul(x, w) \n y = Div(wide, gain) }"
    return models.parse(text, w=models.normal(16, 16, seed=seed) * gain, gain=np.float32(gain))


def function(project, body=BODY, before=""):
    project.write("suites/app.py", f"import numpy as np\n{before}\n\ndef run(inputs, stages):{body}")


@pytest.fixture
def pipe(project):
    for seed, (name, keys) in enumerate([("first", ""), ("second", "[build]\nprofile.batch = [1, 2, 3]")]):
        project.model(product(seed), f"{name}.onnx")
        project.suite(keys, head=f'path = "{name}.onnx"', name=name)
    project.suite(INPUT, head=HEAD.partition("\n")[2], name="pipe")
    function(project)
    return project


def outer(project, text=""):
    project.write("suites/outer.py", "def run(inputs, stages):\n    return stages['pipe'].infer(inputs)\n")
    project.suite(INPUT + text, head='pipeline = "outer:run"\nstages = "pipe"', name="outer")


def stored(project, folder="baselines"):
    return json.loads(next(project.root.glob(f"{folder}/[!.]*/*/pipe/gpu-fp16-dense.json")).read_text())


def test_it_is_recorded_and_replayed_and_any_change_makes_it_stale(pipe, board):
    pipe.write("suites/helper.py", "SCALE = 1\n")
    function(pipe, before="import helper")
    pipe.edit("[latency]", "[budget]\nmedian_ms = 50\nload_ms = 1e6\n[latency]", PIPE)
    assert pipe.run("--jetson-update", "--jetson-strict").status == 0
    assert len(board.events("build")) == 2  # shared with the stages' own suites
    first, second, between = stored(pipe)["layers"]
    assert (first["calls"], second["calls"], between["name"]) == (1, 1, "the code between the stages")
    median = stored(pipe)["timing"]["rounds"][0]["median_ms"]
    assert first["ms"] + second["ms"] == pytest.approx(median, rel=0.01)
    session = pipe.run(PIPE, "--jetson-strict", "--jetson-out=run", "--jetson-report=report.html")
    assert session.status == 0 and session.says(LATENCY, "First, 1 x", "second, 1 x")
    assert pipe.cli("diff", "baselines", "run")[0] == 0 and "pipe" in Path("report.html").read_text()
    board.unplug()
    assert pipe.run(PIPE, "--device=orin", "--jetson-strict").status == 0
    for name, old, new, what in [
        ("app.py", "mean(", "max(", "model"),
        ("helper.py", "1", "2", "model"),
        ("second.toml", "[1, 2, 3]", "[1, 2, 4]", "stage second: profile"),
        ("first.toml", "first.onnx", "second.onnx", "stage First: model"),
    ]:
        pipe.edit(old, new, f"suites/{name}")
        assert pipe.run(PIPE, "--device=orin").says(ACCURACY, f"stale: {what} changed")
        pipe.edit(new, old, f"suites/{name}")
    pipe.edit("[latency]", "[accuracy]\nsamples = 3\n[latency]", "suites/first.toml")  # it shapes no engine
    for name in ("app.py", "first.onnx"):
        Path("suites", name).unlink()
    assert pipe.run(PIPE, "--device=orin", "--jetson-strict").status == 0


@pytest.mark.parametrize("culprit", ["First", "second"])
def test_a_failure_of_accuracy_names_the_stage(pipe, culprit):
    pipe.model(product(5, gain=1e-7), f"{culprit.lower()}.onnx")  # it underflows in fp16
    session = pipe.run(PIPE, "-k", "accuracy")
    assert session[ON_CPU] == "failed" and session.messages[ON_CPU].count("fails it, with the others in fp32") == 1
    assert session.says(ON_CPU, f"stage {culprit} (cpu-fp16-dense) fails it")


def test_a_pinned_stage_whose_kernel_is_wrong_is_named_on_the_board(pipe, board):
    pipe.suite("", model=models.conv_net(), matrix='target = "dla0"', name="first")
    pipe.edit('"First"', '"First/dla0-fp16-dense"', PIPE)
    pipe.edit('"batch", 16', '"batch", 4, 8, 8', PIPE)
    function(pipe, BODY.replace('["y"]\n    crops', '["logits"]\n    found = np.resize(found, (1, 16))\n    crops'))
    assert pipe.run(PIPE, "-k", "accuracy or build", "--jetson-strict").status == 0
    board.simulate(dla_outputs=0.5)
    assert pipe.run(PIPE, "-k", "accuracy").says(ACCURACY, "stage First (dla0-fp16-dense) fails it")


def test_a_stage_that_stops_writing_its_output_cannot_pass_with_the_old_one(pipe, board):
    board.simulate(gpu_outputs="written once")
    function(pipe, f'\n    stages["First"].infer(inputs["frame"]){ONLY_THE_FIRST}')
    assert pipe.run(f"{PIPE}::{ACCURACY}").says(ACCURACY, "is not finite")


def test_a_stages_own_limits_hold_for_its_build(pipe, board):
    pipe.edit("[build]", "[build]\nmin_precision_layers = 9", "suites/second.toml")
    assert pipe.run(PIPE, "-k", "build").says("build[gpu-fp16-dense]", "pipe.toml:3", "stage second: the engine has")


def test_a_slowdown_names_the_stage_or_the_code_between(pipe, board, monkeypatch):
    slowed = """
    if "lockstep" in sys.modules:  # the simulated board's clock
        sys.modules["lockstep"].host.clock_ms += float(os.environ.get("BETWEEN_MS", 0.01))
    for _ in range(int(os.environ.get("MORE_CALLS", 0)) * int(inputs["frame"][0, 0] > 0.5)):
        stages["second"].infer(inputs["frame"])"""
    function(pipe, slowed + BODY, before="import os, sys")
    assert pipe.run(PIPE, "--jetson-update").status == 0
    monkeypatch.setenv("BETWEEN_MS", "1")
    assert pipe.run(PIPE, "-k", "latency").says(LATENCY, "cause     the code between the stages")
    monkeypatch.delenv("BETWEEN_MS")
    monkeypatch.setenv("MORE_CALLS", "4")  # in a few frames only, so the median frame is as before
    session = pipe.run(PIPE, "-k", "latency")
    assert session.says(LATENCY, "cause     a stage of the pipeline", "ms  second   1 -> ")
    function(pipe, slowed + "\n    sum(range(9))" + BODY, before="import os, sys")
    assert pipe.run(PIPE, "-k", "latency").says(LATENCY, "cause     a change of the pipeline's code or its stages")


def test_stages_that_run_in_threads_are_timed(pipe, board):
    body = """
    with ThreadPoolExecutor(2) as pool:
        tasks = {name: pool.submit(stages[name].infer, inputs["frame"]) for name in ("First", "second")}
        return {name: task.result()["y"] for name, task in tasks.items()}
"""
    function(pipe, body, "from concurrent.futures import ThreadPoolExecutor")
    assert pipe.run(PIPE, "--jetson-update", "--jetson-strict").status == 0
    stored = json.loads(next(pipe.root.glob("baselines/*/*/pipe/gpu-fp16-dense.json")).read_text())
    first, second, _ = stored["layers"]
    assert first["calls"] == second["calls"] == 1
    assert stored["timing"]["rounds"][0]["median_ms"] >= 0.99 * max(first["ms"], second["ms"]) > 0


def test_random_numbers_are_alike_on_both_sides_and_the_inputs_may_be_written_to(pipe):
    noise = '\n    inputs["frame"] += np.random.normal(size=16) + random.random() + OFFSET'
    function(pipe, noise + BODY, before="import random\nOFFSET = np.random.rand()")
    assert pipe.run(PIPE, "-k", "accuracy", "--jetson-strict").status == 0


@pytest.mark.parametrize("frames", [0, 3])
def test_a_function_that_is_not_repeatable_is_told_from_an_engines_error(pipe, frames):
    noise = f'\n    inputs["frame"] += np.random.default_rng().normal(size=16) * (next(COUNT) >= {frames})'
    function(pipe, noise + BODY, before="import itertools\nCOUNT = itertools.count()")
    session = pipe.run(PIPE, "-k", "accuracy")
    assert session[ON_CPU] == "failed" and session.says(ON_CPU, "app:run is not repeatable", f"in batch {frames}")


def test_a_stage_that_is_never_called_is_not_checked(pipe):
    function(pipe, ONLY_THE_FIRST)
    session = pipe.run(PIPE)
    assert session[ON_CPU] == "unchecked" and session.says(ON_CPU, "no sample reached the stage second")
    assert "never call the stage second" in session.output
    outer(pipe)
    assert pipe.run("suites/outer.toml", "-k", "accuracy").says(ON_CPU, "no sample reached the stage pipe/second")
    function(pipe, "\n    return inputs")
    assert pipe.run(PIPE, "-k", "latency").says("latency[cpu-fp16-dense]", "no stage was called")


@pytest.mark.parametrize(
    ("body", "phrases"),
    [
        ("return {'y': 1 / 0}", ["app:run raised ZeroDivisionError", 'app.py", line 5, in run', "1 / 0"]),
        ("raise SystemExit(0)", ["raised SystemExit"]),
        ("stages['frist']", ["no stage 'frist'; model.stages has First, second"]),
        ("stages['second'].infer(np.ones((4, 16)))", ["stage second: infer was given [4, 16]", "[1, 16] to [3, 16]"]),
        ("stages['First'].infer({'z': 1})", ["given ['z'], but the engine takes ['x']", "line 5"]),
        ("return inputs['frame']", ["return arrays by name"]),
        ("return {}", ["return arrays by name"]),
        ("return {'text': ['abc']}", ["['abc'] as 'text'"]),
        ("return (", ["importing app raised SyntaxError", "app.py, line 5"]),
    ],
)
def test_what_the_function_does_wrong_is_shown_in_its_own_terms(pipe, body, phrases):
    function(pipe, f"\n    {body}\n")
    session = pipe.run(PIPE, "-k", "model")
    assert session["model"] == "failed" and session.says("model", "pipe.toml:2", *phrases)


def test_a_hang_meets_the_timeout(pipe):
    pipe.edit("[latency]", "[build]\ntimeout_s = 0.5\n[latency]", PIPE)
    function(pipe, "\n    time.sleep(600)", before="import time")
    assert pipe.run(PIPE, "-k", "accuracy").says(ON_CPU, "timed out after 0.5 s (build.timeout_s)")


def test_whole_numbers_keep_their_type_and_labels_give_a_score(pipe):
    pipe.data("ids.npy", np.arange(8)[:, None])
    pipe.data("labels.npy", np.arange(8))
    pipe.edit("16]\n", '1]\ndata = "ids.npy"\n[accuracy]\nlabels = "labels.npy"\nscores.top1.min = "100%"\n', PIPE)
    hot = '\n    hot = np.eye(16)[inputs["frame"][:, 0]]'
    function(pipe, f'{hot}\n    return {{"logits": 50 * hot + sum(s.infer(hot)["y"] for s in stages.values())}}')
    session = pipe.run(PIPE, "-k", "accuracy or model", "--jetson-strict")
    assert session.status == 0 and "100.0%" in session.output


def test_a_pipeline_within_one_in_a_workload_and_in_the_fixture(pipe, board):
    run = '{ variant = "gpu-fp16-dense", rate_hz = 20 }, { variant = "first/gpu-fp16-dense", rate_hz = 20 }'
    workload = f'[[workload]]\nname = "both"\nseconds = 0.5\nrun = [{run}]'
    outer(pipe, workload)
    test = "import numpy as np\ndef test_it(jetson):\n"
    pipe.write(
        "test_it.py", test + "    assert jetson.engine('outer').infer(np.ones((1, 16)))['mean'].shape == (1, 16)"
    )
    arguments = ["suites/outer.toml", "test_it.py", "--jetson-strict"]
    session = pipe.run(*arguments, "--jetson-update")
    assert session.status == 0 and session["workload[both]"] == "passed"
    assert session.says("build[gpu-fp16-dense]", "pipe/second: gpu-fp16-dense")
    board.unplug()
    assert pipe.run(*arguments, "--device=orin").status == 0
    pipe.model(product(9), "second.onnx")
    assert pipe.run(*arguments, "--device=orin").says("workload[both]", "stage pipe: stage second: model")


def test_an_export_holds_all_of_its_engines_or_none(pipe, board):
    assert pipe.run("--jetson-update", "--jetson-export=all").status == 0
    subprocess.run(["sha256sum", "--quiet", "-c", "gpu-fp16-dense.stages"], cwd="all/pipe", check=True)
    assert len(Path("all/pipe/gpu-fp16-dense.stages").read_text().splitlines()) == 2
    assert Path("all/pipe/gpu-fp16-dense.py").read_bytes() == Path("suites/app.py").read_bytes()
    assert "its stage second gpu-fp16-dense is not" in pipe.run(PIPE, "suites/first.toml", "--jetson-export=a").output
    pipe.edit("[latency]", "[budget]\nmedian_ms = 1e-6\n[latency]", PIPE)
    assert "it is a stage of pipe gpu-fp16-dense" in pipe.run("--jetson-export=b").output
    assert not [*Path("a").rglob("gpu*"), *Path("b").rglob("gpu*")]


@pytest.mark.skipif(not SSHD, reason="needs sshd: apt install openssh-server")
def test_over_ssh_the_module_travels_and_its_imports_are_the_boards(pipe, fleet):  # noqa: F811
    fleet("bench")
    assert pipe.run(PIPE, "--jetson-host=bench", "--jetson-update", "--jetson-strict").status == 0
    pipe.write("suites/helper.py", "")
    function(pipe, before="import helper")
    session = pipe.run(PIPE, "--jetson-host=bench", "-k", "accuracy")
    assert session.says(ACCURACY, "importing app raised ModuleNotFoundError: No module named 'helper'")


def test_the_example_scores_end_to_end_and_a_wrong_crop_fails_it(project):
    project.copy_examples()
    project.edit("samples = 100", "samples = 30", "suites/reader.toml")
    test = f"suites/reader.toml::{ON_CPU}"
    assert project.run(test).status == 0
    project.edit("crop(frame[0, 0], box)", "crop(frame[0, 0], box).T", "suites/reader.py")
    session = project.run(test)
    assert session[ON_CPU] == "failed" and session.says(ON_CPU, "mAP")


@pytest.mark.parametrize("tensorrt", [None, "8.4.1.5", "10.3.0"])
def test_the_fixture_takes_any_shape_in_the_profile_an_empty_axis_included(project, request, tensorrt):
    if tensorrt:
        request.getfixturevalue("board").install(tensorrt)
    text = '[inputs."past_*"]\nshape = [1, "past", 4]\n[build]\nprofile.past = [0, 2, 9]'
    project.suite(text, "fp32", models.parse(CACHED), "dims.past = 2")
    test = """
        import numpy as np
        def test_grows(jetson):
            for length in (2, 0, 9, 1, 10):
                past = np.arange(4 * length).reshape(1, length, 4)
                new = jetson.engine("net").infer({"x": np.ones((1, 1, 4)), "past_k": past, "past_v": -past})
                assert new["new_v"].tolist() == [[*(-past[0]).tolist(), [1] * 4]]
    """
    session = project.run(project.write("test_it.py", test))
    assert session.says("test_grows", "given [1, 10, 4] as 'past_k', but the engine takes [1, 0, 4] to [1, 9, 4]")


def ports(text, *names):
    suite = load_text(Path("a.toml").absolute(), f'model.path = "a"\n{text}')
    return signature.ports([Tensor(name, "float32", None) for name in names], suite.document, suite.variants[0])


def test_an_inputs_own_table_wins_and_then_the_longest_pattern():
    text = '[inputs]\n"*".shape = [1]\n"past.*.*" = { shape = [2], from = "new.*.*" }\n"past.0.k".shape = [3]'
    found = ports(text, "x", "past.0.k", "past.10.v", "pasta0.k")
    assert [(port.shape, port.spec.from_) for port in found] == [
        ((1,), None),
        ((3,), None),
        ((2,), "new.10.v"),
        ((1,), None),
    ]
    assert found[2].key == ("inputs", "past.*.*")
    with pytest.raises(JetsonError, match=r"no input 'past\*'"):
        ports('inputs."past*".shape = [1]', "x")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('model.pipeline = "a:b"', "needs its suites"),
        ('model = { path = "a", stages = ["b"] }', "needs pipeline"),
        (HEAD, "a table for each input"),
        (f'{HEAD}path = "a"\n{INPUT}', "a.toml:4: a pipeline has no model.path"),
        (f"{HEAD}{INPUT}[build]\nmax_gpu_layers = 0", "a.toml:7: a pipeline has no build.max_gpu_layers"),
        (f'{HEAD}{INPUT}[[override]]\nwhen.device = "orin"\nlatency.cuda_graph = true', "no latency.cuda_graph"),
        (HEAD.replace("second", "first/gpu-fp16-dense") + INPUT, "has first twice"),
    ],
)
def test_a_suite_that_is_no_whole_pipeline_is_refused(text, problem):
    with pytest.raises(JetsonError, match=problem):
        load_text(Path("a.toml").absolute(), text)


def suites(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.toml").write_text(text)
    return load(folder / "pipe.toml"), lambda name: Neighbourhood(folder).find(folder / "pipe.toml", name)


@pytest.mark.parametrize(
    ("second", "more", "problem"),
    [
        ('name = "secund"\nmodel.path = "a"', "", "no suite is named 'second'; did you mean 'secund'"),
        (f'model = {{ pipeline = "a:b", stages = "pipe" }}\n{INPUT}', "", "a cycle: pipe -> second -> pipe"),
        ('model.engine = "a"', "", "second has no ONNX model"),
        (
            'model.path = "a"',
            '[[concurrent]]\nname = "a"\nmax_slowdown = "5%"\nvariants = ["gpu-fp16-dense", "gpu-fp32-dense"]',
            "is a pipeline",
        ),
    ],
)
def test_stages_that_cannot_be(tmp_path, second, more, problem):
    found = stage_problems(*suites(tmp_path, pipe=HEAD + INPUT + more, first='model.path = "a"', second=second))
    assert problem in next(found)[0]


def test_a_bare_name_follows_the_matrix_at_the_stages_own_sizes(tmp_path):
    stage = 'model.path = "a"\nmatrix.batch = [2, 4]'
    text = HEAD.replace("second", "second/GPU-fp32-dense-b2") + INPUT + '[matrix]\nprecision = "int8"\nbatch = [1, 4]'
    suite, find = suites(tmp_path, pipe=text, first=stage, second=stage)
    found = [[each.variant.id for each in stages_of(suite, variant, find).values()] for variant in suite.variants]
    assert found == [["gpu-int8-dense-b2", "gpu-fp32-dense-b2"], ["gpu-int8-dense-b4", "gpu-fp32-dense-b2"]]


@pytest.mark.parametrize(
    "line", ["import pkg.util", "from pkg import util", "from . import util", "from .util import a"]
)
def test_the_code_counts_with_the_projects_modules_that_it_imports(tmp_path, line):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/app.py").write_text(f"import numpy\ndef run():\n    {line}")
    suite = load_text(tmp_path / "a.toml", HEAD + INPUT)
    digests = []
    for name, text in [("util", "a = 1\n"), ("unused", ""), ("util", "a = 1\r\n"), ("util", "a = 2\n")]:
        (tmp_path / f"pkg/{name}.py").write_bytes(text.encode())
        digests.append(code_digest("pkg.app:run", suite, with_imports=True))
    assert digests[0] == digests[1] == digests[2] != digests[3]


def test_threads_take_turns_at_a_stage():
    both_in = threading.Barrier(2)
    met = []

    def run(inputs):
        with contextlib.suppress(threading.BrokenBarrierError):
            met.append(both_in.wait(0.2))
        return inputs

    stage = Stage("a", run, [End("x", True, "float32", [1])])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(stage.infer, [[1], [2]]))
    assert (met, stage.calls) == ([], 2)


def test_a_cycle_in_a_suite_that_is_not_collected_is_named_too(pipe):
    pipe.edit('"second"', '"pipe"', PIPE)
    workload = '[[workload]]\nname = "w"\nseconds = 1\nrun = [{ variant = "pipe/gpu-fp16-dense", rate_hz = 1 }]\n'
    pipe.edit("[latency]", f"{workload}[latency]", "suites/first.toml")
    pipe.write("test_it.py", "def test_it(jetson):\n    jetson.engine('pipe')")
    session = pipe.run("suites/first.toml::workload[w]", "test_it.py")
    assert session.says("workload[w]", "a cycle: pipe -> pipe") and session.says("test_it", "a cycle")
