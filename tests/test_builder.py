"""A TensorRT that does not oblige: flags that only permit, DLA that idles, and what each generation refuses."""

import json

import models
import numpy as np
import onnx
import pytest
from boards import Board

from conftest import REPOSITORY
from pytest_jetson.model import quantise

BUILD = ("-k", "build")
INT8 = "build[gpu-int8-dense]"


def converted_graph(project, tmp_path, variant):
    key = project.stored(variant, "run")["graph"]
    return onnx.load(str(tmp_path / "cache/models" / key / "model.onnx")).graph


def quantised_nodes(graph):
    sources = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    return {node.name for node in graph.node if sources.intersection(node.input) and node.op_type != "Cast"}


def test_a_small_engine_that_stays_fp32_passes_with_a_note_unless_the_suite_demands_more(project, board):
    project.suite(precision=["fp16", "int8"])
    session = project.run(*BUILD, "--jetson-strict")
    assert (
        session.status == 0 and "note: the engine has 0 int8 layers: TensorRT up to 10 only permits" in session.output
    )
    project.suite("[build]\nmin_precision_layers = 1", "int8")
    assert project.run(*BUILD).says(INT8, "the engine has 0 int8 layers (min_precision_layers 1)")


def test_an_engine_that_loses_its_baselines_precision_fails_until_it_is_accepted(project, board):
    project.suite(precision="int8", model=models.wide_net())
    assert project.run("--jetson-update").status == 0
    board.simulate(no_int8_kernels=True)
    session = project.run(*BUILD, "--jetson-rebuild", "--jetson-out=run")
    assert session.only("failed") == [INT8] and session.says(INT8, "0 int8 layers, and its baseline had 2")
    assert project.run(*BUILD, "--jetson-replay=run").only("failed") == [INT8]
    assert project.run("--jetson-update").status == 0
    assert project.run(*BUILD).status == 0


def test_an_opaque_myelin_block_is_noted(project, board):
    board.install("8.5.2.2")
    project.suite(precision="int8", model=models.matmuls(2))
    session = project.run(*BUILD)
    assert session[INT8] == "passed" and "some do not show their precision" in session.output


def test_bf16_is_built_from_the_converted_graph_wherever_strong_typing_exists(project, board):
    project.suite(precision="bf16")
    assert project.run(*BUILD, "--jetson-out=run").status == 0
    stored = project.stored("gpu-bf16-dense", "run")
    assert stored["build"]["product_precisions"] == {"bf16": 3}
    assert stored["trtexec"] == ["--onnx=model.onnx", "--stronglyTyped"]


@pytest.mark.parametrize(("kind", "dtype"), [("uint8", "u1"), ("float16", "f2")])
def test_a_calibrator_is_given_float32(project, board, kind, dtype):
    text = f"net ({kind}[N, 8] x) => (float[N, 8] y) {{ wide = Cast <to = 1> (x) y = MatMul(wide, w) }}"
    project.data("x.npy", np.full((2, 8), 200, dtype))
    project.suite('[inputs.x]\ndata = "x.npy"', "int8", models.parse(text, w=models.normal(8, 8)))
    assert project.run(*BUILD).status == 0
    assert board.events("calibration")[0]["peak"] == 200


def test_for_dla_every_tensor_gets_a_scale(project, board, tmp_path):
    board.install("11.4.1.3")
    project.suite(precision="int8", matrix='target = ["gpu", "dla0"]')
    assert project.run("-k", "build or accuracy", "--jetson-out=run").status == 0
    on_gpu, on_dla = (quantised_nodes(converted_graph(project, tmp_path, f"{t}-int8-dense")) for t in ("gpu", "dla0"))
    assert on_gpu == {"conv0", "conv1", "logits"} and on_dla == {*on_gpu, "relu0", "relu1", "flat"}


