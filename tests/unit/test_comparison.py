"""One timing against another: the verdict, whether they are comparable, and the explanation."""

from dataclasses import replace

import pytest
from made_up import gist, imported, measurement, timing

from pytest_jetson.checks.caveats import caveats
from pytest_jetson.checks.changes import find_changes
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.conditions import listed, obstacles
from pytest_jetson.checks.diff import judge_diff
from pytest_jetson.checks.explain import culprits, engine_notes, explain, explain_slowdown
from pytest_jetson.checks.latency import judge_against_baseline
from pytest_jetson.checks.layer_diff import Change, diff_layers
from pytest_jetson.records.measurement import Build, Fallback, Layer, Round, Route, Standing, Timing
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


def why(old, new):
    return explain_slowdown(compare_latency(old, new, 0.05))


def two(ms=2, method=None, mhz=1000, figures=None, **more):
    more.setdefault("layers", [Layer("a", 1.0), Layer("b", 1.0)])
    more.setdefault("board", {})
    method = {"tool": "ours", "graph": "off", **(method or {})}
    more["board"] = {"tensorrt": "10", "board": "one", **more["board"]}
    return measurement(
        timing=timing(ms, method=method, gpu_mhz=mhz, **(figures or {})),
        **more,
    )


FELL_BACK = Build(
    fallbacks=[Fallback("x", reason="no"), Fallback("y", reason="no"), Fallback("z")], dla_subgraphs=2, gpu_layers=3
)


@pytest.mark.parametrize(
    ("old", "new", "cause", "details"),
    [
        ({}, {}, "unknown: nothing that was recorded changed for the worse", []),
        (
            {},
            {"board": {"module": "thor", "power_mode": "15W"}},
            "other hardware",
            [("board", "module orin -> thor, power mode MAXN -> 15W")],
        ),
        (
            {},
            {"mhz": 800},
            "the board's state, not the software",
            [("board", "GPU clock while timing 1000 -> 800 MHz")],
        ),
        (
            {},
            {"mhz": 990, "board": {"board": "two"}},
            "unknown",
            [("board", "this is not the baseline's board (one -> two)")],
        ),
        (
            {"build": Build(dla_subgraphs=1, gpu_layers=0), "variant": "dla0"},
            {"build": FELL_BACK, "variant": "dla0"},
            "layers falling back",
            [
                ("placement", "3 compute layers fall back from DLA to the GPU"),
                ("placement", "2 x no (x)"),
                ("placement", "1 x no reason given (z)"),
                ("placement", "DLA subgraphs 1 -> 2, compute layers on the GPU 0 -> 3"),
            ],
        ),
        (
            {"build": Build(fallbacks=FELL_BACK.fallbacks[:2]), "variant": "dla0"},
            {"build": FELL_BACK, "variant": "dla0"},
            "layers falling back",
            [
                ("placement", "1 more compute layer falls back from DLA to the GPU"),
                ("placement", "1 x no reason given (z)"),
            ],
        ),
        (
            {"fingerprint": {"model": "a" * 64, "inputs": "c" * 32}},
            {
                "fingerprint": {"model": "b" * 64, "inputs": "d" * 32},
                "options": {"keep_fp32": "z" * 32},
                "variant": "other",
            },
            "a change of the model",
            [
                (
                    "changed",
                    f"model {'a' * 12} -> {'b' * 12}, inputs {'c' * 12} -> {'d' * 12}, "
                    f"keep_fp32 (default) -> {'z' * 32}",
                )
            ],
        ),
        ({}, {"variant": "other", "board": {"tensorrt": "11"}}, "another variant", [("changed", "TensorRT 10 -> 11")]),
        (
            {
                "variant": "",
                "build": Build(Route.FLAGS, precisions={"fp16": 2, "other": 1, "unknown": 1}, sparse_chosen=1),
            },
            {"board": {"tensorrt": "11"}, "build": Build(Route.CONVERTED, precisions={"fp32": 2}, sparse_chosen=0)},
            "the change of versions",
            [
                ("changed", "TensorRT 10 -> 11"),
                ("changed", "precision by flags -> converted graph"),
                ("changed", "sparse kernels 1 -> 0, fp16 layers 2 -> 0, fp32 layers 0 -> 2"),
            ],
        ),
        (
            {},
            {"method": {"graph": "on"}},
            "a different way of timing",
            [("method", "timed differently: graph off -> on")],
        ),
        (
            {},
            {"method": {"tool": "theirs"}},
            "timing by another tool",
            [("method", "timed differently: tool ours -> theirs")],
        ),
    ],
)
def test_the_likeliest_cause_and_what_differs(old, new, cause, details):
    (label, found), *rest = why(two(layers=[], **old), two(2.4, layers=[], **new))
    assert label == "cause" and found.startswith(cause) and rest == details


