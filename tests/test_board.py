"""The whole command on the simulated Jetson: generations of TensorRT, DLA, sparsity and failing builders."""

import json
import os
import shutil
import sys

import models
import pytest
from boards import SIMULATOR, STACKS, Board

from pytest_jetson.model import quantise

BUILD = ("-k", "build")
CHECKS = ("-k", "build or accuracy")


def test_an_upgrade_from_8_5_through_10_3_to_11_keeps_the_suite_and_its_baselines(project, board):
    project.suite(precision="int8", matrix='target = ["gpu", "dla1"]')
    board.install("8.5.2.2")
    assert project.run("--device=orin", "--jetson-update").status == 0
    stored = project.stored("dla1-int8-dense")
    assert (stored["build"]["route"], stored["build"]["dla_cores_woken"]) == ("calibrator", [1])
    assert stored["timing"]["rounds"][0]["watts"] == 15
    assert (project.root / "baselines/agx-orin-64gb/MAXN/net/gpu-int8-dense.json").exists()
    for version, route in (("10.3.0", "calibrator"), ("11.4.1.3", "converted graph")):
        board.install(version)
        session = project.run("--device=orin", "--jetson-strict", "--jetson-out=run")
        assert set(session.outcomes.values()) == {"passed"}
        assert f"TensorRT {version}" in session.output and "2 builds" in session.output
        assert project.stored("dla1-int8-dense", "run")["build"]["route"] == route
    project.run(*BUILD)
    assert len(board.events("build")) == 6


@pytest.mark.parametrize("version", STACKS)
def test_each_generation_gets_each_precision_its_own_way(project, board, version):
    board.install(version)
    project.suite('[build]\nkeep_fp32 = "conv1"\nworkspace_mb = 64', ["fp32", "fp16", "bf16", "fp8"])
    session = project.run("-k", "build or accuracy and fp16")
    major = int(version.split(".")[0])
    assert session.only("skipped") == ["build[gpu-bf16-dense]"] * (major < 10) + ["build[gpu-fp8-dense]"]
    assert session.status == 0
    fp32, fp16, *bf16 = board.events("build")
    assert (fp32["flags"], fp32["workspace"]) == ([], 64 << 20)
    assert [(build["flags"], build["typed"]) for build in bf16] == [([], True)] * (major >= 10)
    weak = (["FP16", "OBEY_PRECISION_CONSTRAINTS"], ["conv1"], False)  # without TF32, as a convolution is kept
    assert (fp16["flags"], fp16["keep"], fp16["typed"]) == (weak if major < 11 else ([], [], True))


@pytest.mark.parametrize("version", ["8.4.1.5", "10.3.0"])
def test_one_dynamic_engine_serves_every_shape_and_int64_inputs(project, board, version):
    board.install(version)
    text = "[inputs.ids]\nrange = [0, 49]\n[build]\nprofile.seq = [1, 4, 16]"
    project.suite(text, model=models.tokens(), matrix="dims.seq = [4, 6]")
    assert set(project.run(*CHECKS).outcomes.values()) == {"passed"}
    (build,) = board.events("build")
    assert build["profile"]["ids"] == [[1, 1], [1, 4], [1, 16]]


@pytest.mark.parametrize("version", ["8.5.2.2", "10.3.0"])
def test_outputs_whose_shape_depends_on_the_data(project, board, version):
    """8.5 stops at "need profile" unless it is given one, though every input is static."""
    board.install(version)
    project.suite(precision="fp32", model=models.nms(), latency="cuda_graph = true")
    session = project.run("--jetson-out=run")
    assert session["accuracy[gpu-fp32-dense]"] == "passed"
    assert project.stored("gpu-fp32-dense", "run")["timing"]["method"]["CUDA graph"] == "off"


def test_what_a_module_cannot_do_is_skipped_with_the_reason(project, monkeypatch, tmp_path):
    for module, runs in (("orin-nano-8gb", []), ("thor-t5000", ["build[gpu-fp8-dense]"])):
        for name, value in Board(tmp_path / module, module).environment.items():
            monkeypatch.setenv(name, value)
        project.suite(precision="fp8", matrix='target = ["gpu", "dla0"]')
        session = project.run(*BUILD)
        assert session.only("passed") == runs
        assert session.says("build[dla0-fp8-dense]", f"{module} has no DLA")


