"""Every command says of a run what pytest said, and what is written is whole or absent."""

import itertools
import json
import os
import shutil
import signal
import threading
import zipfile

import models
import numpy as np
import pytest

from pytest_jetson.records.folders import claimed, in_turn
from pytest_jetson.records.store import Store

FP16 = "gpu-fp16-dense"
EXPORT = "--jetson-export=out"
WORKLOAD = (
    f'[[workload]]\nname = "cam"\nseconds = 0.1\nrun = [{{ variant = "{FP16}", rate_hz = 50, deadline_ms = %s }}]\n'
)
HAND_WRITTEN = """
    import numpy as np
    def test_app(jetson):
        jetson.engine("net").infer(np.ones((1, 4, 8, 8), "f4"))
"""


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def recorded(project, board):
    project.suite()
    assert project.run("--jetson-update", "--jetson-out=old").status == 0


def test_a_failed_workload_and_budget_are_in_diff_the_bundle_and_accept_and_hold_the_engine_back(project, recorded):
    project.suite("[budget]\nmedian_ms = 0.001\n" + WORKLOAD % 0.01)
    session = project.run("--jetson-out=run", EXPORT)
    assert session.only("failed") == [f"budget[{FP16}]", "workload[cam]"] and not files(project.root / "out")
    status, output = project.cli("diff", "old", "run")
    assert status == 1 and "net workload[cam]: fails under pytest" in output and "beyond its budget" in output
    assert "still fails" in project.cli("diff", "run", "run")[1]
    one = next(project.root.glob(f"run/[!.]*/*/net/{FP16}.json"))
    assert project.cli("diff", one, one)[0] == 1 and project.cli("diff", "run", "old")[0] == 0
    assert project.cli("bundle", "run")[0] == 0
    with zipfile.ZipFile("jetson-bundle.zip") as bundle:
        assert b"5 of 5" in bundle.read("net/workload-cam/summary.txt") and b"budget[" in bundle.read("failures.txt")
        assert b"beyond its budget" in bundle.read(f"net/{FP16}/summary.txt")
    assert "failed    budget[" in project.cli("accept", "run")[1]


def test_a_failure_without_any_measurement_is_in_diff_and_the_bundle(project, recorded):
    project.write("suites/net.onnx", "<html>")
    assert project.run("-k", "model", "--jetson-out=run")["model"] == "failed"
    assert project.cli("diff", "old", "run")[0] == 1 and project.cli("bundle", "run")[0] == 0
    with zipfile.ZipFile("jetson-bundle.zip") as bundle:
        assert b"::model" in bundle.read("failures.txt")


def test_a_run_keeps_the_baseline_that_it_was_judged_against(project, board, recorded):
    board.simulate(board_factor=2)
    project.run("-k", "not model", "--jetson-out=run")
    assert project.cli("diff", "old", "run", "--tolerance=150%")[0] == 0
    output = project.cli("accept", "run")[1]
    assert "1.28 ms -> 2.56 ms (+100.0%), slower" in output and "is newer" not in output
    (kept,) = project.root.glob(f"run/*/*/net/{FP16}.baseline")
    assert json.loads(kept.read_text())["timing"] == project.stored(FP16, "old")["timing"]
    project.cli("report", "run")
    assert "1.28" in (project.root / "report.html").read_text(encoding="utf-8").partition("</pre>")[2]
    output = project.cli("accept", "old")[1]
    assert output.index("its baseline is newer") < output.index("replacing the baseline")


@pytest.mark.parametrize(
    ("text", "selection", "reason"),
    [
        ("[budget]\nmedian_ms = 100", "not budget", "its budget test did not run"),
        ("[budget]\nram_mb = 1e6", "not nothing", "its budget test is unchecked"),
        (WORKLOAD % 100, "not workload", "its workload[cam] test did not run"),
    ],
)
def test_a_test_that_did_not_pass_holds_its_engine_back(project, board, recorded, text, selection, reason):
    board.write("/proc/meminfo", "")
    project.suite(text)
    session = project.run(EXPORT, "-k", selection)
    assert session.status == 1 and reason in session.output and not files(project.root / "out")


def test_a_choice_of_variants_still_runs_model_and_the_manifest_has_every_test(project, recorded):
    project.suite(WORKLOAD % 100 + '[[override]]\nwhen.device = "thor"\nbudget.median_ms = 0.001')
    assert project.run(EXPORT, "-k", "fp16 or workload").status == 0
    manifest = json.loads((project.root / f"out/net/{FP16}.json").read_text())
    assert {"model", "workload[cam]"} < manifest["verdicts"].keys()


def test_a_test_that_ran_before_a_rebuild_does_not_vouch_for_the_new_engine(project, board, recorded):
    project.suite("[budget]\nmedian_ms = 100")
    project.write("conftest.py", "def pytest_collection_modifyitems(items):\n    items.insert(0, items.pop())")
    board.simulate(unlucky_builds=[2])
    assert "its budget test ran on the engine before its rebuild" in project.run(EXPORT, "--jetson-rebuild").output


