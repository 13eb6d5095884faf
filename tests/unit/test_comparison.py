"""One timing against another: the verdict, and whether they are comparable."""

import pytest
from made_up import gist, imported, measurement, timing

from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.conditions import listed, obstacles
from pytest_jetson.checks.diff import judge_diff
from pytest_jetson.checks.explain import explain
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.records.measurement import Layer, Round, Standing, Timing
from pytest_jetson.records.run import Reason

KEY = ("latency", "tolerance")


def against(old, new, remark="", **more):
    return judge_against_baseline(compare_latency(old, new, 0.05, **more), remark)


@pytest.mark.parametrize(
    ("ms", "outcome", "reason", "headline", "advice"),
    [
        (2.5, "failed", Reason.SLOWER, "25.0% slower than its baseline (tolerance 5%)", []),
        (2.02, "passed", None, "no regression: +1.0% against its baseline (tolerance 5%)", []),
        (
            1.5,
            "passed",
            Reason.FASTER,
            "no regression: 25.0% faster than its baseline (tolerance 5%)",
            ["25.0% faster than its baseline; keep the gain with --jetson-update"],
        ),
    ],
)
def test_a_decided_comparison(ms, outcome, reason, headline, advice):
    verdict = against(measurement(2), measurement(ms), "rebuilt")
    change = f"{ms / 2 - 1:+.1%}"
    assert (*gist(verdict), verdict.reason, verdict.advice) == (outcome, headline, KEY, reason, advice)
    assert verdict.details[0] == ("median", f"{ms:.2f} ms, was 2.00 ms   ({change} to {change}; 3 rounds; rebuilt)")
    assert verdict.figure == f"{ms:.2f} ms {change}" and ("cause" in dict(verdict.details)) == verdict.failed


@pytest.mark.parametrize(
    ("module", "rounds", "cure"),
    [
        ("orin", 3, "lock the clocks (sudo jetson_clocks) and run again"),
        ("cpu", 3, "run again on a quiet machine"),
        ("orin", 1, "import more logs, or record a baseline with --jetson-update"),
    ],
)
def test_noise_is_unchecked_with_its_cure(module, rounds, cure):
    board = {"module": module}
    verdict = against(measurement(2, board=board, rounds=rounds), measurement(board=board, timing=timing(1, 4)))
    assert gist(verdict) == (
        "unchecked",
        f"inconclusive: +0.0% against its baseline is too noisy to decide (tolerance 5%); {cure}",
        KEY,
    )
    assert ("2 rounds, with 3% allowed for the noise of a lone round)" in verdict.details[0][1]) == (rounds == 1)


@pytest.mark.parametrize(("heat", "at"), [(99.4, " at 99 C"), (None, "")])
def test_a_throttled_timing_is_never_judged(heat, at):
    hot = measurement(4, figures={"throttled": True, "temperature_c": heat})
    for verdict in (against(measurement(2), hot), judge_diff(measurement(2), hot, 0.05).verdict):
        assert gist(verdict) == ("unchecked", f"inconclusive: the board was throttled{at}; cool it and run again", KEY)


def test_more_rounds_are_taken_only_while_undecided():
    def wanted(tolerance, *medians):
        return compare_latency(measurement(1), measurement(timing=timing(*medians)), tolerance).needs_more_rounds

    assert [wanted(0.05, 1, 1), wanted(0.05, 0.9, 1.1), wanted(9, 0.9, 1.1)] == [False, True, False]


def paced(held, *enqueues, **more):
    """By its host."""
    rounds = [Round(ms, enqueue_ms=ms, held_ms=held, held_samples=[held] * bool(held), **more) for ms in enqueues]
    return measurement(timing=Timing(rounds=rounds))


@pytest.mark.parametrize(
    ("new", "outcome", "said", "wants_more"),
    [
        (paced(1, 4, 4), "passed", "+0.0% against its baseline (tolerance 5%), in GPU time without the host", False),
        (paced(1.1, 4, 4), "failed", "10.0% slower than its baseline (tolerance 5%), in GPU time without", False),
        (paced(1, 4.3, 4.3), "passed", "the median rose, since enqueueing takes 4.30 ms", False),
        (paced(1, 5, 5), "failed", "25.0% slower than its baseline (tolerance 10%), in the host's enqueue time", False),
        (paced(1, 3, 9), "passed", "enqueueing takes 6.00 ms, was 4.00 ms; a host can drift that much", True),
        (paced(None, 4.4, 4.4), "failed", "10.0% slower than its baseline (tolerance 5%)", False),
    ],
)
def test_gpu_time_decides_where_the_host_sets_the_pace(new, outcome, said, wants_more):
    comparison = compare_latency(paced(1, 4, 4, 4), new, 0.05)
    verdict = judge_against_baseline(comparison)
    assert (verdict.outcome, comparison.needs_more_rounds) == (outcome, wants_more)
    assert said in " ".join([verdict.headline, *verdict.advice])


