"""`pytest-jetson import`, on logs that we wrote and on the corpus of real ones."""

import json

import logs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jetson.errors import JetsonError
from pytest_jetson.records import importing
from pytest_jetson.records.json_text import dumps
from pytest_jetson.worker import codec

INTO = ("--suite=net", "--device=agx-orin-64gb", "--out=run")
LAYERS = [("conv 1 + relu", 1.5), ("[odd] 2.5", 0.5)]


def read(project, path):
    status, output = project.cli("import", path, "--json")
    assert status == 0, output
    return json.loads(output)


@pytest.mark.parametrize("version", ["8401", "100300"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
        lambda text: "".join(f"2026-01-02T03:04:05.1234567Z {line}\n" for line in text.splitlines()).encode(),
        lambda text: "".join(f"> {line.split('[I] ')[-1]}\n\n" for line in text.splitlines()).encode(),
        lambda text: b"caf\xe9 \xff\n" + text.encode(),
    ],
    ids=["plain", "utf-16", "utf-16-le", "utf-16-be", "bom", "colour", "ci", "quoted", "noise"],
)
def test_a_log_however_it_was_saved(project, save, version):
    (project.root / "a.log").write_bytes(
        save(logs.log("--onnx=my net.onnx --useDLACore=1", layers=LAYERS, version=version))
    )
    (run,) = read(project, "a.log")
    assert (
        run["passed"],
        run["dla_core"],
        run["throughput_qps"],
        run["latency_median_ms"],
        run["gpu_compute_median_ms"],
    ) == (True, 1, 500, 2.1, 2)
    assert [(layer["name"], layer["ms"]) for layer in run["layers"]] == LAYERS


@pytest.mark.parametrize(
    ("options", "variant"),
    [
        ("--onnx=a.onnx", "gpu-tf32-dense"),
        ("--onnx=a.onnx --noTF32", "gpu-fp32-dense"),
        ("--onnx=a.onnx --useDLACore=1", "dla1-fp16-dense"),
        ("--onnx=a.onnx --best --sparsity=enable --shapes='x:0':8x3x4x4", "gpu-int8-sparse-b8"),
    ],
)
def test_the_variant_comes_from_the_command_line(project, options, variant):
    project.write("a.log", logs.log(options))
    assert project.cli("import", "a.log", *INTO, "--power-mode=MAXN")[0] == 0
    assert (project.root / f"run/agx-orin-64gb/MAXN/net/{variant}.json").exists()


@pytest.mark.parametrize(
    "text", [logs.log("--loadEngine=a.plan --fp16"), logs.log("--onnx=a.onnx", version="110400"), "Throughput: 5 qps"]
)
def test_a_variant_is_never_guessed(project, text):
    project.write("a.log", text)
    status, output = project.cli("import", "a.log", *INTO)
    assert status == 2 and "--variant" in output and not (project.root / "run").exists()
    assert project.cli("import", "a.log", *INTO, "--variant=gpu-int8-dense")[0] == 0


def test_logs_of_one_variant_are_rounds_without_invented_samples(project):
    project.write("a.log", logs.log(median=2) + logs.log(median=None, end="FAILED") + logs.log(median=2.1))
    project.write("b.log", logs.log(median=2.2, end=None))
    project.cli("import", "a.log", "b.log", *INTO)
    stored = project.stored("gpu-fp16-dense", "run")
    assert (stored["source"], stored["origin"], stored["notes"]) == (
        "imported",
        ["a.log", "b.log"],
        ["the log is cut off", "a.log: a run failed, and is left out: trtexec failed, and the log holds no error"],
    )
    assert [(one["median_ms"], one.get("samples")) for one in stored["timing"]["rounds"]] == [
        (2, None),
        (2.1, None),
        (2.2, None),
    ]
    status, output = project.cli("import", "b.log", *INTO)
    assert status == 2 and "already holds" in output and project.stored("gpu-fp16-dense", "run") == stored


@pytest.mark.parametrize(
    "other",
    [
        {"version": "8602"},
        {"sms": 4},
        {"options": "--onnx=other.onnx --fp16"},
        {"options": "--onnx=net.onnx --fp16 --useCudaGraph"},
        {"options": "--onnx=net.onnx --fp16 --idleTime=100"},
        {"options": "--onnx=net.onnx --fp16 --anOptionOfTomorrow"},
    ],
)
def test_unlike_runs_are_not_merged(project, other):
    project.write("a.log", logs.log())
    project.write("b.log", logs.log(**other))
    status, output = project.cli("import", "a.log", "b.log", *INTO)
    assert status == 2 and "not rounds of one measurement" in output


