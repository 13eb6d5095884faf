"""What a latency verdict says beside a slow host, a fickle builder and a clock that moved."""

from dataclasses import replace

import pytest
from made_up import imported, measurement, timing

from pytest_jetson.checks.caveats import caveats, neighbour_notes
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.explain import engine_notes, explain
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.checks.layer_diff import Change, diff_layers, time_by_role
from pytest_jetson.records.measurement import Build, Fallback, Layer, Round, Timing


def against(old, new, tolerance=0.05, **more):
    return judge_against_baseline(compare_latency(old, new, tolerance, **more))


def paced(*enqueues, held=1.0, **more):
    """By its host."""
    rounds = [Round(ms, ms, enqueue_ms=ms, held_ms=held, held_samples=[held] if held else []) for ms in enqueues]
    return measurement(timing=Timing(rounds=rounds), **more)


def over_builds(*medians, builds=3, **more):
    rounds = [Round(ms, samples=[ms] * 4, build=1 + index % builds) for index, ms in enumerate(medians)]
    return measurement(timing=Timing(rounds=rounds), **more)


def noisy(**board):
    return measurement(timing=timing(1, 4), board=board)


def test_a_host_that_has_slowed_fails_and_is_the_cause():
    verdict = against(paced(4, 4, 4), paced(12, 12))
    assert verdict.failed and verdict.headline.endswith("in the host's enqueue time")
    assert dict(verdict.details)["cause"] == "the host, which takes longer to enqueue"
    assert verdict.figure == "1.00 ms GPU time +0.0%, enqueue +200.0%"


LOCK = "lock the clocks (sudo jetson_clocks) and run again"
MORE_ROUNDS = "raise latency.rounds, and record the baseline again"


@pytest.mark.parametrize(
    ("old", "new", "cure"),
    [
        (paced(3, 4, 5, held=None), paced(3, 5), "the baseline has no GPU time without it"),
        (paced(3, 4, 5, held=None), paced(3, 5, held=None), LOCK),
        (measurement(2), measurement(timing=timing(1, 4, held_ms=1)), LOCK),
        (paced(4, 4, 4), paced(3, 5), "the host sets the pace, so the p99 is the host's"),
        (over_builds(1, 1.3, 1, 1, 1.3), over_builds(1, 1.3, 1, 1, 1.3), "its builds may differ by more than that"),
        (noisy(clocks_locked=True), noisy(clocks_locked=True), MORE_ROUNDS),
        (noisy(module="cuda"), noisy(module="cuda"), MORE_ROUNDS),
    ],
)
def test_the_cure_for_noise_fits_its_source(old, new, cure):
    verdict = against(old, new, tail_tolerance=0.05)
    assert verdict.outcome == "unchecked" and "too noisy to decide" in verdict.headline and cure in verdict.headline


def test_rounds_are_counted_with_their_builds():
    verdict = against(over_builds(1, 1, 1), over_builds(1, 1, 1, builds=2))
    assert verdict.details[0][1].endswith("; 3 rounds over 2 builds)")


@pytest.mark.parametrize(("mhz", "is_compared"), [(1273, True), (1260, False)])
def test_a_cap_that_moved_a_little_does_not_take_the_blame_from_a_layer(mhz, is_compared):
    old, new = (
        measurement(ms, board={"clock_caps_mhz": {"gpu": cap}}, layers=[Layer("conv0", 1.0), Layer("conv1", ms - 1)])
        for ms, cap in ((1.3, 1300), (1.6, mhz))
    )
    verdict = against(old, new)
    assert verdict.failed and verdict.headline.startswith("23.1% slower" if is_compared else "not comparable")
    assert f"1300 -> {mhz} MHz" in str(verdict.details)
    assert (("where", "+0.300 ms  conv1") in verdict.details) == is_compared


@pytest.mark.parametrize(("luck", "units"), [(0.03, 6), (0.04, 2)])
def test_builds_take_the_place_of_rounds_once_their_luck_is_three_quarters_of_the_tolerance(luck, units):
    """Two builds a side, each that far from the middle, leave the ratio 1.41 times as unsure."""
    side = over_builds(*[1 - luck / 1.41, 1 + luck / 1.41] * 3, builds=2)
    compute = compare_latency(side, side, 0.05).compute
    assert len(compute.before) == len(compute.after) == units