def test_dla_that_vanishes_fails_unless_the_suite_skips_it(project, board):
    project.suite(matrix='target = "dla0"')
    project.run("--jetson-update")
    board.install("10.16.2.10")
    board.simulate(dla_cores=0)
    session = project.run()
    assert session.says("build[dla0-fp16-dense]", "has a baseline, but can no longer run", "offers 0 DLA cores")
    assert session.only("failed") == ["build[dla0-fp16-dense]"]
    assert "JetPack 7.2 and 7.2.1 have no DLA" in project.cli("doctor")[1]
    project.suite('[[override]]\nwhen = { tensorrt = ">10.7, <11" }\nskip = "no DLA"', matrix='target = "dla0"')
    assert project.run().status == 0


@pytest.mark.parametrize(
    ("settings", "message", "cure"),
    [
        (
            {"import_error": "libnvdla_compiler.so: cannot open shared object file"},
            "libnvdla_compiler.so",
            "nvidia-l4t-dla-compiler",
        ),
        ({"no_cudart": True}, "CUDA does not load: libcudart.so", "apt install"),
        ({"cuda_errors": {"cudaGetDeviceCount": 100}}, "no CUDA-capable device", "usermod"),
    ],
    ids=["tensorrt", "cudart", "gpu"],
)
def test_a_jetson_whose_stack_does_not_load_is_an_error_never_a_replay(project, board, settings, message, cure):
    board.simulate(**settings)
    project.suite()
    session = project.run("--device=orin")
    assert (session.status, len(session.only("error"))) == (1, 3)
    assert session.says("build[gpu-fp16-dense]", message)
    status, output = project.cli("doctor")
    assert status == 1 and message in output and cure in output


def test_a_board_without_numpy_is_told_how_to_install_it(project, board):
    # -S leaves out the installed packages, and the simulator is still on PYTHONPATH.
    bare = project.write("bare/python3", f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    project.suite()
    session = project.run(*BUILD, "--device=orin", f"--jetson-python={bare}")
    assert session.status == 1, session.output
    assert session.says("build[gpu-fp16-dense]", "numpy does not load", "sudo apt install python3-numpy")


def test_the_system_pythons_tensorrt_is_found_from_a_virtual_environment(project, board, monkeypatch):
    system = project.write("system/python3", f'#!/bin/sh\nPYTHONPATH="{SIMULATOR}" exec "{sys.executable}" "$@"\n')
    system.chmod(0o755)
    monkeypatch.delenv("PYTHONPATH")
    project.suite()
    assert project.run(*BUILD, f"--jetson-python={sys.executable}").says(
        "build[gpu-fp16-dense]", "No module named 'tensorrt'"
    )
    monkeypatch.setenv("PATH", f"{system.parent}{os.pathsep}{os.environ['PATH']}")
    assert project.run(*BUILD)["build[gpu-fp16-dense]"] == "passed"


def test_another_jetson_than_the_one_named_is_a_usage_error(project, board):
    project.suite()
    session = project.run("--device=orin-nano")
    assert session.status == 4 and "this is a Jetson agx-orin-64gb" in session.output


def test_in_a_container_the_family_comes_from_cuda_and_the_module_from_the_user(project, board):
    shutil.rmtree(board.root / "sys/firmware")
    project.suite()
    assert "device orin, live" in project.run("--co").output
    assert "device orin-nx-16gb, live" in project.run("--co", "--device=orin-nx-16gb").output
    assert project.run("--co", "--device=xavier-nx").status == 4


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("fail", "the build failed"),
        ("SIGSEGV", "killed by SIGSEGV"),
        ("SIGKILL", "out of memory"),
        ("hang", "timed out after 12 s"),
    ],
)
def test_a_builder_that_dies_fails_one_variant_and_the_session_goes_on(project, board, fault, message):
    board.simulate(builder=fault, builder_needs=["FP16"])
    project.suite(
        '[[override]]\nwhen.precision = "fp16"\nbuild.timeout_s = 12' if fault == "hang" else "", ["fp16", "fp32"]
    )
    session = project.run("-k", "accuracy or latency and fp16", "--jetson-out=run")
    assert list(session.outcomes.values()) == ["failed", "skipped", "passed"]
    assert session.says(
        "accuracy[gpu-fp16-dense]", message, "Could not find any implementation", "run/logs/net.gpu-fp16-dense.log"
    )
    assert ("jetson: building net gpu-fp16-dense (" in session.output) or fault != "hang"
    assert project.run("--jetson-replay=run", *BUILD).only("failed") == ["build[gpu-fp16-dense]"]


