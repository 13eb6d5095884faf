"""`pytest-jetson diff`: is it slower, and why."""

import logs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jetson.checks.layer_diff import diff_layers
from pytest_jetson.records.measurement import Layer

FALLS_BACK = "[W] [TRT] Layer '{}' ({}): Unsupported on DLA. Switching this layer's device type to GPU."


@pytest.fixture
def diff(project):
    def run(old, new, *arguments):
        return project.cli(
            "diff", project.write("old.log", logs.log(**old)), project.write("new.log", logs.log(**new)), *arguments
        )

    return run


def test_two_cheap_layers_fuse_into_a_dear_one(diff):
    old = {"version": "8602", "layers": [("stem", 1.9), ("up/ConvTranspose", 0.07), ("up/Add", 0.03)]}
    new = {
        "median": 4,
        "layers": [("stem", 1.9), ("Reformatting CopyNode for x", 0.3), ("up/ConvTranspose + PWN(up/Add)", 2.0)],
    }
    status, output = diff(old, new)
    assert status == 1 and "100.0% slower" in output and "TensorRT 8.6.2 -> 10.3.0" in output
    assert "+1.90 ms  up/ConvTranspose + PWN(up/Add)   newly fused from 2 layers" in output
    assert "+0.300 ms  1 new reformat" in output and "stem" not in output and "reformat 0 -> 0.3 ms" in output
    assert diff(old, new, "--tolerance=150%")[0] == 0 and diff(old, new, "--tolerance=5")[0] == 2


def test_a_flag_that_changed_with_the_version_comes_first(diff):
    output = diff({"version": "8502"}, {"median": 3, "options": "--onnx=net.onnx --fp16 --builderOptimizationLevel=0"})[
        1
    ]
    assert (
        "cause     a change of the model or its build options" in output
        and "--builderOptimizationLevel (default) -> 0" in output
    )


def test_trtexec_11_times_by_another_method(diff):
    output = diff({"version": "101602"}, {"version": "110401", "options": "--onnx=net.onnx"})[1]
    assert "timed differently: CUDA graph off -> on, data transfers on -> off, spin wait off -> on" in output


def test_int8_splits_what_fp16_keeps_whole(diff):
    def placed(*names):
        return ["[I] [TRT] ---------- Layers Running on DLA ----------", *(f"[I] [TRT] {name}" for name in names)]

    old = {"options": "--onnx=a.onnx --useDLACore=0 --fp16", "lines": placed("[DlaLayer] {ForeignNode[a...z]}")}
    lines = [FALLS_BACK.format("m", "SOFTMAX"), FALLS_BACK.format("w", "CONSTANT")]
    lines += placed("[DlaLayer] {ForeignNode[a...l]}", "[DlaLayer] {ForeignNode[n...z]}", "[GpuLayer] SOFTMAX: m")
    output = diff(old, {"options": "--onnx=a.onnx --useDLACore=0 --int8", "median": 5, "lines": lines})[1]
    assert (
        "cause     layers falling back" in output
        and "1 x Unsupported on DLA (m)" in output
        and "DLA subgraphs 1 -> 2" in output
    )


def on_dla(options, fallbacks, median, **more):
    lines = [FALLS_BACK.format(f"m{number}", "ELEMENTWISE") for number in range(fallbacks)]
    return {"options": f"--onnx=a.onnx --useDLACore=0 {options}", "median": median, "lines": lines, **more}


SUBGRAPH = "{ForeignNode[a...z]}"
OPTIONS = "a change of the model or its build options"
FALLBACK = "layers falling back"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (on_dla("--best", 100, 2), on_dla("--fp16", 101, 10), OPTIONS),
        (on_dla("--best", 0, 2), on_dla("--fp16", 2, 10), OPTIONS),
        (on_dla("--fp16 --shapes=x:1x3", 2, 2), on_dla("--fp16 --shapes=x:8x3", 3, 10), OPTIONS),
        (on_dla("--fp16", 100, 2, version="8602"), on_dla("--fp16", 101, 10), "the change of versions"),
        (
            on_dla("--best", 0, 2, layers=[(SUBGRAPH, 2)]),
            on_dla("--fp16", 1, 10, layers=[(SUBGRAPH, 9.9), ("m0", 0.1)]),
            OPTIONS,
        ),
        (
            on_dla("--best", 0, 2, layers=[(SUBGRAPH, 2)]),
            on_dla("--fp16", 1, 10, layers=[(SUBGRAPH, 3), ("m0", 7)]),
            FALLBACK,
        ),
        (on_dla("--best", 1, 2), on_dla("--fp16", 60, 10), FALLBACK),
        (on_dla("--fp16", 0, 2, version="8602"), on_dla("--fp16", 1, 10), FALLBACK),
        (on_dla("--fp16", 100, 2), on_dla("--fp16", 101, 10), FALLBACK),
    ],
)
def test_a_slight_change_of_placement_gives_way_to_a_change_of_the_whole_engine(diff, old, new, cause):
    output = diff(old, new)[1]
    assert f"cause     {cause}" in output and "back from DLA to the GPU" in output


