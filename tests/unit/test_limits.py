"""Budgets, comparisons and overrides, judged directly."""

from dataclasses import make_dataclass, replace

import pytest
from made_up import gist, imported, measurement, timing

from pytest_jetson.checks.budget import judge_budget, stages
from pytest_jetson.checks.relations import judge_compare, judge_concurrent, judge_faster
from pytest_jetson.records.measurement import Build, Environment, Measurement, Member, Round, Timing
from pytest_jetson.records.run import Origin
from pytest_jetson.suite.keys import Affects, Bound, Stage
from pytest_jetson.suite.keys import key as declare
from pytest_jetson.suite.load import load
from pytest_jetson.suite.matrix import Variant
from pytest_jetson.suite.schema import Budget, Compare, Concurrent, Selector
from pytest_jetson.suite.values import Number
from pytest_jetson.worker.readings import Startup

THROTTLED = "inconclusive: the board was throttled; cool it and run again"
TIMED = {"median_ms": 2.0, "p99_ms": 5.0, "min_qps": 400.0, "energy_mj": 25.0, "latency_ms": 7.0, "watts": 10.0}
FIGURES = {**TIMED, "memory_mb": 30.0, "load_ms": 350.0, "ram_mb": 900.0}


def measured(ms=2.0, qps=400.0, throttled=False):
    one = Round(median_ms=ms, p99_ms=5.0, latency_ms=7.0, qps=qps, watts=10.0, throttled=throttled, samples=[ms])
    parts = {"build": Build(memory_mb=30.0), "timing": Timing(rounds=[one] * 3), "startup": Startup(350.0, 900.0)}
    return Measurement("net", "", "measured", Environment("orin"), **parts)


def just_beyond(key):
    return FIGURES[key] * (1.01 if key.startswith("min_") else 0.99)


def test_every_budget_key_is_tried_here():
    assert set(FIGURES) == set(vars(Budget()))


@pytest.mark.parametrize("key", FIGURES)
def test_a_budget_reads_its_own_figure_and_holds_up_to_it(key):
    assert judge_budget(measured(), Budget(**{key: FIGURES[key]})).outcome == "passed"
    verdict = judge_budget(measured(), Budget(**{key: just_beyond(key)}))
    assert (verdict.outcome, verdict.key) == ("failed", ("budget", key))


@pytest.mark.parametrize("key", FIGURES)
def test_a_budget_on_an_unknown_figure_is_unchecked(key):
    nothing = Measurement("net", "", "measured", Environment("orin"))
    assert judge_budget(nothing, Budget(**{key: FIGURES[key]})).outcome == "unchecked"


@pytest.mark.parametrize("key", FIGURES)
def test_throttling_excuses_the_figures_of_the_timing_that_it_spoilt(key):
    verdict = judge_budget(measured(throttled=True), Budget(**{key: just_beyond(key)}))
    assert verdict.outcome == ("unchecked" if key in TIMED else "failed")


@pytest.mark.parametrize(
    ("limits", "outcome"),
    [
        ({"min_speedup": 3.9}, "passed"),
        ({"min_speedup": 4.1}, "failed"),
        ({"max_energy_ratio": 0.26}, "passed"),
        ({"max_energy_ratio": 0.24}, "failed"),
    ],
)
def test_a_comparison_is_per_sample(limits, outcome):
    """Eight samples in twice the time of one are four times as fast, on a quarter of the energy."""
    eight, one = (Variant("gpu", "fp16", "dense", batch) for batch in (8, 1))
    spec = Compare(name="batching", against=Selector(batch=(1,)), **limits)
    assert judge_compare(spec, eight, measured(4.0, 250.0), one, measured(2.0, 500.0)).outcome == outcome


def test_the_later_of_two_overrides_wins(tmp_path):
    overrides = """
        [[override]]
        budget = { median_ms = 1, p99_ms = 7 }
        [[override]]
        budget.median_ms = 2
    """
    (tmp_path / "net.toml").write_text(f'model.path = "a"\n{overrides}')
    suite = load(tmp_path / "net.toml")
    chosen = suite.overrides(suite.variants[0], "agx-orin-64gb", "MAXN", "10.3.0")
    assert suite.settings(chosen).budget == Budget(median_ms=2, p99_ms=7)


def test_a_budget_says_what_holds_and_what_does_not():
    verdict = judge_budget(measured(), Budget(median_ms=1, min_qps=300))
    assert verdict.headline == "median_ms is 2, beyond its budget of 1" and verdict.details == [
        ("qps", "400 (budget 300)")
    ]
    assert judge_budget(measured(), Budget(p99_ms=9)).headline == "within its budget"
    assert gist(judge_budget(measured(), Budget())) == ("skipped", "no budget is set for it here", ("budget",))
    assert gist(judge_budget(measurement(1), Budget(energy_mj=1))) == (
        "unchecked",
        "energy_mj is unknown here (it needs readable power sensors); "
        "measure it on a board, or limit it to one with [[override]]",
        ("budget", "energy_mj"),
    )
    assert "p99_ms is unknown here; measure" in judge_budget(measurement(1), Budget(p99_ms=1)).headline
    hot = judge_budget(measured(throttled=True), Budget(median_ms=1))
    assert hot.key == ("budget", "median_ms") and "the board was throttled" in hot.headline
    assert [key for key in FIGURES if stages(Budget(**{key: 1})) == {Stage.TIMING}] == list(TIMED)


