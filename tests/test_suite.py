"""The suite format: test ids, markers, and errors that give the file, the line and what to write."""

import contextlib
import json

import jsonschema
import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import REPOSITORY
from pytest_jetson.errors import JetsonError
from pytest_jetson.suite.lines import key_lines
from pytest_jetson.suite.load import load
from pytest_jetson.suite.project import looks_like_a_suite
from pytest_jetson.suite.schema import json_schema

MODEL = '[model]\npath = "net.onnx"\n'
MATRIX = f"""{MODEL}[matrix]
target = ["gpu", "dla0"]
precision = ["fp16", "int8"]
batch = [1, 8]
dims.seq = 32
exclude = [{{ target = "dla0", batch = 8 }}, {{ precision = "fp16", seq = 32, batch = 1 }}]
[[override]]
when = {{ precision = "int8", batch = 8, device = "orin" }}
budget.median_ms = 1
"""


def collected(project, *arguments):
    session = project.run("--co", "-q", *arguments)
    return [line.partition("::")[2] for line in session.output.splitlines() if "::" in line]


def test_the_smallest_suite(project):
    project.write("suites/net.toml", MODEL)
    tests = [f"{check}[cpu-{p}-dense]" for p in ("fp32", "fp16") for check in ("build", "accuracy", "latency")]
    assert collected(project) == ["model", *tests]


def test_ids_excludes_and_markers(project):
    project.write("suites/net.toml", MATRIX)
    ids = ["gpu-fp16-dense-b8-seq32", "gpu-int8-dense-seq32", "gpu-int8-dense-b8-seq32", "dla0-int8-dense-seq32"]
    assert collected(project, "--device", "Orin", "-m", 'jetson(check="build")') == [f"build[{name}]" for name in ids]
    assert collected(project, "--device=orin", "-m", "jetson(batch=8) and jetson_hardware", "-k", "int8") == [
        f"latency[{ids[2]}]"
    ]
    assert collected(project, "--device=orin-nano", "-k", "budget") == [f"budget[{ids[2]}]"]
    assert collected(project, "-k", "budget or build") == [f"build[cpu{name[3:]}]" for name in ids[:3]]
    assert collected(project, "--device=orin", "-m", "gpu or int8") == []


def test_which_files_are_suites(project):
    for name in (
        "suites/a.toml",
        "suites/deep/b.toml",
        "elsewhere/c.jetson.toml",
        "elsewhere/d.toml",
        "suites/pyproject.toml",
    ):
        project.write(name, MODEL)
    project.write("suites/notes.toml", "title = 'no suite'")
    output = project.run("--co", "-q", "-k", "model").output
    assert sorted(line for line in output.splitlines() if "::" in line) == [
        "elsewhere/c.jetson.toml::model",
        "suites/a.toml::model",
        "suites/deep/b.toml::model",
    ]
    assert "passed over: suites/notes.toml" in output
    for arguments in (["elsewhere"], ["-o", "jetson_suites=elsewhere"]):
        assert "elsewhere/d.toml::model" in project.run("--co", "-q", *arguments).output


