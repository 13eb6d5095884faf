"""What a change of a suite, or of its files, makes stale."""

import dataclasses
from types import SimpleNamespace

import pytest

from pytest_jetson.data.paths import Use
from pytest_jetson.measure.fingerprint import Fingerprints
from pytest_jetson.records.identity import EVERYTHING, EXTERNAL, Difference, Identity, differences, spoiling
from pytest_jetson.suite import schema
from pytest_jetson.suite.keys import Affects, Table, every_key, key, table
from pytest_jetson.suite.load import load
from pytest_jetson.suite.matrix import Variant
from pytest_jetson.suite.values import Flag

ENGINE, TIMING, SCORES, VERDICT = Affects.ENGINE, Affects.TIMING, Affects.SCORES, Affects.VERDICT
FP32, FP16, INT8 = (Variant("gpu", precision, "dense") for precision in ("fp32", "fp16", "int8"))
SPARSE = Variant("gpu", "int8", "sparse")
PATH = 'model.path = "a"\n'


@pytest.fixture
def files(tmp_path):
    """Files whose content is their name's first letter, so that `a2` is a copy of `a`."""
    for name in ("a", "a2", "b", "c", "a.npy", "a2.npy", "b.npy", "cpu.npy", "gpu.npy"):
        (tmp_path / name).write_text(name[0])
    (tmp_path / "make.py").write_text("x = 1\n")

    def identity(text, variant=FP16, known=()):
        (tmp_path / "net.toml").write_text(text)
        suite = load(tmp_path / "net.toml")
        return Fingerprints(suite).identity(
            variant, suite.settings(suite.overrides(variant, "orin", None, None)), known
        )

    def changes(old, new, variant=FP16):
        return {each.name: each.affects for each in differences(identity(old, variant), identity(new, variant))}

    return SimpleNamespace(root=tmp_path, identity=identity, changes=changes)