@pytest.mark.parametrize(("bound", "outcome"), [(None, "unchecked"), (Bound("watts", Stage.TIMING), "failed")])
def test_a_budget_that_is_added_to_the_schema_alone_is_never_green_on_another_figure(bound, outcome):
    watts = declare(Number(), "The module's draw.", affects=Affects.VERDICT, bound=bound)
    Later = make_dataclass("Later", [("max_watts", float, watts)], bases=(Budget,), frozen=True)
    verdict = judge_budget(replace(measured(), build=Build(memory_mb=1)), Later(max_watts=5))
    assert (verdict.outcome, verdict.key) == (outcome, ("budget", "max_watts")) and "watts" in verdict.headline


DLA, GPU = Variant("dla0", "fp16", "dense"), Variant("gpu", "fp16", "dense")


def compared(ours, twin, variant=DLA, **limits):
    return judge_compare(Compare(name="c", against=Selector(), **limits), variant, ours, GPU, twin)


def test_a_comparison_in_words():
    slow, quick = measurement(4, "a", figures={"qps": 250, "watts": 5}), measurement(2, "b")
    verdict = compared(slow, quick, min_speedup=1)
    assert gist(verdict) == ("failed", "2.00x slower than gpu-fp16-dense (min_speedup 1)", ("min_speedup",))
    assert verdict.details == [
        ("variant", "a: 4.00 ms, 250 qps, 20 mJ per inference"),
        ("against", "b: 2.00 ms, energy unknown"),
        (
            "note",
            "DLA is built for efficiency, not speed: a core has a fraction of the GPU's TOPS, and leaves the GPU free",
        ),
    ]
    assert len(compared(slow, quick, GPU, min_speedup=1).details) == 2
    verdict = compared(quick, quick, min_speedup=1)
    assert (verdict.headline, verdict.figure, len(verdict.details)) == (
        "1.000x as fast, against gpu-fp16-dense",
        "1.000x as fast",
        2,
    )
    assert compared(quick, quick, min_speedup=2).headline == "1.000x as fast as gpu-fp16-dense (min_speedup 2)"
    verdict = compared(measured(qps=200), measured(), max_energy_ratio=1.5)
    assert gist(verdict) == (
        "failed",
        "takes 2.00x the energy of gpu-fp16-dense (max_energy_ratio 1.5)",
        ("max_energy_ratio",),
    )
    assert not compared(measured(qps=200), measured(), max_energy_ratio=2).failed


def test_a_comparison_that_cannot_be_decided_is_unchecked():
    noisy, steady = measurement(timing=timing(1, 4)), measurement(2)
    verdict = compared(noisy, steady, min_speedup=1.1)
    assert (verdict.outcome, verdict.key) == ("unchecked", ("min_speedup",)) and "within the noise" in verdict.headline
    assert compared(replace(noisy, source=Origin.IMPORTED), steady, min_speedup=1.1).failed
    assert gist(compared(measurement(), steady, min_speedup=1)) == (
        "unchecked",
        "one of the two has no timing; record both",
        ("min_speedup",),
    )
    assert gist(compared(measured(), steady, max_energy_ratio=9)) == (
        "unchecked",
        "the energy is unknown; it needs a board with readable power sensors",
        ("max_energy_ratio",),
    )
    assert gist(compared(steady, measured(throttled=True), min_speedup=0.1))[:2] == ("unchecked", THROTTLED)
    by_qps = [measurement(timing=Timing(rounds=[Round(qps=qps)])) for qps in (300, 200)]
    assert compared(*by_qps, Variant("gpu", "fp16", "dense", 2), min_speedup=3).figure == "3.000x as fast"
    assert compared(by_qps[0], steady, min_speedup=1).outcome == "unchecked"


def together(*beside, throttled=False, **limits):
    members = [
        Member("a", alone=timing(1, 1, qps=1000), together=timing(*beside, qps=500, throttled=throttled)),
        Member("b", alone=timing(4, 4, qps=250), together=timing(4, 4, qps=250)),
    ]
    return judge_concurrent(Concurrent(name="c", variants=(), **limits), members, [1, 2])


