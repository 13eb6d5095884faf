"""What `diff` and `import` make of trtexec's options, of logs with several models, and of its reasons."""

import shlex
from string import ascii_lowercase, digits

import logs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jetson.cli.trtexec_command import read_options
from pytest_jetson.errors import JetsonError
from pytest_jetson.records.measurement import Build
from pytest_jetson.records.trtexec import read_log
from pytest_jetson.records.trtexec_arguments import Options
from pytest_jetson.suite.load import load

PLAIN = "--onnx=net.onnx --fp16"
INTO = ("--suite=net", "--device=agx-orin-64gb", "--out=run")
VERSIONS = "cause     the change of versions"


@pytest.fixture
def diff(project):
    """Each side is a list of runs: their options and medians."""

    def run(old, new, versions=("8502", "100300")):
        for name, runs, version in zip(("old.log", "new.log"), (old, new), versions):
            project.write(name, "".join(logs.log(options, ms, version) for options, ms in runs))
        return project.cli("diff", "old.log", "new.log")

    return run


@pytest.mark.parametrize(
    ("option", "line", "cause"),
    [
        ("--vc", "changed   --versionCompatible (default) -> on", "its build options"),
        ("--calib=/home/x/c.cache", "--calib (default) -> given", "its build options"),
        ("--ofTomorrow=/home/x/y", "--ofTomorrow (default) -> y", "its build options"),
        ("--workspace=64", "--memPoolSize (default) -> workspace:64", "its build options"),
        ("--idleTime=100", "timed differently: --idleTime (default) -> 100", "a different way of timing"),
        ("--duration=10", "timed differently: --duration (default) -> 10", "unknown"),
        ("--verbose", "ignored   --verbose (default) -> on", "unknown"),
    ],
)
def test_every_option_is_seen_and_blamed_only_for_what_it_can_do(diff, option, line, cause):
    output = diff([(PLAIN, 2)], [(f"{PLAIN} {option}", 3)], ("8601", "8601"))[1]
    assert line in output and cause in output.splitlines()[2] and "/home" not in output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--workspace=2048", "--memPoolSize=workspace:2048"),
        ("--memPoolSize=workspace:2048MiB,dlaSRAM:1", "--memPoolSize=dlaSRAM:1M,workspace:2G"),
        ("--streams=2 --plugins=a.so --explicitBatch", "--infStreams=2 --staticPlugins=/lib/b.so"),
        ("--int8 --heuristic --tacticSources=-cudnn", "--best --builderOptimizationLevel=2 --tacticSources=-CUDNN"),
        ("--minTiming=1 --preview=+fasterDynamicShapes0805", "--inputIOFormats=fp32:chw --allowGPUFallback"),
        ("--nvtxMode=default", "--builderOptimizationLevel=3 --sparsity=disable --duration=3.0"),
        ("--shapes='a':1x3,b:1x2 --calib=a --saveEngine=a", "--shapes=b:1x2,a:1x3 --calib=b --saveEngine=b"),
    ],
)
def test_spellings_defaults_and_file_names_are_no_change(diff, old, new):
    output = diff([(f"{PLAIN} {old}", 2)], [(f"{PLAIN} {new}", 3)])[1]
    assert VERSIONS in output and "--" not in output


def test_a_unit_that_the_newer_trtexec_reads_as_bytes_is_a_change(diff):
    options = f"{PLAIN} --memPoolSize=workspace:2048MiB"
    assert "workspace:2048 -> workspace:0.00195" in diff([(options, 2)], [(options, 3)])[1]


def test_an_older_import_is_compared_on_the_options_that_it_kept(project):
    project.write("old.log", logs.log(f"{PLAIN} --workspace=64 --calib=c", 2, "8502"))
    project.write("new.log", logs.log(f"{PLAIN} --memPoolSize=workspace:64 --calib=c", 3))
    project.cli("import", "old.log", *INTO)
    as_released = {"model file": "net.onnx", "--fp16": "on", "--workspace": "64"}
    project.rewrite("gpu-fp16-dense", lambda m: m.update(options=as_released, has_every_option=False), "run")
    output = project.cli("diff", "run", "new.log")[1]
    assert VERSIONS in output and "--" not in output


