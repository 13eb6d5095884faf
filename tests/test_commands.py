"""Suites that describe a program: its runs, its figures, its use of the GPU, and its processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import models
import pytest
from test_crashes import is_gone, wait_for

FPS = "figure[fps]"
FIGURE = "[figures.fps]\npattern = 'fps ([\\d.]+)'\nbetter = 'higher'\nunit = 'frames/s'\n"
LOAD = "sys/class/devfreq/17000000.gpu/device/load"
PRINT = 'echo run >> runs; echo "fps ${FPS:-30}"\n'


@pytest.fixture
def command(project):
    def write(script=PRINT, keys="", tables=FIGURE, rounds=2, run='["sh", "app.sh"]'):
        project.write("suites/app.sh", script)
        project.write("suites/app.toml", f"[command]\nrun = {run}\n{keys}\n[latency]\nrounds = {rounds}\n{tables}")

    return write


def runs(project):
    path = project.root / "suites/runs"
    count = len(path.read_text().split())
    path.unlink()
    return count


def test_a_figure_is_recorded_passes_and_is_caught_when_it_falls(project, command, monkeypatch):
    command(rounds=5)
    first = project.run()
    assert (first["run"], first[FPS], runs(project)) == ("passed", "unchecked", 4)
    assert project.run("--jetson-update").status == 0 and runs(project) == 5
    assert project.run("--jetson-strict", "--jetson-out=same").status == 0 and runs(project) == 2
    monkeypatch.setenv("FPS", "28.6")
    assert project.run().status == 0
    monkeypatch.setenv("FPS", "28.4")
    session = project.run("--jetson-out=run", "--junitxml=j.xml")
    assert session.says(FPS, "app.toml:6: fps: 5.3% lower than its baseline", "28.4 frames/s, was 30 frames/s")
    found = {each.get("name"): each.get("value") for each in ElementTree.parse("j.xml").iter("property")}
    assert (found["jetson_fps"], found["jetson_baseline_fps"]) == ("28.4", "30.0")
    status, told = project.cli("diff", "baselines", "run")
    assert status == 1 and "app command: fps: 5.3% lower" in told
    assert project.cli("diff", "baselines", "same")[0] == project.cli("diff", "same", "run", "--tolerance=9%")[0] == 0
    assert project.run("--jetson-replay=run").only("failed") == [FPS]
    assert project.cli("report", "same", "run", "-o", "r.md", "-o", "r.html")[0] == 0
    assert "fps 30 frames/s -&gt; 28.4 frames/s (-5.3%)" in (project.root / "r.md").read_text()
    assert "(-5.3%), worse beyond its tolerance" in project.cli("accept", "run")[1]
    assert project.run("--jetson-strict").status == 0 and "every baseline" in project.cli("prune")[1]


def test_a_passing_disturbance_is_not_confirmed(project, command):
    command("echo run >> runs; if [ -f dip ] && [ $(wc -l < runs) -le 2 ]; then echo fps 20; else echo fps 30; fi")
    project.run("--jetson-update"), runs(project), project.write("suites/dip", "")
    assert project.run("--jetson-strict").status == 0 and runs(project) == 4


def test_limits_need_no_baseline_and_are_replayed_until_the_script_changes(project, command, board):
    command(keys="gpu = false", tables="[figures.fps]\npattern = 'fps (\\d+)'\nmin = 25\n")
    assert project.run("--jetson-strict", "--jetson-update").status == 0
    board.unplug()
    assert project.run("--device=orin", "--jetson-strict").only("passed") == ["run", FPS]
    project.edit("25", "31", "suites/app.toml")
    assert project.run("--device=orin").says(FPS, "30 is below its min of 31 [replayed]")
    project.edit("30", "40", "suites/app.sh")
    assert project.run("--device=orin").says("run", "stale: file app.sh changed")


def test_a_file_that_the_program_writes_makes_no_recording_stale(project, command):
    command("date +%N > $1", tables="", run='["sh", "app.sh", "out.txt"]')
    project.write("suites/out.txt", "")
    os.utime("suites/out.txt", (0, 0))
    project.run("--jetson-out=run")
    assert project.run("--jetson-replay=run", "--jetson-strict").status == 0


@pytest.mark.parametrize(
    ("script", "keys", "said"),
    [
        ("exit 3", "", "exited with status 3"),
        ("kill -SEGV $$", "", "killed by SIGSEGV"),
        ("sleep 600", "timeout_s = 2", "timed out"),
        ("", "expect = ['fps', '^PASSED$']", "nothing that matches '^PASSED$'"),
        ("printf '\\033[31mfalling back\\033[0m\\r\\n' >&2", "forbid = '^falling back$'", "forbids: falling back"),
    ],
)
def test_a_broken_run_is_red_with_the_end_of_its_output_and_is_no_baseline(project, command, script, keys, said):
    command(f"{PRINT}echo last words\n{script}", keys)
    session = project.run("--jetson-update")
    assert session.outcomes["run"] == "failed" and session.says("run", said, "last words")
    assert session[FPS] == "skipped" and runs(project) == 1 and not list(project.root.glob("baselines/**/*.json"))
    assert project.run("-k", "figure").says(FPS, said)


@pytest.mark.parametrize(("second", "said"), [("exit 1", "in round 2 exited"), ("exit 0", "no value in round 2")])
def test_a_later_round_counts_too(project, command, second, said):
    command(f"[ -f runs ] && {second}\n{PRINT}")
    assert project.run("--jetson-update").says(FPS, said) and not list(project.root.glob("baselines/**/*.json"))


def test_an_update_of_the_run_alone_accepts_no_worse_figure(project, command, monkeypatch):
    command()
    assert project.run("suites/app.toml::run", "--jetson-update").status == 0
    monkeypatch.setenv("FPS", "20")
    assert project.run("suites/app.toml::run", "--jetson-update").says("run", "select figure[fps] too")
    assert project.stored("command")["timing"]["rounds"][1]["program"]["figures"] == {"fps": [30]}


def test_a_program_that_never_ends_is_stopped_and_loses_nothing_that_c_buffers(project, command):
    command(keys="seconds = 2", run="['awk', 'BEGIN { print \"fps 30\"; while (1) {} }']")
    assert project.run("--jetson-update", "--jetson-strict").status == 0


def test_a_stopped_program_may_clean_up_and_its_cut_line_is_no_sample(project, command):
    script = "trap 'sleep 0.2 && echo DONE >&2; exit' TERM\necho fps 30; printf 'fps 3'\nsleep 600 & wait"
    command(script, "seconds = 2\nexpect = 'DONE'", "[figures.fps]\npattern = 'fps (\\d+)'\nmin = 29\n")
    assert project.run("--jetson-strict").status == 0


def test_a_program_that_never_ended_must_not_end_or_stall(project, command):
    command("yes fps 30 | head -100; sleep 600", "seconds = 2")
    assert project.run("--jetson-update").status == 0
    project.edit("-100", "-1", "suites/app.sh")
    assert project.run().says("run", "the program stalls: it gave 1 sample of fps")
    project.edit("-1; sleep 600", "-100", "suites/app.sh")
    assert project.run().says("run", "while its baseline ran until it was stopped", "to accept")


def test_an_error_value_below_zero_is_no_gain(project, command, monkeypatch):
    command(tables="[figures.fps]\npattern = 'fps (\\S+)'\nbetter = 'lower'\n")
    project.run("--jetson-update")
    monkeypatch.setenv("FPS", "-1")
    assert project.run().only("failed") == [FPS]


def test_a_programs_name_may_be_in_any_script(project, command):
    project.write("suites/éééééééééé", "#!/bin/sh\nsleep 0.3").chmod(0o755)
    command(run='["./éééééééééé"]', tables="")
    assert project.run("--jetson-strict").status == 0


def test_a_program_that_is_absent_or_a_variable_that_is_unset_is_named(project, command):
    command(run='["no-such-program"]')
    assert project.run().says("run", "app.toml:2", "does not start: No such file")
    command(run='["echo", "${UNSET_HERE}"]')
    assert project.run().says("run", "app.toml:2", "the variable UNSET_HERE is not set")


def test_arguments_stay_text_and_values_of_variables_are_stored_nowhere(project, command, monkeypatch):
    monkeypatch.setenv("TOKEN", 's3cret "value"')
    words = ["$(touch pwned)", " a b ", "", "*", "$${x}", "${TOKEN}/m"]
    command(
        'printf "[%s]" "$@" | tee seen; echo "$6" | sed \'s/"/\\\\"/g\'; exit 1',
        run=json.dumps(["sh", "app.sh", *words]),
    )
    project.run("--jetson-out=run", "--jetson-report=run/r.html", "--junitxml=run/j.xml")
    assert (project.root / "suites/seen").read_text() == '[$(touch pwned)][ a b ][][*][${x}][s3cret "value"/m]'
    assert "[${TOKEN}/m]" in (project.root / "run/logs/app.command.log").read_text()
    assert not [path for path in project.root.glob("run/**/*.*") if path.is_file() and "s3cret" in path.read_text()]


DAEMONS = "(setsid sh -c 'trap \"\" TERM; echo $$ > daemon; exec sleep 600' &)\nuntil [ -s daemon ]; do :; done\n"
DAEMONS += "echo $$ > own\n"


@pytest.mark.parametrize("ending", ["exit", "timeout", signal.SIGINT, signal.SIGKILL])
def test_the_program_and_its_children_end_and_nothing_else(project, command, ending):
    command(DAEMONS + ("" if ending == "exit" else "sleep 600"), "timeout_s = 3" if ending == "timeout" else "", "")
    with subprocess.Popen(["sleep", "600"]) as bystander:
        session = project.start()
        own = project.root / "suites/own"
        wait_for(lambda: own.exists() and own.read_text())
        if isinstance(ending, signal.Signals):
            session.send_signal(ending)
        session.communicate()
        wait_for(lambda: all(is_gone(int((own.parent / name).read_text())) for name in ("own", "daemon")))
        assert bystander.poll() is None and (session.returncode == 0) == (ending == "exit")
        bystander.kill()


def test_onnx_runtime_that_silently_takes_the_cpu_is_red(project, command, board):
    project.model(models.relu())
    script = """
        import onnxruntime, time
        session = onnxruntime.InferenceSession("net.onnx", providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
        print("running with", session.get_providers())
        time.sleep(1.5)
    """
    project.write("suites/app.py", textwrap.dedent(script))
    command(run=json.dumps([sys.executable, "app.py"]), tables="")
    assert project.run().says("run", "did not use the GPU", "running with ['CPUExecutionProvider']", "loaded")


def test_load_or_an_awake_dla_core_is_proof_and_no_sensor_is_none(project, command, board):
    command(f"echo 2 > {board.root / LOAD}", tables="")  # the board's average outlasts so short a program
    assert "which starting CUDA alone can cause" in project.run("--jetson-strict").output
    (board.root / LOAD).unlink()
    command("true", tables="")
    assert project.run().says("run", "unchecked", "does not show the GPU's load")
    command(f"echo active > {board.root}/sys/bus/platform/devices/15880000.nvdla0/power/runtime_status", tables="")
    assert "DLA" in project.run("--jetson-strict").output
    command(keys="gpu = true")
    assert project.run("--device=cpu")["run"] == "unchecked"


def test_the_boards_state_counts_as_it_does_for_latency(project, command, board, monkeypatch):
    command(keys="gpu = false", tables=f"{FIGURE}[budget]\nwatts = 16\nram_mb = 900\n")
    project.edit("echo run", "sleep 0.05; echo run", "suites/app.sh")
    assert project.run("--jetson-update", "--jetson-strict").status == 0
    board.write("/sys/class/hwmon/hwmon1/curr1_input", 2000)
    board.install("11.4.1.3")
    monkeypatch.setenv("FPS", "20")
    session = project.run()
    assert session.says(FPS, "the change of versions", "TensorRT 10.3.0 -> 11.4.1.3", "power 15.0 W -> 20.0 W")
    assert session.says("budget", "watts is 20, beyond its budget of 16")
    board.set_throttled(True)
    assert project.run("-k", "figure").says(FPS, "inconclusive: the board was throttled")
    board.set_throttled(False), board.set_mode("MODE_15W")
    assert project.run("-k", "figure").says(FPS, "not comparable: power mode MAXN -> MODE_15W")


def test_a_failure_names_the_library_that_changed(project, command, monkeypatch):
    script = "import ctypes, glob, os, time\nctypes.CDLL(*glob.glob('./libcudnn*'))\ntime.sleep(1.5)\n"
    project.write("suites/app.py", script + "print('fps', os.environ.get('FPS', 30))")
    command(run=json.dumps([sys.executable, "-S", "app.py"]))
    with open("/proc/self/maps") as maps:
        shutil.copy(next(line.split()[-1] for line in maps if "/libm." in line or "/libm-" in line), "libcudnn")
    shutil.move("libcudnn", "suites/libcudnn.so.8.9.4")
    project.run("--jetson-update")
    shutil.move("suites/libcudnn.so.8.9.4", "suites/libcudnn.so.9.3.0")
    monkeypatch.setenv("FPS", "20")
    assert project.run().says(FPS, "the change of versions", "libcudnn 8.9.4 -> 9.3.0")


def test_memory_counts_the_programs_children(project, command):
    script = f"{sys.executable} -S -c 'held = b\"x\" * (120 << 20)'\ntrue"
    command(script, tables="[budget]\nram_mb = 100\n")
    assert project.run().says("budget", "beyond its budget of 100")


def test_overrides_and_the_neighbourhood_of_models(project, command, board):
    override = "[[override]]\nwhen.device = 'orin'\ncommand.gpu = false\nfigures.fps.min = 60\n"
    command(tables=f"{FIGURE}{override}xfail.'figure[fps]' = 'known'\n")
    project.suite()
    session = project.run("--jetson-update", "--jetson-export=out", "--jetson-report=r.html")
    assert (session.status, session[FPS]) == (0, "xfailed") and "not exported" not in session.output
    assert "is of a command" in project.cli("tune", "suites/app.toml", "--precision=int8")[1]
    project.suite("[[workload]]\nname = 'w'\nrun = [{ variant = 'app/command', rate_hz = 1 }]")
    assert "is of a command" in project.run().output


def test_a_broken_tensorrt_does_not_stop_a_command(project, command, board, monkeypatch):
    command(keys="gpu = false", tables="")
    monkeypatch.delenv("PYTHONPATH")
    session = project.run("--jetson-strict", f"--jetson-python={sys.executable}")
    assert session.status == 0 and "error" not in session.output
