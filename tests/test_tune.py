"""`pytest-jetson tune`, and the cures that a failing accuracy test prints."""

import codecs
import re

import models
import numpy as np
import pytest
import tomli

from pytest_jetson.errors import JetsonError
from pytest_jetson.suite.load import load
from pytest_jetson.tuning import trials
from pytest_jetson.tuning.override import override_text, write_override

INT8 = ("tune", "suites/net.toml", "--precision", "int8")
TEST = "accuracy[cpu-int8-dense]"
CHECKS = ("-k", "build or accuracy")


def override(output):
    return tomli.loads(re.search(r"(?s)\[\[override\]\].*?\n\n", output)[0])["override"][0]


def trials_in(output):
    return int(re.search(r"(\d+) trials?\n", output)[1])


@pytest.fixture
def planted(project):
    return project.suite("# a comment of mine", "int8", models.planted(6, 4))


def test_one_sensitive_layer_among_fifty_is_found_alone_in_linear_time(project):
    counts = []
    for layers in (10, 50):
        project.suite(precision="int8", model=models.planted(layers, 7))
        status, output = project.cli(*INT8)
        assert (status, override(output)["build"]["keep_fp16"]) == (0, ["layer7"])
        counts.append(trials_in(output))
    assert "98.0% of the multiply-adds stay int8" in output and "on 4 other samples" in output
    assert counts[1] <= 5 * counts[0] and counts[1] < 50 + 25


def test_the_written_suite_passes_and_keeps_its_text_and_no_candidate_is_cached(project, planted, cold_cache):
    before = codecs.BOM_UTF8 + planted.read_bytes().replace(b"\n", b"\r\n")
    planted.write_bytes(before)
    assert project.cli(*INT8)[0] == 0 and planted.read_bytes() == before
    assert len(list(cold_cache.glob("models/*/model.onnx"))) == 1
    assert project.cli(*INT8, "--write")[0] == 0
    written = planted.read_bytes()
    assert written.startswith(before) and written.count(b"\n") == written.count(b"\r\n")
    assert set(project.run(*CHECKS).outcomes.values()) == {"passed"}
    status, output = project.cli(*INT8, "--write")
    assert (status, planted.read_bytes()) == (0, written) and "it passes as it is" in output


def test_what_is_kept_without_need_is_given_back(project, planted):
    project.edit("# a comment of mine", '[build]\nkeep_fp16 = ["layer0", "layer4"]')
    output = project.cli(*INT8)[1]
    assert override(output)["build"]["keep_fp16"] == ["layer4"]


def test_a_failing_test_names_the_cause_and_its_cure_works(project, planted):
    session = project.run("-k", "accuracy")
    assert session.says(TEST, "losing the most in int8: layer4 (MatMul, 100%)", "this mends it")
    cure = session.messages[TEST].partition("in the emulation:\n")[2]
    project.edit("# a comment of mine", f"[build]\n{cure}")
    assert 'keep_fp16 = ["layer4"]' in cure and project.run("-k", "accuracy")[TEST] == "passed"


def test_without_a_cure_the_test_points_to_tune_which_says_that_nothing_passes(project, planted):
    project.edit("# a comment of mine", "[accuracy]\nmax_relative_error = 1e-6")
    message = project.run("-k", "accuracy").messages[TEST]
    assert "pytest-jetson tune suites/net.toml --precision int8" in message and "keep_fp" not in message
    before = planted.read_text()
    status, output = project.cli(*INT8, "--write")
    assert (status, planted.read_text()) == (1, before) and "not even with no layer in int8" in output


def test_keeping_every_layer_is_no_result(project):
    project.suite(precision="int8", model=models.planted(1, 0))
    status, output = project.cli(*INT8)
    assert status == 1 and "nothing passes that leaves enough layers in int8" in output
    assert "keep_fp16" not in project.run("-k", "accuracy").messages[TEST]


