"""`init --trtexec`: every option is carried over or named."""

import re

import models
import numpy as np
import pytest

from pytest_jetson.suite.load import load


def initialised(project, *commands):
    status, output = project.cli("init", *(f"--trtexec={command}" for command in commands))
    assert status == 0 and "problem" not in output, output
    return load(project.root / "suites/net.toml"), re.findall(r"(?m)^  (--\w+)", output)


@pytest.mark.parametrize(
    ("options", "variant", "build"),
    [
        ("", "gpu-tf32-dense", {}),
        ("--noTF32 --workspace=512", "gpu-fp32-dense", {"workspace_mb": 512}),
        (
            "--best --memPoolSize=workspace:2G --calib=a/b.cache",
            "gpu-int8-dense",
            {"workspace_mb": 2048, "calibration_cache": "../a/b.cache"},
        ),
        ("--useDLACore=1", "dla1-fp16-dense", {"max_gpu_layers": 0}),
        ("--useDLACore=0 --allowGPUFallback --int8 --fp16", "dla0-int8-dense", {"max_gpu_layers": None}),
        ("--fp16 --sparsity=force --builderOptimizationLevel=5", "gpu-fp16-sparse", {"optimization_level": 5}),
        ("--fp16 --inputIOFormats=fp16:chw --outputIOFormats=fp16:chw", "gpu-fp16-dense", {"io": "fp16"}),
        (
            "--best --precisionConstraints=obey --layerPrecisions=/a/B:fp32,c*:fp16 --layerOutputTypes=/a/B:fp32",
            "gpu-int8-dense",
            {"keep_fp32": ("/a/B",), "keep_fp16": ("c*",)},
        ),
        (
            "--fp16 --precisionConstraints=obey --layerPrecisions=\"'a:0':fp32\"",
            "gpu-fp16-dense",
            {"keep_fp32": ("a:0",)},
        ),
        (
            "--fp16 --minShapes=\"'x:0':1x3x32x64\" --optShapes=x:0:4x3x64x64 --maxShapes=x:0:8x3x96x64",
            "gpu-fp16-dense-b4-h64",
            {"profile": {"batch": (1, 4, 8), "h": (32, 64, 96)}},
        ),
    ],
)
def test_options_become_keys(project, options, variant, build):
    suite, left = initialised(
        project, f"sudo /usr/src/tensorrt/bin/trtexec \\\n --onnx=net.onnx {options} 2>&1 | tee log"
    )
    assert ([each.id for each in suite.variants], left) == ([variant], [])
    assert {key: getattr(suite.document.build, key) for key in build} == build


@pytest.mark.parametrize(
    "option",
    [
        "--tacticSources=-CUDNN",
        "--saveEngine=a",
        "--streams=2",
        "--neverHeardOf",
        "--inputIOFormats=fp16:chw",
        "--layerPrecisions=a:fp32",
        "--memPoolSize=workspace:64,dlaSRAM:1",
        "--noTF32",
        "--calib=c",
        "--sparsity=enable",
        "--workspace=8 --memPoolSize=workspace:64",
        "--useDLACore=0 --useDLACore=1",
        "--profile=0 --optShapes=x:1x3 --profile=1 --optShapes=x:2x3",
    ],
)
def test_what_is_not_carried_over_is_named(project, option):
    assert initialised(project, f"trtexec --onnx=net.onnx --fp16 {option}")[1] == [option.split("=")[0]]


@pytest.mark.parametrize("wrapper", ['bash -c "{}"', "sudo sh -ec 'ulimit -c 0; /opt/{} > log' | tee out"])
def test_a_command_is_found_in_a_shells_script(project, wrapper):
    suite, left = initialised(project, wrapper.format("trtexec --onnx=net.onnx --fp16"))
    assert ([variant.id for variant in suite.variants], left) == (["gpu-fp16-dense"], [])


BODIES = {
    "float": "y = Conv(x, w)",
    "int8": "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Conv(d, w)",
    "int8 weights": "q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z) y = Conv(x, d)",
}


@pytest.mark.parametrize(
    ("model", "options", "precision", "named"),
    [
        ("float", "--fp8", "tf32", ["--fp8"]),
        ("float", "--fp8 --fp16", "fp16", ["--fp8"]),
        ("float", "--fp8 --noTF32", "fp32", ["--fp8"]),
        ("float", "--stronglyTyped --fp16", "tf32", ["--fp16"]),
        ("float", "--bf16", "bf16", ["--bf16"]),
        ("float", "--fp16 --bf16", "bf16", ["--fp16", "--bf16"]),
        ("float", "--best", "int8", ["--int8 without --calib"]),
        ("int8", "--int8 --fp16", "int8", []),
        ("int8", "--fp16", "int8", ["the lack of --int8"]),
        ("int8", "--fp8 --fp16", "int8", ["--fp8", "the lack of --int8"]),
        ("int8", "--best --calib=c", "int8", ["--calib"]),
        ("int8 weights", "--int8 --fp16", "fp16", ["--int8"]),
        (None, "--fp8 --fp16", "fp8", ["--fp8"]),
    ],
)
def test_the_precision_is_the_one_that_trtexec_builds_from_this_model(project, model, options, precision, named):
    if model:
        text = f"net (float[1, 4, 8, 8] x) => (float[1, 4, 6, 6] y) {{ {BODIES[model]} }}"
        project.model(models.parse(text, w=models.normal(4, 4, 3, 3), s=0.1, z=np.int8(0)), "../net.onnx")
    output = project.cli("init", f"--trtexec=trtexec --onnx=net.onnx {options}")[1]
    assert [variant.precision for variant in load(project.root / "suites/net.toml").variants] == [precision]
    assert re.findall(r"(?m)^  ((?:--|the ).*?):", output) == named


