"""`extends`, and the variables and placeholders in paths."""

import shutil

import models
import numpy as np
import pytest

from pytest_jetson.errors import JetsonError
from pytest_jetson.suite.load import load

SHARED = """\
[model]
path = "${MODELS:-../models}/{name}.onnx"
[matrix]
precision = ["fp16", "int8"]
[latency]
rounds = 2
round_s = 0.02
[[override]]
when.precision = "int8"
accuracy.max_relative_error = 0.2
"""


def loaded(project, text, **shared):
    for name, content in shared.items():
        project.write(f"suites/_{name}.toml", content)
    return load(project.write("suites/net.toml", text))


def test_fifteen_models_share_one_file(project):
    project.write("suites/_orin.toml", SHARED)
    (project.root / "models").mkdir()
    for index in range(15):
        project.model(models.relu(), f"../models/net{index}.onnx")
        project.write(f"suites/net{index}.toml", 'extends = "_orin.toml"')
    session = project.run("suites", "-k", "model")
    assert session.status == 0 and "15 passed" in session.output and "passed over" not in session.output
    assert "is for shared settings" in project.run("suites/_orin.toml").output


def test_tables_merge_lists_replace_relations_append_and_a_file_counts_once(project):
    suite = loaded(
        project,
        'extends = ["_a.toml", "_b.toml"]\nlatency.rounds = 4\n[override]\nlatency.tolerance = "3%"',
        base=SHARED,
        a='extends = "_base.toml"\nmatrix.precision = "bf16"\nmatrix.batch = [1, 2]',
        b='extends = "_base.toml"\nmatrix.precision = "int8"',
    )
    assert [variant.id for variant in suite.variants] == ["gpu-int8-dense", "gpu-int8-dense-b2"]
    assert (suite.document.latency.rounds, suite.document.latency.round_s) == (4, 0.02)
    assert [str(suite.where(("override", index))) for index in range(len(suite.document.override))] == [
        "suites/_base.toml:8",
        "suites/net.toml:3",
    ]


def test_a_file_that_could_not_win_is_refused(project):
    with pytest.raises(JetsonError, match=r"_base.toml is already part of an earlier entry"):
        loaded(project, 'extends = ["_a.toml", "_base.toml"]', base=SHARED, a='extends = "_base.toml"')


def test_a_chain_may_be_32_files_long_and_a_longer_one_is_no_cycle(project):
    chain = {f"n{index}": f'extends = "_n{index + 1}.toml"' for index in range(32)}
    assert loaded(project, 'extends = "_n1.toml"', **chain, n32=SHARED).document.latency.rounds == 2
    with pytest.raises(JetsonError, match=r"_n31.toml:1: .* 33 files away from suites/net.toml, and the limit is 32"):
        loaded(project, 'extends = "_n0.toml"')


def test_paths_start_from_their_own_file(project, monkeypatch):
    project.write(
        "common/_data.toml",
        """
        model.path = "{name}.onnx"
        inputs.x.data = ["${DATA:-sets}/{precision}", "/absolute"]
        accuracy.labels = "folders"
        build.timing_cache = "{device}.timing"
        """,
    )
    document = loaded(project, 'extends = "../common/_data.toml"\nname = "lanes"').on("orin-nx-8gb").document
    assert (document.model.path, document.accuracy.labels) == ("../common/lanes.onnx", "folders")
    assert document.inputs["x"].data == ("../common/sets/{precision}", "/absolute")
    assert document.build.timing_cache == "../common/orin-nx-8gb.timing"
    monkeypatch.setenv("DATA", "/mnt/data")
    assert loaded(project, 'extends = "../common/_data.toml"').document.inputs["x"].data[0] == "/mnt/data/{precision}"


def test_an_axis_called_name_keeps_its_placeholder(project):
    suite = loaded(project, 'model.path = "a"\nmatrix.dims.name = 4\ninputs.x.data = "{name}.npy"')
    assert suite.document.inputs["x"].data == ("{name}.npy",)