def test_with_several_builds_the_budget_and_the_manifest_are_of_the_first(project, board):
    project.suite("[budget]\nmedian_ms = 1.4", latency="rounds = 3\nbuilds = 3")
    board.simulate(unlucky_builds=[1])
    assert project.run("--jetson-update", EXPORT)[f"budget[{FP16}]"] == "failed"
    project.edit("1.4", "100")
    assert project.run("--jetson-update", EXPORT).status == 0
    engine = json.loads((project.root / f"out/net/{FP16}.engine").read_text())
    figures = json.loads((project.root / f"out/net/{FP16}.json").read_text())["figures"]
    assert figures["median_ms"] == pytest.approx(sum(layer["ms"] for layer in engine["layers"]), rel=0.01)


def test_an_interrupted_session_exports_nothing_and_erases_no_failure(project, board, recorded):
    project.suite("[budget]\nmedian_ms = 0.001")
    project.run("--jetson-out=1")
    project.suite()
    project.write("test_z.py", "def test_z():\n    raise KeyboardInterrupt")
    session = project.start("suites", "test_z.py", EXPORT, "--jetson-out=2")
    assert "4 passed" in session.communicate()[0] and not files(project.root / "out")
    assert "FAILED: 1 of" in project.cli("report", "1", "2")[1]
    assert project.cli("diff", "old", "2")[0] == 1


@pytest.mark.parametrize("selection", ["test_app.py", f"suites/net.toml::accuracy[{FP16}]"])
def test_an_update_of_one_test_does_not_take_anothers_regression(project, board, recorded, selection):
    project.write("test_app.py", HAND_WRITTEN)
    assert project.run(selection, "--jetson-update").status == 0
    before = project.stored(FP16)
    board.simulate(board_factor=1.5)
    session = project.run(selection, "--jetson-update", "--jetson-out=run")
    assert session.status == 1 and "50.0% slower" in session.output and "which this update did not" in session.output
    assert project.stored(FP16) == before
    board.set_mode("MODE_15W")  # there it replaces nothing
    assert project.run(selection, "--jetson-update").status == 0
    assert "+50.0%" in project.cli("accept", "run")[1]


@pytest.mark.parametrize("options", [["--benchmark-skip"], ["-m", "not benchmark"], ["--benchmark-disable"]])
def test_options_of_pytest_benchmark_leave_latency_checked(project, board, recorded, options):
    board.simulate(board_factor=2)
    assert project.run("-k", "latency", *options)[f"latency[{FP16}]"] == "failed"


def test_a_test_that_another_plugin_skips_is_unchecked(project, recorded):
    session = project.run("--benchmark-only")
    assert session.status == 0 and session[f"accuracy[{FP16}]"] == "unchecked"
    session = project.run("--benchmark-only", "--jetson-strict")
    assert session.status == 1 and session.says(f"accuracy[{FP16}]", "another plugin", "--benchmark-only")


@pytest.mark.parametrize(("option", "name"), [("--jetson-out", "old"), ("--jetson-export", "out")])
def test_a_second_session_is_refused_a_folder_and_leaves_it_alone(project, recorded, option, name):
    project.run(EXPORT)
    before = files(project.root / name)
    with claimed(project.root / name, option):
        session = project.run(f"{option}={name}")
    assert session.status == 4 and "another session is writing" in session.output
    assert files(project.root / name) == before != set()


def test_writers_of_baselines_take_turns(project, recorded):
    (path,) = project.root.glob("baselines/*/*/net/*.json")
    path.unlink()
    writer = threading.Thread(target=project.cli, args=("accept", "old"))
    with in_turn(project.root / "baselines"):
        writer.start()
        writer.join(0.3)
        assert not path.exists()
    writer.join()
    assert path.exists()


def test_a_kill_at_any_step_of_accept_leaves_one_whole_baseline(project):
    for seed in (0, 1):
        project.data("x.npy", np.random.RandomState(seed).rand(900, 16).astype("f4"))
        project.suite('[inputs.x]\ndata = "x.npy"', model=models.identity([16]), matrix="batch = 300")
        project.run("--jetson-update", f"--jetson-out={seed}")
    store = Store(project.root / "baselines")
    for step in itertools.count(1):
        was_killed = project.killed_at(step, project.cli, "accept", "0")
        ((key, measurement),) = store.measurements()
        assert store.kept_outputs(key, measurement)
        project.cli("accept", "1")
        assert sorted(name.rpartition(".")[2] for name in files(store.root)) == ["gz", "json", "npz"]
        if not was_killed:
            break
    assert step > 5


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM])
def test_an_export_that_is_struck_is_whole_or_absent(project, recorded, blow):
    project.run(EXPORT)
    whole = files(project.root / "out")
    for step in (2, 4, 6):
        project.killed_at(step, project.run, EXPORT, "--jetson-out=run", blow=blow, among="partial-export")
        assert files(project.root / "out") in ([whole] if blow == signal.SIGTERM else [whole, set()])
    assert project.run(EXPORT, "--jetson-out=run").status == 0
    assert not [name for name in files(project.root) if "partial" in name or "/.export/" in name]