def test_a_cuda_error_is_never_passed_over(project, board):
    board.simulate(cuda_errors={"cudaMemcpyAsync": 2})
    project.suite()
    assert project.run("-k", "accuracy").says(
        "accuracy[gpu-fp16-dense]", "cudaMemcpyAsync failed with CUDA error 2: out of memory"
    )


@pytest.mark.parametrize(
    ("settings", "limits", "phrases"),
    [
        ({"not_on_dla": ["Conv", "Relu", "Gemm"]}, "", ["no compute runs on DLA"]),
        (
            {"not_on_dla": ["Relu"]},
            "max_gpu_layers = 1",
            ["2 compute layers on the GPU", "2 x DLA cores do not support Relu (relu0)"],
        ),
        ({"not_on_dla": ["Relu"]}, "max_dla_subgraphs = 1", ["3 DLA subgraphs (max_dla_subgraphs 1)"]),
        ({"always_core_0": True}, "", ["DLA core 1 was asked for, but core 0 woke"]),
    ],
    ids=["none", "layers", "subgraphs", "core"],
)
def test_an_engine_that_is_not_on_dla_as_asked(project, board, settings, limits, phrases):
    board.simulate(**settings)
    project.suite(f"[build]\n{limits}", matrix='target = "dla1"')
    for _ in ("built", "from the cache"):
        session = project.run(*BUILD)
        assert session.status == 1 and session.says("build[dla1-fp16-dense]", *phrases)


@pytest.mark.parametrize(
    ("version", "settings", "outcome", "message"),
    [
        ("8.5.2.2", {}, "passed", "3 pruned, 3 eligible, 2 chosen"),
        ("10.3.0", {}, "passed", "3 pruned, 3 eligible, 2 chosen"),
        ("10.3.0", {"silent_on_sparsity": True}, "passed", "unknown eligible, 2 chosen"),
        ("10.3.0", {"dense_is_faster": True}, "failed", "3 pruned, 3 eligible, 0 chosen"),
        ("10.3.0", {"dense_is_faster": True, "silent_on_sparsity": True}, "unchecked", "sparse kernels is unknown"),
    ],
)
def test_pruned_eligible_and_chosen_are_kept_apart(project, board, version, settings, outcome, message):
    board.install(version)
    board.simulate(**settings)
    project.suite("[build]\nmin_sparse_layers = 1", model=models.wide_net(), matrix='sparsity = "sparse"')
    session = project.run(*BUILD)
    assert session["build[gpu-fp16-sparse]"] == outcome
    assert session.says("build[gpu-fp16-sparse]", message)


def test_the_users_qdq_model_goes_to_the_gpu_and_dla_is_calibrated_before_11(project, board):
    model = models.conv_net()
    quantise.quantise(model, "int8", {"x": 1, "relu0": 2, "flat": 2}, ())
    project.model(model, "qat.onnx")
    keep = '[build]\nkeep_fp32 = "logits*"'  # it fits that node's Q/DQ too
    project.suite(
        keep, precision="int8", matrix='target = ["gpu", "dla0"]', head='path = "net.onnx"\nint8_path = "qat.onnx"'
    )
    for version, routes in (("10.3.0", ["Q/DQ model", "calibrator"]), ("11.4.1.3", ["Q/DQ model"] * 2)):
        board.install(version)
        assert set(project.run(*CHECKS, "--jetson-out=run").outcomes.values()) == {"passed"}
        assert [project.stored(f"{t}-int8-dense", "run")["build"]["route"] for t in ("gpu", "dla0")] == routes


