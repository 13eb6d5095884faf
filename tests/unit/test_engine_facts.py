"""From a builder's log and an engine's layers to the facts that the build test judges."""

import pytest

from pytest_jetson.checks.build import dla_figure, judge_build
from pytest_jetson.records.buildlog import BuildLog
from pytest_jetson.records.engine_facts import summarise
from pytest_jetson.records.measurement import Build, Environment, Fallback, Layer, Measurement
from pytest_jetson.suite import schema
from pytest_jetson.suite.matrix import Variant

WORK = {"a": 60, "act": 0, "b": 30, "pool": 0, "c": 10}
MYELIN = " (foreignNode) (Sparsity) Chose "


def on_dla(name, precision="int8"):
    return Layer(f"{{ForeignNode[{name}]}}", kind="DLA", precision=precision, device="dla")


def on_gpu(name, kind="CaskConvolution", precision="int8", **more):
    return Layer(name, kind=kind, precision=precision, device="gpu", **more)


def verdict_of(layers, target="dla0", sparsity="dense", build=None, **limits):
    build = build or Build(route="calibrator")
    summarise(layers, build, target != "gpu", WORK)
    measurement = Measurement("net", "", "measured", Environment("orin"), build=build)
    return judge_build(measurement, Variant(target, "int8", sparsity, 1), schema.Build(**limits), None)


@pytest.mark.parametrize(
    ("lines", "chosen"),
    [
        (["(Sparsity) Chose 0 layer(s) using sparse tactics:, a + PWN(b, c), d || e"], 2),
        (["(Sparsity) Chose 0 layer(s) using sparse tactics:"], 0),
        (["(Sparsity) Chose 2 layer(s) using sparse tactics: a, b"] * 2, 2),
        (["(Sparsity) Chose 0 layer(s) using sparse tactics:, a", "(Sparsity) Chose 0 layer(s) using sparse"], 1),
        ([f"{MYELIN}2 layer(s) using sparse tactics: a, b", f"{MYELIN}2 layer(s) using sparse tactics: c, d"] * 2, 4),
        ([f"{MYELIN}1 layer(s) using sparse tactics", f"{MYELIN}1 layer(s) using sparse tactics: a"], 1),
        ([f"{MYELIN}1 layer(s) using sparse tactics: a", "(Sparsity) Chose 3 layer(s) using sparse tactics"], 4),
        (["(Sparsity) Please provide sparse weights"], None),
    ],
)
def test_sparse_kernels_in_a_log(lines, chosen):
    log = BuildLog()
    for line in lines:
        log.feed("I", line)
    build = Build()
    log.apply(build, on_dla=False)
    assert build.sparse_chosen == chosen


@pytest.mark.parametrize(("logged", "expected"), [(0, 1), (None, 1), (3, 3)])
def test_the_larger_of_the_logs_and_the_inspectors_count_holds(logged, expected):
    build = Build(sparse_chosen=logged)
    summarise([on_gpu("a", tactic="sm80_xmma_fprop_sparse_conv")], build, False, WORK)
    assert build.sparse_chosen == expected


@pytest.mark.parametrize("logged", [0, 1])
def test_beside_dla_subgraphs_too_few_sparse_kernels_are_unknown(logged):
    verdict = verdict_of([on_dla("a...c")], sparsity="sparse", build=Build(sparse_chosen=logged), min_sparse_layers=2)
    assert verdict.outcome == "unchecked"


@pytest.mark.parametrize(
    ("layers", "outcome", "text"),
    [
        ([on_dla("a...c")], "passed", "100% on DLA"),
        ([on_dla("a...pool"), on_gpu("c")], "passed", "90% on DLA"),
        ([on_dla("a...pool", "fp16"), on_gpu("c")], "failed", "0 int8 layers on DLA"),
        ([on_dla("a...b", "fp16"), on_dla("pool"), on_gpu("c")], "failed", "0 int8 layers on DLA"),
        ([on_dla("a"), on_dla("act...c", "fp16")], "passed", "100% on DLA"),
        ([on_dla("a...pool", "fp16"), on_dla("c")], "failed", "only 10.0% of DLA's multiply-adds run in int8"),
        ([on_dla("renamed", "fp16"), on_dla("c")], "unchecked", "most of DLA's work"),
        ([on_dla("act"), on_gpu("{ForeignNode[w...(Unnamed Layer* 5)]}", "Myelin")], "unchecked", "do not name"),
        ([on_dla("a...c"), on_gpu("__myl_Top_0x1f", "kgen")], "passed", "100% on DLA"),
        ([on_gpu("a + PWN(act)"), on_gpu("b || c"), on_dla("pool")], "failed", "no convolution or product"),
        ([on_dla("a...act"), on_gpu("{ForeignNode[b...c]}", "Myelin")], "passed", "60% on DLA"),
        ([on_dla("a...b"), on_gpu("__myl_Fc_myl2_1", "gemm", nodes=["c"])], "passed", "90% on DLA"),
        ([on_dla("pool"), on_gpu("renamed")], "unchecked", "1 layer on the GPU"),
    ],
)
def test_what_runs_on_dla_and_in_which_precision(layers, outcome, text):
    verdict = verdict_of(layers)
    assert verdict.outcome == outcome and text in f"{verdict.headline} {verdict.figure}"


def test_the_log_names_what_an_opaque_block_holds():
    build = Build(fallbacks=[Fallback("a"), Fallback("c + (Unnamed Layer* 6) [ElementWise]")])
    verdict = verdict_of([on_dla("b"), on_gpu("{ForeignNode[a...c]}", "Myelin")], build=build)
    assert verdict.figure == "30% on DLA"


def test_myelins_kernels_are_one_layer_apart_from_convolutions_and_moves():
    kernels = [("__myl_ResTra_0x1", "kgen"), ("__myl_Add_myl1_1", "kgen"), ("c_myl1_2", "gemm")]
    kernels += [("a_myl1_3", "correlation"), ("b_myl1_4", "correlation")]
    for count, expected in ((1, 0), (3, 1), (5, 3)):
        build = Build()
        summarise([on_dla("act"), *(on_gpu(*kernel) for kernel in kernels[:count])], build, True, WORK)
        assert build.gpu_layers == expected


def test_a_precision_that_no_product_has_does_not_count():
    layers = [on_gpu("a", precision="fp16"), on_gpu("pool", "CaskPooling"), on_gpu("__myl_Cast_myl3_0", "kgen")]
    assert verdict_of(layers, "gpu", min_precision_layers=1).failed
    assert not verdict_of([*layers, on_gpu("b")], "gpu", min_precision_layers=2).failed
    assert verdict_of([*layers, on_gpu("b")], "gpu", min_precision_layers=3).failed


@pytest.mark.parametrize(
    ("share", "figure"), [(0.001, "<1% on DLA"), (0.999, ">99% on DLA"), (None, "DLA share unknown")]
)
def test_rounding_never_makes_the_share_all_or_nothing(share, figure):
    assert dla_figure(Build(dla_share=share)) == figure
