"""What a machine without TensorRT can tell of real engines, and what it says that it cannot."""

import os

import models
import pytest

NORM = models.parse("net (float[1, 16] x) => (float[1, 16] y) { y = LayerNormalization(x, g) }", 17, g=[1.0] * 16)
INT8 = "accuracy[cpu-int8-dense]"


@pytest.fixture
def on_jetpack_5(project, board):
    """The suite was recorded there, and its model has since gained an operator of TensorRT 8.6."""
    board.install("8.5.2.2")
    project.suite(model=models.relu())
    assert project.run("--jetson-update").status == 0
    project.model(NORM)


def test_model_names_an_operator_that_a_recorded_board_lacks(project, board, on_jetpack_5):
    board.install("10.3.0")
    assert project.run("-k", "model")["model"] == "passed"  # the board's own builder decides
    board.unplug()
    for device in ("cpu", "orin"):
        session = project.run("-k", "model", f"--device={device}")
        assert session["model"] == "failed"
        assert session.says("model", "agx-orin-64gb is recorded with TensorRT 8.5.2.2", "LayerNorm", "at opset 16")


def test_a_board_that_does_not_build_the_model_is_not_held_against_it(project, board, on_jetpack_5):
    board.unplug()
    project.suite('[[override]]\nwhen.tensorrt = "<8.6"\nskip = "too old"')
    assert project.run("-k", "model")["model"] == "passed"
    project.suite(head='path = "net.onnx"\nplugins = ["norm.so"]')
    assert project.run("-k", "model")["model"] == "passed"
    project.model(NORM, "cpu.onnx")
    project.suite(head='path = "{device}.onnx"')
    assert project.run("-k", "model")["model"] == "passed"


@pytest.mark.parametrize(
    ("target", "keys", "note"),
    [
        ("gpu", "", 'build.int8_route = "qdq"'),
        ("gpu", '[build]\nint8_route = "qdq"', None),
        ("gpu", '[[override]]\nwhen.target = "gpu"\nbuild.int8_route = "qdq"', None),
        ("dla0", "", "int8 on DLA"),
    ],
)
def test_an_emulation_says_when_it_predicts_little(project, target, keys, note):
    project.suite(keys, "int8", matrix=f'target = "{target}"')
    session = project.run("-k", "accuracy")
    assert session[INT8] == "passed" and ("predicts little" in session.output) == bool(note)
    assert not note or note in session.output


def test_the_examples_replay_their_real_engines(project):
    project.copy_examples()
    suites = ["suites/digits.toml", "suites/detector.toml"]
    session = project.run(*suites, "--device=cuda", "--jetson-mode=replay", "--jetson-strict")
    assert session.status == 0 and "19 replayed" in session.output
    for variant in ("fp32-dense", "fp16-sparse", "int8-dense", "int8-sparse"):
        assert session[f"accuracy[gpu-{variant}]"] == "passed"
    assert session.says("build[gpu-int8-sparse]", "4 int8") and session.says("build[gpu-fp16-sparse]", "4 fp16")


def test_a_replay_of_several_boards_holds_the_model_against_each(project, board, on_jetpack_5):
    project.model(models.relu())
    board.install("10.3.0")
    assert project.run("--jetson-update", "--jetson-label=a").status == 0
    os.rename("baselines/agx-orin-64gb", "baselines/orin-nx-16gb")
    board.unplug()
    project.model(NORM)
    assert project.run("-k", "model", "--device=orin").says("model", "orin-nx-16gb is recorded with TensorRT 8.5")
