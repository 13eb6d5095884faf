"""Two builds of one engine, whose kernels the builder picked anew."""

from dataclasses import replace

import pytest
from made_up import measurement

from conftest import REPOSITORY
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.diff import judge_diff
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.checks.rebuilds import timing_error_ms
from pytest_jetson.records.measurement import Build, Fallback, Layer, Route, Timing
from pytest_jetson.records.record_files import read_measurement
from pytest_jetson.records.run import Origin


def built(ms, kernels, **more):
    """Each letter of `kernels` is one layer's tactic."""
    layers = [Layer(f"conv{index}", ms / len(kernels), tactic=tactic) for index, tactic in enumerate(kernels)]
    facts = {
        "fingerprint": {"model": "a" * 64},
        "options": {"workspace_mb": "1024"},
        "build": Build(route=Route.FLAGS),
        "board": {"tensorrt": "8.5.2.2"},
    }
    return measurement(ms, layers=layers, **{**facts, **more})


def against(old, new, **more):
    return judge_against_baseline(compare_latency(old, new, 0.05, **more))


@pytest.mark.parametrize(
    ("before", "after", "error_ms"),
    [
        ("aaaa", "aaaa", 0.003),
        ("aaaa", "aabb", 0.006),
        ("aaaa", "aaaab", 0.003),
        ("a" * 8, "b" * 8, 0.012),
        ("a" * 200, "b" * 200, 0.012),
    ],
)
def test_the_error_grows_with_the_root_of_the_kernels_that_only_one_build_has(before, after, error_ms):
    assert timing_error_ms(built(0.04, before), built(0.04, after)) == pytest.approx(error_ms)


@pytest.mark.parametrize("unknown", [{"tactic": None}, {"ms": None}, {"ms": 0.0}])
def test_kernels_that_are_unknown_or_take_no_time_allow_nothing(unknown):
    old = built(0.04, "a" * 8)
    new = built(0.05, "b" * 8)
    new.layers = [replace(layer, **unknown) for layer in new.layers]
    assert timing_error_ms(old, new) == timing_error_ms(new, old) == 0.003


def test_an_unlucky_build_passes_and_is_told_of():
    verdict = against(built(0.0413, "a" * 8), built(0.0509, "b" * 8))
    limit = "(tolerance 5%, or the builder's error of 0.012 ms)"
    assert verdict.headline == f"no regression: +23.2% against its baseline {limit}"
    (note,) = verdict.advice
    assert "this build is 23.2% slower" in note and "build.timing_cache" in note
    assert verdict.limits == ["tolerance 5%, or the builder's error of 0.012 ms from 0.0413 ms"]


def test_a_tail_that_passes_only_by_the_allowance_is_told_of():
    old = built(0.04, "a" * 8, figures={"p99_ms": 0.045})
    new = built(0.04, "b" * 8, figures={"p99_ms": 0.054})
    (note,) = against(old, new, tail_tolerance=0.05).advice
    assert "this build is 20.0% slower, at the p99" in note


def test_myelins_layers_are_the_same_kernels_wherever_they_stand():
    old, new = (measurement(0.04, layers=[Layer(f"fc_myl{place}_0", 0.04, tactic="a")]) for place in (4, 5))
    assert timing_error_ms(old, new) == 0.003


@pytest.mark.parametrize("more", [{"options": {"timing_cache": "net.timing"}}, {"figures": {"build": 1}}], ids=str)
def test_pinned_kernels_and_several_builds_get_no_allowance(more):
    assert against(built(0.04, "a" * 8, **more), built(0.05, "b" * 8, **more)).failed


@pytest.mark.parametrize("reading", ["sm_mhz", "bandwidth_gbs"])
def test_a_slower_board_ends_the_allowance(reading):
    old = built(0.04, "a" * 8, figures={reading: 1300})
    assert not against(old, built(0.047, "b" * 8, figures={reading: 1290})).failed
    assert against(old, built(0.047, "b" * 8, figures={reading: 1100})).failed


def test_a_lucky_build_is_no_gain_to_keep():
    verdict = against(built(0.05, "a" * 8), built(0.041, "b" * 8))
    assert (verdict.outcome, verdict.reason, verdict.advice) == ("passed", None, [])


@pytest.mark.parametrize(("before", "after"), [(0.04, 0.053), (0.54, 0.57)])
def test_more_than_the_builders_error_and_the_tolerance_fails(before, after):
    verdict = against(built(before, "a" * 8), built(after, "b" * 8))
    assert verdict.failed and ("cause", "the builder chose other kernels") in verdict.details


def test_the_same_kernels_get_no_allowance():
    assert against(built(0.04, "a" * 8), built(0.045, "a" * 8)).failed


@pytest.mark.parametrize(
    "change",
    [
        {"fingerprint": {"model": "b" * 64}},
        {"options": {"workspace_mb": "16"}},
        {"build": Build(route=Route.CONVERTED)},
        {"build": Build(route=Route.FLAGS, fallbacks=[Fallback("fc")])},
        {"variant": "gpu-fp32-dense"},
        {"source": Origin.IMPORTED},
        {"board": {"tensorrt": "10.3.0"}},
        {"board": {"tensorrt": "8.5.2.2", "power_mode": "15W"}},
        {"board": {"tensorrt": "8.5.2.2", "module": "orin-nano"}},
    ],
    ids=str,
)
def test_any_other_change_ends_the_allowance(change):
    assert compare_latency(built(0.04, "a" * 8), built(0.05, "b" * 8, **change), 0.05, anyway=True).is_slower


def test_another_way_of_timing_ends_it_too():
    old = built(0.04, "a" * 8)
    new = built(0.05, "b" * 8)
    old.timing = Timing({"CUDA graph": "on"}, rounds=old.timing.rounds)
    new.timing = Timing({"CUDA graph": "off"}, rounds=new.timing.rounds)
    assert against(old, new).failed


def test_a_further_launch_and_the_tail_get_the_same_allowance():
    old = built(0.04, "a" * 8, figures={"enqueue_ms": 0.038, "held_ms": 0.02, "p99_ms": 0.05})
    new = built(0.05, "b" * 9, figures={"enqueue_ms": 0.048, "held_ms": 0.022, "p99_ms": 0.06})
    for side in (old, new):
        for one in side.timing.rounds:
            one.held_samples = [one.held_ms]
    assert against(old, new, tail_tolerance=0.1).outcome == "passed"
    new.layers = old.layers
    assert "enqueue" in against(old, new).headline


def test_a_diff_judges_as_the_test_does():
    old = built(0.04, "a" * 8)
    assert [judge_diff(old, built(ms, "b" * 8)).is_worse for ms in (0.05, 0.06)] == [False, True]


def test_two_real_builds_of_the_example_detector_pass_unless_tensorrt_has_changed():
    """Both are of TensorRT 8.5 on an H200."""
    quick, slow = (read_measurement(REPOSITORY / f"tests/rebuilt/{name}.json") for name in ("quick", "slow"))
    verdict = against(quick, slow)
    assert verdict.outcome == "passed" and "the builder chose other kernels" in verdict.advice[0]
    slow.environment.tensorrt = "8.6.2"
    assert against(quick, slow).failed