def test_for_dla_a_tail_that_joins_boxes_and_scores_stays_float():
    model = models.parse(
        """net (float[1, 4, 2, 2] x) => (float[1, 32] y) {
            head = Conv(x, w) scores = Sigmoid(head) boxes = Mul(scores, side)
            joined = Concat <axis = 1> (boxes, scores) y = Flatten(joined)
        }""",
        w=models.normal(4, 4, 1, 1),
        side=640.0,
    )
    batch = {"x": np.ones((1, 4, 2, 2), "f4")}
    assert set(quantise.calibrate(model, lambda: iter([batch]), "minmax", for_dla=True)) == {"x", "head"}


def test_fp8_leaves_out_the_layers_that_have_no_fp8_kernels(project, tmp_path):
    model = models.parse(
        """net (float[1, 3, 16, 16] x) => (float[1, 32, 9, 9] y) {
            few = Conv(x, w0)
            usual = Conv(few, w1)
            large = Conv(usual, w2)
            y = ConvTranspose(large, w3)
        }""",
        w0=models.normal(32, 3, 1, 1),
        w1=models.normal(32, 32, 3, 3),
        w2=models.normal(32, 32, 7, 7),
        w3=models.normal(32, 32, 2, 2),
    )
    project.suite(precision="fp8", model=model)
    assert project.run(*BUILD, "--jetson-out=run").status == 0
    assert project.stored("cpu-fp8-dense", "run")["build"]["precisions"] == {"fp8": 1, "fp16": 3}
    project.suite('[build]\nkeep_fp32 = "usual"', "fp8")
    assert "no layer of this model is of a kind and size that has fp8" in project.run(*BUILD).output


def test_keep_fp32_reaches_the_unnamed_layers_of_a_node_and_trtexec_gets_only_options_that_it_has(project, board):
    model = models.parse("net (float[1, 8] x) => (float[1, 1] y) { r = Relu(x) y = ReduceL2 <axes = [1]> (r) }")
    project.suite('[build]\nkeep_fp32 = "y"', model=model, matrix='target = "dla0"')
    for version, has_option in (("8.5.2.2", False), ("8.6.2.3", True)):
        board.install(version)
        project.run(*BUILD, "--jetson-out=run")
        assert board.events("build")[-1]["keep"] == ["y"]
        assert ("--layerDeviceTypes=y:GPU" in project.stored("dla0-fp16-dense", "run")["trtexec"]) == has_option


def test_tf32_is_off_only_where_a_product_is_kept_in_fp32(project, board):
    overrides = '[[override]]\nwhen.batch = 1\nbuild.keep_fp32 = "relu1"\n'
    overrides += '[[override]]\nwhen.batch = 2\nbuild.keep_fp32 = "conv1"\n'
    project.suite(overrides, ["tf32", "fp16"], matrix="batch = [1, 2]")
    session = project.run(*BUILD, "--jetson-out=run")
    assert session.status == 0
    for precision in ("tf32", "fp16"):
        for name, uses_tf32 in ((f"gpu-{precision}-dense", True), (f"gpu-{precision}-dense-b2", False)):
            stored = project.stored(name, "run")
            tactics = {layer["name"]: layer["tactic"] for layer in stored["layers"]}
            assert ("tf32" in tactics["conv1"]) == uses_tf32
            assert ("--noTF32" in stored["trtexec"]) != uses_tf32
    assert "no layer uses it" in " ".join(project.stored("gpu-tf32-dense-b2", "run")["notes"])
    assert not any(build["timing_cache"] for build in board.events("build"))


