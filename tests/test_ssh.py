"""--jetson-host, against real sshd processes on loopback, each in front of a simulated Jetson."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import models
import pytest
from boards import Board
from test_crashes import is_gone, wait_for

from pytest_jetson.machines import ssh
from pytest_jetson.machines.machine import Machine
from pytest_jetson.machines.progress import Progress
from pytest_jetson.machines.workspace import Workspace
from pytest_jetson.worker.messages import Identify

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not SSHD, reason="needs sshd: apt install openssh-server")


class Remote(Board):
    def serve(self, keys, shell):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        exports = {
            **self.environment,
            "PYTEST_JETSON_CACHE": self.root / "cache",
            "OPENBLAS_NUM_THREADS": 1,
            "PATH": f"{Path(sys.executable).parent}:$PATH",
        }
        script = "".join(f'export {name}="{value}"\n' for name, value in exports.items())
        login = self.write(
            "login", f'#!/bin/sh\nprintf "Welcome, {{noise}}"\n{script}exec {shell} -c "exec $SSH_ORIGINAL_COMMAND"\n'
        )
        login.chmod(0o755)
        settings = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {keys}/host",
            f"AuthorizedKeysFile {keys}/user.pub",
        ]
        settings += [
            "StrictModes no",
            "UsePAM no",
            "PidFile none",
            "PasswordAuthentication no",
            f"ForceCommand {login}",
        ]
        self.write("sshd_config", "\n".join(settings))
        self.boot()

    def boot(self):
        log = self.write("sshd.log", "")
        self.sshd = subprocess.Popen([SSHD, "-D", "-f", self.root / "sshd_config", "-E", log])
        wait_for(lambda: "listening" in log.read_text() or self.sshd.poll() is not None)
        assert self.sshd.poll() is None, log.read_text()

    def sessions(self):
        found, parents = [], [self.sshd.pid]
        while parents:
            parent = parents.pop()
            children = [int(p) for p in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]
            parents += [child for child in children if Path(f"/proc/{child}/comm").read_text().startswith("sshd")]
            found.append(parent)
        return found[1:]


@pytest.fixture
def fleet(project, tmp_path, monkeypatch):
    """Starts boards named as given. Throw-away keys and known hosts stand in for the user's ~/.ssh."""
    boards = []
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    config = project.write(
        tmp_path / "ssh_config",
        (
            f"Host *\nHostName 127.0.0.1\nUser {getpass.getuser()}\nIdentityFile {tmp_path}/user\nUserKnownHostsFile "
            f"{tmp_path}/known\nKexAlgorithms curve25519-sha256\n"
        ),
    )
    project.write(tmp_path / "bin/ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def start(name, module="agx-orin-64gb", shell="/bin/sh", options=""):
        board = Remote(tmp_path / name, module, serial=name)
        boards.append(board)
        board.serve(tmp_path, shell)
        with config.open("a") as file, (tmp_path / "known").open("a") as known:
            file.write(f"Host {name}\nPort {board.port}\n{options}\n")
            known.write(f"[127.0.0.1]:{board.port} {(tmp_path / 'host.pub').read_text()}")
        return board

    yield start
    for board in boards:
        board.sshd.kill()
        board.sshd.wait()


def test_engines_run_on_the_board_and_everything_travels_once(project, fleet):
    board = fleet("bench-7")
    project.suite(precision="int8", name="$(touch pwned) é")
    first = project.run("--jetson-host=bench-7", "--jetson-update", "--jetson-out=run")
    assert set(first.outcomes.values()) == {"passed"} and "10 uploads" in first.output  # model, calibration, 8 batches
    second = project.run("--jetson-host=bench-7", "--jetson-strict", "--device=orin", "-k", "accuracy")
    assert second.status == 0 and "upload" not in second.output and len(board.events("build")) == 1
    assert {path.name for path in (board.root / "cache").iterdir()} == {
        "workers",
        "blobs",
        "engines",
        "timings",
        ".locks",
    }
    for path in (*project.root.glob("run/**/*.json"), *project.root.glob("baselines/**/*.json")):
        assert "bench-7" not in path.read_text() and str(board.root) not in path.read_text()
    assert project.run("--jetson-host=bench-7", "--jetson-export=out").status == 0
    for name, suffix in (("engine.plan", "engine"), ("calibration.cache", "calibration.cache")):
        (on_board,) = board.root.glob(f"cache/engines/*/{name}")
        assert next(project.root.glob(f"out/*/*.{suffix}")).read_bytes() == on_board.read_bytes()
    board.simulate(builder="SIGSEGV")
    assert project.run("--jetson-host=bench-7", "--jetson-rebuild", "-k", "build").says(
        "build[gpu-int8-dense]", "killed by SIGSEGV"
    )


def test_an_unknown_host_key_and_mixed_modules_are_usage_errors(project, fleet, tmp_path):
    fleet("a"), fleet("b", "orin-nano-8gb")
    project.suite()
    session = project.run("--jetson-host=a", "--jetson-host=b")
    assert session.status == 4 and "a is agx-orin-64gb, b is orin-nano-8gb" in session.output
    (tmp_path / "known").write_text("")
    session = project.run("--jetson-host=a")
    assert session.status == 4 and "Host key verification failed" in session.output


def test_a_reboot_fails_the_variant_in_hand_and_the_session_reconnects(project, fleet):
    board = fleet("a")
    board.simulate(builder="hang", builder_needs=["FP16"])
    project.suite(precision=["fp16", "fp32"])
    session = project.start("--jetson-host=a", "-k", "build or accuracy", "--jetson-out=run")
    wait_for(lambda: board.events("build"))
    for pid in (*board.sessions(), board.sshd.pid):
        os.kill(pid, signal.SIGKILL)
    board.sshd.wait()
    wait_for(
        lambda: is_gone(board.events("build")[0]["pid"]) and list(project.root.glob("run/*/*/net/gpu-fp16-dense.json"))
    )
    board.set_clocks(locked=False)
    board.boot()
    output = session.communicate()[0]
    assert "1 failed, 2 passed, 1 skipped" in output and "the connection to the board was lost during build" in output
    assert project.stored("gpu-fp32-dense", "run")["environment"]["clocks_locked"] is False


def test_the_board_kills_a_worker_whose_line_goes_quiet(fleet, monkeypatch):
    fleet("a")
    monkeypatch.setattr(ssh, "QUIET_S", 1)
    with subprocess.Popen(ssh.command("a", "python3"), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as line:
        line.stdin.write(ssh.shipment())
        line.stdin.flush()
        assert line.wait(120) == 128 + signal.SIGKILL


def test_a_fleet_gives_each_suite_its_board_and_the_results_of_a_serial_run(project, fleet):
    boards = [fleet("a"), fleet("b")]
    for name, precision in (("one", "fp16"), ("two", "fp32")):
        project.suite(precision=precision, name=name)
    hosts = ("--jetson-host=a", "--jetson-host=b")
    output = project.start("-n", "2", *hosts, "--jetson-update", "--jetson-out=run").communicate()[0]
    assert "8 passed" in output and "accepted: 2 baselines" in output and "6 measured" in output
    assert [[build["flags"] for build in board.events("build")] for board in boards] == [[["FP16", "TF32"]], [[]]]
    tests = [result["test"] for result in json.loads((project.root / "run/run.json").read_text())["results"]]
    assert tests == [line for line in project.run("--co", "-q", *hosts).output.splitlines() if "::" in line]

    assert project.run("suites/two.toml", *hosts[::-1], "--jetson-strict", "--jetson-out=serial").status == 0
    serial, parallel = (project.stored("gpu-fp32-dense", folder) for folder in ("serial", "baselines"))
    assert all(serial[key] == parallel[key] for key in ("environment", "accuracy", "layers", "fingerprint"))
    boards[0].simulate(slow={"conv0": 1})
    assert project.run("suites/two.toml", hosts[0], "-k", "latency").says(
        "latency[gpu-fp32-dense]", "not the baseline's board"
    )


def test_a_workloads_members_meet_on_one_board_of_a_fleet(project, fleet):
    boards = [fleet("a"), fleet("b")]
    members = '{ variant = "gpu-fp16-dense", rate_hz = 30 }, { variant = "two/gpu-fp32-dense", rate_hz = 10 }'
    project.suite(f'[[workload]]\nname = "robot"\nseconds = 1\nrun = [{members}]', name="one")
    project.suite(precision="fp32", name="two")
    hosts = ("--jetson-host=a", "--jetson-host=b")
    output = project.start("-n", "2", *hosts, "-k", "build or workload", "--jetson-out=run", "-v").communicate()[0]
    assert "3 passed" in output and "0 of 40 frames missed" in output
    assert [len(board.events("build")) for board in boards] == [2, 1]
    owners = [project.stored(name, "run")["environment"]["board"] for name in ("workload-robot", "gpu-fp16-dense")]
    assert owners[0] == owners[1] != project.stored("gpu-fp32-dense", "run")["environment"]["board"]


def test_a_port_after_the_host_and_a_configured_remote_command(project, fleet):
    board = fleet("a", options="Host *\nRemoteCommand tmux attach\nRequestTTY force")
    status, output = project.cli("doctor", f"--host=127.0.0.1:{board.port}")
    assert status == 0 and "agx-orin-64gb" in output


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("ci@bench:2222", ["-p", "2222", "--", "ci@bench"]),
        ("[fe80::1%eth0]:22", ["-p", "22", "--", "fe80::1%eth0"]),
        ("fe80::1", ["--", "fe80::1"]),
        ("ssh://ci@bench:2222", ["--", "ssh://ci@bench:2222"]),
        ("bench", ["--", "bench"]),
    ],
)
def test_each_way_to_write_a_host(host, words):
    assert ssh.command(host, "python3")[-len(words) - 1 : -1] == words


