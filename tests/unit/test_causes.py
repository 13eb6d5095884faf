"""Which differences are suspects for a slowdown, and how much of it each can explain."""

import math

import pytest
from made_up import imported, measurement, timing

from pytest_jetson.checks.causes import ANY, Cause, suspects
from pytest_jetson.checks.changes import find_changes
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.records.measurement import Build, Fallback, Layer

DLA = "dla0-fp16-dense"
MOVES = (Cause.FALLBACK, Cause.ONTO_DLA, Cause.SPLIT)
UPGRADED = {"board": {"tensorrt": "11"}}


def factors(old, new, make=measurement):
    """From 2 ms to 4: how many times as long each suspect can make it take."""
    before, after = (make(ms, **{"board": {"tensorrt": "10"}, **side}) for ms, side in ((2, old), (4, new)))
    found = suspects(compare_latency(before, after, 0.05), find_changes(before, after))
    return {each.cause: round(math.pow(2, each.share), 6) for each in found}


def placed(on_gpu=0, variant=DLA, more=None, **facts):
    fallbacks = [Fallback(f"n{index}") for index in range(on_gpu)]
    build = Build(**{"fallbacks": fallbacks, "gpu_layers": on_gpu, "dla_layers": 1, "dla_subgraphs": 1, **facts})
    return {"variant": variant, "build": build, **(more or {})}


def move(old, new):
    return next((cause for cause in factors(old, new) if cause in MOVES), None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ({}, placed(3), Cause.ONTO_DLA),
        ({}, placed(4), Cause.FALLBACK),
        ({}, placed(dla_subgraphs=2), Cause.FALLBACK),
        ({}, {"variant": DLA}, Cause.ONTO_DLA),
        (placed(), placed(9, "gpu-fp16-dense"), None),
        (placed(1), placed(1), None),
        (placed(1), placed(2), Cause.FALLBACK),
        (placed(2), placed(1), Cause.ONTO_DLA),
        (placed(2, dla_share=0.9), placed(1, dla_share=0.8), Cause.FALLBACK),
        (placed(1, dla_share=0.8), placed(2, dla_share=0.9), Cause.ONTO_DLA),
        (placed(1, dla_share=0.8), placed(2, dla_share=0.8), Cause.FALLBACK),
        (placed(1, dla_share=0.8), placed(2), Cause.FALLBACK),
        (placed(1, gpu_layers=3), placed(2), Cause.ONTO_DLA),
        (placed(1, gpu_layers=None), placed(2), Cause.FALLBACK),
        (placed(2), placed(1, gpu_layers=None), Cause.ONTO_DLA),
        (placed(), placed(dla_subgraphs=2), Cause.SPLIT),
        (placed(dla_subgraphs=2), placed(), None),
        (placed(dla_subgraphs=None), placed(dla_subgraphs=2), None),
        (placed(), placed(dla_subgraphs=None), None),
    ],
)
def test_a_move_goes_by_multiply_adds_then_by_layers_and_then_by_subgraphs(old, new, cause):
    assert move(old, new) == cause


@pytest.mark.parametrize(
    ("old", "new", "is_blamed"),
    [
        (placed(20), placed(22), True),
        (placed(20), placed(22, more=UPGRADED), False),
        (placed(20), placed(22, more={"options": {"workspace_mb": "1"}}), False),
        (placed(20), placed(22, "dla1-fp16-dense"), False),
        (placed(20), placed(23, more=UPGRADED), True),
        (placed(20, gpu_layers=None), placed(22, more=UPGRADED), False),
        (placed(20), placed(23, gpu_layers=None, more=UPGRADED), True),
        (placed(20, gpu_layers=2), placed(22, gpu_layers=3, more=UPGRADED), True),
        (placed(20), placed(22, dla_subgraphs=2, more=UPGRADED), True),
        (placed(20), placed(22, dla_subgraphs=None, more=UPGRADED), False),
        (placed(20, dla_share=0.9), placed(22, dla_share=0.81, more=UPGRADED), False),
        (placed(20, dla_share=0.9), placed(22, dla_share=0.79, more=UPGRADED), True),
        (placed(20, dla_share=0.9), placed(22, more=UPGRADED), False),
        (placed(20), placed(22, dla_share=0.5, more=UPGRADED), False),
    ],
)
def test_a_slight_move_gives_way_to_a_change_of_the_whole_engine(old, new, is_blamed):
    assert (move(old, new) is Cause.FALLBACK) == is_blamed