def test_a_failed_log_replays_as_a_failure_and_is_no_baseline(project):
    project.write(
        "a.log", logs.log(median=None, end="FAILED", lines=["[E] Cannot open /home/someone/net.onnx", "[E] later"])
    )
    project.cli("import", "a.log", *INTO)
    project.suite()
    assert project.run("--jetson-replay=run").says("build[gpu-fp16-dense]", "Cannot open net.onnx")
    assert project.cli("accept", "run")[0] == 1


BOOM = "[E] Error[1]: boom in /home/someone/net.plan"
GOOD = logs.log()
WITH_AN_ERROR = {
    "passed": logs.log(lines=[BOOM]),
    "passed, untagged": logs.log(lines=["Cuda failure: boom"]).replace("[01/02/2026-03:04:05] Cuda", "Cuda"),
    "cut off after its results": logs.log(lines=[BOOM], end=None),
    "before the first run": f"{BOOM}\n{GOOD}",
    "on exit": f"{GOOD}{BOOM}\n",
    "after a failure": GOOD + logs.log(median=None, end="FAILED") + BOOM,
    "a failed round": GOOD + logs.log(median=None, lines=[BOOM], end="FAILED"),
    "a failed round with figures": GOOD + logs.log(lines=[BOOM], end="FAILED"),
    "a crashed round": logs.log(median=None, lines=[BOOM], end=None) + GOOD,
    "another variant": GOOD + logs.log("--onnx=net.onnx --int8", None, lines=[BOOM], end="FAILED"),
    "another model": GOOD + logs.log("--onnx=other.onnx --fp16", None, lines=[BOOM], end="FAILED"),
    "an unknown variant": GOOD + logs.log("--loadEngine=x.plan", None, lines=[BOOM], end="FAILED"),
    "the second failure": "".join(logs.log(median=None, lines=[line], end="FAILED") for line in ("[E] first", BOOM)),
}


@pytest.mark.parametrize("case", WITH_AN_ERROR)
def test_every_command_tells_of_an_error(project, case):
    project.write("a.log", WITH_AN_ERROR[case])
    project.write("good.log", GOOD)
    project.write("unlike.log", logs.log("--onnx=z.onnx --noTF32") + logs.log("--onnx=z.onnx"))
    assert any("boom" in error for run in read(project, "a.log") for error in run["errors"])
    commands = [("import", "a.log", *INTO), ("diff", "a.log", "unlike.log")]
    commands += [("diff", "good.log", "a.log"), ("diff", "a.log", "good.log"), ("diff", "a.log", "a.log")]
    for command in commands:
        output = project.cli(*command)[1]
        assert "boom" in output and "someone" not in output, command


def test_errors_are_kept_for_replays_and_many_are_counted(project):
    project.write("a.log", logs.log(lines=[f"[E] trouble {number % 9}" for number in range(90)]))
    project.write("b.log", logs.log(median=None, lines=[BOOM], end="FAILED"))
    project.cli("import", "a.log", "b.log", *INTO)
    project.suite("[budget]\nmedian_ms = 9")
    output = project.run("--jetson-replay=run", "-k", "budget").output
    assert all(text in output for text in ("trouble 0", "logged 9 errors", "b.log: a run failed", "boom"))
    run = read(project, "a.log")[0]
    assert (run["passed"], run["error"], len(run["errors"])) == (True, None, 9)


def test_an_engine_that_builds_and_then_fails_to_run_has_failed(project):
    build = logs.log("--onnx=net.onnx --fp16 --saveEngine=n.plan --skipInference", None)
    project.write("old.log", build + logs.log("--loadEngine=n.plan"))
    project.write("new.log", build + logs.log("--loadEngine=n.plan", None, lines=[BOOM], end="FAILED"))
    assert "failed: Error[1]: boom" in project.cli("import", "new.log", *INTO)[1]
    status, output = project.cli("diff", "old.log", "new.log")
    assert status == 1 and "no longer runs" in output and output.count("boom") == 1


def test_one_way_of_timing_that_now_fails_is_a_regression(project):
    graph = "--onnx=net.onnx --fp16 --useCudaGraph"
    project.write("old.log", GOOD + logs.log(graph))
    project.write("new.log", GOOD + logs.log(graph, None, lines=[BOOM], end="FAILED"))
    status, output = project.cli("diff", "old.log", "new.log")
    assert status == 1 and "no longer runs: Error[1]: boom" in output and "no regression" in output