@pytest.mark.parametrize(
    ("line", "variant", "stale"),
    [
        ('model.outputs = "y"', FP32, {"outputs": ENGINE}),
        ('model.plugins = "b"', FP16, {"plugins": ENGINE}),
        ('model.reference = "b"', FP16, {"reference": SCORES}),
        ('model.int8_path = "b"', INT8, {"int8_path": ENGINE}),
        ('model.int8_path = "b"', FP16, {}),
        ('model.int8_path = "b"', SPARSE, {}),
        ('model.sparse_path = "b"', SPARSE, {"model": ENGINE}),
        ('model.sparse_path = "b"', INT8, {}),
        ('model.sparse_path = "a2"\nmodel.sparse_int8_path = "b"', SPARSE, {"int8_path": ENGINE}),
        ('model.dense_layers = "c"', SPARSE, {"dense_layers": ENGINE}),
        ('model.dense_layers = "c"', INT8, {}),
        ('model.dense_layers = "c"\nmodel.sparse_path = "a2"', SPARSE, {}),
        ("build.workspace_mb = 1", FP32, {"workspace_mb": ENGINE}),
        ("build.profile.batch = [1, 1, 2]", FP32, {"profile": ENGINE}),
        ('build.keep_fp32 = "c"', FP16, {"keep_fp32": ENGINE}),
        ('build.keep_fp32 = "c"', FP32, {}),
        ('build.calibrator = "minmax"', INT8, {"calibrator": ENGINE}),
        ('build.calibrator = "minmax"', FP16, {}),
        ('build.calibrator = "entropy"', INT8, {}),
        ("build.calibration_samples = 3", INT8, {"calibration_samples": ENGINE}),
        ('build.calibration_cache = "b"', INT8, {"calibration_cache": ENGINE}),
        ('build.calibration_cache = "b"', FP16, {}),
        ('build.engine = "absent"', FP16, {"engine": ENGINE}),
        ('[[override]]\nwhen.precision = "fp16"\nbuild.workspace_mb = 1', FP16, {"workspace_mb": ENGINE}),
        ('[[override]]\nwhen.precision = "fp16"\nbuild.workspace_mb = 1', FP32, {}),
        ("latency.cuda_graph = true", FP16, {"cuda_graph": TIMING}),
        ("latency.cuda_graph = true", Variant("dla0", "fp16", "dense"), {}),
        ("accuracy.samples = 3", FP16, {"accuracy.samples": SCORES}),
        ('inputs.x.data = "a.npy"', FP16, {"inputs": SCORES}),
        ('inputs.x.data = "absent.npy"', FP16, {"inputs": SCORES}),
        ('inputs.x.data = "a.npy"', INT8, {"inputs": SCORES, "calibration data": ENGINE}),
        ("inputs.x.shape = [1, 2]", FP16, {"inputs": SCORES, "shapes": ENGINE}),
        ('latency = { rounds = 3, round_s = 2, tolerance = "1%" }\nbudget.median_ms = 1', FP16, {}),
        ('accuracy = { rtol = 1, atol = 1, logits = "y" }\nbuild = { timeout_s = 1, max_gpu_layers = 1 }', FP16, {}),
        ('name = "other"\nheavy = true\nmatrix.batch = [1, 2]\nsearch.seed = 1', FP16, {}),
    ],
)
def test_a_new_key_makes_stale_only_what_it_affects(files, line, variant, stale):
    assert files.changes(PATH, PATH + line, variant) == stale
    assert files.changes(PATH + line, PATH, variant) == stale


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ('model.path = "{}"', "model"),
        (PATH + 'model.plugins = "{}"', "plugins"),
        (PATH + 'model.plugins = ["c", "{}"]', "plugins"),
        (PATH + 'model.int8_path = "{}"', "int8_path"),
        (PATH + 'model.reference = "{}"', "reference"),
        (PATH + 'build.engine = "{}"', "engine"),
        (PATH + 'build.calibration_cache = "{}"', "calibration_cache"),
        (PATH + 'inputs.x.calibration = "{}.npy"', "calibration data"),
        (PATH + 'inputs.x = {{ data = "{}.npy", calibration = "b.npy" }}', "inputs"),
    ],
)
def test_a_file_counts_by_its_content_and_while_absent_by_its_name(files, template, name):
    first, copy, other, absent = map(template.format, ("a", "a2", "b", "absent"))
    assert files.changes(first, copy, INT8) == {}
    assert list(files.changes(first, other, INT8)) == list(files.changes(first, absent, INT8)) == [name]
    recorded = files.identity(template.format("./a2"), INT8)
    for gone in ("a2", "a2.npy"):
        (files.root / gone).unlink()
    assert differences(recorded, files.identity(copy, INT8)) == []


@pytest.mark.parametrize("data", ["a.npy", "absent.npy"])
@pytest.mark.parametrize(
    "image",
    ['resize = "crop"', 'crop = "5%"', "scale = 1", "mean = 1", "std = 2", 'channels = "bgr"', 'layout = "nhwc"'],
)
def test_other_preprocessing_is_stale_even_without_the_data(files, data, image):
    plain = f'{PATH}inputs.x.data = "{data}"\ninputs.x.image = {{ }}'
    assert files.changes(plain, plain.replace("{ }", f"{{ {image} }}")) == {"inputs": SCORES}


def test_a_range_counts_only_for_random_input(files):
    for data, stale in (("", {"inputs": SCORES}), ('inputs.x.data = "a.npy"', {})):
        assert files.changes(*(f"{PATH}inputs.x.range = [0, {high}]\n{data}" for high in (1, 2))) == stale


def test_paths_are_filled_in_for_each_variant(files):
    for template in ('inputs.x.data = "{}.npy"', 'build.engine = "{}.npy"', 'model.plugins = "{}.npy"'):
        assert files.changes(PATH + template.format("{target}"), PATH + template.format("gpu")) == {}


