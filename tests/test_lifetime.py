"""A project's life on the simulated board: nights, slowdowns, updates and kills, in orders that Hypothesis picks."""

import hashlib
import json
import re
import shutil

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from pytest_jetson.records.store import Store

BUDGET_MS = 2.5  # the engine takes 1.28 ms, so a slowdown of 1.5 is within it, and one of 2.25 is not
TESTS = {"model", *(f"{kind}[gpu-fp16-dense]" for kind in ("build", "accuracy", "latency", "budget"))}
# What was judged is noted apart from the plugin's own record.
CONFTEST = """
import os, signal

def pytest_runtest_logreport(report):
    if report.when == "call" and not report.skipped:
        with open("witness.txt", "a") as file:
            print(report.nodeid.partition("::")[2], report.outcome, file=file)

def pytest_runtest_setup(item):
    if item.name.startswith("accuracy") and item.config.getoption("jetson_heavy"):
        os.kill(os.getpid(), signal.SIGTERM)
"""
EXPORT = "--jetson-export=out"
INTERRUPT = "--jetson-heavy"  # it means nothing else to these suites
selections = st.sampled_from([(), ("-k", "accuracy"), ("-k", "latency"), ("-k", "not budget")])
factors = st.sampled_from([2.25, 1.5, 1])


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
        self.board.simulate(board_factor=1)
        self.update(())

    def baselines(self):
        return {path: path.read_bytes() for path in self.root.glob("baselines/*/*/*/*.json")}

    def next_run(self):
        self.is_all_well = False
        self.runs.append(self.root / f"runs/{len(self.runs):02}")
        return "suites", f"--jetson-out={self.runs[-1]}"

    def pytest(self, *arguments):
        session = self.project.run(*self.next_run(), *arguments)
        self.is_all_well = session.status == 0 and "-k" not in arguments
        return session

    def check_what_was_taken(self, before, output):
        if self.baselines() != before:
            assert "baseline of net gpu-fp16-dense" in output
            assert not list(self.root.glob("baselines/**/.*"))

    @rule(factor=factors, selection=selections)
    def run_at_another_speed(self, factor, selection):
        self.board.simulate(board_factor=factor)
        before = self.baselines()
        self.pytest(*selection)
        assert self.baselines() == before

    @rule(selection=selections)
    def update(self, selection):
        before = self.baselines()
        output = self.pytest(*selection, "--jetson-update").output
        self.check_what_was_taken(before, output)
        assert "accuracy" not in selection or "slower beyond" not in output

    @rule(selection=selections)
    def export(self, selection):
        session = self.pytest(*selection, EXPORT)
        has_passed = set(session.only("passed")) == TESTS
        assert has_passed == (self.root / "out/SHA256SUMS").exists() == (session.status == 0)
        assert not list(self.root.glob("**/*.partial-export"))

    @rule(during=st.sampled_from(["baselines", "partial-export", "runs"]), step=st.integers(1, 4))
    def kill(self, during, step):
        arguments = (*self.next_run(), "--jetson-update", EXPORT)
        self.project.killed_at(step, self.project.run, *arguments, among=during)
        if not (self.runs[-1] / "run.json").exists():
            shutil.rmtree(self.runs.pop())

    @rule()
    def interrupt(self):
        self.project.killed_at(None, self.project.run, *self.next_run(), INTERRUPT, EXPORT)
        assert not (self.root / "out/SHA256SUMS").exists()

    @rule(age=st.integers(1, 3))
    def accept(self, age):
        before = self.baselines()
        self.check_what_was_taken(before, self.project.cli("accept", self.runs[-min(age, len(self.runs))])[1])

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
            assert not list(self.root.glob("out/**/*.engine"))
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
    project.write("conftest.py", CONFTEST)
    project.suite(name="other")
    (project.root / "suites/other.toml").rename(project.root / "other.jetson.toml")  # so that prune does not refuse
    monkeypatch.setattr(Lifetime, "project", project)
    monkeypatch.setattr(Lifetime, "board", board)
    run_state_machine_as_test(
        Lifetime, settings=settings(max_examples=5, stateful_step_count=10, phases=[Phase.generate])
    )
