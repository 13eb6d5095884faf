"""`init`: from a model to a suite that runs."""

import json

import jsonschema
import models
import numpy as np
import onnx
import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pytest_jetson.cli.draft import DraftInput, Tables, outputs_text, suite_text
from pytest_jetson.cli.ultralytics import Export, read_export

METADATA = {"stride": "32", "task": "detect", "imgsz": "[64, 96]", "names": "{0: 'cat', 1: \"dog's\\nbed\"}"}


@pytest.mark.parametrize("model", [models.tokens(), models.awkward()], ids=["tokens", "awkward"])
def test_init_writes_a_suite_that_runs_as_it_stands(project, model):
    project.model(model, "../mon modèle.onnx")
    status, output = project.cli("init", "mon modèle.onnx")
    assert status == 0 and "next: pytest 'suites/mon modèle.toml'" in output
    assert set(project.run("suites", "-k", "not latency").outcomes.values()) == {"passed"}
    suite, schema = (
        (project.root / "suites" / name).read_text(encoding="utf-8")
        for name in ("mon modèle.toml", "suite.schema.json")
    )
    jsonschema.validate(tomli.loads(suite), json.loads(schema))
    assert project.cli("init", "mon modèle.onnx")[0] == 2


def test_init_steers_a_detector_to_detections_and_names_a_bad_file(project):
    project.model(models.identity([84, 8400]))
    project.cli("init", "suites/net.onnx")
    assert 'outputs.y.detections = { format = "yolov8" }' in (project.root / "suites/net.toml").read_text()
    status, output = project.cli("init", "pytest.ini")
    assert status == 2 and "not a whole ONNX model" in output


@pytest.mark.parametrize(
    ("second", "message"), [(b"x1", "lists its input 'x1' twice"), (b"\xff\xfe", "an input or output is named")]
)
def test_a_model_whose_inputs_a_suite_cannot_name_is_refused(project, second, message):
    model = models.parse("net (float[1, 4] x1, float[1, 4] x2) => (float[1, 4] y) { y = Add(x1, x2) }")
    (project.root / "net.onnx").write_bytes(model.SerializeToString().replace(b"x2", second))
    status, output = project.cli("init", "net.onnx")
    assert status == 2 and message in output and not list((project.root / "suites").iterdir())


def test_a_path_that_is_not_utf_8_is_refused(project):
    status, output = project.cli("init", "--trtexec=--onnx=net.onnx --plugins=caf\udce9.so")
    assert status == 2 and "is not UTF-8" in output and not list((project.root / "suites").iterdir())


@given(st.text())
def test_any_name_gives_valid_toml(name):
    outputs = outputs_text({name: [1, 5, 8400], f"{name}2": [1, 5, 8400]}, Export(name, None, [name], False, False))
    text = suite_text(name, [name], [DraftInput(name, "float32", [1], (0, 1))], Tables(""), outputs)
    found = tomli.loads(text)
    assert found["model"] == {"path": name, "outputs": [name]} and list(found["inputs"]) == [name]


def ultralytics_export():
    """A head whose scores rise with a cell's brightness, with dynamic axes."""
    model = models.parse(
        """net (float[batch, 3, height, width] images) => (float[batch, 6, anchors] output0) {
            cells = Conv <strides = [32, 32]> (images, w, b)
            output0 = Reshape(cells, rows)
        }""",
        w=np.ones((6, 3, 32, 32)) * np.array([10, 10, 0, 0, 0.9, 0]).reshape(6, 1, 1, 1) / 3072,
        b=[30.0, 30, 20, 20, 0, 0],
        rows=np.array([0, 6, -1]),
    )
    onnx.helper.set_model_props(model, METADATA)
    return model


def test_an_ultralytics_export_needs_only_the_path_of_its_photos(project):
    project.model(ultralytics_export())
    status, output = project.cli("init", "suites/net.onnx")
    text = (project.root / "suites/net.toml").read_text()
    assert status == 0 and "inputs.images.data" in output and "guess" not in output + text
    assert tomli.loads(text)["inputs"]["images"]["shape"] == ["batch", 3, 64, 96] and "cat, dog's bed" in text
    (project.root / "suites/photos").mkdir()
    Image.new("RGB", (120, 80), "white").save("suites/photos/a.jpg")
    project.edit('# data = "photos"', 'data = "photos"')
    session = project.run("-k", "accuracy", "--jetson-strict")
    assert session.status == 0 and session.output.count("100.0% match") == 2


@pytest.mark.parametrize(
    ("changes", "shape", "judging"),
    [
        ({}, [1, 6, 126], 'detections = { format = "yolov8" }'),
        ({}, [1, 300, 6], 'detections = { format = "boxes" }'),
        ({"imgsz": ""}, [1, 378, 7], 'detections = { format = "yolov5" }'),
        ({"task": "pose"}, [1, 57, 126], 'detections = { format = "yolov8", extra = 51 }'),
        ({"task": "obb"}, [1, 7, 126], "split = { axis = 1, boxes = [0, 4], scores = [4, 6], angle = [6, 7] }"),
        ({"task": "segment"}, [1, 300, 38], 'detections = { format = "boxes", extra = 32 }'),
        (
            {"description": "Ultralytics RT-DETR-l"},
            [1, 300, 6],
            'detections = { format = "detr" }',
        ),
        ({"task": "pose", "args": "{'nms': True}"}, [1, 20, 157], 'detections = { format = "boxes", extra = 151 }'),
        ({"task": "classify"}, [1, 2], None),
    ],
)
def test_each_ultralytics_head_is_judged_its_own_way(changes, shape, judging):
    assert read_export({**METADATA, **changes}).judging(shape) == judging


@pytest.mark.parametrize("metadata", [{}, {"names": "['a']"}, {**METADATA, "names": "{0: __import__('os')"}])
def test_other_metadata_is_not_taken_for_ultralytics(metadata):
    assert read_export(metadata) is None


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("y = Relu(x)", "the model ran once"),
        ("y = Add(x, positions)", "with these guesses the model does not run"),
        ("y = Log(x)", "its output 'y' is not finite"),
        ("y = Sub(x, x)", "its output 'y' is blank"),
    ],
)
def test_guesses_are_tried_once_and_listed(project, body, outcome):
    project.model(models.parse(f"net (float[N, T] x) => (float[N, T] y) {{ {body} }}", positions=np.ones(77)))
    status, output = project.cli("init", "suites/net.onnx")
    assert status == 0 and outcome in output
    assert 'inputs.x.shape: ["batch", 32] is a guess' in output and "inputs.x.range" in output