@pytest.mark.skipif(not shutil.which("fish"), reason="needs: apt install fish")
def test_a_fish_login_shell(project, fleet):
    fleet("a", shell=shutil.which("fish"))
    status, output = project.cli("doctor", "--host=a")
    assert status == 0 and "agx-orin-64gb" in output


def test_the_end_of_one_worker_spares_the_others_under_control_master(project, fleet):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # a socket's path has a length limit
        fleet("a", options=f"ControlMaster auto\nControlPath {short}/socket")
        machine = Machine(Workspace(Progress(print)), "a")
        with machine.start(project.root / "log", 60) as first, machine.start(project.root / "log", 60) as second:
            first.call(Identify())
            second.call(Identify())
            assert not os.listdir(short)
            first.close()
            assert second.call(Identify()).is_jetson


def test_tune_confirms_its_result_on_a_board_over_ssh(project, fleet):
    board = fleet("a")
    project.suite(precision="int8", model=models.planted(3, 1, width=384))
    status, output = project.cli("tune", "suites/net.toml", "--precision=int8", "--host=a")
    assert status == 0 and "gpu-int8-dense passes its limits, measured" in output and "faster than gpu-fp16" in output
    assert [build["qdq"] for build in board.events("build")] == [4, 0]


def test_a_command_runs_on_the_board_with_its_arguments_as_text_and_ends_with_the_line(project, fleet, monkeypatch):
    board = fleet("a")
    monkeypatch.setenv("TOKEN", "s3cret")
    script = 'printf "[%s]" "$@" > seen; echo $$ > pid; echo fps 30; sleep $(cat nap)'
    run = json.dumps(["sh", "-c", script, "sh", "$(touch pwned) é", "${TOKEN}"])
    text = f"[command]\nrun = {run}\ngpu = false\n[figures.fps]\npattern = 'fps (\\d+)'\nmin = 1\n[latency]\nrounds = 2"
    project.write("suites/app.toml", text)
    assert project.run("--jetson-host=a").says("run", "name its folder on the board")
    project.edit("gpu =", f'cwd = "{board.write("app/nap", 0).parent}"\ngpu =', "suites/app.toml")
    assert project.run("--jetson-host=a", "--jetson-update", "--jetson-strict").status == 0
    assert (board.root / "app/seen").read_text() == "[$(touch pwned) é][s3cret]"
    assert "s3cret" not in json.dumps(project.stored("command"))
    board.write("app/nap", 600)
    pid = board.write("app/pid", "")
    session = project.start("--jetson-host=a")
    wait_for(pid.read_text)
    session.kill()
    session.communicate()
    wait_for(lambda: is_gone(int(pid.read_text())))