def test_a_full_disk_leaves_no_part_of_an_export_among_the_users_files(project, recorded, monkeypatch):
    project.write("out/notes.txt", "mine")
    replace = os.replace

    def until_the_engine(source, target):
        if str(target).endswith(f"out/net/{FP16}.onnx"):
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", until_the_engine)
    session = project.run(EXPORT)
    assert session.status == 1 and "No space left" in session.output and files(project.root / "out") == {"notes.txt"}


def test_a_killed_run_keeps_its_failures_and_a_later_night_clears_it(project, board, recorded):
    board.simulate(board_factor=2)
    project.suite(precision=["fp16", "fp32"])
    assert project.killed_at(1, project.run, "--jetson-out=1", among="gpu-fp32-dense.json")
    assert "FAILED: 1 of" in project.cli("report", "1")[1]
    board.simulate(board_factor=1)
    project.write("20200101-000000-1/logs/models.log", "")  # as an earlier release left it
    os.utime("20200101-000000-1/logs", (0, 0))
    project.run("--jetson-out=2")
    assert "FAILED" not in project.cli("report", "20200101-000000-1", "1", "2")[1]


def test_the_second_sigterm_of_timeout_loses_nothing(project):
    project.suite()
    project.write(
        "conftest.py",
        """
        import os, signal
        def pytest_runtest_call(item):
            if item.name.startswith("accuracy"):
                os.kill(os.getpid(), signal.SIGTERM)
        def pytest_keyboard_interrupt():
            os.kill(os.getpid(), signal.SIGTERM)
        """,
    )
    session = project.start("--jetson-out=run", "--junitxml=j.xml")
    assert "2 passed" in session.communicate()[0] and session.returncode == 2 and (project.root / "j.xml").exists()
    assert Store(project.root / "run").read_run().problems == ["the session was interrupted"]


@pytest.mark.parametrize("text", ["", 'extend = "_base.toml"', None])
def test_prune_keeps_the_baselines_of_a_suite_whose_file_is_still_there(project, recorded, text):
    project.suite(name="other")
    suite = project.write("suites/net.toml", text or "")
    if text is None:
        suite.unlink()
        suite.symlink_to("/unmounted/net.toml")
    _, output = project.cli("prune", "--delete")
    assert "net.toml" in output and project.stored(FP16)
    suite.unlink()
    assert "removed 1 baseline" in project.cli("prune", "--delete")[1]


def test_prune_keeps_the_baselines_of_a_submodule_that_is_not_checked_out(project, board):
    project.suite()
    shutil.copytree("suites", "vendor/suites")
    os.rename("vendor/suites/net.toml", "vendor/suites/lanes.toml")
    project.run("vendor/suites/lanes.toml", "--jetson-update")
    shutil.rmtree("vendor/suites")
    assert "vendor is empty" in project.cli("prune", "--delete")[1] and project.stored(FP16)


@pytest.mark.parametrize("failure", ["teardown", "subtest"])
def test_a_hand_written_test_that_fails_anywhere_holds_its_engine_back(project, recorded, failure):
    if failure == "subtest" and not hasattr(pytest, "Subtests"):
        pytest.skip("subtests came with pytest 9")
    ends = {"teardown": "request.addfinalizer(lambda: 1 / 0)", "subtest": "with subtests.test(): 1 / 0"}
    fixture = "subtests" if failure == "subtest" else "request"
    project.write("test_app.py", f"def test_app(jetson, {fixture}):\n  jetson.engine('net')\n  {ends[failure]}")
    assert "its fixture test failed" in project.run(EXPORT, "--tb=no").output and not files(project.root / "out")


def test_an_update_of_a_workload_takes_no_slowdown_of_its_member_and_keeps_the_figures_of_a_start(project, board):
    project.suite("[budget]\nload_ms = 1e6\n" + WORKLOAD % 100)
    assert project.run("--jetson-update", "-k", "workload").status == 0 and project.stored(FP16)["startup"]
    before = project.stored("workload-cam")
    board.simulate(board_factor=1.5)
    assert project.run("--jetson-update", "-k", "workload").status == 1 and project.stored("workload-cam") == before


def test_a_failure_stays_in_the_report_while_a_conftest_leaves_its_test_out(project, recorded):
    project.suite("[budget]\nmedian_ms = 0.001")
    project.run("--jetson-out=1")
    project.write("conftest.py", "def pytest_collection_modifyitems(items):\n    items.pop()")
    assert project.run("--jetson-out=2", "-p", "no:skipping").status == 0
    assert "FAILED: 1 of" in project.cli("report", "1", "2")[1]


def test_a_session_that_never_starts_makes_no_folders(project):
    assert project.run("--jetson-out=run", EXPORT, "--no-such-option").status == 4
    assert not (project.root / "run").exists() and not (project.root / "out").exists()