def test_a_calibrator_alone_is_preferred_to_keeping_a_layer(project):
    samples = np.random.RandomState(0).normal(0, 1, (64, 8, 32)).astype("f4")
    samples[6, 0, 0] = 60
    project.data("x.npy", samples)
    project.suite('[inputs.x]\ndata = "x.npy"', "int8", models.planted(2, None))
    assert project.run("-k", "accuracy").says(TEST, 'calibrator = "minmax"')
    assert override(project.cli(*INT8)[1])["build"] == {"calibrator": "minmax", "int8_route": "qdq"}


@pytest.mark.parametrize(
    ("sample", "phrase"), [(2, "on 3 other samples"), (3, "all the samples took part in the choice")]
)
def test_fp16_keeps_a_whole_norm_wherever_it_overflows(project, sample, phrase):
    samples = np.random.RandomState(0).normal(0, 1, (6, 64)).astype("f4")
    samples[sample, 7] = 300
    project.data("x.npy", samples)
    project.suite('[inputs.x]\ndata = "x.npy"', model=models.layer_norm())
    status, output = project.cli("tune", "suites/net.toml", "--precision=fp16", "--write")
    assert status == 0 and phrase in output
    assert override(output)["build"]["keep_fp32"] == [node.name for node in models.layer_norm().graph.node][:7]
    assert project.run(*CHECKS).status == 0


ROWS = np.random.RandomState(0).uniform(-1, 1, (12, 8, 32)).astype("f4")  # of 8 in the data, the even ones choose


@pytest.mark.parametrize(
    ("data", "calibration", "keys", "phrase"),
    [
        (range(8), [], "", "took part in calibration"),
        (range(8), [], "[build]\ncalibration_samples = 3", "on 3 other samples"),
        (range(8), [8, 9, 10, 11], 'calibration = "c.npy"', "on 4 other samples"),
        (range(8), [7, 5, 3, 1], 'calibration = "c.npy"', "took part in calibration"),
        (range(8), [9, 3, 10], 'calibration_loader = "rows:read"', "on 3 other samples"),
        (range(8), [9, 3, 10], 'calibration = "c.npy"\n[[override]]\naccuracy.samples = 4', "on 2 other samples"),
        ([0, 0, 1, 1, 2, 2], [8, 9], 'calibration = "c.npy"', "repeat those that took part in the choice"),
        ([0, 1, 2, 0, 3, 4], [8, 9], 'calibration = "c.npy"', "on 2 other samples"),
    ],
)
def test_samples_that_calibrated_or_chose_are_not_held_out(project, data, calibration, keys, phrase):
    project.data("x.npy", ROWS[list(data)])
    project.data("c.npy", ROWS[calibration].astype("f8"))
    project.write("suites/rows.py", "import numpy\ndef read():\n    yield from numpy.load('suites/c.npy')")
    project.suite(f'[inputs.x]\ndata = "x.npy"\n{keys}', "int8", models.planted(2, 1))
    status, output = project.cli(*INT8)
    assert status == 0 and phrase in output, output
    assert bool(re.search("held out +error", output)) == phrase.startswith("on ")


@pytest.mark.parametrize(("mask", "phrase"), [(np.ones((8, 1)), "on 4 other"), (ROWS[:8, 0, :1], "in calibration")])
def test_an_input_that_calibrates_on_its_data_counts_unless_samples_share_its_values(project, mask, phrase):
    text = "net (float[N, 32] x, float[N, 1] m) => (float[N, 32] y) { a = Mul(x, m) y = MatMul(a, w) }"
    for name, array in (("x", ROWS[:8, 1]), ("m", mask), ("c", np.sign(ROWS[:8, 2]))):
        project.data(f"{name}.npy", array)
    keys = '[inputs.x]\ndata = "x.npy"\ncalibration = "c.npy"\n[inputs.m]\ndata = "m.npy"'
    project.suite(f'{keys}\n[build]\nkeep_fp16 = "y"', "int8", models.parse(text, w=np.eye(32)))
    status, output = project.cli(*INT8)
    assert status == 0 and phrase in output, output


