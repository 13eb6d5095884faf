"""A project's life on the simulated board: nights, slowdowns, updates and kills, in orders that Hypothesis picks."""

import hashlib
import json
import re
import shutil

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from pytest_jetson.records.store import Store

BUDGET_MS = 2.5  # the engine takes 1.28 ms, so a slowdown of 1.5 is within it, and one of 2.25 is not
TESTS = {"model", *(f"{kind}[gpu-fp16-dense]" for kind in ("build", "accuracy", "latency", "budget"))}
# What was judged is noted apart from the plugin's own record.
WITNESS = """
def pytest_runtest_logreport(report):
    if report.when == "call" and not report.skipped:
        with open("witness.txt", "a") as file:
            print(report.nodeid.partition("::")[2], report.outcome, file=file)
"""
selections = st.sampled_from([(), (), ("-k", "latency"), ("-k", "accuracy"), ("-k", "not budget")])
kills = st.none() | st.integers(1, 30)


class Lifetime(RuleBasedStateMachine):
    project = board = None

    def __init__(self):
        super().__init__()
        self.root = self.project.root
        for name in ("baselines", "runs", "out"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        self.project.write("witness.txt", "")
        self.runs = []
        self.is_all_well = False
        self.change_speed(1)
        self.update((), None)

    def baselines(self):
        return {path: path.read_bytes() for path in self.root.glob("baselines/*/*/*/*.json")}

    def pytest(self, arguments, kill):
        folder = self.root / f"runs/{len(self.runs):02}"
        arguments = ("suites", f"--jetson-out={folder}", *arguments)
        session = self.project.killed_at(kill, self.project.run, *arguments) if kill else self.project.run(*arguments)
        if (folder / "run.json").exists():
            self.runs.append(folder)
        self.is_all_well = not kill and session.status == 0 and "-k" not in arguments
        return None if kill else session

    @rule(factor=st.sampled_from([1, 1.5, 2.25]))
    def change_speed(self, factor):
        self.factor = factor
        self.board.simulate(board_factor=factor)

    @rule(selection=selections, kill=kills)
    def run(self, selection, kill):
        before = self.baselines()
        self.pytest(selection, kill)
        assert self.baselines() == before

    @rule(selection=selections, kill=kills)
    def update(self, selection, kill):
        before = self.baselines()
        session = self.pytest((*selection, "--jetson-update"), kill)
        if session and self.baselines() != before:
            assert "baseline of net gpu-fp16-dense" in session.output
            assert not list(self.root.glob("baselines/**/.*"))
            if selection == ("-k", "accuracy"):
                assert "slower beyond" not in session.output

    @rule(selection=selections, kill=kills)
    def export(self, selection, kill):
        session = self.pytest((*selection, "--jetson-export=out"), kill)
        if session:
            has_passed = set(session.only("passed")) == TESTS
            assert has_passed == (self.root / "out/SHA256SUMS").exists() == (session.status == 0)
            assert not list(self.root.glob("**/*.partial-export"))

    @precondition(lambda self: self.runs)
    @rule(age=st.integers(1, 3), kill=st.none() | st.integers(1, 4))
    def accept(self, age, kill):
        run = self.runs[-min(age, len(self.runs))]
        if kill:
            self.project.killed_at(kill, self.project.cli, "accept", run)
            return
        before = self.baselines()
        _, output = self.project.cli("accept", run)
        assert self.baselines() == before or "baseline of net gpu-fp16-dense" in output

    @rule(is_emptied=st.booleans())
    def prune(self, is_emptied):
        before = self.baselines()
        suite = self.root / "suites/net.toml"
        text = suite.read_text()
        if is_emptied:
            suite.write_text("")
        self.project.cli("prune", "--delete")
        suite.write_text(text)
        assert self.baselines() == before

    @invariant()
    def the_baselines_open(self):
        store = Store(self.root / "baselines")
        measurements = list(store.measurements())
        assert len(measurements) == 1 and store.kept_outputs(*measurements[0])

    @invariant()
    def what_is_exported_is_whole_and_passed(self):
        sums = self.root / "out/SHA256SUMS"
        if not sums.exists():
            return
        for checksum, name in map(str.split, sums.read_text().splitlines()):
            assert hashlib.sha256((self.root / "out" / name).read_bytes()).hexdigest() == checksum
        manifest = json.loads((self.root / "out/net/gpu-fp16-dense.json").read_text())
        assert {name: test["outcome"] for name, test in manifest["verdicts"].items()} == dict.fromkeys(TESTS, "passed")
        assert manifest["figures"]["median_ms"] <= BUDGET_MS

    @invariant()
    def a_failure_stays_in_the_report_until_it_is_judged_again(self):
        last = dict(map(str.split, (self.root / "witness.txt").read_text().splitlines()))
        failing = sum(outcome == "failed" for name, outcome in last.items() if name in TESTS)
        _, output = self.project.cli("report", *self.runs, "--out=report.md")
        counted = re.search(r"FAILED: (\d+) of", output)
        assert (int(counted[1]) if counted else 0) == failing
        assert not (self.is_all_well and "FAILED" in output)


def test_a_projects_lifetime(project, board, monkeypatch):
    project.suite(f"[budget]\nmedian_ms = {BUDGET_MS}\n[accuracy]\nsamples = 2")
    project.write("conftest.py", WITNESS)
    project.suite(name="other")
    (project.root / "suites/other.toml").rename(project.root / "other.jetson.toml")  # so that prune does not refuse
    monkeypatch.setattr(Lifetime, "project", project)
    monkeypatch.setattr(Lifetime, "board", board)
    run_state_machine_as_test(Lifetime, settings=settings(max_examples=5, stateful_step_count=12))