def test_the_simulated_8_5_fuses_names_and_warns_as_the_real_one(project, board, corpus):
    def as_built(measurement):
        layers = [layer for layer in measurement["layers"] if not layer["name"].startswith("Reformatting")]
        # Which kind of kernel a convolution gets depends on the GPU.
        kinds = [layer["kind"].replace("FusedConvAct", "Cask") for layer in layers]
        uses_tf32 = any("tf32" in layer["tactic"] for layer in layers)
        return [layer["name"] for layer in layers], kinds, uses_tf32, measurement["build"].get("warnings")

    board.install("8.5.2.2")
    project.suite(precision=["fp32", "fp16"], model=onnx.load(str(REPOSITORY / "suites/digits/digits.onnx")))
    assert project.run(*BUILD, "--jetson-out=run").status == 0
    for variant in ("gpu-fp32-dense", "gpu-fp16-dense"):
        (real,) = corpus.glob(f"real-engines/digits/runs/again/cuda/*/net/{variant}.json")
        assert as_built(project.stored(variant, "run")) == as_built(json.loads(real.read_text()))


def test_the_errors_that_8_5_logs_about_a_warm_timing_cache_fail_no_build(project, board):
    board.install("8.5.2.2")
    project.suite(matrix="batch = [1, 2]")
    assert len(project.run(*BUILD, "--jetson-strict", "--jetson-out=run").only("passed")) == 2
    logs = [(project.root / f"run/logs/net.gpu-fp16-dense{batch}.log").read_text() for batch in ("", "-b2")]
    assert ["[E] [TRT] 4: The timing cache will not be used!" in log for log in logs] == [False, True]


def test_8_5_cannot_build_a_convolution_inside_a_branch(project, board):
    board.install("8.5.2.2")
    project.suite('[inputs.x]\nshape = ["batch", 4, 8, 8]', "fp32", models.awkward())
    session = project.run(*BUILD)
    assert session.status == 1
    assert session.says("build[gpu-fp32-dense]", "Could not find any implementation for node {ForeignNode[")


def test_an_operator_that_this_generation_lacks_is_named(project, board):
    text = "net (float[1, 8] x) => (float[1, 8] y) { y = LayerNormalization(x, gain) }"
    project.suite(model=models.parse(text, opset=17, gain=np.ones(8)))
    assert project.run(*BUILD).status == 0
    board.install("8.5.2.2")
    assert project.run(*BUILD).says("build[gpu-fp16-dense]", 'operator LayerNormalization, which makes "y"')


def test_the_known_assertion_in_calibration_gets_a_hint(project, board):
    board.simulate(builder="checkLinks")
    project.suite(precision=["fp16", "int8"])
    session = project.run(*BUILD)
    assert session.says(INT8, "checkLinks::218", "model.int8_path") and session.output.count("TensorRT#4797") > 0
    assert "int8_path" not in session.messages["build[gpu-fp16-dense]"]


def test_a_timing_cache_serves_only_builds_with_the_same_flags(project, board):
    project.suite(precision=["fp32", "fp16"], matrix="batch = [1, 2]")
    project.run(*BUILD)
    assert [build["timing_cache"] for build in board.events("build")] == [False, True, False, True]


def test_a_cuda_runtime_that_is_newer_than_the_driver_is_passed_over(project, board):
    board.simulate(newer_than_the_driver=["libcudart.so", "libcudart.so.13", "libcudart.so.12"])
    project.suite()
    assert project.run(*BUILD).only("passed") == ["build[gpu-fp16-dense]"]


def test_max_gpu_layers_means_the_same_before_and_after_myelin_lists_its_kernels(project, board):
    model = models.parse(
        """net (float[1, 8, 4, 4] x) => (float[1, 8, 4, 4] y) {
            conv = Conv(x, w)
            mean = ReduceMean <axes = [1]> (conv)
            centred = Sub(conv, mean)
            y = Erf(centred)
        }""",
        w=models.normal(8, 8, 1, 1),
    )
    board.simulate(not_on_dla=["ReduceMean", "Sub", "Erf"])
    project.suite("[build]\nmax_gpu_layers = 0", model=model, matrix='target = "dla0"')
    for version in ("8.5.2.2", "10.3.0"):
        board.install(version)
        assert project.run(*BUILD).says("build[dla0-fp16-dense]", "1 compute layers on the GPU")