def test_the_enqueue_is_gated_only_beside_the_gpu_time_of_an_engine_that_is_now_bound():
    free = measurement(1, figures={"enqueue_ms": 0.1, "held_samples": [1]})
    pairs = [(free, paced(4, 4)), (paced(4, 4), free), (free, paced(4, 4, held=None))]
    assert [compare_latency(old, new, 0.05).enqueue is not None for old, new in pairs] == [True, False, False]


def test_a_tail_is_judged_by_its_own_limit_and_a_gain_is_a_change():
    old, new = (measurement(2, figures={"p99_ms": ms}) for ms in (3, 6))
    verdict = against(old, new, tail_tolerance=0.25)
    assert verdict.headline == "100.0% slower than its baseline (tail_tolerance 25%), at the p99"
    assert against(old, measurement(1)).changes == [
        "50.0% faster than its baseline; keep the gain with --jetson-update"
    ]


@pytest.mark.parametrize(
    ("share", "retaken", "notes"),
    [
        (0.009, 0, []),
        (0.01, 0, ["something else, such as a desktop, took 1% of the GPU"]),
        (0, 2, ["2 rounds had to be taken again, since something else used the GPU"]),
        (0.06, 2, []),
    ],
)
def test_a_neighbour_is_a_note_while_it_spoils_nothing(share, retaken, notes):
    found = measurement(timing=replace(timing(2, 2, lost_share=share), retaken=retaken))
    assert neighbour_notes(found) == notes == against(measurement(2), found).advice


def test_an_enqueue_that_waits_for_the_gpu_is_not_offered_a_cuda_graph():
    (note,) = caveats(measurement(1, figures={"enqueue_ms": 1, "waits_on_host": True}))
    assert note.endswith("the enqueue waits for the GPU, as it does with data-dependent shapes")


def test_trtexecs_options_are_told_by_what_they_affect_and_only_between_two_logs():
    old = imported(options={"model file": "a.onnx", "--fp16": "on", "--idleTime": "5"}, has_every_option=True)
    new = replace(old, options={"model file": "b.onnx", "--fp16": "on", "--idleTime": "9", "--noTF32": "on"})
    assert explain(old, new) == [
        ("changed", "--noTF32 (default) -> on"),
        ("method", "timed differently: --idleTime 5 -> 9"),
        ("ignored", "model file a.onnx -> b.onnx"),
        ("ignored", "a log cannot show whether two files hold the same model"),
    ]
    assert explain(old, measurement(options=new.options, has_every_option=True)) == []


def test_what_only_one_build_shows_is_no_change_and_a_renamed_fallback_hides_no_new_one():
    assert engine_notes(Build(precisions={"fp16": 2}), Build()) == []
    old, new = (Build(fallbacks=list(map(Fallback, names)), dla_layers=1) for names in ("a", "bc"))
    assert "2 more compute layers fall back" in engine_notes(old, new)[0]


def layers(*names):
    return [Layer(name, 1.0) for name in names]


@pytest.mark.parametrize(
    ("old", "new", "matched"),
    [
        (["a", "b", "c", "d"], ["{ForeignNode[a...c]}", "d"], {"a b c": "{ForeignNode[a...c]}", "d": "d"}),
        (["a", "b"], ["b", "PWN(a)"], {"a": "PWN(a)", "b": "b"}),
        (["a + x", "b + x"], ["x"], {"a + x b + x": "x"}),
        (["__mye1_myl0_1", "a"], ["a", "__mye1_myl2_7"], {"__mye1_myl0_1": "__mye1_myl2_7", "a": "a"}),
        (
            ["a + (Unnamed Layer* 1)", "b"],
            ["a", "b + (Unnamed Layer* 1)"],
            {"a + (Unnamed Layer* 1)": "a", "b": "b + (Unnamed Layer* 1)"},
        ),
    ],
)
def test_layers_are_matched_by_the_nodes_that_they_name(old, new, matched):
    changes = diff_layers(layers(*old), layers(*new))
    sides = [[" ".join(layer.name for layer in side) for side in (each.old, each.new)] for each in changes]
    assert dict(sides) == matched


def test_a_layers_change_names_only_what_both_sides_know():
    fused = Change([Layer("a", device="gpu"), Layer("b", tactic="x")], [Layer("a + b", device="gpu", precision="int8")])
    assert fused.notes() == ["newly fused from 2 layers"]
    assert time_by_role([*layers("a", "a to nvm"), Layer("b")]) == {"compute": 1, "reformat": 0, "copy": 1}
