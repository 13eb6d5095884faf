"""What is said of a slowdown: its cause, what differs, the layers to blame, and the caveats."""

from dataclasses import replace

import pytest
from made_up import imported, measurement, timing

from pytest_jetson.checks.caveats import caveats
from pytest_jetson.checks.changes import find_changes
from pytest_jetson.checks.comparison import compare_latency
from pytest_jetson.checks.explain import culprits, engine_notes, explain, explain_slowdown
from pytest_jetson.checks.layer_diff import Change, diff_layers
from pytest_jetson.records.measurement import Build, Fallback, Layer, Route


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