@pytest.mark.parametrize(
    ("own", "shared", "message"),
    [
        ("", f"{SHARED}latency.tolerence = 1", r"_a.toml:11: unknown key 'tolerence'.*as part of suites/net.toml"),
        ("[[override]]\nbuild.io = 'fp9'", SHARED, "net.toml:3: override.build.io: unknown value"),
        ("\nmatrix.precision = 'fp9'", SHARED, "net.toml:3: matrix.precision: unknown value"),
        ("", "\nmodel.path = '${NOT_SET}/a'", "_a.toml:2: model.path: the variable NOT_SET is not set"),
        ("", "model.path = '${oops/a'", "_a.toml:1: .*write a variable as"),
        ("", "\nextends = 'net.toml'", "_a.toml:2: .*cycle: suites/net.toml -> suites/_a.toml -> suites/net.toml"),
        ("", "extends = '_b.toml'", "_a.toml:1: extends: suites/_b.toml: no such file"),
        ("", "extends = 3", "_a.toml:1: extends: found 3"),
        ("", "\nname = 'x'", "_a.toml:2: name cannot be shared"),
        ("", "\n\nbatch =", "_a.toml:3: not valid TOML"),
        ("", "matrix.batch = 2", "net.toml:1: model is missing"),
    ],
)
def test_an_error_names_the_file_and_line_that_the_key_came_from(project, own, shared, message):
    with pytest.raises(JetsonError, match=message):
        loaded(project, f'extends = "_a.toml"\n{own}', a=shared)


def test_a_failure_names_the_shared_limit_and_a_function_is_found_beside_its_file(project):
    project.write("common/frames.py", "import numpy\ndef two():\n    yield from numpy.eye(2, 16, dtype='f4') / 3")
    project.write("common/_a.toml", 'inputs.x.loader = "frames:two"\naccuracy.max_relative_error = 1e-9')
    project.model(models.relu())
    project.write("suites/net.toml", 'extends = "../common/_a.toml"\nmodel.path = "net.onnx"')
    session = project.run("-k", "accuracy")
    assert session.says("accuracy[cpu-fp16-dense]", "common/_a.toml:2: net cpu-fp16-dense: output", "2 of 2 fail")


def test_a_shared_override_is_idle_only_if_it_serves_no_suite(project):
    project.model(models.relu())
    project.write("suites/_a.toml", SHARED.replace("${MODELS:-../models}/{name}", "net"))
    project.write("suites/one.toml", 'extends = "_a.toml"\nmatrix.precision = "fp16"')
    assert "the override at suites/_a.toml:8 matches no variant" in project.run("-k", "model").output
    project.write("suites/two.toml", 'extends = "_a.toml"')
    assert "matches no variant" not in project.run("-k", "model").output


def test_moving_keys_and_files_makes_no_recording_stale(project, board, monkeypatch, tmp_path):
    project.data("x.npy", np.random.RandomState(0).rand(2, 4, 8, 8).astype("f4"))
    project.suite('[inputs.x]\ndata = "x.npy"\n[build]\nworkspace_mb = 64', "int8")
    assert project.run("--jetson-update").status == 0
    board.unplug()
    text = (project.root / "suites/net.toml").read_text()
    moved = text.replace('"net.onnx"', '"${FILES:-../suites}/{name}.onnx"').replace(
        '"x.npy', '"${FILES:-../suites}/x.npy'
    )
    project.write("common/_orin.toml", moved)
    project.write("suites/net.toml", 'extends = "../common/_orin.toml"')
    replay = ("--device=orin", "--jetson-strict", "-k", "build or accuracy")
    assert project.run(*replay).status == 0
    monkeypatch.setenv("FILES", str(tmp_path / "elsewhere"))
    assert project.run(*replay).status == 0  # the files are absent
    shutil.copytree(project.root / "suites", tmp_path / "elsewhere")
    assert project.run(*replay).status == 0
    np.save(tmp_path / "elsewhere/x.npy", np.ones((2, 4, 8, 8), "f4"))
    assert project.run(*replay).says("build[gpu-int8-dense]", "stale")


def test_each_device_reads_its_own_file(project, board):
    project.model(models.relu(), "cpu.onnx")
    project.suite(head='path = "{device}.onnx"')
    assert project.run("--device=cpu", "-k", "model or build", "--jetson-strict").status == 0
    assert project.run("-k", "build").says("build[gpu-fp16-dense]", "agx-orin-64gb.onnx: no such file")


@pytest.mark.parametrize(
    ("head", "expected"), [('path = "{device}.onnx"', True), ('path = "net.onnx"\nplugins = "{device}.so"', False)]
)
def test_only_a_models_own_path_makes_it_one_devices(project, head, expected):
    suite = load(project.suite(head=head))
    assert suite.has_a_model_per_device == suite.on("orin-nano-8gb").has_a_model_per_device == expected
