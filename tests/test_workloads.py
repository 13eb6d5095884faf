"""Workloads and soaks, on the simulated Jetson and really on the CPU. One inference of the model takes 1.28 ms."""

import json
import os
import signal
import xml.etree.ElementTree as ElementTree

import pytest

TEST = "workload[robot]"
ONLY = ("-k", "workload", "--jetson-strict")
GPU = "gpu-fp16-dense"
DLA = "dla0-fp16-dense"


def workload(*members, seconds=2, limits=""):
    run = ", ".join(f'{{ variant = "{variant}"{", " if more else ""}{more} }}' for variant, more in members)
    return f'[[workload]]\nname = "robot"\nseconds = {seconds}\nrun = [{run}]\n{limits}\n'


def course(project, folder="run"):
    return project.stored("workload-robot", folder)["workload"]


def test_members_on_their_own_processors_pass_and_are_replayed(project, board):
    project.suite(workload((GPU, "rate_hz = 30"), (DLA, "rate_hz = 10")), matrix='target = ["gpu", "dla0"]')
    live = project.run(*ONLY, "--jetson-update", "--junitxml=junit.xml")
    assert live.status == 0 and f"{GPU} together: p50 1.3" in live.output and "0 of 80 frames missed" in live.output
    members = course(project, "baselines")["members"]
    assert [(each["alone"]["count"], each["together"]["count"]) for each in members] == [(60, 60), (20, 20)]
    properties = {each.get("name") for each in ElementTree.parse(project.root / "junit.xml").iter("property")}
    assert properties >= {f"jetson_{name}" for name in ("missed", "p99_ms", "temperature_c", "watts", "ram_mb")}

    board.unplug()
    replay = project.run(*ONLY, "--device=orin")
    assert replay[TEST] == "passed" and replay.messages[TEST] == live.messages[TEST]
    project.edit("seconds = 2", "seconds = 2\nmax_watts = 14")
    assert project.run(*ONLY, "--device=orin").says(TEST, "net.toml:13: ", "it reached 15 W (max_watts 14)")
    project.edit("rate_hz = 10", "rate_hz = 20")
    assert project.run(*ONLY, "--device=orin").says(TEST, "stale: its length, rates or deadlines changed")


def test_frames_pay_neither_for_markers_nor_for_a_dla_that_slept_between_phases(project, board):
    """The last member's core falls asleep between its own frames, as it would in the user's program."""
    board.simulate(marker_ms=50, dla_wake_ms=200)
    members = [(GPU, "rate_hz = 10"), (DLA, "rate_hz = 10"), ("dla1-fp16-dense", "rate_hz = 1")]
    project.suite(workload(*members), matrix='target = ["gpu", "dla0", "dla1"]')
    assert project.run(*ONLY, "--jetson-out=run")[TEST] == "passed"
    for phase in ("alone", "together"):
        on_gpu, on_dla, seldom = (member[phase]["max_ms"] for member in course(project)["members"])
        assert on_gpu < 5 and on_dla < 5 and seldom > 200


def test_members_that_need_more_than_the_gpu_fail_together_and_pass_alone(project, board):
    board.simulate(board_factor=10)
    project.suite(workload((GPU, "rate_hz = 47"), (GPU, "rate_hz = 47")))
    session = project.run(*ONLY, "--jetson-out=run")
    assert session[TEST] == "failed" and session.says(TEST, f"{GPU} #1 missed", "and none when it ran alone")
    for member in course(project)["members"]:
        assert member["alone"]["missed"] == 0 and member["together"]["missed"] > 85
        assert member["together"]["count"] == 94 and member["together"]["unfinished"] > 10


def test_a_stall_counts_against_every_frame_that_it_delays(project, board):
    """The frame and the 26 behind it: each period of 5 ms works off 3.7 ms of the backlog."""
    board.simulate(stall={"after_s": 1, "ms": 100})
    project.suite(workload((GPU, "rate_hz = 200")))
    session = project.run(*ONLY)
    assert session.says(TEST, "missed 27 of 400 deadlines (6.75%; max_missed 0.1%)", "max 101")
    project.edit("seconds = 2", 'seconds = 2\nmax_missed = "6.75%"')
    assert project.run(*ONLY)[TEST] == "passed"


def test_a_frame_that_hangs_ends_the_workload_and_is_no_baseline(project, board):
    board.simulate(stall={"after_s": 1, "ms": 1e9})
    project.suite(workload((GPU, "deadline_ms = 5")))
    session = project.run(*ONLY, "--jetson-update")
    assert session[TEST] == "failed" and session.says(TEST, "a frame of member 1 gave no result in 120 s")
    assert not list(project.root.glob("baselines/**/workload-*"))