def layers(**times):
    return [Layer(name, ms, device="dla" if name == "dla" else "gpu") for name, ms in times.items()]


BOARD = "the board's state, not the software"
UPGRADED = {"tensorrt": "11"}
ONE_ON_GPU = Build(fallbacks=[Fallback("x")], dla_layers=1, gpu_layers=1, dla_subgraphs=1)
ALL_ON_DLA = Build(dla_layers=1, gpu_layers=0, dla_subgraphs=1)


@pytest.mark.parametrize(
    ("old", "new", "causes"),
    [
        ({}, {"mhz": 900, "board": UPGRADED}, ["the change of versions", f"{BOARD} (up to 15%)"]),
        ({}, {"mhz": 900}, ["unknown: nothing that was recorded explains most of it", f"{BOARD} (up to 15%)"]),
        ({}, {"mhz": 600, "board": UPGRADED}, [f"{BOARD} (up to 74% of the slowdown)"]),
        ({}, {"mhz": 2000, "board": {"power_mode": "SUPER", **UPGRADED}}, ["the change of versions"]),
        ({}, {"board": {"power_mode": "7W", **UPGRADED}}, [BOARD]),
        ({"board": {"clocks_locked": True}}, {"board": {"clocks_locked": False, **UPGRADED}}, [BOARD]),
        (
            {"board": {"clocks_locked": False}},
            {"board": {"clocks_locked": True, **UPGRADED}},
            ["the change of versions"],
        ),
        ({"board": {"sm_count": 16}}, {"board": {"sm_count": 8, **UPGRADED}}, [BOARD]),
        ({}, {"figures": {"throttled": True}, "layers": layers(a=3, b=1)}, [BOARD]),
        ({"figures": {"sm_mhz": 1000}}, {"figures": {"sm_mhz": 500}, "layers": layers(a=2, b=2)}, [BOARD]),
        (
            {"figures": {"bandwidth_gbs": 150}, "layers": layers(a=0.2, b=1.8)},
            {"figures": {"bandwidth_gbs": 100}, "layers": layers(a=2.2, b=1.8)},
            ["the builder chose other kernels"],
        ),
        (
            {"variant": "gpu", "layers": []},
            {"build": ONE_ON_GPU},
            ["layers moving onto DLA, where they take longer"],
        ),
        ({}, {"figures": {"lost_share": 0.5}, "board": UPGRADED}, ["another process on the GPU"]),
        (
            {"build": ONE_ON_GPU, "layers": []},
            {"build": ALL_ON_DLA},
            ["layers moving onto DLA, where they take longer"],
        ),
        (
            {"build": ALL_ON_DLA, "layers": []},
            {"build": replace(ALL_ON_DLA, dla_subgraphs=3)},
            ["DLA's work being split into more subgraphs"],
        ),
        (
            {"build": replace(ONE_ON_GPU, fallbacks=[]), "layers": layers(dla=1, a=1)},
            {"build": replace(ONE_ON_GPU, gpu_layers=2), "layers": layers(dla=1.2, a=2.8), "board": UPGRADED},
            ["the change of versions", "layers falling back from DLA to the GPU (up to 14%)"],
        ),
        (
            {"method": {"CUDA graph": "off"}},
            {"method": {"CUDA graph": "on"}, "layers": layers(a=3, b=1)},
            ["the builder chose other kernels"],
        ),
        (
            {"method": {"CUDA graph": "on"}, "figures": {"enqueue_ms": 0.1}},
            {"method": {"CUDA graph": "off"}, "figures": {"enqueue_ms": 4}, "board": UPGRADED},
            ["launching without a CUDA graph"],
        ),
        (
            {"figures": {"enqueue_ms": 2}},
            {"figures": {"enqueue_ms": 4}, "layers": layers(a=2, b=2)},
            ["the host, which takes longer to enqueue"],
        ),
    ],
)
def test_causes_have_a_direction_and_are_ranked_by_what_they_can_explain(old, new, causes):
    old, new = ({"variant": "dla0" if "build" in side else "gpu", **side} for side in (old, new))
    assert [text for label, text in why(two(**old), two(4, **new)) if label in ("cause", "in part")] == causes