def test_samples_that_rule_out_a_calibrator_are_not_held_out(project):
    samples = np.random.RandomState(0).uniform(-1, 1, (32, 1024)).astype("f4")
    samples[5, 3] = 25
    project.data("x.npy", samples)
    project.data("c.npy", -samples)
    model = models.parse("net (float[N, 1024] x) => (float[N, 64] y) { y = MatMul(x, w) }", w=models.normal(1024, 64))
    project.suite(
        '[inputs.x]\ndata = "x.npy"\ncalibration = "c.npy"\n[build]\ncalibrator = "percentile"', "int8", model
    )
    status, output = project.cli(*INT8)
    assert status == 0 and override(output)["build"]["calibrator"] != "percentile"
    assert "all the samples took part in the choice" in output and not re.search("held out +error", output)


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_writing_keeps_the_encoding_the_permissions_and_a_link(project, encoding, bom):
    text = f"{bom}[model]\r\npath = 'é.onnx'\n"
    target = project.root / "kept elsewhere"
    target.write_bytes(text.encode(encoding))
    target.chmod(0o640)
    link = project.root / "suites/net.toml"
    link.symlink_to(target)
    added = override_text({"precision": ["fp16"]}, {"keep_fp32": ["é"]}, "half")
    write_override(load(link), added)
    assert target.read_bytes() == f"{text}\n{added}".encode(encoding)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("edit", "message"),
    [("[override]\nbuild.io = 'fp16'", "net.toml:10: override is a single table"), ("a =", "net.toml:10: not valid")],
)
def test_a_suite_that_cannot_take_the_override_is_left_alone(project, planted, edit, message):
    suite = load(planted)
    project.edit("# a comment of mine", edit)
    before = planted.read_bytes()
    with pytest.raises(JetsonError, match=message):
        write_override(suite, override_text({"precision": ["int8"]}, {"calibrator": "minmax"}, "all"))
    assert planted.read_bytes() == before


def test_a_metric_of_the_users_own_is_a_limit_too(project, planted):
    project.write(
        "suites/conftest.py",
        """
        def pytest_jetson_metrics():
            return {"gap": lambda outputs, reference: abs(outputs["layer5"] - reference["layer5"]).max()}
        """,
    )
    project.edit(
        "# a comment of mine", "[accuracy]\nmax_relative_error = 9\nmin_response = '0%'\nmetrics.gap.max = 0.3"
    )
    output = project.cli(*INT8)[1]
    assert override(output)["build"]["keep_fp16"] == ["layer4"]


def test_limits_that_check_nothing_are_not_tuned_to(project, planted):
    project.edit("# a comment of mine", "[inputs.x]\nrange = [0, 1e-9]")
    status, output = project.cli(*INT8)
    assert status == 1 and "all but zero" in output and "[[override]]" not in output


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt, 130), (trials.OutOfTime, 0)])
def test_an_early_stop_keeps_the_best_so_far(project, planted, monkeypatch, stop, status):
    run = trials.Trials.run
    stopped = []

    def stopping(self, choice, *parts, **more):
        if len(choice.keep_fp16) == 1 and not stopped:
            stopped.append(choice)
            raise stop
        return run(self, choice, *parts, **more)

    monkeypatch.setattr(trials.Trials, "run", stopping)
    found, output = project.cli(*INT8, "--write")
    assert found == status and "the best so far" in output and len(override(output)["build"]["keep_fp16"]) > 1
    assert project.run(*CHECKS).status == 0


def test_no_time_is_no_result(project, planted):
    status, output = project.cli(*INT8, "--minutes=1e-9")
    assert status == 1 and "give it more --minutes" in output


@pytest.mark.parametrize(
    ("text", "precision", "phrase"),
    [
        ("", "fp16", "net.toml:4: the matrix has no fp16 variant"),
        ('[build]\nengine = "x.plan"', "int8", "net.toml:11: gpu-int8-dense cannot be tuned"),
        ('[build]\ncalibration_cache = "x"', "int8", "its ranges come from a file"),
    ],
)
def test_what_cannot_be_tuned_is_refused(project, text, precision, phrase):
    project.suite(text, "int8")
    status, output = project.cli("tune", "suites/net.toml", "--precision", precision)
    assert status == 2 and phrase in output


