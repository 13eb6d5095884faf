"""Latency verdicts and their explanations, on the simulated Jetson, whose clock no other process can disturb."""

import re
import zipfile

import logs
import models
import pytest

from pytest_jetson.measure.tensorrt_engine import TensorRTEngine

TEST = "latency[gpu-fp16-dense]"
ONLY = ("-k", "latency")


@pytest.fixture
def recorded(project, board):
    project.suite(latency="rounds = 3")
    assert project.run("--jetson-update").status == 0


def test_a_slowdown_after_an_upgrade_is_confirmed_explained_and_can_be_reproduced(project, board, recorded):
    board.install("10.16.2.10")
    board.simulate(slow={"relu1": 0.3}, fuse=["relu1"])
    session = project.run("--device=orin", "--jetson-out=run")
    assert session.only("failed") == [TEST]
    assert session.says(TEST, "23.4% slower than its baseline (tolerance 5%)", "2 rounds; confirmed by a rebuild")
    assert session.says(
        TEST, "TensorRT 10.3.0 -> 10.16.2.10, L4T 36.4.3 -> 39.2.1", "+0.300 ms  conv1 + relu1   newly fused"
    )
    assert session.says(
        TEST, "--fp16", "nsys profile", f"pytest 'suites/net.toml::{TEST}' --device=orin --jetson-update"
    )
    assert len(session.messages[TEST].splitlines()) <= 11
    assert [build["timing_cache"] for build in board.events("build")] == [False] * 3

    status, output = project.cli("diff", "baselines", "run")
    assert status == 1 and "conv1 + relu1" in output
    for flags, has_model in (((), False), (("--with-model",), True)):
        assert project.cli("bundle", "run", *flags)[0] == 0
        with zipfile.ZipFile("jetson-bundle.zip") as bundle:
            summary = bundle.read("net/gpu-fp16-dense/summary.txt").decode()
            assert ("net/gpu-fp16-dense/model.onnx" in bundle.namelist()) == has_model
            assert "net/gpu-fp16-dense/build.log" in bundle.namelist()
        assert all(
            text in summary for text in ("power_mode: MAXN", "trtexec --onnx=model.onnx --fp16", "conv1 + relu1")
        )
        assert re.search("model: [0-9a-f]{64}", summary) and str(project.root) not in summary

    board.unplug()
    assert project.run("--jetson-replay=run").only("failed") == [TEST]
    assert project.cli("accept", "run")[0] == 0
    assert project.stored("gpu-fp16-dense")["environment"]["tensorrt"] == "10.16.2.10"


def test_one_unlucky_build_does_not_fail(project, board, recorded):
    board.simulate(unlucky_builds=[2])
    session = project.run(*ONLY, "--jetson-rebuild")
    assert session[TEST] == "passed" and "a rebuild did not confirm it" in session.output


def test_a_rebuild_that_is_quick_but_not_as_asked_fails(project, board):
    project.suite(model=models.wide_net())
    project.run("--jetson-update")
    board.simulate(unlucky_builds=[2])
    project.run("-k", "build", "--jetson-rebuild")
    project.edit("[latency]", "[build]\nmin_precision_layers = 4\n[latency]")
    board.simulate(fuse=["relu1"])  # the rebuild has one layer less
    assert project.run(*ONLY).says(TEST, "its rebuild fails build", "3 fp16 layers")


def test_a_steady_engine_takes_two_rounds_and_a_slow_start_is_warmed_away(project, board, recorded):
    board.simulate(ramp_runs=60)
    assert project.run(*ONLY, "--jetson-out=run")[TEST] == "passed"
    assert len(project.stored("gpu-fp16-dense", "run")["timing"]["rounds"]) == 2


def test_the_first_round_profiles_the_layers_and_is_taken_anew_when_the_clocks_change(project, board, monkeypatch):
    time_round = TensorRTEngine.time_round
    profiled = []

    def then_halve_the_clock(engine, index):
        timed = time_round(engine, index)
        profiled.append(bool(timed.profile))
        board.set_clocks(gpu_mhz=650)
        board.simulate(board_factor=2)
        return timed

    monkeypatch.setattr(TensorRTEngine, "time_round", then_halve_the_clock)
    project.suite()
    project.run(*ONLY, "--jetson-out=run")
    stored = project.stored("gpu-fp16-dense", "run")
    assert profiled == [True, False, True, False]
    assert len({event["pid"] for event in board.events("timing")}) == len(profiled)
    assert [one["median_ms"] for one in stored["timing"]["rounds"]] == pytest.approx([2.56] * 2, 0.01)
    assert sum(layer["ms"] for layer in stored["layers"]) == pytest.approx(2.56, 0.01)


