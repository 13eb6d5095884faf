"""Whether an engine is what was asked for, from its facts."""

import pytest
from made_up import gist, imported, measurement

from pytest_jetson.checks.build import dla_figure, judge_build
from pytest_jetson.records.measurement import Build, Fallback, Route
from pytest_jetson.records.run import Reason
from pytest_jetson.suite import schema
from pytest_jetson.suite.matrix import Variant

TARGET = ("matrix", "target")
LEAST = ("build", "min_precision_layers")
CANNOT = "is unknown; build.{} cannot be checked here"


def judged(build, variant="gpu-fp16-dense", baseline=None, make=measurement, options=None, **limits):
    return judge_build(
        make(build=build, options=options or {}), Variant(*variant.split("-")), schema.Build(**limits), baseline
    )


def on_dla(**facts):
    return Build(**{"precisions": {"fp16": 1}, "dla_layers": 1, "dla_subgraphs": 2, "gpu_layers": 3, **facts})


@pytest.mark.parametrize(
    ("facts", "limits", "expected"),
    [
        (
            {"dla_cores_woken": [1], "dla_products": 1},
            {"max_gpu_layers": 3, "max_dla_subgraphs": 2},
            ("passed", "built as asked", ()),
        ),
        ({"dla_layers": 0}, {}, ("failed", "no compute runs on DLA: every layer fell back to the GPU", TARGET)),
        (
            {"dla_layers": None},
            {},
            ("unchecked", f"what runs on DLA {CANNOT.format('max_gpu_layers')}", ("build", "max_gpu_layers")),
        ),
        (
            {"products": 2, "dla_products": 0},
            {},
            ("failed", "no convolution or product runs on DLA: all 2 fell back to the GPU", TARGET),
        ),
        (
            {"products": 2},
            {},
            (
                "unchecked",
                "whether any convolution or product runs on DLA is unknown: the GPU's layers do not name theirs",
                TARGET,
            ),
        ),
        ({"dla_cores_woken": [0]}, {}, ("failed", "DLA core 1 was asked for, but core 0 woke", TARGET)),
        (
            {},
            {"max_gpu_layers": 2},
            ("failed", "3 compute layers on the GPU (max_gpu_layers 2)", ("build", "max_gpu_layers")),
        ),
        (
            {},
            {"max_dla_subgraphs": 1},
            ("failed", "2 DLA subgraphs (max_dla_subgraphs 1)", ("build", "max_dla_subgraphs")),
        ),
        (
            {"dla_subgraphs": None},
            {"max_dla_subgraphs": 1},
            (
                "unchecked",
                f"the number of DLA subgraphs {CANNOT.format('max_dla_subgraphs')}",
                ("build", "max_dla_subgraphs"),
            ),
        ),
        (
            {"product_precisions": {"fp32": 1}},
            {},
            ("failed", "the engine has 0 fp16 layers on DLA (min_precision_layers 1)", LEAST),
        ),
        ({"dla_precision_shares": {"fp16": 0.5, "int8": 0.5}}, {}, ("passed", "built as asked", ())),
        ({"dla_precision_shares": {"int8": 1}}, {"min_precision_layers": 1}, ("passed", "built as asked", ())),
        (
            {"dla_precision_shares": {"int8": 1}},
            {},
            (
                "failed",
                "only 0.0% of DLA's multiply-adds run in fp16; build.min_precision_layers = 1 allows that",
                LEAST,
            ),
        ),
        (
            {"dla_precision_shares": {"fp16": 0.25, "unknown": 0.25}},
            {},
            ("unchecked", f"the precision of most of DLA's work {CANNOT.format('min_precision_layers')}", LEAST),
        ),
    ],
)
def test_an_engine_for_dla(facts, limits, expected):
    assert gist(judged(on_dla(route=Route.FLAGS, **facts), "dla1-fp16-dense", **limits)) == expected
    if "cannot be checked here" in expected[1]:
        verdict = judged(on_dla(**facts), "dla1-fp16-dense", make=imported, **limits)
        assert verdict.headline.endswith("; import the run's --verbose log and --exportLayerInfo file too")


def test_sparse_kernels():
    def sparse(make=measurement, variant="gpu-fp32-sparse", **facts):
        return judged(Build(**facts), variant, make=make, min_sparse_layers=2)

    key = ("build", "min_sparse_layers")
    assert sparse(sparse_chosen=2).outcome == sparse(variant="gpu-fp32-dense").outcome == "passed"
    verdict = sparse(sparse_chosen=1, sparse_eligible=3)
    assert gist(verdict) == ("failed", "the builder chose 1 sparse kernel (min_sparse_layers 2)", key)
    assert verdict.details == [
        ("why", "it keeps a dense kernel wherever that times faster"),
        ("sparse", "layers: unknown pruned, 3 eligible, 1 chosen"),
    ]
    assert gist(sparse()) == ("unchecked", f"the number of sparse kernels {CANNOT.format('min_sparse_layers')}", key)
    assert "--verbose log" in sparse(imported).headline


