"""Latency verdicts beside a slow host, a neighbour on the GPU and a fickle builder, on the simulated Jetson."""

import models
import pytest

TEST = "latency[gpu-fp16-dense]"
VARIANT = "gpu-fp16-dense"
ONLY = ("-k", "latency", "--jetson-strict")
LOAD = "/sys/class/devfreq/17000000.gpu/device/load"


def record(project, latency="rounds = 3", **suite):
    project.suite(latency=latency, **suite)
    assert project.run("--jetson-update").status == 0


def rounds(project, folder="baselines", variant=VARIANT):
    return project.stored(variant, folder)["timing"]["rounds"]


def test_an_engine_that_its_host_paces_is_decided_by_its_gpu_time(project, board):
    board.simulate(enqueue_ms=4, host_jitter=0.2)
    record(project, "rounds = 5")
    assert all(one["median_ms"] > 2.5 and one["held_ms"] == pytest.approx(1.28, 0.01) for one in rounds(project))
    assert project.run(*ONLY).says(TEST, "no regression: ", "0.0% against", "in GPU time without the host", "enqueue ")

    board.simulate(slow={"conv0": 0.128})
    session = project.run(*ONLY, "--jetson-rebuild")
    assert session.says(TEST, "10.0% slower than its baseline (tolerance 5%), in GPU time", "+0.128 ms  conv0")


@pytest.mark.parametrize("engine", ["on DLA", "an output of unknown size", "a wait inside"])
def test_an_engine_that_waits_on_the_host_is_timed_as_it_is(project, board, engine):
    target = "dla0" if engine == "on DLA" else "gpu"
    sized_by_data = models.parse("net (float[1, 8] x) => (int64[2, M] y) { r = Relu(x) y = NonZero(r) }")
    board.simulate(enqueue_waits=engine == "a wait inside")
    model = sized_by_data if engine == "an output of unknown size" else None
    project.suite(matrix=f'target = "{target}"', model=model)
    project.run(*ONLY, "--jetson-out=run")
    for one in rounds(project, "run", f"{target}-fp16-dense"):
        assert one["waits_on_host"] and "held_ms" not in one and one["median_ms"] and one["lost_share"] == 0


def test_a_neighbour_that_stays_is_inconclusive_everywhere_and_no_baseline(project, board):
    record(project)
    before = project.stored(VARIANT)
    project.edit("[latency]", "[budget]\nmedian_ms = 1.5\n[latency]")
    board.simulate(neighbour=[0.25])
    session = project.run("--jetson-out=run")
    assert session.only("unchecked") == [TEST, "budget[gpu-fp16-dense]"] and len(board.events("build")) == 1
    assert session.says(TEST, "inconclusive: something else took 25% of the GPU")
    output = project.cli("diff", "baselines", "run")[1]
    assert "cause     another process on the GPU" in output and "builder" not in output and "where" not in output
    assert "something else took 25% of the GPU while it was timed" in project.run("--jetson-update").output
    assert project.cli("accept", "run")[0] == 1 and project.stored(VARIANT) == before


def test_a_disturbed_round_is_taken_again_and_a_desktop_is_a_note(project, board):
    record(project)
    board.simulate(neighbour=[0.3, 0.3, 0.02])
    session = project.run(*ONLY, "--jetson-out=run")
    assert session[TEST] == "passed" and [one["lost_share"] for one in rounds(project, "run")] == [0.02, 0.02]
    assert "such as a desktop, took 2% of the GPU" in session.output and "2 rounds had to be taken" in session.output


def test_the_boards_own_load_counts_at_its_clock(project, board):
    record(project)
    board.simulate(no_driver=True)
    board.write(LOAD, "600\n")
    assert project.run(*ONLY).says(TEST, "something else took 60% of the GPU")
    board.write(LOAD, "120\n")
    board.write("/sys/class/devfreq/17000000.gpu/cur_freq", "325000000\n")
    session = project.run(*ONLY)
    assert session[TEST] == "passed" and "took 3% of the GPU" in session.output