@pytest.mark.parametrize(("version", "enqueue_ms"), [("8.5.2.2", 0.005), ("8.4.1.5", 0.505)])
def test_detailed_markers_are_off_alone_and_together_wherever_tensorrt_can_lower_them(
    project, board, version, enqueue_ms
):
    board.install(version)
    board.simulate(marker_ms=0.5)
    project.suite('[[concurrent]]\nname = "two"\nvariants = ["gpu-fp16-dense", "gpu-fp16-dense"]\nmin_scaling = 0.1')
    project.run("-k", "latency or concurrent", "--jetson-out=run")
    stored = project.stored("gpu-fp16-dense", "run")
    members = project.stored("concurrent-two", "run")["members"]
    timings = [stored["timing"], *(member[phase] for member in members for phase in ("alone", "together"))]
    assert [timing["rounds"][0]["enqueue_ms"] for timing in timings] == pytest.approx([enqueue_ms] * 5)
    assert all(layer["kind"] for layer in stored["layers"])  # the inspector still has its details


def test_a_noisy_baseline_takes_every_round_and_stays_inconclusive(project, recorded):
    def scatter(measurement):
        for one, factor in zip(measurement["timing"]["rounds"], (0.8, 1, 1.2)):
            one["samples"] = [ms * factor for ms in one["samples"]]

    project.rewrite("gpu-fp16-dense", scatter)
    session = project.run(*ONLY, "--jetson-out=run")
    assert session[TEST] == "unchecked" and session.says(TEST, "inconclusive")
    assert len(project.stored("gpu-fp16-dense", "run")["timing"]["rounds"]) == 3


def test_a_faster_engine_passes_and_the_summary_suggests_an_update(project, recorded):
    project.rewrite("gpu-fp16-dense", lambda m: [one.update(samples=[2.0]) for one in m["timing"]["rounds"]])
    session = project.run(*ONLY)
    assert session[TEST] == "passed" and "keep the gain with --jetson-update" in session.output


def test_another_power_mode_is_not_comparable_unless_asked_for(project, board, recorded):
    board.set_mode("MODE_15W")
    session = project.run()
    assert session.only("failed") == [TEST] and "slower" not in session.messages[TEST]
    assert session.says(TEST, "not comparable", "MAXN", "MODE_15W", "--jetson-against=MAXN")
    assert project.run(*ONLY, "--jetson-against=maxn").says(TEST, "against its baseline from mode MAXN")
    assert project.run(*ONLY, "--jetson-against=MAXQ").status == 4


def test_other_clocks_are_not_comparable_unless_a_cap_moved_only_a_little(project, board, recorded):
    board.set_clocks(gpu_mhz=1273)
    session = project.run(*ONLY)
    assert session[TEST] == "passed" and "moved by up to 3%: gpu clock cap 1300 -> 1273 MHz" in session.output
    board.set_clocks(gpu_mhz=612, locked=False)
    session = project.run(*ONLY)
    assert session.says(TEST, "not comparable: clocks locked -> unlocked, gpu clock cap 1300 -> 612 MHz")
    assert "run: sudo jetson_clocks" in session.output


def test_throttling_is_inconclusive_and_refused_as_a_baseline(project, board, recorded):
    before = project.stored("gpu-fp16-dense")
    board.set_throttled(True)
    board.simulate(slow={"conv0": 1})
    session = project.run(*ONLY, "--jetson-rebuild")
    assert session[TEST] == "unchecked" and session.says(TEST, "throttled at 100 C")
    assert "refused: net gpu-fp16-dense: the board was throttled" in project.run("--jetson-update").output
    assert project.stored("gpu-fp16-dense") == before


