"""Whether TensorRT will take a graph, from a trial build and from a recorded board's version."""

import pytest

from pytest_jetson.checks.operators import judge_age, judge_trial, some_release_lacks
from pytest_jetson.checks.refusals import cure_for
from pytest_jetson.records.run import Reason
from pytest_jetson.worker.messages import Tried

FIRST_NODE = {"Conv": "a", "Det": "b", "Gelu": "c", "NonZero": "d", "RoiAlign": "e"}


@pytest.mark.parametrize(
    ("lacking", "error", "outcome", "headline"),
    [
        (["Det"], "no importer", "failed", "TensorRT has no operator Det (node 'b'); export the model without it"),
        (["Gelu"], "no importer", "failed", "TensorRT has no operator Gelu (node 'c'); export the model at opset 19"),
        (["NonZero", "Det"], "NonZero", "failed", "TensorRT has no operator Det (node 'b');"),
        (["NonZero"], "no NonZero", "unchecked", "TensorRT-RTX lacks NonZero (node 'd'), which TensorRT has"),
        ([], "x has no runners", "unchecked", "TensorRT-RTX lacks NonZero (node 'd'), RoiAlign (node 'e'), which"),
        ([], "DFT", "failed", "with TensorRT-RTX, DFT"),
        ([], "K exceeds the maximum", "failed", "with TensorRT-RTX, K exceeds the maximum"),
    ],
)
def test_a_trial_fails_for_what_tensorrt_lacks_and_is_unchecked_for_what_only_rtx_lacks(
    lacking, error, outcome, headline
):
    verdict = judge_trial(Tried(lacking, error), FIRST_NODE)
    assert (verdict.outcome, verdict.key) == (outcome, ("model",)) and verdict.headline.startswith(headline)
    assert verdict.reason == (Reason.NO_ENGINE if outcome == "failed" else None)


def test_a_trial_that_builds_passes_and_a_missing_kernel_needs_an_operator_to_excuse_it():
    assert judge_trial(Tried([]), FIRST_NODE).outcome == "passed"
    assert judge_trial(Tried([], "x has no runners"), {"Conv": "a"}).failed


@pytest.mark.parametrize(
    ("tensorrt", "fails"), [("10.3.0", True), ("10.13", True), ("10.14", False), ("10", False), ("RTX 1.7", False)]
)
def test_a_board_is_too_old_only_by_a_version_that_is_tensorrts(tensorrt, fails):
    found = [(each.outcome, each.key, each.reason) for each in judge_age({"Attention": "a"}, "orin", tensorrt)]
    assert found == [("failed", ("model",), Reason.NO_ENGINE)] * fails


def test_boards_are_asked_only_about_operators_that_some_release_lacks():
    assert [some_release_lacks(["Conv", name]) for name in ("Relu", "Gelu", "Det")] == [False, True, True]


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("No importer registered for op: Mish. Attempting to import as plugin", "at opset 17"),
        ("In node 3 (Gelu): Plugin not found; in node 4 (Det): Plugin not found", "at opset 19"),
        ("Plugin not found", "model.plugins"),
        ("Cuda Runtime (out of memory)", "lower build.workspace_mb"),
    ],
)
def test_a_refusal_is_cured_by_the_first_operator_that_it_names(error, cure):
    assert cure in cure_for(error, "fp16")


def test_only_int8_is_told_to_go_around_the_calibrator():
    assert [bool(cure_for("checkLinks::218", precision)) for precision in ("int8", "fp16")] == [True, False]