@pytest.mark.parametrize(
    ("old", "new", "is_heavier"),
    [
        ("dla0-int8-dense", DLA, True),
        (DLA, "dla0-int8-dense", False),
        ("dla0-fp16-sparse", DLA, True),
        (DLA, "dla0-fp16-sparse", False),
        (DLA, f"{DLA}-b2", True),
        (f"{DLA}-b2", DLA, False),
        (f"{DLA}-seq64", f"{DLA}-seq128", True),
        (f"{DLA}-seq128", f"{DLA}-seq64", False),
        (DLA, f"{DLA}-seq64", False),
        (DLA, "dla1-fp16-dense", False),
        ("", DLA, False),
    ],
)
def test_a_heavier_variant_outranks_up_to_three_fallbacks(old, new, is_heavier):
    blamed = [move(placed(0, old), placed(count, new, UPGRADED)) is Cause.FALLBACK for count in (3, 4)]
    assert blamed == [not is_heavier, True]


@pytest.mark.parametrize(
    ("moved", "is_blamed"),
    [
        (Layer("n20", 1.0), True),
        (Layer("fused", 1.0, nodes=["n20"]), True),
        (Layer("n20", 0.75), False),
        (Layer("n20"), False),
        (Layer("n3", 1.0), False),
    ],
)
def test_a_slight_move_is_blamed_all_the_same_if_the_profile_gives_it_half_the_slowdown(moved, is_blamed):
    old = placed(20, more={"layers": [Layer("dla", 2.0)]})
    new = placed(21, more={"layers": [Layer("dla", 4 - (moved.ms or 0)), moved], **UPGRADED})
    assert (move(old, new) is Cause.FALLBACK) == is_blamed


def test_a_move_costs_in_dlas_subgraphs_the_copies_and_the_new_layers_and_not_in_the_rest():
    def profile(dla, copy, gpu, *new):
        named = [Layer("dla", dla, device="dla"), Layer("x to nvm", copy, device="gpu"), Layer("a", gpu, device="gpu")]
        return {"layers": [*named, *(Layer("n0", ms, device="gpu") for ms in new)]}

    found = factors(placed(more=profile(1, 0.5, 0.5)), placed(1, more=profile(1.1, 0.7, 1.8, 0.4)))
    assert found == {Cause.KERNELS: 2, Cause.FALLBACK: 1.35}


def state(figures=None, **board):
    return {"board": board, "figures": figures}


PROBED = {"bandwidth_gbs": 100}


@pytest.mark.parametrize(
    ("old", "new", "factor"),
    [
        (state({"gpu_mhz": 1000}), state({"gpu_mhz": 990}), None),
        (state({"gpu_mhz": 1000, "sm_mhz": 1000}), state({"gpu_mhz": 800, "sm_mhz": 625}), 1.6),
        (state(PROBED, sm_count=16), state({"bandwidth_gbs": 80}, sm_count=8), 2.5),
        (state(PROBED, clock_caps_mhz={"gpu": 900}), state(PROBED, clock_caps_mhz={"gpu": 600}), 1.5),
        (state(PROBED), state(PROBED, power_mode="15W"), None),
        # Without the probe on both sides, the memory's clock may have fallen too.
        (state(PROBED), state(power_mode="15W"), ANY),
        (state(), state(PROBED, power_mode="15W"), ANY),
        (state(clock_caps_mhz={"gpu": 900}), state(clock_caps_mhz={"gpu": 600}), ANY),
        (state(sm_count=8), state(sm_count=16, power_mode="SUPER"), None),
        (state({"gpu_mhz": 600}), state({"gpu_mhz": 600}, power_mode="15W"), ANY),
        (state({"gpu_mhz": 600, "sm_mhz": 600}), state({"gpu_mhz": 600, "sm_mhz": 900}, power_mode="SUPER"), None),
        (state({"gpu_mhz": 900, "sm_mhz": 600}), state({"gpu_mhz": 600, "sm_mhz": 900}, power_mode="15W"), ANY),
        (state(clocks_locked=False, power_mode=None), state(clocks_locked=True), None),
        (state(clocks_locked=False), state(clocks_locked=True, power_mode=None), None),
        (state(clocks_locked=True), state(), None),
    ],
)
def test_the_board_explains_as_much_as_its_speeds_fell(old, new, factor):
    assert factors(old, new).get(Cause.BOARD_STATE) == factor