def test_models_that_are_no_plain_file(files):
    checksum = files.identity(PATH).fingerprint["model"]
    assert files.changes(PATH, f'model.url = "http://a/b"\nmodel.sha256 = "{checksum}"') == {}
    assert files.changes(PATH, f'model.path = "absent"\nmodel.sha256 = "{checksum}"') == {}
    assert files.changes('model.factory = "make:a"', 'model.factory = "make:b"') == {"model": ENGINE}
    recorded = files.identity('model.factory = "make:a"')
    for code, stale in ((b"x = 1\r\n", False), (b"x = 2\n", True)):
        (files.root / "make.py").write_bytes(code)
        assert bool(differences(recorded, files.identity('model.factory = "make:a"'))) == stale
    (files.root / "nets/small").mkdir(parents=True)
    (files.root / "nets/small/__init__.py").touch()
    assert "model" in files.identity('model.factory = "nets.small:a"').fingerprint


def test_weights_beside_the_model_count(files):
    name = EXTERNAL + "b"
    recorded = files.identity(PATH, known=[name])
    (files.root / "b").write_text("retrained")
    (found,) = differences(recorded, files.identity(PATH, known=recorded.fingerprint))
    assert (found.name, found.affects, found.old) == (name, EVERYTHING, recorded.fingerprint[name])
    assert found.new not in (None, found.old) and found.is_of([EXTERNAL]) and not found.is_of(["model"])


def test_what_is_stored_keeps_its_released_form(files):
    found = files.identity(
        PATH + 'model.plugins = ["lib/p.so", "q.so"]\nmodel.int8_path = "b"\nmodel.outputs = ["y", "z"]\n'
        'build = { profile.batch = [1, 1, 2], calibration_cache = "c" }\nlatency.cuda_graph = true\n'
        'inputs.x = { data = "a.npy", shape = [1, 2], image.scale = 2 }',
        INT8,
    )
    assert found.options == {
        "outputs": "y, z",
        "plugins": "p.so, q.so",
        "profile": "batch [1, 1, 2]",
        "calibration_cache": "given",
        "int8_path": "given",
    }
    assert {name: value[:8] for name, value in found.fingerprint.items()} == {
        "model": "ca978112",
        "Q/DQ model": "3e23e816",
        "calibration cache": "2e7d2c03",
        "inputs": "52a8edac",
        "calibration data": "52a8edac",
        "accuracy.samples": "all",
    }
    assert found.declared["cuda_graph"] == "True"


def test_a_recording_without_declared_stays_fresh_and_its_inputs_stand_for_its_shapes(files):
    text = PATH + 'model.plugins = "b"\nlatency.cuda_graph = true\ninputs.x.data = "a.npy"'
    old = dataclasses.replace(files.identity(text), declared=None)
    del old.fingerprint["plugins"]
    assert differences(old, files.identity(text)) == differences(files.identity(text), old) == []
    assert [each.name for each in differences(old, files.identity(text.replace('"b"', '"c"')))] == ["plugins"]
    changed = files.identity(text.replace("a.npy", "b.npy"))
    assert [each.affects for each in differences(old, changed) + differences(changed, old)] == [EVERYTHING] * 2


def test_a_name_that_no_key_has_spoils_everything():
    assert differences(Identity(options={"later": "1"}), Identity()) == [Difference("later", "1", None, EVERYTHING)]


def test_another_engine_spoils_every_need():
    found = [Difference(affects.name, "a", "b", affects) for affects in (ENGINE, TIMING, SCORES)]
    assert [spoiling(found, needed) for needed in (ENGINE, TIMING, SCORES)] == [found[:1], found[:2], found[::2]]


def test_a_key_that_does_not_say_what_it_affects_does_not_load():
    with pytest.raises(TypeError, match="affects"):
        key(Flag(), "A key.")
    with pytest.raises(TypeError, match="affects"):
        table(Flag(), "A key.")
    with pytest.raises(TypeError, match="max_watts must be declared"):
        Table(dataclasses.make_dataclass("Budget", [("max_watts", float, None)]))
    assert {affects for _, affects in every_key(schema.Document)} == {ENGINE, TIMING, SCORES, VERDICT}


