"""Engines of a few microseconds, whose times are mostly the host's and the timer's."""

from dataclasses import replace
from statistics import median, stdev

import pytest
from made_up import measurement

from conftest import REPOSITORY
from pytest_jetson.checks.caveats import is_enqueue_bound
from pytest_jetson.checks.comparison import Basis, compare_latency
from pytest_jetson.checks.gate import judge_latency, judge_timed
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.checks.relations import judge_compare
from pytest_jetson.records.record_files import read_measurement
from pytest_jetson.suite.load import load
from pytest_jetson.suite.matrix import Variant
from pytest_jetson.suite.schema import Compare

RECORDINGS = REPOSITORY / "baselines/cuda"
ENGINES = sorted([*RECORDINGS.glob("*/detector/gpu-*.json"), *RECORDINGS.glob("*/digits/gpu-*.json")])


def against(old, new):
    return judge_against_baseline(compare_latency(old, new, 0.05))


@pytest.mark.parametrize(
    ("enqueue", "held", "is_bound"),
    [
        (0.025, None, True),
        (0.021, 0.024, True),
        (0.021, 0.029, False),
        (0.021, None, False),
        (0.010, 0.024, False),  # heat or a neighbour, which the held time would hide
    ],
)
def test_the_host_sets_the_pace_where_the_gpu_is_seen_to_wait_for_it(enqueue, held, is_bound):
    assert is_enqueue_bound(measurement(0.03, figures={"enqueue_ms": enqueue, "held_ms": held})) == is_bound


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ([0.0216] * 3, [0.024] * 3, "ok"),
        ([0.0216] * 3, [0.0192] * 3, "ok"),
        ([0.0216, 0.022, 0.0212], [0.024, 0.0245, 0.0235], "ok"),
        ([0.0216] * 3, [0.025] * 3, "regressed"),
        ([0.0216] * 3, [0.016, 0.023, 0.033], "inconclusive"),
        ([0.02] * 3, [0.0233, 0.0238, 0.0243], "inconclusive"),
        ([0.02] * 3, [0.019, 0.021, 0.023], "inconclusive"),
        ([0.1] * 3, [0.106] * 3, "regressed"),
    ],
)
def test_a_difference_within_the_timers_error_is_none(before, after, status):
    assert judge_timed([[ms] for ms in before], [[ms] for ms in after], 0.05).status == status


def test_the_public_gate_knows_no_timer():
    assert judge_latency([[0.0216]] * 3, [[0.024]] * 3).status == "regressed"


def test_the_verdict_says_that_the_timers_error_was_allowed():
    headline = against(measurement(0.02), measurement(0.022)).headline
    assert headline == "no regression: +10.0% against its baseline (tolerance 5%, or the timer's error of 0.003 ms)"


@pytest.mark.parametrize(("least", "outcome"), [(1.0, "passed"), (1.1, "unchecked"), (1.3, "failed")])
def test_a_speedup_that_is_missed_by_less_than_the_timers_error_does_not_fail(least, outcome):
    variant = Variant("gpu", "fp16", "dense")
    spec = Compare(name="pays", variant=None, against=None, min_speedup=least)
    assert judge_compare(spec, variant, measurement(0.02), variant, measurement(0.021)).outcome == outcome


def slowed(recorded, ms):
    def slower(one):
        samples = {name: [each + ms for each in getattr(one, name)] for name in ("samples", "held_samples")}
        return replace(one, median_ms=one.median_ms + ms, held_ms=one.held_ms + ms, **samples)

    return replace(recorded, timing=replace(recorded.timing, rounds=list(map(slower, recorded.timing.rounds))))


@pytest.mark.parametrize("path", ENGINES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_half_of_a_real_recording_holds_against_the_other_and_ten_microseconds_are_caught(path):
    whole = read_measurement(path)
    rounds = whole.timing.rounds
    old, new = (replace(whole, timing=replace(whole.timing, rounds=half)) for half in (rounds[:3], rounds[3:]))
    assert compare_latency(old, new, 0.05).compute.basis is Basis.HELD
    assert against(old, new).outcome == "passed"
    assert against(old, slowed(new, 0.01)).outcome == "failed"


@pytest.fixture(scope="module")
def tolerance():
    """The example pipeline's, on device `cuda`."""
    (override,) = load(REPOSITORY / "suites/reader.toml").document.override
    return override.latency.tolerance


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_real_pipeline_on_a_host_of_changing_speed_is_undecided_until_it_is_far_slower(tolerance, precision):
    (path,) = RECORDINGS.glob(f"*/reader/gpu-{precision}-dense.json")
    rounds = [one.samples for one in read_measurement(path).timing.rounds]
    assert judge_latency(rounds[:6], rounds[6:], 0.05).status == "inconclusive"
    assert judge_latency(rounds, rounds[::-1], tolerance).status == "ok"
    slower = [[4 * sample for sample in one] for one in rounds]
    assert judge_latency(rounds, slower, tolerance).status == "regressed"


@pytest.fixture(scope="module")
def spells():
    """The six fastest, slowest and most uneven rounds of the example pipeline, as a shared host gave them."""
    recordings = map(read_measurement, sorted(RECORDINGS.glob("*/reader/gpu-*.json")))
    rounds = sorted((one.samples for each in recordings for one in each.timing.rounds), key=median)
    assert len(rounds) == 24
    return {"fast": rounds[:6], "slow": rounds[-6:], "uneven": sorted(rounds, key=stdev)[-6:]}


@pytest.mark.parametrize("then", ["fast", "slow", "uneven"])
@pytest.mark.parametrize("now", ["fast", "slow", "uneven"])
def test_the_examples_tolerance_passes_any_spell_of_its_host_but_not_four_times_the_time(spells, tolerance, then, now):
    assert judge_latency(spells[then], spells[now], tolerance).status == "ok"
    slower = [[4 * sample for sample in one] for one in spells[now]]
    assert judge_latency(spells[then], slower, tolerance).status in ("regressed", "inconclusive")


def test_a_real_pipeline_that_is_undecided_is_told_of_its_host():
    (path,) = RECORDINGS.glob("*/reader/gpu-fp16-dense.json")
    verdict = against(read_measurement(path), read_measurement(path))
    assert verdict.outcome == "unchecked" and "depends on the host's CPU" in verdict.headline


def test_real_runs_of_an_unchanged_and_of_a_rebuilt_engine_pass(corpus):
    digits = corpus / "real-engines/digits"
    runs = sorted(digits.glob("runs/*/cuda/*/net/gpu-*.json"))
    assert len(runs) == 4
    for path in runs:
        (baseline,) = digits.glob(f"baselines/cuda/*/net/{path.name}")
        verdict = against(read_measurement(baseline), read_measurement(path))
        assert verdict.outcome == "passed", verdict
        assert not any("precision changed" in text for text in verdict.advice)