def test_a_log_from_another_gpu_is_flagged_now_and_in_its_replay(project):
    project.write("a.log", logs.log())
    output = project.cli("import", "a.log", *INTO, "--device=thor-t5000", "--power-mode=maxn")[1]
    assert "thor-t5000/MAXN" in output and "from another GPU: Orin" in output
    project.suite("[budget]\nmedian_ms = 9")
    assert "from another GPU: Orin" in project.run("--jetson-replay=run", "-k", "budget").output


def test_exports_join_their_log(project):
    project.write("a.log", logs.log("--onnx=a.onnx --fp16 --warmUp=100"))
    project.write(
        "t.json",
        json.dumps([{"startComputeMs": at, "computeMs": ms} for at, ms in ((50, 9), (150, 2), (160, 3), (170, 4))]),
    )
    project.write(
        "p.json", '[\n{ "count" : 3 }\n, { "name" : "say "hi"", "timeMs" : 6, "averageMs" : 2, "percentage" : 9 }\n]'
    )
    entry = {"Name": 'say "hi"', "LayerType": "gemm", "Inputs": [{"Datatype": "Half"}]}
    project.write("l.json", json.dumps({"Layers": [entry]}))
    assert project.cli("import", "a.log", "t.json", "p.json", "l.json", *INTO)[0] == 0
    stored = project.stored("gpu-fp16-dense", "run")
    assert stored["timing"]["rounds"][0]["samples"] == [2, 3, 4] and stored["build"]["precisions"] == {"fp16": 1}
    assert stored["layers"] == [{"name": 'say "hi"', "ms": 2, "kind": "gemm", "precision": "fp16", "device": "gpu"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.log", "--json"], "no such file"),
        (["pytest.ini", "--json"], "holds nothing that trtexec writes"),
        (["a.log"], "needs --suite, --device, --out"),
        (["a.log", *INTO, "--device=orin"], "is a family"),
        (["a.log", *INTO, "--suite=../up"], "cannot be a folder's name"),
        (["a.log", *INTO, "--variant=../up"], "target-precision-sparsity"),
        (["a.log", *INTO, "--device=nano"], "nano has no int8"),
    ],
)
def test_bad_usage(project, arguments, message):
    project.write("a.log", logs.log("--onnx=a.onnx --int8"))
    status, output = project.cli("import", *arguments)
    assert status == 2 and message in output


@pytest.mark.parametrize(
    ("options", "kind", "datatype", "outcome", "message"),
    [
        ("--int8", "Myelin", "Half", "unchecked", "precision of the engine's layers is unknown"),
        ("--int8", "PointWiseV2", "N/A due to dynamic shapes", "unchecked", "is unknown"),
        ("--int8", "CaskConvolution", "Half", "passed", "1 fp16"),
        ("--int8 --useDLACore=0", "DLA", "Half", "failed", "0 int8 layers on DLA"),
        ("--int8 --useDLACore=0", "CaskConvolution", "Int8", "failed", "no compute runs on DLA"),
        ("--int8 --useDLACore=0", "DLA", "Int8", "passed", "subgraphs 1"),
    ],
)
def test_what_the_inspector_hides_is_unknown_and_a_dla_candidate_is_no_placement(
    project, options, kind, datatype, outcome, message
):
    candidates = ["[V] [TRT] ---------- Layers Running on DLA ----------", "[V] [TRT] [DlaLayer] conv"]
    project.write("a.log", logs.log(f"--onnx=a.onnx {options}", lines=candidates))
    project.write(
        "l.json", json.dumps({"Layers": [{"Name": "a", "LayerType": kind, "Inputs": [{"Format/Datatype": datatype}]}]})
    )
    project.cli("import", "a.log", "l.json", *INTO)
    project.suite(precision="int8", matrix='target = ["gpu", "dla0"]')
    test = f"build[{'dla0' if 'DLA' in options else 'gpu'}-int8-dense]"
    session = project.run("--jetson-replay=run", "-k", "build")
    assert session[test] == outcome and session.says(test, message)