def test_on_dla_keep_fp32_names_nodes_of_the_model_that_is_built_and_not_of_the_qdq_one(project, board):
    model = models.conv_net()
    quantise.quantise(model, "int8", {"x": 1, "relu0": 2, "flat": 2}, ())
    for node in model.graph.node:
        node.name = f"qat/{node.name}"
    project.model(model, "qat.onnx")
    head = 'path = "net.onnx"\nint8_path = "qat.onnx"'
    project.suite('[build]\nkeep_fp32 = "logits"', "int8", matrix='target = "dla0"', head=head)
    assert project.run(*BUILD).status == 0
    (build,) = board.events("build")
    assert build["keep"] == ["logits"] and "TF32" not in build["flags"]


def test_the_users_calibration_cache_is_used_or_refused(project, board, tmp_path):
    test = "accuracy[gpu-int8-dense]"
    project.suite('[build]\ncalibrator = "minmax"', "int8")
    project.run(*BUILD)
    (made,) = tmp_path.glob("cache/engines/*/calibration.cache")
    cache = project.write("suites/net.cache", made.read_text())
    project.edit('calibrator = "minmax"', 'calibration_cache = "net.cache"')
    assert project.run("-k", "accuracy")[test] == "passed"
    assert len(board.events("calibration")) == 1
    cache.write_text(made.read_text().replace("relu0", "other"))
    assert project.run("-k", "accuracy").says(test, "another model's", "no tensor 'other'")
    cache.write_text(made.read_text().replace("MinMax", "Legacy"))
    assert project.run("-k", "accuracy").says(test, "TensorRT cannot use build.calibration_cache")
    board.install("11.4.1.3")
    assert project.run("-k", "accuracy").says(test, "this TensorRT has no calibrators")


def test_the_users_own_engine_with_an_ultralytics_header(project, board, tmp_path):
    project.suite(model=models.wide_net())
    project.run(*BUILD)
    (plan,) = tmp_path.glob("cache/engines/*/engine.plan")
    header = json.dumps({"stride": 32}).encode()
    for precision in ("fp16", "fp32"):
        (project.root / f"suites/gpu-{precision}-dense.engine").write_bytes(
            len(header).to_bytes(4, "little") + header + plan.read_bytes()
        )
    project.suite('[build]\nengine = "{variant}.engine"', ["fp16", "fp32"])
    session = project.run("-k", "fp16 and accuracy or build")
    assert session.only("failed") == ["build[gpu-fp32-dense]"] and len(board.events("build")) == 1
    board.install("10.16.2.10")
    assert project.run(*BUILD).says("build[gpu-fp16-dense]", "not compatible with this version")


def test_a_plugin_that_does_not_load_and_a_node_that_needs_one(project, board):
    model = models.parse("net (float[1, 8] x) => (float[1, 8] y) { y = custom.Decode(x) }")
    project.write("suites/libdecode.so", "not a library")
    project.suite(model=model)
    assert project.run(*BUILD).says("build[gpu-fp16-dense]", "cannot parse the model", "operator: Decode")
    project.suite(head='path = "net.onnx"\nplugins = "libdecode.so"')
    assert project.run(*BUILD).says("build[gpu-fp16-dense]", "the plugin does not load", "libdecode.so")


def test_the_engine_cache_follows_mode_and_options_and_keeps_to_its_limit(project, board, tmp_path):
    project.suite()
    for change in (
        lambda: None,
        lambda: board.set_mode("MODE_15W"),
        lambda: project.suite("[build]\nworkspace_mb = 1"),
    ):
        change()
        assert "1 build" in project.run(*BUILD).output
    assert len(list(tmp_path.glob("cache/engines/*"))) == 3
    assert "1 build" in project.run(*BUILD, "--jetson-rebuild", "-o", "jetson_cache_gb=0").output
    assert len(list(tmp_path.glob("cache/engines/*"))) == 1
    assert not board.events("build")[-1]["timing_cache"]


def test_an_xfail_of_accuracy_does_not_excuse_a_crash(project, board):
    project.suite('[[override]]\nxfail.accuracy = "it is known to lose digits"')
    board.simulate(gpu_outputs=0.5)
    assert project.run("-k", "accuracy").only("xfailed") == ["accuracy[gpu-fp16-dense]"]
    for fault in ({"cuda_errors": {"cudaMemcpyAsync": 2}}, {"builder": "SIGSEGV"}):
        board.simulate(**fault)
        assert project.run("-k", "accuracy", "--jetson-rebuild").only("failed") == ["accuracy[gpu-fp16-dense]"]