PERMITS = "TensorRT up to 10 only permits a precision, and keeps a wider one where that is as fast"
DEMAND = "; build.min_precision_layers = 1 demands it"


def test_a_builder_that_is_free_to_choose_may_keep_fp32_until_the_baseline_or_the_suite_says_otherwise():
    wide = Build(Route.FLAGS, precisions={"fp32": 2})
    verdict = judged(wide)
    assert (verdict.outcome, verdict.advice) == ("passed", [f"the engine has 0 fp16 layers: {PERMITS}{DEMAND}"])
    assert judged(wide, baseline=wide).outcome == judged(wide, min_precision_layers=0).outcome == "passed"
    assert gist(judged(wide, min_precision_layers=1)) == (
        "failed",
        "the engine has 0 fp16 layers (min_precision_layers 1)",
        LEAST,
    )
    verdict = judged(wide, baseline=Build(precisions={"fp16": 2}))
    assert (*gist(verdict), verdict.reason) == (
        "failed",
        "the engine has 0 fp16 layers, and its baseline had 2",
        LEAST,
        Reason.DRIFT,
    )
    assert verdict.details[:2] == [("why", PERMITS), ("passes at", "min_precision_layers = 0")]
    hidden = Build(Route.FLAGS, precisions={"unknown": 1})
    assert (
        judged(hidden).advice[0].startswith("no layer is seen to run in fp16, and some do not show their precision: ")
    )
    assert gist(judged(hidden, min_precision_layers=1)) == (
        "unchecked",
        f"the precision of the engine's layers {CANNOT.format('min_precision_layers')}",
        LEAST,
    )


@pytest.mark.parametrize(
    ("options", "precisions", "outcome"),
    [
        (["--fp16"], {"fp32": 1}, "passed"),
        (["--fp16", "--stronglyTyped"], {"fp32": 1}, "failed"),
        ([], {"fp32": 1}, "failed"),
        (["--fp16"], {"unknown": 1}, "unchecked"),
        (["--fp16"], None, "unchecked"),
    ],
)
def test_an_imported_build_is_free_only_under_flags(options, precisions, outcome):
    verdict = judged(Build(precisions=precisions), make=imported, options=dict.fromkeys(options, "on"))
    assert verdict.outcome == outcome and ("--verbose log" in verdict.headline) == (outcome == "unchecked")


def test_fp8_may_find_no_layer_and_a_users_engine_may_be_of_another_precision():
    none = Build(Route.CONVERTED, precisions={"fp16": 1}, quantised_layers=0)
    assert (
        "no layer of this model is of a kind and size that has fp8 kernels" in judged(none, "gpu-fp8-dense").advice[0]
    )
    assert judged(none, "gpu-int8-dense").failed
    narrow = Build(Route.USERS_ENGINE, precisions={"fp16": 1, "int8": 1, "fp32": 1})
    assert gist(judged(narrow, "gpu-fp32-dense")) == (
        "failed",
        "the engine is not fp32: it has fp16, int8 layers",
        ("build", "engine"),
    )
    assert (
        judged(narrow, "gpu-fp32-dense", min_precision_layers=0).outcome
        == judged(none, "gpu-fp32-dense").outcome
        == "passed"
    )


def test_a_build_is_described():
    fallbacks = [Fallback(name, reason=name) for name in "abcd"]
    facts = {"products": 4, "dla_products": 3, "dla_share": 0.5, "calibration": "on 8", "warnings": list("xyz")}
    verdict = judged(
        on_dla(route=Route.FLAGS, engine_mb=1.5, precisions={"fp32": 1, "fp16": 2}, fallbacks=fallbacks, **facts),
        "dla0-fp16-dense",
    )
    assert verdict.figure == "1.5 MB, 50% on DLA"
    assert verdict.details == [
        ("route", "flags"),
        ("layers", "2 fp16, 1 fp32"),
        ("DLA", "subgraphs 2, compute layers on the GPU 3"),
        ("DLA", "3 of 4 convolutions and products; by multiply-adds, 50% on DLA"),
        *(("fallback", f"1 x {name} ({name})") for name in "abc"),
        ("fp16", "on 8"),
        ("warning", "x"),
        ("warning", "y"),
    ]
    builds = [Build(gpu_layers=0), *(Build(dla_share=share) for share in (0, 0.01, 0.99))]
    assert [dla_figure(build) for build in builds] == [f"{share}% on DLA" for share in (100, 0, 1, 99)]


def test_sparse_kernels_do_not_hide_a_failure_of_placement():
    assert judged(on_dla(dla_layers=0, sparse_chosen=1), "dla0-fp16-sparse", min_sparse_layers=1).key == TARGET


@pytest.mark.parametrize(("baseline", "outcome"), [({"fp16": 1}, "failed"), ({"fp32": 1}, "passed")])
def test_only_a_baselines_convolutions_and_products_demand_their_precision(baseline, outcome):
    before = Build(precisions={"fp16": 1, "fp32": 1}, product_precisions=baseline)
    assert judged(Build(Route.FLAGS, precisions={"fp32": 2}), baseline=before).outcome == outcome