def test_case_c_the_wait_for_dla_is_booked_on_another_row(diff):
    options = "--onnx=a.onnx --useDLACore=0"
    old = {
        "options": options,
        "median": None,
        "version": "8400",
        "layers": [("x to nvm", 0.04), ("{ForeignNode[a...z]}", 0.1), ("z from nvm", 9.9)],
    }
    status, output = diff(
        old, {"options": options, "median": None, "version": "8502", "layers": [("{ForeignNode[a + b...z]}", 10)]}
    )
    assert status == 0 and "where" not in output and "book the wait for DLA on the copy" in output
    assert (
        "+5.00 ms  {ForeignNode"
        in diff(old, {"options": options, "median": None, "layers": [("{ForeignNode[a + b...z]}", 15)]})[1]
    )


def test_enqueue_bound_a_new_failure_and_nothing_in_common(diff):
    assert "enqueue-bound" in diff({}, {"enqueue": 1.9})[1]
    status, output = diff({}, {"median": None, "end": "FAILED", "lines": ["[E] Cannot create DLA engine"]})
    assert status == 1 and "no longer runs: Cannot create DLA engine" in output
    assert diff({}, {"median": None})[0] == 2


def test_renamed_layers_are_matched_by_their_place_and_their_changes_named():
    old = [
        Layer("a", 1),
        Layer("__myl_Foo_myl0_1", 1, precision="fp16", tactic="t1", device="dla"),
        Layer("c_myl0_2", 1),
    ]
    new = [Layer("a", 1), Layer("kernel", 3, precision="fp32", tactic="t2", device="gpu"), Layer("c_myl1_7", 1)]
    worst, *rest = diff_layers(old, new)
    assert (worst.gain_ms, worst.notes()) == (2, ["dla -> gpu", "fp16 -> fp32", "another tactic"])
    assert [change.gain_ms for change in rest] == [0, 0]


def test_a_subgraph_takes_in_the_layers_between_its_ends():
    (change,) = diff_layers([Layer(name, 1) for name in "abcd"], [Layer("{ForeignNode[a...d]}", 5)])
    assert change.gain_ms == 1


profiles = st.lists(
    st.builds(Layer, st.lists(st.sampled_from("abcdef"), min_size=1, max_size=3).map(" + ".join), st.integers(0, 9))
)


@given(profiles, profiles)
def test_every_layer_is_in_exactly_one_change(old, new):
    changes = diff_layers(old, new)
    assert sorted(id(x) for c in changes for x in c.old + c.new) == sorted(map(id, old + new))
    assert all(change.gain_ms == 0 for change in diff_layers(old, old))


@pytest.mark.parametrize(
    ("old", "new", "status", "present", "absent"),
    [
        ("8.4_orin_forum_dla_fp16_profile", "8.5_orin_forum_dla_fp16_profile", 0, "no regression", "where"),
        ("8.4_orin_forum_dla_fp16_profile", "8.4_orin_forum_dla_fp16_summary", 0, "enqueue-bound", "where"),
        *(
            (
                f"10.3_orin-nano_resnet50_int8_maxn_run{a}",
                f"10.3_orin-nano_resnet50_int8_maxn_run{b}",
                0,
                "no regression",
                "cause",
            )
            for a in "123"
            for b in "123"
            if a != b
        ),
        (
            "10.3_agx-orin_detr_gpu_fp16",
            "10.3_agx-orin_detr_dla_fp16",
            1,
            "cause     layers falling back from DLA",
            "board",
        ),
        (
            "10.3_orin-nano_resnet50_int8_maxn_run1",
            "10.3_orin-nano_resnet50_int8_7w",
            1,
            "the board's state, not the software",
            "regress",
        ),
        ("10.3_orin-nano_resnet50_int8_maxn_run1", "10.3_orin-nano_resnet50_int8_15w", 1, "1020 -> 612 MHz", "regress"),
    ],
)
def test_real_logs(project, corpus, old, new, status, present, absent):
    found, output = project.cli("diff", *(corpus / f"trtexec/trt{name}.log" for name in (old, new)))
    assert found == status and present in output and absent not in output and len(output.splitlines()) <= 12
