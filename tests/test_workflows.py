"""The shipped workflows' own commands, on two simulated modules: a first night, accept, a night, a pull request."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import models
import pytest
import yaml
from boards import Board

from conftest import REPOSITORY

# GitHub's runners have dropped Node 20, and actionlint does not know which versions of an action still need it.
FIRST_ON_NODE_24 = {
    "actions/checkout": 5,
    "actions/setup-python": 6,
    "actions/upload-artifact": 6,
    "actions/download-artifact": 7,
    "mamba-org/setup-micromamba": 3,
}
INSTALLS = re.compile(r"\bpip install\b|^sudo ")  # the steps that set a machine up
HAND_WRITTEN = """
import numpy as np

def test_ones(jetson):
    assert jetson.engine("net").infer(np.ones((1, 16), "f4"))["y"].sum() == 16
"""


def commands_of(service):
    """Each job's shell commands, and the modules that the nightly one runs on."""
    workflow = yaml.safe_load((REPOSITORY / f"docs/workflows/{service}.yml").read_text())
    if service == "gitlab":
        return {name: job["script"] for name, job in workflow.items()}, workflow["nightly"]["parallel"]["matrix"][0][
            "MODULE"
        ]
    commands = {}
    for name, job in workflow["jobs"].items():
        exports = "".join(f"export {key}={value}\n" for key, value in job.get("env", {}).items())
        steps = [exports + step["run"] for step in job["steps"] if "run" in step and not INSTALLS.search(step["run"])]
        commands[name] = [step.replace("${{ matrix.module }}", "$MODULE") for step in steps]
    return commands, workflow["jobs"]["nightly"]["strategy"]["matrix"]["module"]


class Pipeline:
    """Its jobs share one checkout, which stands for the artifacts that a service hands on."""

    def __init__(self, service, root, scratch):
        self.commands, modules = commands_of(service)
        self.boards = {module: Board(scratch / module, module) for module in modules}
        self.root = root
        self.summary = scratch / "summary.md"
        (root / ".venv").symlink_to(sys.prefix)
        self.shell(f"git init -q --bare {scratch}/origin && git init -q && git remote add origin {scratch}/origin")
        self.shell("git add suites && git -c user.name=ci -c user.email=ci@example.com commit -qm suites")

    def shell(self, command, **more):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        github = {"GITHUB_STEP_SUMMARY": str(self.summary), "GITHUB_ACTOR": "ci", "GITHUB_RUN_ID": "7"}
        environment = {**os.environ, "PATH": path, **github, **more}
        return subprocess.run(["bash", "-ec", command], cwd=self.root, env=environment, capture_output=True, text=True)

    def job(self, name, **more):
        """Whether it passed, and what it printed."""
        done = [self.shell(command, **more) for command in self.commands[name] if not INSTALLS.search(command)]
        assert done
        return not any(each.returncode for each in done), "".join(each.stdout + each.stderr for each in done)

    def night(self):
        shutil.rmtree(self.root / "runs", ignore_errors=True)
        return [self.job("nightly", MODULE=module, **board.environment)[0] for module, board in self.boards.items()]


@pytest.mark.parametrize("path", ["docs/workflows/github.yml", ".github/workflows/ci.yml"])
def test_every_action_runs_on_node_24(path):
    jobs = yaml.safe_load((REPOSITORY / path).read_text())["jobs"].values()
    used = [step["uses"].split("@v") for job in jobs for step in job["steps"] if "uses" in step]
    assert used
    assert [action for action, version in used if int(version) < FIRST_ON_NODE_24[action]] == []


@pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx"), reason="needs the extra builder")
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_nightly_accept_and_pull_request(project, tmp_path, service):
    project.suite("[budget]\nmedian_ms = 50", model=models.relu())
    project.write("suites/test_net.py", HAND_WRITTEN)
    pipeline = Pipeline(service, project.root, tmp_path)
    assert pipeline.night() == [False, False]  # nothing has a baseline yet
    passed, output = pipeline.job("accept")
    assert passed and output.count("accepted: 1 baseline") == 2
    if service == "github":
        assert "baselines-7" in pipeline.shell("git ls-remote origin").stdout

    agx, _ = pipeline.boards.values()
    agx.simulate(board_factor=1.5)  # the board that fails runs first, so its run is not the newest
    assert pipeline.night() == [False, True]
    passed, output = pipeline.job("report")
    assert (
        passed and "FAILED: 1 of 12 tests" in output and "✗ FAILED latency" in (project.root / "fleet.html").read_text()
    )
    run = json.loads((project.root / "runs/orin-nano-8gb/run.json").read_text())
    assert run["commit"] == pipeline.shell("git rev-parse HEAD").stdout.strip()

    passed, output = pipeline.job("replay")
    assert passed and "on 2 boards" in output and "TensorRT-RTX builds it" in output, output
    project.edit("[budget]", '[[override]]\nwhen.device = "orin-nano"\nbudget.median_ms = 1e-6\n[budget]')
    session = project.run("suites", "--device=orin")
    assert session.only("failed") == ["budget[orin-nano-8gb/MAXN/gpu-fp16-dense]"]
    assert {"model", "budget[agx-orin-64gb/MAXN/gpu-fp16-dense]", "test_ones[orin-nano-8gb/MAXN]"} < set(
        session.only("passed")
    )