def test_engines_that_run_at_once():
    headline = "together they give 1.00x the throughput of the fastest alone"
    verdict = together(2, 2, min_scaling=1, max_slowdown=1.5)
    assert (*gist(verdict), verdict.figure) == ("passed", headline, (), "1.00x throughput")
    assert verdict.details == [
        ("latency", "a: 2.00 ms together, 1.00 ms alone"),
        ("latency", "b: 4.00 ms together, 4.00 ms alone"),
        ("total", "1000 samples a second, against 1000: more engines raise throughput, and never lower latency"),
    ]
    assert gist(together(2, 2, min_scaling=1.1, max_slowdown=0)) == (
        "failed",
        f"{headline} (min_scaling 1.1)",
        ("min_scaling",),
    )
    assert gist(together(2, 2, max_slowdown=0)) == (
        "failed",
        "a is +100.0% beside the others (max_slowdown 0%)",
        ("max_slowdown",),
    )
    noisy = together(1, 4, max_slowdown=0.5)
    assert gist(noisy)[::2] == ("unchecked", ("max_slowdown",)) and "within the noise" in noisy.headline
    assert gist(together(2, 2, throttled=True, min_scaling=0.1))[:2] == ("unchecked", THROTTLED)
    assert gist(together(min_scaling=0.1))[:2] == ("unchecked", "the recording holds no timing; record it again")


def test_batch_sizes_count_on_both_sides():
    eight, two = (Variant("gpu", "fp16", "dense", batch) for batch in (8, 2))
    spec = Compare(name="c", against=Selector(), min_speedup=4.1)
    for make in (measurement, imported):
        verdict = judge_compare(spec, eight, make(2), two, make(2))
        assert (verdict.outcome, verdict.figure) == ("failed", "4.000x as fast")
        assert judge_compare(replace(spec, min_speedup=1), two, make(2), eight, make(2)).failed
    noisy = measurement(timing=timing(1.9, 2.1))
    assert judge_compare(spec, eight, noisy, two, measurement(2)).outcome == "unchecked"
    member = Member("a", alone=timing(1, qps=100), together=timing(1, qps=50))
    group = Concurrent(name="c", variants=(), min_scaling=1)
    assert judge_concurrent(group, [member, member], [4, 2]).figure == "0.75x throughput"
    assert judge_concurrent(group, [replace(member, together=timing(1))], [1]).outcome == "unchecked"


@pytest.mark.parametrize(
    ("ours", "twin", "outcome", "headline"),
    [
        (measurement(2), measurement(3, "b"), "passed", "still faster than b: 2.00 ms against 3.00 ms, 1.500x as fast"),
        (
            measurement(3),
            measurement(2, "b"),
            "failed",
            "no longer faster than b: 3.00 ms against 2.00 ms, 1.50x slower",
        ),
        (measurement(2), measurement(2, "b"), "unchecked", "not clearly faster than b: 2.00 ms against 2.00 ms"),
        (measurement(timing=timing(1.8, 2)), measurement(2, "b"), "unchecked", "not clearly faster than b"),
        (measurement(timing=timing(2, 2.2)), measurement(2, "b"), "unchecked", "not clearly faster than b"),
        (measured(throttled=True), measurement(3), "unchecked", THROTTLED),
        (measurement(1), measured(throttled=True), "unchecked", THROTTLED),
        (measurement(), measurement(3), "unchecked", "inconclusive: one of the two has no timing"),
        (measurement(2), measurement(), "unchecked", "inconclusive: one of the two has no timing"),
    ],
)
def test_an_engine_is_faster_than_its_twin_only_beyond_the_noise(ours, twin, outcome, headline):
    verdict = judge_faster(ours, twin)
    assert verdict.outcome == outcome and verdict.headline.startswith(headline)


def test_a_comparison_is_spoilt_by_either_side_and_takes_summaries_at_their_word():
    assert gist(compared(measured(throttled=True), measured(), min_speedup=0.1))[:2] == ("unchecked", THROTTLED)
    by_qps = [measurement(timing=Timing(rounds=[Round(qps=qps)])) for qps in (300, 200)]
    assert [compared(*by_qps, min_speedup=least).outcome for least in (1.5, 1.6)] == ["passed", "failed"]


def test_noise_casts_doubt_on_max_slowdown_only_while_the_slowdown_is_beyond_it():
    assert [together(1, 4, max_slowdown=most).outcome for most in (0.99, 1.01)] == ["unchecked", "passed"]


def test_a_floor_can_break_a_budget_on_memory_and_never_meet_it():
    found = replace(measured(), startup=Startup(350.0, 900.0, is_ram_a_floor=True))
    verdict = judge_budget(found, Budget(ram_mb=900))
    assert gist(verdict)[::2] == ("unchecked", ("budget", "ram_mb")) and "at least 900 MB" in verdict.headline
    assert (
        judge_budget(found, Budget(ram_mb=899)).failed and judge_budget(found, Budget(load_ms=350)).outcome == "passed"
    )