def test_gpu_time_needs_a_host_that_sets_the_pace_and_most_rounds():
    def basis(old, new):
        return compare_latency(old, new, 0.05).compute.basis

    free = measurement(2, figures={"enqueue_ms": 0.1, "held_ms": 1, "held_samples": [1]})
    patchy = paced(1, 4, 4)
    patchy.timing.rounds[0].held_samples = []
    assert [basis(free, free), basis(free, paced(1, 4)), basis(paced(1, 4), free)] == ["median", *["GPU time"] * 2]
    assert basis(paced(1, 4), patchy) == "median" and against(free, paced(1, 4, 4)).figure.endswith("enqueue +3900.0%")


@pytest.mark.parametrize(
    ("before", "now", "ms", "outcome"),
    [
        ({}, {"idle_load": 0.05}, 2, "passed"),
        ({}, {"idle_load": 0.06}, 2, "unchecked"),
        ({}, {"lost_share": 0.045}, 2.11, "unchecked"),
        ({}, {"idle_load": 0.045}, 2.11, "failed"),
        ({}, {"lost_share": 0.03}, 2.16, "failed"),
        ({"lost_share": 0.045}, {"lost_share": 0.045}, 2.11, "failed"),
        ({"lost_share": 0.045}, {"lost_share": 0}, 2, "passed"),
        ({"lost_share": 0.045}, {"lost_share": 0}, 2.06, "unchecked"),
    ],
)
def test_a_slight_neighbour_counts_only_if_it_can_make_or_hide_the_slowdown(before, now, ms, outcome):
    verdict = against(measurement(2, figures=before), measurement(ms, figures=now))
    assert verdict.outcome == outcome and ("something else took" in verdict.headline) == (outcome == "unchecked")


def test_an_enqueue_that_the_gpu_still_hides_is_a_note():
    old, new = (measurement(2, figures={"enqueue_ms": ms, "held_samples": [2]}) for ms in (1.4, 1.9))
    assert against(old, new).advice == ["enqueueing takes 1.90 ms, was 1.40 ms, which the GPU's own time still hides"]


def test_the_build_is_the_unit_where_its_luck_rivals_the_tolerance():
    def over_builds(*medians):
        rounds = [Round(ms, samples=[ms] * 4, build=build) for _ in range(4) for build, ms in enumerate(medians, 1)]
        return measurement(timing=Timing(rounds=rounds))

    old, lucky = over_builds(0.985, 1, 1.015), over_builds(1.005, 1.02, 1.035)
    assert [compare_latency(old, lucky, limit).compute.gate.status for limit in (0.01, 0.05)] == ["inconclusive", "ok"]


def test_the_tail_is_gated_only_on_request_and_never_passes_unseen():
    def with_tails(*tails):
        return measurement(timing=Timing(rounds=[Round(2, p99) for p99 in tails]))

    def outcome(*tails):
        verdict = against(with_tails(3, 3, 3), with_tails(*tails), tail_tolerance=0.25)
        return verdict.outcome, verdict.key[1]

    assert [outcome(3.7, 3.7), outcome(3.8, 3.8), outcome(2, 7), outcome(None, None)] == [
        ("passed", "tolerance"),
        ("failed", "tail_tolerance"),
        ("unchecked", "tail_tolerance"),
        ("unchecked", "tail_tolerance"),
    ]
    assert compare_latency(with_tails(3, 3), with_tails(2, 7), 0.05, tail_tolerance=0.25).needs_more_rounds
    assert [against(with_tails(3, 3), with_tails(p99, p99)).advice for p99 in (3.5, 6)] == [
        [],
        ["the p99 is 6.00 ms, was 3.00 ms (+100.0%); latency.tail_tolerance would gate it"],
    ]
    assert against(measurement(2, figures={"qps": 500}), measurement(2, figures={"qps": 370})).advice == [
        "the throughput is 370 qps, was 500 (-26.0%)"
    ]


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({}, {"power_mode": "15W"}, "power mode MAXN -> 15W"),
        ({}, {"power_mode": None}, "power mode MAXN -> unknown"),
        ({"power_mode": None}, {}, "power mode unknown -> MAXN"),
        ({"module": "cpu"}, {"module": "cpu", "power_mode": "Xeon"}, "processor MAXN -> Xeon"),
        (
            {"module": "cuda", "gpu": "A"},
            {"module": "cuda", "gpu": "B", "power_mode": "B"},
            "GPU A -> B, processor MAXN -> B",
        ),
        ({"module": "", "gpu": "A"}, {"module": "", "gpu": "B"}, "GPU A -> B"),
        ({}, {"module": "thor"}, "module orin -> thor"),
        ({"sm_count": 16}, {"sm_count": 8}, "SMs 16 -> 8"),
        ({"clocks_locked": True}, {"clocks_locked": False}, "clocks locked -> unlocked"),
        ({"clock_caps_mhz": {"gpu": 1000}}, {"clock_caps_mhz": {"gpu": 1031}}, "gpu clock cap 1000 -> 1031 MHz"),
        ({"clock_caps_mhz": {"gpu": 1000, "emc": 5}}, {"clock_caps_mhz": {"gpu": 970}}, ""),
        ({"clocks_locked": True, "gpu": "Orin"}, {"gpu": "NVIDIA Orin", "tensorrt": "11"}, ""),
        ({"module": ""}, {}, ""),
    ],
)
def test_what_is_not_comparable_fails_unless_asked_for(old, new, found):
    old, new = measurement(2, board=old), measurement(2, board=new)
    assert listed(obstacles(old, new)) == found
    assert against(old, new, anyway=True).outcome == "passed"
    for verdict in (against(old, new), judge_diff(old, new, 0.05).verdict) if found else ():
        assert (*gist(verdict), verdict.reason, verdict.figure) == (
            "failed",
            f"not comparable: {found}",
            KEY,
            Reason.NOT_COMPARABLE,
            "2.00 ms",
        )


