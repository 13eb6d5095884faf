"""What is made of the things that a real TensorRT 8.5 was seen to log, to choose and to get wrong."""

import json

import models
import numpy as np
import onnxruntime
import pytest
from made_up import measurement

from conftest import REPOSITORY
from pytest_jetson.checks.build import judge_build
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.explain import explain_slowdown
from pytest_jetson.checks.kernels import suspect_kernels
from pytest_jetson.checks.operators import judge_age
from pytest_jetson.checks.refusals import cure_for
from pytest_jetson.model.grids import keep_grids_apart
from pytest_jetson.records.buildlog import BuildLog
from pytest_jetson.records.measurement import Build, Layer
from pytest_jetson.records.record_files import read_measurement
from pytest_jetson.suite import schema
from pytest_jetson.suite.matrix import Variant
from pytest_jetson.worker.failure_reason import FailureReason

NO_KERNEL = "10: Error Code 10: Internal Error (Could not find any implementation for node %s.)"
OF_THE_CACHE = [
    ("E", "1: [myelinCache.h::deserializeFromBuffer::52] Error Code 1: Myelin (Myelin error from unknown graph)"),
    ("E", "4: The timing cache will not be used!"),
]


@pytest.mark.parametrize(
    ("skipped", "error", "cure"),
    [
        ("No conv tactic found", NO_KERNEL % "{ForeignNode[bound...sum]}", "ahead of the If"),
        (None, NO_KERNEL % "{ForeignNode[bound...If_5_OutputLayer]}", "ahead of the If"),
        ("cuBLASLt error 1 querying major version.", NO_KERNEL % "{ForeignNode[a...b]}", "needs cuBLAS"),
        (None, NO_KERNEL % "conv1", "raise build.workspace_mb"),
        (None, "2: [checkSanity.cpp::checkLinks::218] Error Code 2", 'int8_route = "qdq"'),
        (None, "operator LayerNormalization, which makes y: Plugin not found", "at opset 16"),
        (None, "operator Unique, which makes y: Plugin not found", "model.plugins"),
        (None, "4: something new", None),
    ],
)
def test_a_refusal_gets_its_cure_whatever_the_timing_cache_logged(skipped, error, cure):
    reason = FailureReason()
    warnings = [("W", f"Skipping tactic 0x0000000000000000 due to exception {skipped}")] if skipped else []
    for line in (*OF_THE_CACHE, *warnings, ("E", error)):
        reason.feed(*line)
    assert reason.text.startswith(error) and reason.text.endswith(skipped or error)
    found = cure_for(reason.text, "int8")
    assert cure in found if cure else found is None


@pytest.mark.parametrize(
    ("operators", "tensorrt", "phrases"),
    [
        (["Gelu", "LayerNormalization"], "8.5.2.2", ["Gelu (node 'n'), LayerNormalization", "takes 10.0", "opset 16"]),
        (["Gelu", "LayerNormalization"], "8.6.2.3", ["lacks Gelu (node 'n');", "opset 19"]),
        (["IsInf"], "8.5.2.2", ["takes 8.6", "model.plugins"]),
        (["Unique"], "11.4.1", ["lacks Unique (node 'n'); export the model without it"]),
        (["Unique"], "12.0", []),
        (["Trilu", "NonMaxSuppression", "Conv"], "8.5.2.2", []),
    ],
)
def test_the_operators_that_a_release_lacks(operators, tensorrt, phrases):
    found = [verdict.headline for verdict in judge_age(dict.fromkeys(operators, "n"), "orin", tensorrt)]
    assert len(found) == bool(phrases) and all(phrase in found[0] for phrase in phrases)


def test_errors_that_a_build_gets_over_are_shown_and_the_timing_caches_get_no_note():
    def judged(lines):
        log = BuildLog()
        for line in lines:
            log.feed(*line)
        built = measurement(build=Build())
        log.apply(built.build, on_dla=False)
        return judge_build(built, Variant("gpu", "fp32", "dense"), schema.Build(), None)

    harmless = judged(OF_THE_CACHE)
    assert harmless.advice == [] and [label for label, _ in harmless.details] == ["error", "error"]
    verdict = judged([*OF_THE_CACHE, ("E", "2: OutOfMemory")])
    assert verdict.outcome == "passed"
    assert verdict.advice == ["the engine was built, but the builder logged 1 error: 2: OutOfMemory"]