@pytest.mark.parametrize(
    ("old", "new", "slower"),
    [
        (["--onnx=s.onnx --fp16", "--onnx=l.onnx --fp16"], None, "l gpu-fp16-dense"),
        (["--onnx=s/model.onnx --fp16", "--onnx=l/model.onnx --fp16"], None, "l/model gpu-fp16-dense"),
        (["--loadEngine=8/s.plan", "--loadEngine=8/l.plan"], ["--loadEngine=s.engine", "--loadEngine=l.engine"], "l"),
        (
            ["--loadEngine=s8.plan", "--loadEngine=l8.plan"],
            ["--loadEngine=s9.plan", "--loadEngine=l9.plan"],
            "l8 -> l9",
        ),
        ([PLAIN, f"{PLAIN} --useCudaGraph"], None, "gpu-fp16-dense"),
    ],
)
def test_the_runs_of_a_benchmark_loop_are_paired(diff, old, new, slower):
    news = list(zip(new or old, (2, 8)))
    status, output = diff(list(zip(old, (2, 5))), news[::-1])
    assert status == 1 and f"{slower}: 60.0% slower" in output and output.count("no regression: +0.0%") == 1


def test_a_model_on_one_side_only_is_paired_with_no_other(diff):
    old, new = ([(f"--onnx={name}.onnx --fp16", 2) for name in names] for names in ("ab", "ac"))
    status, output = diff(old, new)
    assert status == 2 and "not all was compared" in output
    assert "b gpu-fp16-dense: only in old.log" in output and "c gpu-fp16-dense: only in new.log" in output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["a.onnx", "b.onnx"], ["a.onnx", "b_v2.onnx"]),
        (["a/model.onnx", "b/model.onnx"], ["c.onnx", "b/model.onnx"]),
        (["b.onnx --calib=c --vc", "b.onnx"], ["a.onnx", "b.onnx --directIO"]),
    ],
)
def test_a_slower_model_is_found_though_its_name_or_options_moved(diff, old, new):
    sides = ([(f"--fp16 --onnx={name}", ms) for name, ms in zip(*side)] for side in ((old, (2, 5)), (new, (2, 9))))
    status, output = diff(*sides)
    assert status == 1 and "80.0% slower" in output


@pytest.mark.parametrize(("ms", "status"), [(2.02, 0), (20, 2)])
def test_engines_of_two_names_are_rounds_unless_their_times_are_far_apart(project, ms, status):
    project.write("a.log", logs.log("--loadEngine=a.plan", 2))
    project.write("b.log", logs.log("--loadEngine=b.plan", ms))
    assert project.cli("import", "a.log", "b.log", *INTO, "--variant=gpu-fp16-dense")[0] == status


def test_two_ways_to_name_a_file_and_two_profiles_are_one_model(project):
    profiles = "--fp16 --profile=0 --optShapes=x:1x3 --profile=1 --optShapes=x:4x3"
    project.write("a.log", logs.log(f"--onnx=n.onnx {profiles}") + logs.log(f"--onnx=/home/u/n.onnx {profiles}"))
    assert "2 rounds" in project.cli("import", "a.log", *INTO)[1]


TWO_PROFILES = "--profile=1 --optShapes=x:4x3,y:4x2 --profile=0 --optShapes=x:2x3,y:2x2"


@pytest.mark.parametrize(
    ("options", "variant"),
    [
        ("--useDLACore=0 --useDLACore=1", "dla1-fp16-dense"),
        ("--useDLACore=0 --useDLACore=-1", "gpu-fp16-dense"),
        ("--sparsity=disable --sparsity=force", "gpu-fp16-sparse"),
        ("--shapes=x:2x3 --shapes=x:4x3", "gpu-fp16-dense-b4"),
        ("--minShapes=x:1x3 --maxShapes=x:8x3", "gpu-fp16-dense-b8"),
        (TWO_PROFILES, "gpu-fp16-dense-b2"),
        (f"{TWO_PROFILES} --useProfile=1", "gpu-fp16-dense-b4"),
    ],
)
def test_init_and_import_read_one_variant_from_one_command(project, options, variant):
    project.write("a.log", logs.log(f"{PLAIN} {options}"))
    assert f"/{variant}.json" in project.cli("import", "a.log", *INTO)[1]
    project.cli("init", f"--trtexec=trtexec {PLAIN} {options}")
    assert [each.id for each in load(project.root / "suites/net.toml").variants] == [variant]