def test_a_soak_that_throttles_halfway_fails_and_names_the_moment(project, board):
    board.simulate(throttle={"after_s": 300, "factor": 1.5})
    project.suite(workload((GPU, "rate_hz = 5"), seconds=600, limits='max_slowdown = "10%"'))
    session = project.run(*ONLY, "--jetson-out=run", "--jetson-report=report.html")
    assert session[TEST] == "failed"
    assert session.says(TEST, "(max_slowdown 10%); throttling began after 5 min 0 s", "at 99.5 C", "1300 to 867 MHz")
    assert course(project)["temperature_c"] == [48] * 50 + [pytest.approx(99.5, abs=5)] + [99.5] * 49
    report = (project.root / "report.html").read_text(encoding="utf-8")
    assert report.count(">throttling begins<") == 5 and report.count(">deadline<") == 1

    board.simulate(throttle=None)  # the board is still hot
    project.edit("seconds = 600", "seconds = 10")
    assert project.run(*ONLY).says(TEST, "throttled in the first tenth already")


@pytest.mark.parametrize("rates", [(30, 10), (30, 30), (15, 30)], ids=str)
def test_frames_that_collide_on_a_cool_board_are_no_slowdown(project, board, rates):
    members = [(GPU, f"rate_hz = {rate}") for rate in rates]
    project.suite(workload(*members, seconds=11, limits='max_slowdown = "5%"'))
    assert project.run(*ONLY, "--jetson-out=run")[TEST] == "passed"
    first, second = (member["together"]["max_ms"] for member in course(project)["members"])
    assert first < 1.5 < 2 < second


def test_a_slow_member_is_watched_for_the_whole_time(project, board):
    project.suite(workload((GPU, "rate_hz = 0.01"), seconds=20))
    assert project.run(*ONLY, "--jetson-out=run")[TEST] == "passed" and course(project)["ran_s"] == 20


def test_a_recording_is_stale_once_its_member_was_recorded_after_an_upgrade(project, board):
    project.suite(workload((GPU, "rate_hz = 30")))
    project.run("--jetson-update")
    board.install("10.16.2.10")
    project.run("--jetson-update", "-k", "not workload")
    board.unplug()
    assert project.run(*ONLY, "--device=orin").says(TEST, "recorded again after", "TensorRT 10.3.0 -> 10.16.2.10")


def test_the_gpus_memory_counts_and_its_growth_is_noted(project, board):
    project.suite(workload((GPU, "rate_hz = 20"), seconds=20, limits="max_ram_mb = 400"))
    healthy = project.run(*ONLY)
    assert healthy[TEST] == "passed" and "keeps growing" not in healthy.output
    board.simulate(leak_kb=1024)
    assert project.run(*ONLY).says(TEST, "(max_ram_mb 400)", "memory keeps growing")


def test_memory_that_comes_from_the_drivers_pool_is_a_floor_live_and_replayed(project, board):
    budget = f"budget[{GPU}]"
    selection = ("-k", "workload or budget", "--device=orin")
    board.simulate(pool_kb=8_000_000)
    limits = workload((GPU, "rate_hz = 20"), limits="max_ram_mb = 4000") + "[budget]\nram_mb = 4000"
    project.suite(limits)
    live = project.run(*selection, "--jetson-out=run")
    assert set(live.only("unchecked")) == {TEST, budget}
    assert live.says(TEST, "max_ram_mb cannot be checked: at least") and live.says(budget, "budget.memory_mb")

    board.unplug()
    assert set(project.run(*selection, "--jetson-replay=run").only("unchecked")) == {TEST, budget}
    project.suite(limits.replace("4000", "10"))
    assert set(project.run(*selection, "--jetson-replay=run").only("failed")) == {TEST, budget}


def test_misses_beside_another_process_are_inconclusive_and_no_baseline(project, board):
    board.simulate(neighbour=[0.5])
    project.suite(workload((GPU, "rate_hz = 30, deadline_ms = 2")))
    session = project.run("-k", "workload", "--jetson-update")
    assert session[TEST] == "unchecked" and session.says(TEST, "but something else took 50% of the GPU")
    assert not list(project.root.glob("baselines/**/workload-*"))


def test_members_of_other_suites_are_built_without_being_collected_and_can_go_stale(project, board):
    project.suite(name="lanes", precision="int8", matrix='target = "dla0"')
    guest = "lanes/dla0-int8-dense"
    concurrent = f'[[concurrent]]\nname = "both"\nvariants = ["{GPU}", "{guest}"]\nmax_slowdown = "5%"\n'
    project.suite(workload((GPU, "rate_hz = 30"), (guest, "")) + concurrent)
    selection = ("suites/net.toml", "-k", "workload or concurrent", "--jetson-strict", "--device=orin")
    live = project.run(*selection, "--jetson-update")
    assert live.only("passed") == ["concurrent[both]", TEST] and live.says(TEST, f"{guest} flat out")
    assert [path.name for path in project.root.glob("baselines/*/*/*")] == ["net"]

    board.unplug()
    assert project.run(*selection).only("passed") == live.only("passed")
    assert "workload" not in project.cli("prune")[1]
    project.edit("[latency]", "[build]\nworkspace_mb = 64\n[latency]", "suites/lanes.toml")
    stale = project.run(*selection)
    assert stale.says(TEST, "stale", guest, "workspace_mb") and stale.says("concurrent[both]", "stale", guest)