def test_tf32_kernels_are_named_also_in_what_an_earlier_release_stored(tmp_path):
    path = REPOSITORY / "tests/slowdown/baseline.json"
    now = read_measurement(path, with_accuracy=False)
    stored = json.loads(path.read_text())
    for counts in (stored["build"]["precisions"], stored["build"]["product_precisions"]):
        counts["fp32"] = counts.get("fp32", 0) + counts.pop("tf32")
    (tmp_path / path.name).write_text(json.dumps(stored).replace('"tf32"', '"fp32"'))
    assert read_measurement(tmp_path / path.name, with_accuracy=False) == now


@pytest.mark.parametrize("suite", ["detector", "digits"])
def test_an_examples_recordings_are_of_one_day_and_in_the_precision_that_they_name(suite):
    """A replayed `compare` sets one against another."""
    recordings = [read_measurement(path) for path in (REPOSITORY / "baselines/cuda").glob(f"*/{suite}/gpu-*.json")]
    assert len({one.taken[:10] for one in recordings}) == 1
    for one in recordings:
        assert list(one.build.product_precisions) == [one.variant.split("-")[1]]


def test_the_sparse_kernel_that_adds_at_the_wrong_scale_is_named():
    faulty = "sm80_xmma_fprop_avdt_sparse_int8int8_tilesize64x256x64"
    sound = Layer("c + add + relu", tactic="sm80_xmma_fprop_sparse_conv_interleaved_i8i8")
    assert suspect_kernels([sound, Layer("copy")]) == []
    lines = suspect_kernels([Layer("a + relu", tactic=faulty), Layer("b + add + relu", tactic=faulty), sound])
    assert lines[0].endswith("runs 2 layers, such as b + add + relu") and "model.dense_layers" in lines[1]


def test_a_slowdown_that_is_spread_over_many_layers_names_the_first():
    def engine(precision, factor):
        layers = [Layer(f"conv{n}", factor * (1 + n / 100), precision=precision) for n in range(20)]
        return measurement(20 * factor, layers=layers)

    details = explain_slowdown(compare_latency(engine("fp16", 1), engine("fp32", 2), 0.05))
    assert [text for label, text in details if label == "where"] == [
        "+1.19 ms  conv19   fp16 -> fp32",
        "and the rest is spread over 19 layers that gained less",
    ]


@pytest.mark.parametrize(
    ("body", "shape", "quantised", "is_kept_apart"),
    [
        ("y = Add(conv, c)", (1, 4, 6, 6), ["conv"], True),
        ("y = Sub(c, conv)", (6,), ["conv"], True),
        ("scaled = Mul(conv, two) y = Mul(scaled, c)", (6, 1), ["conv"], True),
        ("y = Add(conv, c)", (4, 1, 1), ["conv"], False),
        ("y = Add(conv, c)", (1, 4, 6, 6), [], False),
        ("relu = Relu(conv) y = Add(relu, c)", (1, 4, 6, 6), ["conv"], False),
        ("shifted = Add(x, c) y = Add(conv, shifted)", (1, 4, 6, 6), ["conv"], False),
    ],
)
def test_a_grid_after_a_quantised_convolution_is_applied_at_another_rank(body, shape, quantised, is_kept_apart):
    text = f"net (float[N, 4, 6, 6] x) => (float[N, 4, 6, 6] y) {{ conv = Conv(x, w) {body} }}"
    model = models.parse(text, w=models.normal(4, 4, 1, 1), c=models.normal(*shape), two=2.0)
    inputs = {"x": models.normal(2, 4, 6, 6).astype("f4")}
    before = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    keep_grids_apart(model, quantised)
    operators = [node.op_type for node in model.graph.node]
    assert (operators[-3:][::2] == ["Unsqueeze", "Squeeze"]) == is_kept_apart
    after = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    np.testing.assert_allclose(after, before, atol=1e-6)