@pytest.mark.parametrize(
    ("old", "new", "notes"),
    [
        (ALL_ON_DLA, ALL_ON_DLA, []),
        (ONE_ON_GPU, replace(ONE_ON_GPU, fallbacks=[Fallback("renamed")]), []),
        (ONE_ON_GPU, ALL_ON_DLA, ["placement changed since the baseline: 1 compute layer moved onto DLA (x); "]),
        (Build(precisions={"fp16": 40, "fp32": 2}), Build(precisions={"fp16": 39, "fp32": 2}), []),
        (Build(precisions={"fp16": 40}), Build(precisions={"fp16": 40, "fp32": 2}), ["fp32 layers 0 -> 2"]),
        (
            Build(precisions={"int8": 9, "fp16": 1}),
            Build(precisions={"int8": 4, "fp16": 6}),
            ["precision changed since the baseline: fp16 layers 1 -> 6, int8 layers 9 -> 4"],
        ),
        (Build(sparse_chosen=8), Build(sparse_chosen=0), ["sparse kernels 8 -> 0"]),
        (None, ONE_ON_GPU, []),
    ],
)
def test_what_is_told_of_an_engine_even_when_its_latency_holds(old, new, notes):
    found = engine_notes(old, new)
    assert len(found) == len(notes) and all(part in note for part, note in zip(notes, found))


def test_layers_are_blamed_only_for_a_slowdown_that_the_board_does_not_explain():
    layers = [Layer("a", 2.0, precision="fp32", tactic="y"), Layer("b", 1.0), Layer("Reformatting CopyNode", 0.5)]
    old = two(layers=[Layer("a", 1.0, precision="fp16", tactic="x"), Layer("b", 1.0)])
    split = ("split", "compute 2 -> 3 ms, reformat 0 -> 0.5 ms")
    assert why(old, two(3.5, layers=layers)) == [
        ("cause", "the builder chose other kernels"),
        ("where", "+1.00 ms  a   fp16 -> fp32, another tactic"),
        ("where", "+0.500 ms  1 new reformat"),
        split,
    ]
    assert explain(old, two(layers=layers)) == [split]
    assert "where" not in dict(why(old, two(3.5, layers=layers, mhz=500)))
    assert explain(old, two(layers=[])) == []
    assert explain(replace(imported(), options={"--fp16": "on"}), measurement()) == []


def test_only_layers_that_matter_are_named():
    def named(*gains, base=1.0):
        old = measurement(layers=[Layer(str(index), base) for index in range(len(gains))])
        new = measurement(layers=[Layer(str(index), base + gain) for index, gain in enumerate(gains)])
        return [change.name for change in culprits(find_changes(old, new))]

    assert named(1, 2, 3, 4) == ["3", "2", "1"] and named(9, 1, -1) == ["0", "1"] and named(9, 0.9) == ["0"]
    assert named(1.1, 0, base=100) == ["0"] and named(0.9, 0, base=100) == []


def test_how_a_change_of_layers_reads():
    a, b = Layer("a", 1.0), Layer("b", 2.0, precision="unknown")
    assert (Change([a], [a, b]).name, Change([a], [a, b]).notes()) == ("b and 1 more", ["no longer fused"])
    assert (Change([a], []).name, Change([a], []).notes(), Change([], [a]).notes()) == ("a", ["gone"], ["new layer"])
    copies = [Layer(f"{name} to nvm", 1.0) for name in "xyz"]
    assert [diff_layers(copies[:old], copies[:new])[0].name for old, new in ((1, 2), (1, 3), (1, 1))] == [
        "1 new copy",
        "2 new copies",
        "copies",
    ]
    renamed = diff_layers([Layer("p", 1.0), a, Layer("q", 1.0), Layer("r", 1.0)], [Layer("s", 9.0), a, Layer("t", 5.0)])
    assert [(change.name, change.gain_ms) for change in renamed] == [("s", 8), ("t", 3), ("a", 0)]
    by_metadata = diff_layers(
        [a, b], [Layer("__myl_Two_myl1_2", 3.0, nodes=["b"]), Layer("(Unnamed Layer* 1) + a", 1.0)]
    )
    assert [[layer.name for layer in change.old] for change in by_metadata] == [["b"], ["a"]]
    assert [change.gain_ms for change in diff_layers([a, a], [a, Layer("a", 4.0)])] == [3, 0]


def test_what_makes_a_timing_say_less():
    troubled = measurement(1, figures={"enqueue_ms": 0.81, "throttled": True, "steady": False, "overcurrent_events": 2})
    assert caveats(troubled) == [
        "enqueue-bound: enqueueing takes 0.810 ms of 1.00 ms, so the CPU may set the pace; "
        "try latency.cuda_graph = true",
        "the board was throttled",
        "the timing never became steady in its warm-up",
        "6 over-current events, which slow the clocks briefly",
    ]
    assert caveats(measurement(2, figures={"enqueue_ms": 1.6, "steady": True})) == []
    assert caveats(measurement(1, "dla0", figures={"enqueue_ms": 1}))[0].endswith(
        "; on DLA, the wait may be booked as enqueue time"
    )
    assert explain(troubled, measurement(1))[1] == ("note", "before: the board was throttled")


def test_the_tolerance_is_the_one_that_was_given():
    assert [judge_diff(measurement(2), measurement(2.2), tolerance).is_worse for tolerance in (0.09, 0.11)] == [
        True,
        False,
    ]