def test_a_board_confirms_each_target_and_builds_what_was_tuned(project, board):
    board.install("8.5.2.2")
    project.suite(precision="int8", model=models.planted(3, 1, width=384), matrix='target = ["gpu", "dla0"]')
    status, output = project.cli(*INT8, "--device=orin", "--write")
    assert status == 0 and "still faster than gpu-fp16-dense" in output and "dla0-int8-dense passes" in output
    overrides = tomli.loads((project.root / "suites/net.toml").read_text())["override"]
    assert [each["when"]["target"] for each in overrides] == [["gpu", "cpu"], "dla0"]
    on_gpu, on_dla = (build for build in board.events("build") if "INT8" in build["flags"])
    assert (on_gpu["qdq"], on_gpu["opset"], on_gpu["typed"]) == (4, 13, False)
    assert (on_dla["qdq"], "layer1" in on_dla["keep_fp16"], board.events("calibration")) == (0, True, [])
    session = project.run(*CHECKS, "--jetson-out=run")
    assert (
        session.only("unchecked") == ["build[gpu-int8-dense]"] and len(session.only("passed")) == 3
    )  # Myelin hides it
    assert project.stored("dla0-int8-dense", "run")["build"]["gpu_layers"] == 0


def test_what_the_board_does_not_confirm_is_not_written(project, planted, board):
    board.simulate(gpu_outputs=0.5)
    before = planted.read_text()
    status, output = project.cli(*INT8, "--device=orin", "--write")
    assert (status, planted.read_text()) == (1, before) and "accuracy[gpu-int8-dense] FAILED" in output


def test_where_only_tensorrts_calibration_fails_the_emulated_graph_is_built(project, board):
    board.simulate(calibrator_clips_to=0.1)
    project.suite(precision="int8", model=models.planted(2, None, width=384))
    assert project.run("-k", "accuracy").says("accuracy[gpu-int8-dense]", "--precision int8 --device=agx-orin-64gb")
    status, output = project.cli(*INT8, "--device=orin", "--write")
    assert (status, override(output)["build"]) == (0, {"int8_route": "qdq"})
    assert project.run(*CHECKS).status == 0


@pytest.mark.parametrize("version", ["8.5.2.2", "10.3.0"])
def test_the_percentiles_ranges_reach_a_tensorrt_that_has_no_such_calibrator(project, board, tmp_path, version):
    board.install(version)
    project.suite('[build]\ncalibrator = "percentile"\nkeep_fp16 = "conv1"', "int8", models.wide_net())
    assert project.run(*CHECKS, "--jetson-out=run").status == 0 and not board.events("calibration")
    (cache,) = tmp_path.glob("cache/engines/*/calibration.cache")
    header, first, *_ = cache.read_text().splitlines()
    assert header == {"8": "TRT-8502-EntropyCalibration2", "1": "TRT-100300-EntropyCalibration2"}[version[0]]
    assert 127 * np.frombuffer(bytes.fromhex(first.split("x: ")[1]), ">f4")[0] == pytest.approx(1, abs=0.01)
    assert "--layerPrecisions=conv1:fp16" in project.stored("gpu-int8-dense", "run")["trtexec"]


SUM_OF_SQUARES = """net (float[1, seq, 8] x) => (float[1, 1, 8] y) {
    a = MatMul(x, w) square = Mul(a, a) total = ReduceSum(square, axis) root = Sqrt(total) y = MatMul(root, w)
}"""


def test_an_overflow_that_only_a_later_variant_has_is_kept_too(project):
    model = models.parse(SUM_OF_SQUARES, w=np.eye(8), axis=[1])
    project.suite("[inputs.x]\nrange = [20, 30]", "fp16", model, "dims.seq = [4, 256]")
    status, output = project.cli("tune", "suites/net.toml", "--precision=fp16", "--write")
    assert status == 0 and "total" in override(output)["build"]["keep_fp32"]
    assert project.run(*CHECKS).status == 0