def test_the_newer_spelling_wins_and_only_lists_may_repeat():
    options = Options.read(["--infStreams=3", "--streams=2", "--plugins=a", "--plugins=b", "--fp16", "--fp16"])
    assert dict(options) == {"infStreams": "3", "staticPlugins": "b", "fp16": ""}
    assert options.every("staticPlugins") == ["a", "b"] and list(map(str, options.repeats)) == ["--fp16"]


def test_the_builders_options_do_not_count_when_an_engine_is_loaded(project):
    build = logs.log(f"{PLAIN} --saveEngine=n.plan --skipInference", None)
    project.write("a.log", build + logs.log("--loadEngine=n.plan --int8 --workspace=9"))
    (line,) = project.cli("import", "a.log", *INTO)[1].splitlines()
    assert "gpu-fp16-dense.json: 2.00 ms" in line


SPELLINGS = st.sampled_from(["fp16", "best", "plugins", "streams", "workspace", "memPoolSize", "profile", "optShapes"])
VALUES = st.text(f"{ascii_lowercase}{digits}:.", min_size=1)
AFTER_A_SPACE = st.just("") | st.text(ascii_lowercase, min_size=1).map(" {}".format)
WORDS = st.lists(st.builds("--{}={}{}".format, SPELLINGS, VALUES, AFTER_A_SPACE), min_size=1)


@given(WORDS)
def test_a_command_and_its_banner_are_read_alike(words):
    (run,) = read_log([f"&&&& RUNNING TensorRT.trtexec # trtexec {' '.join(words)}"])
    assert run.options.given == read_options(shlex.join(["trtexec", *words])).given


@given(st.lists(st.sampled_from(["trtexec", "bash -c", "--a", "=", " ", "'", '"', "\\", "&&"]) | st.text(max_size=3)))
def test_any_command_is_read_or_refused(parts):
    try:
        assert read_options("".join(parts))
    except JetsonError as error:
        assert str(error).startswith("--trtexec: ")


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ("--avgRuns=10 --avgRuns=100", {"--avgRuns": "10;100"}),
        ("--duration=9 --duration=3", {"--duration": "9;3"}),
        ("--ni", {"--ni": "on"}),
        ("--output=a --output=a --output=b", {"--output": "a;b"}),
        (TWO_PROFILES, {"--profile": "1;0", "--optShapes": "x:4x3,y:2x2,y:4x2;x:2x3"}),
        ("--layerPrecisions=a;b:fp32", {"--layerPrecisions": "a;b:fp32"}),
    ],
)
def test_what_an_earlier_release_stored_is_no_change(project, options, stored):
    project.write("a.log", logs.log(f"{PLAIN} {options}"))
    project.cli("import", "a.log", *INTO, "--variant=gpu-fp16-dense")
    as_released = {"model file": "net.onnx", "--fp16": "on", **stored}
    project.rewrite("gpu-fp16-dense", lambda m: m.update(options=as_released), "run")
    status, output = project.cli("diff", "run", "a.log")
    assert status == 0 and "--" not in output


def test_import_takes_one_model_of_several_and_joins_a_build_with_its_run(project):
    runs = [(f"--onnx={name}.onnx --fp16 --saveEngine={name}.plan --skipInference", None) for name in "ab"]
    runs += [("--loadEngine=a.plan --useCudaGraph", 2), ("--loadEngine=./b.plan --useCudaGraph", 5)]
    project.write("all.log", "".join(logs.log(*run) for run in runs))
    status, output = project.cli("import", "all.log", *INTO)
    assert status == 2 and "several models: a, b; choose one, as --model a" in output
    assert "the files hold no 'c'" in project.cli("import", "all.log", *INTO, "--model=c")[1]
    assert "passed over the runs of a" in project.cli("import", "all.log", *INTO, "--model=b.onnx")[1]
    stored = project.stored("gpu-fp16-dense", "run")
    assert [one["median_ms"] for one in stored["timing"]["rounds"]] == [5]
    assert stored["options"] == {"model file": "b.onnx", "--fp16": "on"}


