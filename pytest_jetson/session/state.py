"""One session's state. It is registered as a plugin only once a suite, an option or the fixture asks for it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import shlex
import sys
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Generator, Mapping

import pytest

from ..errors import JetsonError, UsageError
from ..files import shown, write_atomically
from ..judge.bench import Bench
from ..judge.options import Options
from ..machines.progress import Work
from ..records.accept import Acceptance, accept
from ..records.measurement import Result, Run
from ..report import terminal
from ..report.write import check_path, write_report
from ..suite.suite import Suite
from .items import SuiteItem

_CARRIED = ("device", "baselines", "label", "python")  # options that a suggested command must repeat


class State:
    FIXTURE_RESULT = pytest.StashKey[Result]()

    def __init__(self, config: pytest.Config, stamp: str, device_is_taken: bool) -> None:
        self.config = config
        self._stamp = stamp
        self._device_is_taken = device_is_taken
        self.strict = config.getoption("jetson_strict")
        self.heavy = config.getoption("jetson_heavy")
        self.is_worker = hasattr(config, "workerinput")
        self.suites: dict[str, Suite] = {}
        self.passed_over: list[Path] = []
        self.usage_error: UsageError | None = None
        self._started = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        self._results: list[Result] = []
        self._work: Counter[Work] = Counter()
        self._header: list[str] | None = None
        self._header_was_shown = False
        self._accepted: Acceptance | None = None
        self._closing: list[str] = []
        self._reports = [self._path(name) for name in config.getoption("jetson_report") or ()]

    def _path(self, given: str) -> Path:
        return (self.config.invocation_params.dir / Path(given).expanduser()).resolve()

    def _ini_number(self, name: str) -> float:
        with contextlib.suppress(ValueError, TypeError):
            if float(self.config.getini(name)) >= 0:
                return float(self.config.getini(name))
        raise UsageError(f"{name}: found {self.config.getini(name)!r}; write a number")

    def _options(self) -> Options:
        config = self.config
        option = self.config.option
        baselines = self._path(option.jetson_baselines or str(config.rootpath / config.getini("jetson_baselines")))
        return Options(
            root=config.rootpath,
            baselines=baselines,
            out=self._path(option.jetson_out)
            if option.jetson_out
            else config.rootpath / ".jetson" / "runs" / self._stamp,
            device=option.jetson_device,
            mode=option.jetson_mode or "auto",
            update=option.jetson_update,
            against=option.jetson_against,
            label=option.jetson_label,
            replay=self._path(option.jetson_replay) if option.jetson_replay else None,
            rebuild=option.jetson_rebuild,
            hosts=tuple(option.jetson_host or ()),
            python=option.jetson_python,
            cache_gb=self._ini_number("jetson_cache_gb"),
            reconnect_s=self._ini_number("jetson_reconnect_s"),
        )

    @functools.cached_property
    def bench(self) -> Bench:
        if self.usage_error:
            raise self.usage_error
        for path in self._reports:
            check_path(path)
        bench = Bench(self._options(), self._say, self._metrics)
        self.config.add_cleanup(bench.close)
        if bench.live and not self.is_worker and not self.config.getoption("collectonly"):
            bench.clear_run()
            if bench.workspace.launcher.problem:
                raise UsageError(bench.workspace.launcher.problem)
        return bench

    def start(self) -> Bench:
        try:
            return self.bench
        except JetsonError as error:
            raise pytest.UsageError(str(error)) from None

    def _metrics(self) -> Mapping[str, Any]:
        return {name: metric for offer in self.config.hook.pytest_jetson_metrics() for name, metric in offer.items()}

    def _say(self, text: str) -> None:
        reporter, capture = (
            self.config.pluginmanager.get_plugin(name) for name in ("terminalreporter", "capturemanager")
        )
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            if self.is_worker:
                print(f"jetson: {text}", file=sys.stderr, flush=True)
            elif reporter:
                reporter.write(f"\njetson: {text} ", flush=True)

    @functools.cached_property
    def feeds_benchmark(self) -> bool:
        """Under xdist pytest-benchmark switches itself off, or corrupts its JSON."""
        timed = self.bench.live or self.bench.options.replay
        return bool(timed) and not self.is_worker and self.config.pluginmanager.has_plugin("benchmark")

    @property
    def boards_file(self) -> Path:
        """How xdist's workers tell their controller which suite is on which board."""
        return self.bench.run.root / ".boards"

    def add_suite(self, suite: Suite) -> Suite:
        first = self.suites.setdefault(suite.name.lower(), suite)
        if first.path != suite.path:
            raise JetsonError(
                f"{suite.where(('name',))}: {shown(first.path)} is named {first.name!r} too, so they would share "
                'baselines; write name = "..." in one of them'
            )
        return first

    def problem(self, suite: Suite | None = None) -> str | None:
        """Why no engine can run on a device that is there."""
        bench = self.bench
        if not bench.live:
            return None
        try:
            problem = (
                (bench.machine_for(suite.name) if suite else bench.machines[0])
                .capabilities(bench.device.backend)
                .problem
            )
        except JetsonError as error:
            return str(error)
        return problem and f"{problem}\n  to look into it: pytest-jetson doctor"

    def require_board(self) -> None:
        if not (self.start().live and self.bench.device.is_jetson):
            pytest.skip("hardware only: it needs a Jetson")

    def accept_command(self, target: str) -> str:
        option = self.config.option
        if self.bench.options.replay:
            return f"pytest-jetson accept {shlex.quote(shown(self.bench.options.replay))}"
        given = [(name, getattr(option, f"jetson_{name}")) for name in _CARRIED] + [
            ("host", h) for h in option.jetson_host or ()
        ]
        flags = [shlex.quote(f"--jetson-{name}={value}") for name, value in given if value]
        flags = flags if self._device_is_taken else [flag.replace("--jetson-device=", "--device=") for flag in flags]
        return " ".join(filter(None, ["pytest", target, *flags, "--jetson-heavy" * self.heavy, "--jetson-update"]))

    def header(self) -> list[str]:
        if self._header is None:
            try:
                self._header = self.bench.header(versions=not self.config.getoption("collectonly"))
            except JetsonError as error:
                self._header = [f"error: {error}"]
            if self._device_is_taken:
                self._header.append("--device belongs to another plugin or a conftest here; ours is --jetson-device")
        return self._header

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.usage_error:
            raise pytest.UsageError(str(self.usage_error))
        ours = [item for item in items if isinstance(item, SuiteItem) and not item.file.held_back]
        if not ours or not self.bench.live or self.config.getoption("collectonly"):
            return
        try:
            hosts = self.bench.assign([suite.name for suite in self.suites.values()])
        except JetsonError as error:
            raise pytest.UsageError(str(error)) from None
        if self.is_worker and len(self.bench.machines) > 1:
            boards = {item.file.nodeid: hosts[item.file.suite.name] for item in ours}
            write_atomically(self.boards_file, json.dumps(boards).encode())
        for item in ours:
            if item.trial and not item.judge:
                item.trial.selected.append(item.jetson_check)

    def pytest_report_collectionfinish(self) -> list[str]:
        if self.is_worker or not self.suites or "bench" not in vars(self):
            named = self.config.args
            return [
                f"jetson: {shown(p)} holds none of a suite's tables"
                for p in self.passed_over
                if any(a.endswith(p.name) for a in named)
            ]
        passed_over = (
            [f"not suites, passed over: {', '.join(map(shown, self.passed_over))}"] if self.passed_over else []
        )
        return [f"jetson: {line}" for line in self.header() + passed_over]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Results travel on the report, which xdist carries to its controller."""
        report = yield
        if call.when == "teardown" or (call.when == "setup" and report.passed):
            return report
        if isinstance(item, SuiteItem):
            result = item.result or item.record("skipped" if report.skipped else "error", report.longreprtext[-500:])
            if isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), item.skipped_at, report.longrepr[2])
        else:
            found = item.stash.get(self.FIXTURE_RESULT, None)
            if found is None:
                return report
            result = found if found.outcome == "unchecked" else dataclasses.replace(found, outcome=report.outcome)
        work = self.bench.progress.work
        report.jetson = {
            "result": dict(vars(result)),
            "work": {str(k): n for k, n in (work - self._work).items()} if self.is_worker else {},
        }
        self._work = Counter(work) if self.is_worker else self._work
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        carried = getattr(report, "jetson", None)
        if carried and not self.is_worker:
            self._results.append(Result(**carried["result"]))
            self._work.update({Work(name): count for name, count in carried["work"].items()})

    @pytest.hookimpl(optionalhook=True)
    def pytest_benchmark_update_machine_info(self, machine_info: dict[str, Any]) -> None:
        if self._results and self.bench.live:
            with contextlib.suppress(JetsonError):
                machine_info["jetson"] = dataclasses.asdict(self.bench.environment(self.bench.machines[0]))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker or not self._results:
            return
        bench = self.start()
        self._header_was_shown = self._header is not None
        if self.config.pluginmanager.has_plugin("dsession"):  # they arrived in any order
            order = {
                name: i for i, name in enumerate(self.config.pluginmanager.getplugin("dsession").sched.collection or ())
            }
            self._results.sort(key=lambda result: order.get(result.test, len(order)))
        try:
            if bench.live or self._reports:
                results = [dataclasses.replace(result, message=bench.scrub(result.message)) for result in self._results]
                run = Run(self._started, [bench.scrub(line) for line in self.header()], results)
                if bench.live:
                    self.boards_file.unlink(missing_ok=True)
                    bench.run.write_run(run)
                for path in self._reports:  # before an update, while the old baselines are there to compare with
                    write_report(
                        path,
                        [(bench.device.recordings or bench.run, run)],
                        bench.baselines,
                        bench.device.folder,
                        bench.device.modes,
                    )
                    self._closing.append(f"report: {shown(path)}")
            if bench.options.update:
                self._accepted = accept(bench.run, bench.baselines)
        except JetsonError as error:
            self._closing.append(f"error: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _next(self) -> str:
        bench = self.bench
        results = self._results
        targets = shlex.join(self.config.args) if self.config.args_source == pytest.Config.ArgsSource.ARGS else ""
        where = "   (on the board)" * bench.device.is_jetson
        failed = next((result for result in results if result.outcome == "failed"), None)
        if any(result.outcome == "error" for result in results):
            return "pytest-jetson doctor"
        recordable = any(
            "--jetson-update" in r.message or "pytest-jetson accept" in r.message
            for r in results
            if r.outcome == "unchecked"
        )
        if not failed and (
            recordable or any("--jetson-update" in line for result in results for line in result.advice)
        ):
            command = self.accept_command(targets)
            return command if bench.live or bench.options.replay else command + where
        if not bench.live:
            return f"pytest {targets} --device={bench.device.module} --jetson-mode=live{where}"
        if self._accepted and self._accepted.written and not failed:
            return f"git add {shlex.quote(shown(bench.baselines.root))}"
        return f"pytest-jetson report {shlex.quote(shown(bench.run.root))} --out report.html"

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._results or self.is_worker:
            return
        bench = self.bench
        terminalreporter.section("jetson")
        text = [] if self._header_was_shown else list(self.header())
        text += terminal.summary(self._results, self.strict)
        text += [line for line in self.header() if line.startswith("warning") and self._header_was_shown]
        if bench.live:
            text += [terminal.work_line(self._work + bench.progress.work), f"run: {shown(bench.run.root)}"]
        if self._accepted:
            text += terminal.acceptance(self._accepted, bench.baselines.root)
        terminalreporter.write_line("\n".join([*text, *self._closing, f"next: {self._next()}"]))