def test_a_log_says_too_little_to_be_refused_but_two_logs_can_differ():
    log = imported(2, board={"power_mode": None, "sm_count": 8})
    assert against(log, measurement(2, board={"sm_count": 16})).advice == [
        "against its imported baseline from mode unknown: +0.0%"
    ]
    assert obstacles(log, imported(2, board={"sm_count": 16})) and not obstacles(measurement(2), log)


def test_a_cap_that_moved_a_little_is_noted():
    old, new = (measurement(2, board={"clock_caps_mhz": {"gpu": mhz, "cpu": 9}}) for mhz in (625, 612))
    note = "compared although a clock cap moved by up to 3%: gpu clock cap 625 -> 612 MHz"
    assert against(old, new).advice == [note] and explain(old, new) == [("note", note)]


def test_diff_falls_back_on_whatever_both_have():
    def only(**figures):
        return imported(timing=Timing(rounds=[Round(**figures)]))

    def profile(ms):
        return imported(layers=[Layer("a", ms), Layer("b")])

    for basis, old, new in (
        ("latency", only(latency_ms=2, qps=1), only(median_ms=1, latency_ms=4, qps=1)),
        ("1 / qps", only(qps=500), only(qps=250)),
        ("profile", profile(2), profile(4)),
    ):
        diff = judge_diff(old, new, 0.05)
        assert diff.is_worse and diff.verdict.headline == "100.0% slower (tolerance 5%)"
        assert diff.verdict.details[0][0] == basis and diff.verdict.details[0][1].startswith("4.00 ms, was 2.00 ms")
    empty = judge_diff(only(qps=1), imported(notes=["cut off"], board={"power_mode": "15W"}), 0.05)
    assert (*gist(empty.verdict), empty.is_worse, empty.is_empty) == (
        "unchecked",
        "the two have no timing in common",
        (),
        False,
        True,
    )
    assert empty.verdict.details == [("board", "power mode MAXN -> 15W"), ("note", "cut off")]


def test_diff_sees_what_newly_fails():
    old = measurement(2, verdicts={"build": Standing.PASSED, "accuracy": Standing.PASSED, "other": Standing.XFAILED})
    new = measurement(2, verdicts={"build": Standing.DRIFTED, "accuracy": Standing.FAILED, "other": Standing.FAILED})
    diff = judge_diff(old, new, 0.05)
    assert diff.verdict.headline == "now fails its build and accuracy test; no regression: +0.0% (tolerance 5%)"
    assert diff.is_worse and diff.verdict.failed and not judge_diff(old, old, 0.05).is_worse
    crashed = measurement(error="it died\nhere", board={"tensorrt": "11"})
    diff = judge_diff(measurement(board={"tensorrt": "10"}), crashed, 0.05)
    assert (diff.is_worse, diff.verdict.outcome, diff.verdict.headline) == (True, "failed", "no longer runs: it died")
    assert (
        diff.verdict.details == [("changed", "TensorRT 10 -> 11")] and not judge_diff(crashed, crashed, 0.05).is_worse
    )


def test_the_tolerance_is_the_one_that_was_given():
    assert [judge_diff(measurement(2), measurement(2.2), tolerance).is_worse for tolerance in (0.09, 0.11)] == [
        True,
        False,
    ]