def read(*lines):
    (run,) = read_log([f"&&&& RUNNING TensorRT.trtexec # trtexec {PLAIN}", *lines])
    return run


ECHO = "[E] Engine set up failed"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (
            [
                '[E] [TRT] Importer.cpp:1: While parsing node number 4 [Mish -> "y"]:',
                "[E] [TRT] Importer.cpp:2: --- Begin node ---",
                '[E] [TRT] Importer.cpp:2: input: "x"',
                'output: "y"',
                "[E] [TRT] Importer.cpp:2: --- End node ---",
                "[E] [TRT] Importer.cpp:3: ERROR: ops.cpp:30 In function helper:",
                "[8] Assertion failed: no plugin",
            ],
            "node 4 (Mish): [8] Assertion failed: no plugin (in helper)",
        ),
        (
            ["While parsing node number 3 [Pad]:", "ERROR: ops.cpp:2 In function importPad:", "[8] only zeros"],
            "node 3 (Pad): [8] only zeros (in importPad)",
        ),
        (["[E] [TRT] 9: Skipping tactic 0x3 due to exception", "[E] Error[10]: no kernel"], "Error[10]: no kernel"),
        (["[E] [TRT] Tactic Device request: 9MB Available: 1MB"], "Tactic Device request: 9MB Available: 1MB"),
        (
            [
                "[E] [TRT] act: LEAKY_RELU not supported for DLA.",
                "[W] [TRT] Default DLA is enabled but layer act is not supported on DLA, falling back to GPU.",
                "[E] [TRT] out of memory",
            ],
            "out of memory",
        ),
        (["terminate called after throwing an instance", "  what():  std::bad_alloc"], "what():  std::bad_alloc"),
        (
            ["Could not open file n.onnx", "[E] [TRT] Failed to parse ONNX model from file"],
            "Could not open file n.onnx",
        ),
        (["Segmentation fault (core dumped)"], "Segmentation fault (core dumped)"),
        (["run.sh: line 3:  812 Killed   trtexec"], "run.sh: line 3:  812 Killed   trtexec"),
        (["trtexec: g.cpp:1: f(): Assertion `x' failed.", "Aborted"], "trtexec: g.cpp:1: f(): Assertion `x' failed."),
        ([], "Engine set up failed"),
    ],
)
def test_a_failed_build_keeps_its_real_reason(lines, reason):
    assert read(*lines, ECHO).error == reason


OLDER = "[W] [TRT] Default DLA is enabled but layer c1 is not supported on DLA, falling back to GPU."
NEWER = "[W] [TRT] Layer 'c1' (CONVOLUTION): Unsupported on DLA. Switching this layer's device type to GPU."
INVALID = "[W] [TRT] Validation failed for DLA layer: c1. Switching to GPU fallback."


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["[W] [TRT] c1: too wide.", NEWER], "too wide"),
        (["[E] [TRT] c1: not for DLA.", OLDER], "not for DLA"),
        (
            ["[W] [TRT] DLA Layer c1 does not support dynamic shapes.", OLDER],
            "the layer does not support dynamic shapes",
        ),
        (["[W] [TRT] Too few dimensions for c1. A shuffle is added.", NEWER], "Too few dimensions for the layer. A"),
        (["[W] [TRT] Batch size (9000) is too large for DLA", INVALID], "Batch size (9000) is too large for DLA"),
        (["[W] [TRT] DLA only supports FP16. Switching c1 device type to GPU.", OLDER], "DLA only supports FP16"),
        (["[W] [TRT] DLA supports only 16 subgraphs. Switching to GPU for layer c1"], "DLA supports only 16 subgraphs"),
        (["[W] [TRT] DLA takes no such padding.", NEWER], "DLA takes no such padding"),
        (["[W] [TRT] c10: too wide for DLA.", NEWER], "Unsupported on DLA"),
        (["[W] [TRT] Splitting DLA subgraph at: c0 because of it.", INVALID], "Validation failed"),
    ],
)
def test_a_fallback_keeps_its_reason_in_every_wording(lines, reason):
    build = Build()
    read(*lines).log.apply(build, on_dla=True)
    (fallback,) = build.fallbacks
    assert fallback.layer == "c1" and fallback.reason.startswith(reason)