@pytest.mark.parametrize(
    ("matrix", "text", "phrase"),
    [
        (
            "",
            '[[override]]\nwhen.device = "orin"\nbuild.keep_fp32 = "y"',
            "would replace the keep_fp32 of the override",
        ),
        ('target = "dla0"', "[build]\nmax_gpu_layers = 0", "may break max_gpu_layers"),
    ],
)
def test_what_may_break_a_board_is_not_written(project, matrix, text, phrase):
    suite = project.suite(f"[inputs.x]\nrange = [-900, 900]\n{text}", model=models.layer_norm(), matrix=matrix)
    before = suite.read_text()
    status, output = project.cli("tune", suite, "--precision=fp16", "--write")
    assert (status, suite.read_text()) == (1, before) and phrase in output and "12.5% of the nodes stay" in output


def test_a_cure_goes_where_it_takes_effect_and_never_breaks_the_build(project, planted):
    project.edit("# a comment of mine", '[[override]]\nbuild.keep_fp16 = "layer0"')
    session = project.run("-k", "accuracy")
    assert session.says(TEST, "in the override at suites/net.toml:10", 'build.keep_fp16 = ["layer0", "layer4"]')
    project.edit('keep_fp16 = "layer0"', "min_precision_layers = 6")
    assert project.run("-k", "accuracy").says(TEST, "no quick cure")


def test_a_suite_that_allows_no_narrow_layer_passes_as_it_is(project, planted):
    project.edit("# a comment of mine", '[build]\nkeep_fp32 = "*"\nmin_precision_layers = 0\n[search]')
    status, output = project.cli(*INT8)
    assert status == 0 and "passes as it is" in output and "[search] took no part" in output


def test_the_device_is_filled_into_the_paths_that_tune_reads(project):
    text = '[inputs.x]\ndata = "x.npy"\n[accuracy]\nlabels = "{device}.npy"'
    project.suite(
        text, "int8", models.parse("net (float[N, 4] x) => (float[N, 4] y) { y = MatMul(x, w) }", w=np.eye(4))
    )
    labels = np.arange(64) % 4
    np.save(project.root / "suites/x.npy", np.eye(4, dtype="f4")[labels])
    np.save(project.root / "suites/cpu.npy", labels)
    status, output = project.cli(*INT8)
    assert status == 0 and "top-1 100.0%" in output, output


def test_settings_for_one_devices_model_hold_on_that_device_alone(project, board):
    project.suite(precision="int8", head='path = "{device}.onnx"')
    project.model(models.planted(6, 4), "cpu.onnx")
    project.model(models.conv_net(), "agx-orin-64gb.onnx")
    status, output = project.cli(*INT8, "--write")
    assert (status, override(output)["when"]["device"]) == (0, "cpu")
    assert project.run(*CHECKS).status == project.run(*CHECKS, "--device=cpu").status == 0
    status, output = project.cli(*INT8, "--device=orin")
    assert status == 0 and "passes as it is" in output


@pytest.mark.parametrize("way", ["extends", "link", "calibration cache"])
def test_what_would_reach_more_than_was_tuned_is_not_written(project, planted, way):
    phrase = "suites/other.toml would get it too"
    if way == "extends":
        project.write("suites/other.toml", 'extends = "net.toml"')
    elif way == "link":
        (project.root / "suites/other.toml").symlink_to(planted)
    else:
        project.edit("# a comment of mine", '[[override]]\nwhen.device = "orin"\nbuild.calibration_cache = "c"')
        phrase = "not tuned for the calibration_cache of the override at suites/net.toml:10"
    before = planted.read_text()
    status, output = project.cli(*INT8, "--write")
    assert (status, planted.read_text()) == (1, before) and phrase in output


def test_what_the_board_cannot_run_is_left_out(project, board):
    project.suite(precision="int8", model=models.planted(3, 1, width=384), matrix='target = ["gpu", "dla0"]')
    (board.root / "sys/firmware/devicetree/base/compatible").unlink()
    status, output = project.cli(*INT8, "--device=orin-nano-8gb", "--write")
    assert status == 0 and "dla0-int8-dense is left out" in output and output.count("wrote it") == 1
    assert project.cli(*INT8, "--device=orin-nano-8gb", "--target=dla")[0] == 2


def test_shared_settings_are_no_suite(project):
    project.suite(precision="int8", name="_shared")
    status, output = project.cli("tune", "suites/_shared.toml", "--precision=int8")
    assert status == 2 and "is for shared settings" in output