def test_two_suites_with_one_name(project):
    project.write("suites/net.toml", MODEL)
    project.write("suites/other.toml", f'name = "NET"\n{MODEL}')
    session = project.run()
    assert session.status == 2 and "other.toml:1: suites/net.toml is named 'net' too" in session.output


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("[acuracy]", 3, "did you mean 'accuracy'?"),
        ("[accuracy]\n# note\nmin_cosin = 1", 5, "did you mean 'min_cosine'?"),
        ('[matrix]\nprecision = [\n  "fp32",\n  "fp61",\n]', 6, "unknown value 'fp61'"),
        ("[latency]\ntolerance = 5", 4, 'write "5%" or "500%": a bare number is ambiguous'),
        ("[latency]\ntolerance = 5%", 4, 'in quotes, as "5%"'),
        ('[budget]\nmedian_ms = "2"', 4, "without quotes"),
        ("[budget]\nmedian_ms = nan", 4, "a number above 0"),
        ("[budget]", 3, "sets no limit"),
        ("[matrix]\nbatch = true", 4, "found true"),
        ('url = "https://example.invalid/net.onnx"', 3, "found path and url"),
        ('[inputs.x]\nshape = ["batch", "sq"]\n[matrix]\ndims.seq = 1', 4, "did you mean 'seq'?"),
        ("[inputs.x]\nshape = [-1, 3]", 4, 'such as "batch"'),
        ("[inputs.x]\nrange = [1, 0]", 4, "in rising order"),
        ('[[override]]\nskip = "a"\n[[override]]\nwhen = { precison = "fp16" }', 6, "did you mean 'precision'?"),
        ('[[override]]\nwhen.tensorrt = "new"', 4, '">=11"'),
        ('[[override]]\nxfail.acuracy = "a"', 4, "did you mean 'accuracy'?"),
        ('[[compare]]\nname = "a"\nagainst.sparsity = "sparse"\nmin_speedup = 1', 3, "matches no pair"),
        (
            '[[concurrent]]\nname = "a"\nmin_scaling = 1\nvariants = ["gpu-fp16-dense", "gpu-fp16"]',
            6,
            "no variant 'gpu-fp16'",
        ),
        ("[build]\nprofile.batch = [2, 4, 8]", 4, "leaves out gpu-fp32-dense"),
        ('[accuracy]\nmax_top1_drop = "1%"', 4, "needs accuracy.labels"),
        ('[matrix]\nexclude = { target = "gpu" }', 4, "leaves no variant"),
        (f"[matrix]\nbatch = {list(range(1, 200))}\ndims.a = {list(range(1, 200))}", 3, "the limit is 5000"),
        ("<<<<<<< HEAD", 3, "merge conflict"),
        ("a = " + "[" * 5000 + "]" * 5000, 1, "nested deeper"),
        ("a" + ".a" * 100000 + " = 1", 1, "nested deeper"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_gives_the_line_and_what_to_write(project, text, line, message):
    project.write("suites/net.toml", MODEL + text)
    session = project.run()
    assert session.status == 2 and f"suites/net.toml:{line}: " in session.output and message in session.output


@pytest.mark.parametrize("name", ["../up", "/root", "a\\b", "..", "a\nb", "x" * 300])
def test_a_name_cannot_leave_its_folder(project, name):
    project.write("suites/net.toml", f"name = {json.dumps(name)}\n{MODEL}")
    assert "cannot be a folder's name" in project.run().output


def test_a_huge_suite_is_refused(project):
    project.write("suites/net.toml", MODEL + "#" * (2 << 20))
    assert "limit of 1 MB" in project.run().output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_suite_as_windows_saves_it(project, encoding):
    text = (
        "[model]\r\npath = 'modèles\\mon net.onnx'\r\n[matrix]\r\nprecision "
        '= "FP16"\r\n[latency]\r\ntolerance = "5 %"\r\n'
    )
    path = project.root / "suites" / "Réseau un.TOML"
    path.write_bytes(text.encode(encoding))
    assert collected(project)[1] == "build[cpu-fp16-dense]"
    document = load(path).document
    assert (document.model.path, document.latency.tolerance) == ("modèles/mon net.onnx", 0.05)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_suite_is_known_among_other_files_in_any_encoding(project, encoding):
    path = project.root / "net.toml"
    path.write_bytes(f"{MODEL}# é".encode(encoding))
    assert looks_like_a_suite(path)


def test_a_suite_in_another_encoding_is_refused(project):
    (project.root / "suites/net.toml").write_bytes(f"{MODEL}# é".encode("cp1252"))
    assert "net.toml:3: not UTF-8 or UTF-16" in project.run().output


def test_the_json_schema_takes_the_examples_and_refuses_a_typo(project):
    schema = json.loads(project.cli("schema")[1])
    jsonschema.Draft7Validator.check_schema(schema)
    for text in (MATRIX, *(path.read_text() for path in (REPOSITORY / "suites").glob("*.toml"))):
        jsonschema.validate(tomli.loads(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomli.loads(f"{MODEL}[latency]\ntolerence = '5%'"), schema)


def keys(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from keys(inner)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k, ensure_ascii=False)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[\n" + "".join(f"{toml(item)}, # ]\n" for item in value) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def documents(schema):
    """Mostly the right keys, with values of any kind."""
    words = st.sampled_from(["gpu", "int8", "5%", "batch", "sparse", "a.npy", ">=11", "", "é"])
    leaves = words | st.integers(-2, 9) | st.floats() | st.booleans()
    wild = leaves | st.lists(leaves, max_size=3) | st.dictionaries(words, leaves, max_size=2)
    inner = schema.get("anyOf", [schema])[0]
    if inner.get("properties"):
        entries = st.lists(st.sampled_from(sorted(inner["properties"])), max_size=3, unique=True)
        tables = entries.flatmap(
            lambda names: st.fixed_dictionaries({n: documents(inner["properties"][n]) for n in names})
        )
        return tables | st.lists(tables, max_size=2) if "anyOf" in schema else tables
    if isinstance(inner.get("additionalProperties"), dict):
        return st.dictionaries(words, documents(inner["additionalProperties"]), max_size=2) | wild
    return wild


@settings(max_examples=400)
@given(documents(json_schema()))
def test_any_document_is_a_suite_or_an_error_with_a_line(tmp_path, document):
    path = tmp_path / "any.jetson.toml"
    text = "".join(f"{key} = {toml(value)}\n" for key, value in {"model": {"path": "a"}, **document}.items())
    path.write_text(text, encoding="utf-8")
    try:
        assert load(path).variants
    except JetsonError as error:
        assert 1 <= int(str(error).split(":")[1]) <= text.count("\n")


@given(st.text(), st.integers(0, len(MATRIX)))
def test_any_text_is_a_suite_or_an_error(tmp_path, noise, place):
    path = tmp_path / "any.jetson.toml"
    path.write_bytes((MATRIX[:place] + noise + MATRIX[place:]).encode())
    with contextlib.suppress(JetsonError):
        assert load(path).name == "any"


def test_lines_are_found_past_strings_that_look_like_toml():
    text = 'a = """\n[b]\n"""\n"c.d" = \'#\' # e = 1\n[[f]]\n[[f]]\n[f.g]\nh = [1.5,\n {i = 1979-05-27 07:32:00}]\n'
    found = key_lines(text)
    assert ("b",) not in found and ("e",) not in found
    assert (found["c.d",], found["f", 1], found["f", 1, "g", "h", 1, "i"]) == (4, 6, 9)


def test_a_misspelt_only_table_is_not_passed_over(project):
    project.write("suites/net.toml", MODEL.replace("model", "modle"))
    assert "did you mean 'model'?" in project.run().output


def test_an_override_is_merged_and_then_checked(project):
    boxes = '[[override]]\nwhen.precision = "fp16"\naccuracy.outputs.y.detections.min_match = "80%"\n'
    parts = "[[override]]\naccuracy.outputs.z.split.tail = [2, 3]\n"
    tables = '[accuracy.outputs]\ny.detections.format = "yolov8"\nz.split = { axis = 1, head = [0, 2] }\n'
    outputs = load(project.suite(tables + boxes + parts)).settings((0, 1)).accuracy.outputs
    assert (outputs["y"].detections.format, outputs["y"].detections.min_match) == ("yolov8", 0.8)
    assert list(outputs["z"].split.others) == ["head", "tail"]
    assert load(project.suite('[[override]]\naccuracy.outputs.y.detections.format = "boxes"\n' + boxes))
    with pytest.raises(JetsonError, match=r"net.toml:12: accuracy.outputs.y.detections.format is missing"):
        load(project.suite(boxes))