def test_memory_that_slowed_with_the_engine_is_the_boards_doing(project, board):
    record(project)
    board.simulate(bandwidth_gbs=100, board_factor=1.4)
    session = project.run(*ONLY)
    assert session.says(TEST, "40.0% slower", "the board's state, not the software", "bandwidth 150 -> 100 GB/s")
    assert "where" not in session.messages[TEST]


@pytest.mark.parametrize(
    ("setting", "unknown"),
    [
        ({"no_driver": True}, {"held_ms", "lost_share", "sm_mhz"}),
        ({"no_ptx_compiler": True}, {"held_ms", "lost_share", "sm_mhz"}),
        ({"cuda_errors": {"cudaEventQuery": 801}}, {"held_ms"}),
        ({"timer_step_ns": 32_000}, {"lost_share", "sm_mhz"}),
        ({"largest_allocation": 1 << 20}, {"bandwidth_gbs"}),
    ],
)
def test_what_the_probe_cannot_learn_is_unknown_and_fails_nothing(project, board, setting, unknown):
    board.simulate(**setting)
    record(project, "rounds = 2")
    assert {"held_ms", "lost_share", "sm_mhz", "bandwidth_gbs"} - set(rounds(project)[0]) == unknown


def test_rounds_are_spread_over_builds_that_are_made_once_and_without_the_timing_cache(project, board):
    record(project)
    project.edit("rounds = 3", "rounds = 5\nbuilds = 3")
    board.simulate(unlucky_builds=[3])
    assert project.run("--jetson-update").status == 0
    assert [build["timing_cache"] for build in board.events("build")] == [False] * 4
    assert [(one["build"], one["median_ms"] > 1.3) for one in rounds(project)] == [
        (1, False),
        (2, True),
        (3, False),
        (1, False),
        (2, True),
    ]
    project.edit("builds = 3", 'builds = 3\ntolerance = "90%"')
    assert project.run(*ONLY).says(TEST, "no regression", "3 rounds over 3 builds") and len(board.events("build")) == 4
    project.edit("builds = 3", "builds = 6")
    assert "net.toml:10: latency.builds is 6, but 5 rounds cannot time that many" in project.run().output


def test_a_tail_that_grew_fails_where_it_is_gated(project, board):
    project.suite()
    project.edit("round_s = 0.02", "round_s = 0.3")
    project.run("--jetson-update")
    board.simulate(stall_factor=9)
    project.edit("[latency]", '[latency]\ntail_tolerance = "25%"')
    assert project.run(*ONLY, "--jetson-out=run").says(TEST, "net.toml:7: ", "(tail_tolerance 25%), at the p99")
    assert project.cli("diff", "baselines", "run")[0] == 1


def test_placement_is_reported_when_latency_holds_and_has_a_direction(project, board):
    test = "latency[dla0-fp16-dense]"
    record(project, matrix='target = "dla0"')
    board.simulate(not_on_dla=["Gemm"])
    session = project.run("--jetson-rebuild", "--jetson-update")
    assert session.status == 0
    assert "placement changed since the baseline: 1 compute layer falls back from DLA to the GPU" in session.output
    board.simulate(not_on_dla=[])
    assert project.run("--jetson-rebuild").says(test, "cause     layers moving onto DLA", "moved onto DLA (logits)")


def test_no_baseline_says_where_one_is(project, board):
    record(project)
    project.edit("[model]", 'name = "renamed"\n[model]')
    assert project.run(*ONLY).says(TEST, "under another suite's name: agx-orin-64gb/MAXN/net")
    project.edit('name = "renamed"\n', "")
    assert project.run(*ONLY, "--jetson-label=rig").says(TEST, "one in agx-orin-64gb/MAXN (label none, not rig)")
    board.write("/sys/firmware/devicetree/base/compatible", "nvidia,p3737-0000+p3701-0004\0nvidia,tegra234\0")
    board.set_mode("MODE_15W")
    assert project.run(*ONLY).says(TEST, "module agx-orin-64gb, not agx-orin-32gb; power mode MAXN, not MODE_15W")