@pytest.mark.parametrize(
    ("after", "factor"),
    [((3.0, 1.0), 1.25), ((3.5, 0.5), 1.25), ((2.75, 1.25), 1.375), ((2.0, 1.0), 1.25), ((1.5, 1.0), 1.5)],
)
def test_a_slower_clock_explains_no_more_of_a_layer_than_its_own_fall(after, factor):
    old = {**state({"gpu_mhz": 900}), "layers": [Layer("a", 1.0), Layer("b", 1.0)]}
    new = {**state({"gpu_mhz": 600}), "layers": list(map(Layer, "ab", after))}
    assert factors(old, new)[Cause.BOARD_STATE] == factor


@pytest.mark.parametrize(
    ("then", "now", "factor"), [(None, 0.04, 1 / 0.96), (0.01, 0.04, 0.99 / 0.96), (0.04, 0.01, 0), (0, 0.06, ANY)]
)
def test_a_slight_neighbour_explains_what_it_took_beyond_the_baselines(then, now, factor):
    found = factors({"figures": {"lost_share": then}}, {"figures": {"lost_share": now}})
    assert found.get(Cause.NEIGHBOUR, 0) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("old", "new", "causes"),
    [
        ({}, {"--idleTime": "5"}, [Cause.PACE, Cause.METHOD]),
        ({"--idleTime": "5"}, {}, []),
        ({}, {"--dumpProfile": "on"}, [Cause.METHOD]),
        ({}, {"--iterations": "50"}, []),
        ({}, {"--verbose": "on"}, []),
        ({}, {"--noTF32": "on"}, [Cause.CONTENT]),
    ],
)
def test_an_option_of_trtexec_is_a_suspect_only_if_it_can_cost_time(old, new, causes):
    assert (
        list(
            factors(*({"options": {"--fp16": "on", **side}, "has_every_option": True} for side in (old, new)), imported)
        )
        == causes
    )


def enqueued(ms, enqueue_ms, variant="gpu", graph="off", **figures):
    return {
        "variant": variant,
        "timing": timing(ms, ms, method={"CUDA graph": graph}, enqueue_ms=enqueue_ms, **figures),
    }


@pytest.mark.parametrize(
    ("old", "new", "causes"),
    [
        (enqueued(2, 2.5), enqueued(4, 3.6), [Cause.HOST]),
        (enqueued(2, 2.6), enqueued(4, 3.6), []),
        (enqueued(2, 0.1), enqueued(4, 3), []),
        (enqueued(2, None), enqueued(4, 4), []),
        (enqueued(2, 2, DLA), enqueued(4, 4, DLA), []),
        (enqueued(2, 2), enqueued(4, 4, waits_on_host=True), []),
        (enqueued(2, 2, held_samples=[1]), enqueued(4, 4, held_samples=[1]), [Cause.HOST]),
        (enqueued(2, 2, held_samples=[1]), enqueued(4, 4, held_samples=[2]), []),
        (enqueued(2, 0.1, graph="on"), enqueued(4, 4), [Cause.NO_GRAPH, Cause.METHOD, Cause.HOST]),
        (enqueued(2, 0.1, graph="on"), enqueued(4, 1), [Cause.METHOD]),
    ],
)
def test_the_host_is_blamed_where_it_sets_the_pace_and_its_enqueue_rose_enough(old, new, causes):
    assert list(factors(old, new)) == causes