def test_case_a_sparsity_pays_at_1_2_and_not_at_1_3_on_dla_too(project):
    for sparsity, qps in (("dense", 116.562), ("sparse", 146.487)):
        project.write("a.log", f"[I] Throughput: {qps} qps")
        for target in ("gpu", "dla0"):
            project.cli("import", "a.log", *INTO, f"--variant={target}-int8-{sparsity}")
    compare = '[[compare]]\nname = "pays"\nvariant.sparsity = "sparse"\nagainst.sparsity = "dense"\nmin_speedup = 1.2'
    project.suite(compare, "int8", matrix='target = ["gpu", "dla0"]\nsparsity = ["dense", "sparse"]')
    assert len(project.run("--jetson-replay=run", "-k", "compare").only("passed")) == 2
    project.edit("1.2", "1.3")
    session = project.run("--jetson-replay=run", "-k", "compare")
    assert len(session.only("failed")) == 2 and session.says("compare[pays-dla0-int8-sparse]", "1.257x as fast")


LINES = logs.log(
    layers=LAYERS,
    lines=["[W] [TRT] Layer 'a' (POOLING): Unsupported on DLA. Switching this layer's device type to GPU."],
).splitlines()


@given(
    st.lists(
        st.sampled_from(LINES)
        | st.text()
        | st.builds(
            lambda line, cut, tail: line[:cut] + tail,
            st.sampled_from(LINES),
            st.integers(0, 130),
            st.text("0123456789e.-x ms%", max_size=8),
        )
    )
)
def test_any_jumble_of_lines_is_read_or_refused(tmp_path, lines):
    path = tmp_path / "any.log"
    path.write_bytes("\n".join(lines).encode())
    try:
        for item in importing.read_file(path):
            measurement = importing.measurement_of([item.run], "net", "dla0-fp16-dense", "cuda", None)
            assert json.loads(dumps(codec.encode(measurement)))["source"] == "imported"
    except JetsonError as error:
        assert "holds nothing" in str(error)


def test_every_log_of_the_corpus_gives_the_manifests_values(project, corpus):
    entries = [
        entry for entry in json.loads((corpus / "manifest.json").read_text()) if entry["file"].startswith("trtexec/")
    ]
    assert len(entries) == len(list((corpus / "trtexec").iterdir()))
    for entry in entries:
        runs, expected = read(project, corpus / entry["file"]), entry["expected"]
        assert len(runs) == expected["runs"], entry["file"]
        for run, wanted in zip(runs, expected.get("per_run", [expected])):
            found = {**run, "profile_layers": len(run["layers"]) or None, "runs": len(runs)}
            assert {key: found[key] for key in wanted} == wanted, entry["file"]


def test_every_export_of_the_corpus_is_read(project, corpus):
    for path in (corpus / "exports").iterdir():
        runs = read(project, path)
        assert len(runs) == (7 if "concatenated" in path.name else 1)
        assert all(run["samples"] if ".times." in path.name else run["layers"] for run in runs), path.name
        assert project.cli("import", path, *INTO, f"--suite={path.stem}", "--variant=gpu-int8-dense")[0] == 0
    (run,) = read(project, corpus / "exports/trt7_jetson_resnet50_int8_b1.times.json")
    assert run["samples"] == 900 and run["gpu_compute_median_ms"] == pytest.approx(
        3.039, rel=0.01
    )  # 955, less the warm-up


@pytest.mark.parametrize(
    ("name", "variant", "facts"),
    [
        (
            "trtexec/trt10.3_orin-nano_yolov5s_2of4_sparse_fragment.log",
            "gpu-fp16-sparse",
            {"sparse_eligible": 31, "sparse_chosen": 8},
        ),
        (
            "trtexec/trt10.3_agx-orin_resnet50_dla_int8_verbose.log",
            "dla0-int8-dense",
            {"gpu_layers": 1, "dla_subgraphs": None},
        ),
        ("trtexec/trt10.3_agx-orin_resnet50_dla_fp16.log", "dla0-fp16-dense", {"gpu_layers": None, "dla_layers": None}),
        ("exports/unknown_int8_bev.layers.json", "gpu-int8-sparse", {"sparse_chosen": None}),
        ("exports/trt10_rtx3060_resnet18_fp16.layers.json", "dla0-fp16-dense", {"dla_layers": 0}),
        ("exports/desktop_detr_int8.layers.json", "gpu-int8-dense", {"precisions": None}),
    ],
)
def test_build_facts_in_the_corpus(project, corpus, name, variant, facts):
    project.cli("import", corpus / name, *INTO, f"--variant={variant}")
    build = project.stored(variant, "run")["build"]
    assert {key: build.get(key) for key in facts} == facts
