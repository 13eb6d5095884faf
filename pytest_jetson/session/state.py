"""What the tests of one session share. It is made once a suite, an option or the fixture asks for it."""

from __future__ import annotations

import contextlib
import functools
import sys
from pathlib import Path

import pytest

from ..checks.verdict import Verdict
from ..errors import JetsonError, UsageError
from ..files import describe_os_error, shown
from ..kinds.subject import Subjects
from ..kinds.tests import SuiteTest, complete
from ..measure.context import Context
from ..measure.hooks import Hooks
from ..records.run import UNFINISHED, Result
from ..suite.matrix import Variant
from ..suite.project import Neighbourhood
from ..suite.suite import Suite
from . import export, leftovers
from .commit import commit_of
from .export_folder import cleared_export
from .header import Header, header_of
from .options import given_path, read_options, runs_no_test
from .signals import Interruptions

_BENCHMARK_OUTPUTS = ("json", "save", "autosave", "histogram", "compare", "compare_fail", "only")
RESULT = pytest.StashKey[Result]()  # on an item, once its test has one


class State:
    def __init__(self, config: pytest.Config, stamp: str, device_is_taken: bool) -> None:
        self.config = config
        self.device_is_taken = device_is_taken
        self.strict: bool = config.getoption("jetson_strict")
        self.heavy: bool = config.getoption("jetson_heavy")
        self.is_worker = hasattr(config, "workerinput")
        self.writes_results = not self.is_worker and not runs_no_test(config.option)
        self.reports = [given_path(config, name) for name in config.getoption("jetson_report") or ()]
        self.suites: dict[str, Suite] = {}
        self.neighbourhood = Neighbourhood(config.rootpath)
        self.defined: set[str] = set()  # the ids of all tests of the suites that were collected
        self.passed_over: list[Path] = []
        self.last_tests: dict[tuple[Suite, Variant], SuiteTest] = {}  # under an update: the last that measures each
        self.started: Context | None = None
        self.usage_error: UsageError | None = None  # why it did not start
        self.commit: str | None = None  # as the session starts
        self.interruptions = Interruptions()
        self._stamp = stamp
        self._subjects: dict[Context, Subjects] = {}
        self._header: Header | None = None

    def _start(self) -> Context:
        options = read_options(self.config, self._stamp)
        if self.writes_results or self.is_worker:
            self.commit = commit_of(options.root)
            self.interruptions.install(self.config)
        if self.writes_results:
            leftovers.replace_reports(self.reports, UNFINISHED)
            leftovers.clear_junit(self.config.getoption("xmlpath", None))
            claims = contextlib.ExitStack()
            self.config.add_cleanup(claims.close)
            if self.config.option.jetson_out:
                claims.enter_context(leftovers.cleared_run(options))
            if options.export:
                claims.enter_context(cleared_export(options))
        context = Context(options, self._say, Hooks.offered_by(self.config.hook), self.neighbourhood)
        self.config.add_cleanup(context.close)
        if self.writes_results:
            export.check_device(context)
        if self.writes_results and options.builder:
            from ..measure.trial_build import check_builder  # it imports numpy, which a replay does without

            check_builder(context)
        if context.live and self.writes_results:
            leftovers.check_run_folder(options)
            if context.workspace.launcher.problem:
                raise UsageError(context.workspace.launcher.problem)
        return context

    @property
    def context(self) -> Context:
        """The session starts when this is first read. If it cannot, every read raises why."""
        if self.started:
            return self.started
        if self.usage_error:
            raise self.usage_error
        try:
            self.started = self._start()
            return self.started
        except JetsonError as error:
            self.usage_error = UsageError(str(error))
        except OSError as error:
            self.usage_error = UsageError(describe_os_error(error))
        if self.writes_results:
            with contextlib.suppress(JetsonError):
                leftovers.replace_reports(self.reports, leftovers.NOT_STARTED)
        raise self.usage_error

    def start(self) -> Context:
        """For hooks, whose errors pytest shows."""
        try:
            return self.context
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    def subjects(self, board: Context) -> Subjects:
        if board not in self._subjects:
            self._subjects[board] = Subjects(board)
        return self._subjects[board]

    def _say(self, text: str) -> None:
        reporter = self.config.pluginmanager.get_plugin("terminalreporter")
        capture = self.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            if self.is_worker:
                print(f"jetson: {text}", file=sys.stderr, flush=True)
            elif reporter:
                reporter.write(f"\njetson: {text} ", flush=True)

    @functools.cached_property
    def feeds_benchmark(self) -> bool:
        """Under xdist pytest-benchmark switches itself off, or corrupts its JSON."""
        if not self.config.pluginmanager.has_plugin("benchmark") or self.config.getoption("benchmark_skip", False):
            return False  # that option would skip every test that takes the fixture
        return self.context.has_own_baselines and not self.is_worker

    @property
    def wants_samples(self) -> bool:
        """pytest-benchmark prints a table for each suite, which would bury the summary of many."""
        is_small = len(self.suites) == 1 and not self.context.prefix
        is_asked = any(self.config.getoption(f"benchmark_{name}", None) for name in _BENCHMARK_OUTPUTS)
        return is_small or is_asked or self.config.get_verbosity() > 0

    @property
    def boards_file(self) -> Path:
        """How xdist's workers tell their controller which suite is on which board."""
        return self.context.run.root / ".boards"

    def add_suite(self, suite: Suite) -> Suite:
        first = self.suites.setdefault(suite.name.lower(), suite)
        if first.path != suite.path:
            raise JetsonError(
                f"{suite.where(('name',))}: {shown(first.path)} is named {first.name!r} too, so they would share "
                'baselines; write name = "..." in one of them'
            )
        return first

    def problem(self, suite: Suite) -> str | None:
        """Why no engine can run on a device that is there."""
        context = self.context
        if not context.live:
            return None
        try:
            problem = context.assignment.machine_for(suite.name).capabilities(context.device.backend).problem
        except JetsonError as error:
            return str(error)
        return problem and f"{problem}\n  to look into it: pytest-jetson doctor"

    def require_board(self) -> None:
        context = self.start()
        if not (context.live and context.device.is_jetson):
            pytest.skip("hardware only: it needs a Jetson")

    def complete(self, suite: Suite, variant: Variant, after: SuiteTest | None) -> Verdict | None:
        """Under an update, measure the rest of a variant once no test is left to. Returns what fails then."""
        if self.context.options.update and self.last_tests.get((suite, variant)) is after:
            return complete(self.subjects(self.context).of(suite, variant))
        return None

    @property
    def header(self) -> Header:
        if self._header is None:
            has_engines = not (self.suites and all(suite.document.command for suite in self.suites.values()))
            try:
                self._header = header_of(self.context, not self.config.getoption("collectonly"), has_engines)
            except JetsonError as error:
                self._header = Header([f"error: {error}"])
            if self.device_is_taken:
                self._header.facts.append(
                    "--device belongs to another plugin or a conftest here; ours is --jetson-device"
                )
        return self._header