@pytest.mark.parametrize("version", ["8.5.2.2", "10.3.0", "11.4.1.3"])
def test_the_closing_table_shows_dlas_share_and_no_product_there_fails(project, board, version):
    board.install(version)
    project.suite(matrix='target = "dla0"')
    for not_on_dla, status, figure in (([], 0, "100%"), (["Gemm"], 0, "92%"), (["Conv", "Gemm"], 1, "0%")):
        board.simulate(not_on_dla=not_on_dla)
        session = project.run(*BUILD, "--jetson-rebuild")
        assert session.status == status and f" MB, {figure} on DLA" in session.output
    assert session.says("build[dla0-fp16-dense]", "no convolution or product runs on DLA: all 3 fell back")


def test_a_model_without_products_can_still_be_on_dla(project, board):
    project.suite(model=models.identity([8]), matrix='target = "dla0"')
    session = project.run(*BUILD, "--jetson-strict")
    assert session.status == 0 and "100% on DLA" in session.output


def test_int8_on_dla_is_demanded_even_where_flags_only_permit_it(project, board):
    board.simulate(no_int8_kernels=True)
    project.suite(precision="int8", matrix='target = "dla0"')
    assert project.run(*BUILD).says("build[dla0-int8-dense]", "0 int8 layers on DLA")


def test_an_older_recording_is_judged_by_its_dla_layers_too(project, board):
    def as_released(measurement):
        for key in ("product_precisions", "products", "dla_products", "dla_share", "dla_precision_shares"):
            del measurement["build"][key]
        measurement["build"]["precisions"] = {"fp16": 1, "int8": 1}
        measurement["layers"] = [
            {"name": "{ForeignNode[conv0...relu1]}", "kind": "DLA", "device": "dla", "precision": "fp16"},
            {"name": "logits", "kind": "CaskConvolution", "device": "gpu", "precision": "int8"},
        ]

    project.suite(precision="int8", matrix='target = "dla0"')
    project.run(*BUILD, "--jetson-out=run")
    project.rewrite("dla0-int8-dense", as_released, "run")
    assert project.run(*BUILD, "--jetson-replay=run").says("build[dla0-int8-dense]", "0 int8 layers on DLA")


def test_dla_that_is_not_offered_is_never_green_even_without_a_baseline(project, board):
    board.simulate(dla_cores=0)
    project.suite(matrix='target = "dla0"')
    session = project.run()
    assert len(session.only("unchecked")) == 3
    assert session.says("build[dla0-fp16-dense]", "offers 0 DLA cores, though agx-orin-64gb has 2")
    assert project.run(*BUILD, "--jetson-strict").status == 1
    (board.root / "sys/firmware/devicetree/base/compatible").unlink()  # as in a container
    assert project.run(*BUILD).says("build[dla0-fp16-dense]", "unchecked", "name it with --device")
    assert project.run(*BUILD, "--device=orin-nano-8gb", "--jetson-strict").only("skipped")


def test_the_simulated_builder_ignores_the_bf16_flag_for_convolutions(project, tmp_path):
    """No route of ours sets that flag, so only this test shows what going back to it would meet."""
    model = models.wide_net()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    project.model(model)
    script = project.write(
        "bf16.py",
        """
        import tensorrt as trt
        class Quiet(trt.ILogger):
            def log(self, severity, msg):
                pass
        logger = Quiet()
        builder = trt.Builder(logger)
        network, config = builder.create_network(), builder.create_builder_config()
        trt.OnnxParser(network, logger).parse_from_file("suites/net.onnx")
        config.set_flag(trt.BuilderFlag.BF16)
        print(bytes(builder.build_serialized_network(network, config)).decode())
        """,
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in Board(tmp_path / "board").environment.items():
            patch.setenv(name, value)
        plan = json.loads(project.pytester.runpython(script).outlines[-1])
    assert {layer["kind"] for layer in plan["layers"]} == {"Float"}