def test_every_commands_plugins_are_loaded_and_an_engines_precision_is_called_a_guess(project):
    suite, _ = initialised(project, "--onnx=net.onnx --plugins=a.so", "--onnx=net.onnx --fp16 --plugins=b.so")
    assert suite.document.model.plugins == ("../a.so", "../b.so")
    assert "tf32 is a guess" in project.cli("init", "--trtexec=trtexec --onnx=b.onnx --loadEngine=b.plan")[1]


@pytest.mark.parametrize("folder", ["$NEAR", "${FAR}", "${UNSET:-models}", "$(pwd)/models", "$PWD/models"])
def test_the_suite_finds_the_model_that_the_shell_would(project, monkeypatch, folder):
    (project.root / "models").mkdir()
    project.model(models.conv_net(), "../models/net.onnx")
    monkeypatch.setenv("NEAR", "models")
    monkeypatch.setenv("FAR", str(project.root / "models"))
    suite, _ = initialised(project, f"trtexec --onnx={folder}/net.onnx --fp16")
    assert suite.file(suite.document.model.path) == project.root / "models/net.onnx"


@pytest.mark.parametrize("order", [1, -1])
def test_a_command_that_times_a_saved_engine_is_one_with_its_build(project, order):
    commands = [
        "--onnx=net.onnx --fp16 --plugins=a.so --saveEngine=n.plan",
        f"--loadEngine={project.root}/n.plan --int8 --staticPlugins=b.so --useCudaGraph",
    ]
    suite, _ = initialised(project, *commands[::order])
    assert [variant.id for variant in suite.variants] == ["gpu-fp16-dense"]
    assert (suite.document.build.engine, suite.document.latency.cuda_graph) == (None, True)
    assert suite.document.model.plugins == ("../a.so", "../b.so")


def test_a_missing_file_and_each_size_that_is_lost_are_named(project):
    output = project.cli("init", "--trtexec=--onnx=n.onnx --best --calib=c --workspace=$WS --memPoolSize=dlaSRAM:1")[1]
    assert all(phrase in output for phrase in ("note: c is not here", "--workspace=$WS", "--memPoolSize=dlaSRAM:1"))


def test_several_commands_give_exactly_their_engines_and_the_suite_runs(project):
    project.model(models.conv_net(), "../net.onnx")
    suite, _ = initialised(
        project,
        "trtexec --onnx=net.onnx --fp16 --shapes=x:2x4x8x8 --useCudaGraph --workspace=64",
        "trtexec --onnx=net.onnx --int8 --fp16 --useDLACore=0 --allowGPUFallback --shapes=x:1x4x8x8 --workspace=64",
    )
    assert [variant.id for variant in suite.variants] == ["gpu-fp16-dense-b2", "dla0-int8-dense"]
    settings = [suite.settings(suite.overrides(variant, "", None, None)) for variant in suite.variants]
    assert [(each.latency.cuda_graph, each.build.workspace_mb) for each in settings] == [(True, 64), (False, 64)]
    assert project.run("-k", "model or accuracy", "--jetson-strict").status == 0


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (["trtexec --loadEngine=a.plan"], "name the ONNX model"),
        (["trtexec --onnx=a.onnx", "trtexec --onnx=b.onnx"], "run init for each"),
        (["trtexec --onnx=a.onnx", "trtexec --onnx=a.onnx --workspace=9"], "in different ways"),
        (["trtexec --onnx=a.onnx && trtexec --onnx=a.onnx --fp16"], "a --trtexec of its own"),
        (["trtexec --onnx a.onnx"], "--option=value"),
        (["trtexec --onnx='a.onnx"], "no closing quotation"),
        (["trtexec --onnx=a.onnx --shapes=x:1,3"], "write it as input:1x3x224x224"),
        (["trtexec --onnx=$(where)/a.onnx"], "only a shell can fill in"),
        (["trtexec"], "found no option"),
        (["docker run --rm -v /data:/w image trtexec --onnx=/w/a.onnx"], "as it is outside the container"),
        (["sudo docker exec box bash -c 'trtexec --onnx=/w/a.onnx'"], "as it is outside the container"),
        (["podman run --entrypoint trtexec image --onnx=a.onnx"], "as it is outside the container"),
        (["bash -c 'trtexec --onnx=a.onnx; trtexec --onnx=a.onnx --fp16'"], "a --trtexec of its own"),
    ],
)
def test_a_bad_command_writes_nothing(project, commands, message):
    status, output = project.cli("init", *(f"--trtexec={command}" for command in commands))
    assert status == 2 and message in output and not list((project.root / "suites").iterdir())
