"""Budgets, comparisons and overrides, judged directly."""

import pytest

from pytest_jetson.checks.budget import judge_budget
from pytest_jetson.checks.relations import judge_compare
from pytest_jetson.records.measurement import Build, Environment, Measurement, Round, Timing
from pytest_jetson.suite.load import load
from pytest_jetson.suite.matrix import Variant
from pytest_jetson.suite.schema import Budget, Compare, Selector

FIGURES = {"median_ms": 2.0, "p99_ms": 5.0, "min_qps": 400.0, "memory_mb": 30.0, "energy_mj": 25.0}


def measured(ms=2.0, qps=400.0, throttled=False):
    rounds = [Round(median_ms=ms, p99_ms=5.0, qps=qps, watts=10.0, throttled=throttled, samples=[ms]) for _ in range(3)]
    build = Build(memory_mb=30.0)
    return Measurement("net", "", "measured", Environment("orin"), build=build, timing=Timing(rounds=rounds))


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
def test_throttling_excuses_every_figure_but_memory(key):
    verdict = judge_budget(measured(throttled=True), Budget(**{key: just_beyond(key)}))
    assert verdict.outcome == ("failed" if key == "memory_mb" else "unchecked")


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


def test_the_later_of_two_overrides_wins(project):
    overrides = """
        [[override]]
        budget = { median_ms = 1, p99_ms = 7 }
        [[override]]
        budget.median_ms = 2
    """
    suite = load(project.suite(overrides))
    chosen = suite.overrides(suite.variants[0], "agx-orin-64gb", "MAXN", "10.3.0")
    assert suite.settings(chosen).budget == Budget(median_ms=2, p99_ms=7)