@pytest.mark.parametrize(
    ("target", "settings", "used"), [("gpu", {}, "on"), ("gpu", {"no_capture": True}, "off"), ("dla0", {}, "off")]
)
def test_whether_a_cuda_graph_was_used_is_recorded(project, board, target, settings, used):
    board.install("8.4.1.5")
    board.simulate(**settings)
    project.suite(matrix=f'target = "{target}"', latency="cuda_graph = true")
    project.run(*ONLY, "--jetson-out=run")
    stored = project.stored(f"{target}-fp16-dense", "run")
    one = stored["timing"]["rounds"][0]
    assert stored["timing"]["method"]["CUDA graph"] == used
    assert (one["h2d_ms"], one["d2h_ms"], one["gpu_mhz"], one["temperature_c"]) == pytest.approx(
        (0.03, 0.015, 1300, 48)
    )
    # On 8.4 the DLA's time is booked on the copy after it, and must have been moved.
    assert sum(layer["ms"] for layer in stored["layers"] if "nvm" not in layer["name"]) == pytest.approx(
        one["median_ms"], 0.01
    )


def test_an_imported_log_is_the_baseline_of_a_live_run(project, board):
    project.suite()
    project.write(
        "old.log",
        logs.log(
            median=0.5, version="8502", layers=[("conv0 + relu0", 0.08), ("conv1 + relu1", 0.22), ("logits", 0.2)]
        ),
    )
    assert project.cli("import", "old.log", "--suite=net", "--device=agx-orin-64gb", "--out=baselines")[0] == 0
    session = project.run(*ONLY)
    assert session.says(
        TEST, "slower than its imported baseline from mode unknown", "3% allowed", "TensorRT 8.5.2 -> 10.3.0"
    )
    assert session.says(TEST, "timed differently: tool trtexec -> pytest-jetson", "+0.360 ms  conv0")
    (project.root / "baselines/agx-orin-64gb/unknown").rename(project.root / "baselines/agx-orin-64gb/MODE_15W")
    assert project.run(*ONLY).says(TEST, "no baseline")


RELATIONS = """
    [[compare]]
    name = "DLA is faster"
    variant = { target = "dla0" }
    against = { target = "gpu" }
    min_speedup = 1
    max_energy_ratio = 3
    [[concurrent]]
    name = "two cores"
    variants = ["dla0-fp16-dense", "dla1-fp16-dense"]
    min_scaling = 1.8
    max_slowdown = "10%"
    [[concurrent]]
    name = "one core"
    variants = ["dla0-fp16-dense", "dla0-fp16-dense"]
    min_scaling = 1.8
    max_slowdown = "10%"
"""


def test_case_b_dla_is_slower_and_two_cores_raise_throughput_live_and_replayed(project, board):
    project.suite(RELATIONS, matrix='target = ["gpu", "dla0", "dla1"]')
    selection = ("-k", "compare or concurrent", "--device=orin")
    live = project.run(*selection, "--jetson-update")
    board.unplug()
    for session in (live, project.run(*selection)):
        assert list(session.outcomes.values()) == ["failed", "passed", "failed"]
        assert session.says(
            "compare[DLA-is-faster-dla0-fp16-dense]", "1.25x slower", "mJ per inference", "built for efficiency"
        )
        assert session.says("concurrent[two-cores]", "2.00x the throughput", "never lower latency")
        assert session.says("concurrent[one-core]", "they give 1.0", "beside the others")
    project.edit("min_speedup = 1\n", "")
    project.edit("max_energy_ratio = 3", "max_energy_ratio = 1.2")
    assert project.run("-k", "compare", "--device=orin").says(
        "compare[DLA-is-faster-dla0-fp16-dense]", "1.25x the energy"
    )


def test_a_change_of_power_mode_in_mid_session_fails_the_timing_after_it(project, board):
    project.suite()
    project.write(
        "conftest.py",
        f"""
        from pathlib import Path

        def pytest_runtest_setup(item):
            if item.name.startswith("latency"):
                Path({str(board.root / "var/lib/nvpmodel/status")!r}).write_text("pmode:0001")
        """,
    )
    session = project.run("-k", "build or latency", "--jetson-update")
    assert session.only("failed") == [TEST] and session.says(TEST, "the power mode changed from MAXN to MODE_15W")
    assert not (project.root / "baselines").exists()