def test_a_key_that_is_added_to_the_schema_alone_is_counted(files):
    more = key(Flag(), "A later key.", False, affects=ENGINE)
    Later = dataclasses.make_dataclass("Later", [("refit", bool, more)], bases=(schema.Build,), frozen=True)
    files.identity(PATH)
    prints = Fingerprints(load(files.root / "net.toml"))
    old, same, new = (
        prints.identity(FP16, schema.Settings(build=b)) for b in (schema.Build(), Later(), Later(refit=True))
    )
    assert differences(old, same) == [] and spoiling(differences(old, new), TIMING)
    assert prints.of_keys(FP16, schema.Settings(build=Later(refit=True)), ENGINE).options == {"refit": "True"}
    assert prints.of_keys(FP16, schema.Settings(build=Later(refit=True)), TIMING).options == {}


def test_each_variants_overrides_count_and_every_declaration_is_kept(files):
    text = PATH + 'latency.cuda_graph = true\nmodel.reference = "absent"\n[[override]]\nbuild.workspace_mb = 1'
    files.identity(text)
    suite = load(files.root / "net.toml")
    prints = Fingerprints(suite)
    plain, overridden = (prints.identity(FP16, suite.settings(chosen)) for chosen in ((), (0,)))
    assert [each.name for each in differences(plain, overridden)] == ["workspace_mb"]
    assert prints.of_keys(FP16, suite.settings((0,)), ENGINE).options == {"workspace_mb": "1"}
    assert plain.declared == {
        "cuda_graph": "True",
        "reference": "dfd0c3fcb7bf",
        "shapes": "e10808d43975",
        "model": "c627d6b8b978",
        "inputs": "0d7c3943b08a",
    }


def test_a_loader_counts_by_its_name_and_its_code(files):
    text = PATH + 'inputs.x.loader = "make:a"'
    assert files.changes(text, text.replace("make:a", "make:b")) == {"inputs": SCORES}
    recorded = files.identity(text)
    (files.root / "make.py").write_text("x = 2\n")
    assert [each.name for each in differences(recorded, files.identity(text))] == ["inputs"]
    (files.root / "make.py").unlink()
    assert differences(recorded, files.identity(text)) == []
    assert files.changes(text, text.replace("make:a", "make:b")) == {"inputs": SCORES}


def test_a_state_that_is_fed_by_another_output_is_stale(files):
    assert files.changes(*(f'{PATH}inputs.h.from = "{name}"' for name in "yz")) == {"inputs": SCORES}


def test_the_samples_are_the_data_and_not_the_calibration(files):
    found = files.identity(PATH + 'inputs.x = { data = "a.npy", calibration = "b.npy" }', INT8).fingerprint
    prints = Fingerprints(load(files.root / "net.toml"))
    checksums = [prints.inputs(INT8, use) for use in (Use.DATA, Use.CALIBRATION)]
    assert checksums == [found["inputs"], found["calibration data"]] and checksums[0] != checksums[1]


@pytest.mark.parametrize(("named", "file"), [("{target}.json", "gpu.json"), ("{target}", "gpu/val/0.txt")])
def test_annotations_count_by_their_content_and_while_absent_by_their_name(files, named, file):
    def annotations(named=named):
        return Fingerprints(load(files.root / "net.toml")).annotations(FP16, named)

    files.identity(PATH)
    path = files.root / file
    path.parent.mkdir(parents=True, exist_ok=True)
    absent, name = annotations()
    assert absent is None and annotations(named.format(target="gpu"))[1] == name != annotations("other")[1]
    found = []
    for text in ("1", "2", "1"):
        path.write_text(text)
        found.append(annotations())
    assert found[0] == found[2] != found[1] and found[0][1] == name
    path.rename(path.with_name("1.txt"))
    assert annotations() != found[0]