def test_a_member_that_cannot_run_is_named(project, board):
    project.suite('[[override]]\nskip = "no lanes yet"', name="lanes")
    project.suite(workload((GPU, "rate_hz = 30"), (f"lanes/{GPU}", "")))
    session = project.run("suites/net.toml", "-k", "workload")
    assert session[TEST] == "skipped" and session.says(TEST, f"lanes/{GPU}: ", "no lanes yet")
    project.suite(name="lanes")
    board.simulate(builder="fail")
    assert project.run("suites/net.toml", "-k", "workload").status == 1


def test_suites_that_share_a_member_under_xdist(project, board):
    project.suite(workload((GPU, "rate_hz = 30"), (f"net/{GPU}", "rate_hz = 30")), name="lanes")
    project.suite(workload((GPU, "rate_hz = 30"), (f"lanes/{GPU}", "rate_hz = 30")))
    session = project.start("-n2", "--jetson-update")
    output, _ = session.communicate()
    assert session.returncode == 0 and len(list(project.root.glob("baselines/**/workload-robot.json"))) == 2, output


def test_on_the_cpu_it_is_really_measured_and_a_deadline_can_be_missed(project):
    project.suite(workload((GPU, "rate_hz = 20, deadline_ms = 60000"), (GPU, "deadline_ms = 0.0001"), seconds=0.5))
    session = project.run(*ONLY, "--jetson-out=run")
    assert session.says(TEST, "cpu-fp16-dense #2 missed", "(100.00%")
    paced = course(project)["members"][0]["together"]
    assert (paced["count"], paced["missed"]) == (10, 0) and course(project)["peak_ram_mb"] > 20


@pytest.mark.parametrize("workers", [[], ["-n1"]], ids=["alone", "under xdist"])
def test_ctrl_c_keeps_what_was_measured_and_ends_the_session(project, workers):
    project.write(
        "conftest.py",
        "from pytest_jetson.machines import progress\nprogress.FIRST_AFTER_S = progress.THEN_EVERY_S = 0.2",
    )
    later = workload((GPU, "rate_hz = 1")).replace("robot", "later")
    project.suite(workload((GPU, "rate_hz = 20, deadline_ms = 60000"), seconds=300) + later)
    session = project.start(
        "-k", "workload", "--jetson-out=run", "--jetson-update", "--jetson-report=report.html", *workers
    )
    assert any("of 300 s, 0 frames missed" in line for line in session.stdout)
    os.killpg(session.pid, signal.SIGINT)
    output, _ = session.communicate()
    assert session.returncode == 2 and "what was measured until then is kept" in output
    kept = course(project)
    assert not kept["is_whole"] and kept["members"][0]["together"]["count"] > 0
    results = json.loads((project.root / "run/run.json").read_text())["results"]
    assert [result["outcome"] for result in results] == ["unchecked"]
    assert ">deadline<" in (project.root / "report.html").read_text(encoding="utf-8")
    assert not list(project.root.glob("baselines/**/workload-*"))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (workload(("gpu-fp16", "rate_hz = 1")), "net.toml:13: workload.run: no variant 'gpu-fp16'; did you mean"),
        (workload((f"lane/{GPU}", "rate_hz = 1")), "net.toml:13: workload.run: no suite is named 'lane'; did you"),
        (workload((f"lanes/{DLA}", "rate_hz = 1")), f"net.toml:13: workload.run: no variant '{DLA}' in the suite"),
        (workload((GPU, "rate_hz = 0")), "net.toml:13: workload.run.rate_hz"),
        (workload((GPU, "rate_hz = 1")) * 2, "net.toml:16: "),
        (workload((GPU, "")), "net.toml:10: [[workload]] sets no limit"),
        (workload(), "net.toml:13: "),
    ],
)
def test_a_wrong_workload_is_an_error_with_its_line(project, text, error):
    project.suite(name="lanes")
    project.suite(text)
    session = project.run("--collect-only")
    assert session.status == 2 and error in session.output


def test_budgets_for_what_deployment_feels(project, board):
    budget = "budget[gpu-fp16-dense]"
    project.suite("[budget]\nlatency_ms = 1.4\nwatts = 16\nload_ms = 5\nram_mb = 500")
    assert project.run("--jetson-update").says(budget, "1.32", "15 (budget 16)", "(budget 5)", "(budget 500)")
    board.unplug()
    for key, limit in {"latency_ms": 1.3, "watts": 14, "load_ms": 1, "ram_mb": 10}.items():
        project.suite(f"[budget]\n{key} = {limit}")
        assert project.run("--device=orin", "-k", "budget").says(budget, f"{key} is ", f"beyond its budget of {limit}")


def test_a_recording_without_a_start_leaves_its_budget_unchecked(project, board):
    project.suite()
    project.run("--jetson-update")
    board.unplug()
    project.suite("[budget]\nload_ms = 5\nmedian_ms = 2")
    assert project.run("--device=orin", "-k", "budget").only("unchecked") == ["budget[gpu-fp16-dense]"]
