"""A suite file, and its tests as pytest's items."""

from __future__ import annotations

import contextlib
import functools
import itertools
from pathlib import Path
from typing import Any, Iterator

import pytest

from ..checks.outcome import decide
from ..checks.verdict import Verdict, lines
from ..errors import JetsonError, UsageError
from ..files import printable, shown
from ..kinds.subject import Subject
from ..kinds.tests import SuiteTest, judge, tests_of
from ..measure.context import Context
from ..metrics.offers import suite_score_problems
from ..records.run import Origin, Outcome, Reason, Result, engine_name
from ..suite.extends import Place
from ..suite.load import load
from ..suite.members import member_problems
from ..suite.stages import stage_problems, suites_within
from ..suite.suite import Suite
from .benchmark import Clock, feed
from .commands import accept_command
from .discovery import is_named
from .state import RESULT, State


class SuiteFile(pytest.File):
    def __init__(self, *, state: State, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.state = state
        self.tests_of_the_files: list[SuiteItem] = []
        self._fixtures: dict[object, object] = {}

    def collect(self) -> Iterator[SuiteItem]:
        state = self.state
        self.tests_of_the_files = []
        try:
            suite = load(self.path)
            if suite is None:
                state.passed_over.append(self.path)
                return
            self.suite = state.add_suite(suite)
            find = functools.partial(state.neighbourhood.find, self.path)
            for problem, key in itertools.chain(member_problems(suite, find), stage_problems(suite, find)):
                raise JetsonError(f"{suite.where(key)}: {problem}")
            context = state.context
            for problem, key in suite_score_problems(suite, context.hooks.scores):
                raise JetsonError(f"{suite.where(key)}: {problem}")
        except UsageError:
            return  # it is raised again when collection is over, or pytest would blame this file
        except JetsonError as error:
            raise self.CollectError(str(error)) from None
        for board in context.boards:
            is_alike_everywhere = self.suite.on(board.device.module) is self.suite
            for test in tests_of(self.suite, board.device.module, find):
                if test.variants or test.guests or not is_alike_everywhere:
                    yield self._item(test, board, board.prefix)
                elif board is context:  # it is of the files alone
                    yield self._item(test, board, None)

    def _too_heavy(self, test: SuiteTest) -> Suite | None:
        """A suite that the test needs, and that is not to be measured unasked."""
        if not self.state.context.live or self.state.heavy:
            return None
        suites = [self.suite, *(guest.suite for guest in test.guests)]
        with contextlib.suppress(JetsonError):  # the test says what is wrong with a guest's stages
            suites += [stage for each in suites for stage in suites_within(each, self.state.context.finder(each))]
        return next((each for each in suites if each.document.heavy and not is_named(each.path, self.session)), None)

    def _item(self, test: SuiteTest, board: Context, prefix: str | None) -> SuiteItem:
        clock = Clock() if test.kind.shows_samples and self.state.feeds_benchmark else None
        body = _with_benchmark if clock else _plain
        item: SuiteItem = SuiteItem.from_parent(
            self, name=test.name(prefix), callobj=body, fixtureinfo=self._fixtures.get(body)
        )
        self._fixtures[body] = getattr(item, "_fixtureinfo", None)  # resolved once, as for a parametrized test
        _split_parameters(item)
        item.file = self
        item.test = test
        item.board = board
        item.prefix = prefix
        item.held_back_by = self._too_heavy(test)
        item.jetson_check = test.kind.name
        item.clock = clock
        axes = test.variant.axes if test.variant and not self.suite.document.command else {}
        item.add_marker(pytest.mark.jetson(check=test.kind.name, suite=self.suite.name, **axes))
        if test.kind.needs_hardware:
            item.add_marker(pytest.mark.jetson_hardware)
        self.state.defined.add(item.nodeid)
        if test.kind.is_of_the_files:
            self.tests_of_the_files.append(item)
        return item


def _split_parameters(item: pytest.Item) -> None:
    """From 9.2 on, pytest keeps an id's brackets apart, and --lf finds a test only if it has them so too."""
    structured = getattr(item, "_id", None)
    if structured is not None:
        item._id = type(structured).parse(item.nodeid)


# These only tell pytest which fixtures a test takes; `SuiteItem.runtest` does the work.
def _plain() -> None: ...


def _with_benchmark(benchmark: object) -> None: ...


class SuiteItem(pytest.Function):
    file: SuiteFile
    test: SuiteTest
    board: Context
    prefix: str | None
    held_back_by: Suite | None
    jetson_check: str
    clock: Clock | None
    skipped_at: Place | None = None

    def reportinfo(self) -> tuple[Path, int, str]:
        # Were the test's id to end with this title, -v would print the title's dots as "::".
        return self.path, 0, f"{self.path.name}: {self.name}"

    def result(self, outcome: Outcome, message: str) -> Result:
        test = self.test
        variant = test.variant.id if test.variant else None
        result = Result(self.nodeid, test.suite.name, test.kind.name, variant, outcome, message=printable(message))
        result.board = self.prefix
        return result

    def setup(self) -> None:
        runs_engines = (self.test.variants or self.test.guests) and not self.test.suite.document.command
        needs_engines = runs_engines and not self.held_back_by
        problem = self.file.state.problem(self.test.suite) if needs_engines else None
        if problem:
            self.stash[RESULT] = self.result(Outcome.ERROR, problem)
            pytest.fail(problem, pytrace=False)
        if self.clock:  # only now, or -m "not benchmark" would leave the test out
            group = " ".join(filter(None, (self.test.suite.name, self.prefix)))
            self.add_marker(pytest.mark.benchmark(timer=self.clock, group=group))
        super().setup()

    def never_judged(self, report: pytest.TestReport) -> None:
        """Something else has ended the test. If that was a skip, as by another plugin's option, it is unchecked."""
        if not isinstance(report.longrepr, tuple):
            self.stash[RESULT] = self.result(Outcome.SKIPPED, report.longreprtext[-500:])
            return
        path, line, why = report.longrepr
        verdict = Verdict(Outcome.UNCHECKED, f"another plugin or a conftest skipped it ({why.partition(': ')[2]})")
        decision = decide(verdict, None, self.file.state.strict)
        result = self.stash[RESULT] = self.result(decision.outcome, decision.headline)
        result.verdict = verdict.outcome
        report.longrepr = (path, line, f"Skipped: {decision.headline}")
        if result.is_red:
            report.outcome = "failed"
            report.longrepr = f"{shown(self.path)}: {decision.headline}"

    def _verdict(self) -> Verdict:
        if self.held_back_by:
            headline = (
                f"a heavy suite: name {shown(self.held_back_by.path)} on the command line, or pass --jetson-heavy"
            )
            return Verdict(Outcome.SKIPPED, headline, ("heavy",), reason=Reason.HEAVY)
        state = self.file.state
        verdict = judge(self.test, state.subjects(self.board))
        if verdict.reason is Reason.INTERRUPTED:
            self.session.shouldstop = "interrupted"
            return verdict
        for variant in self.test.variants:
            refusal = state.complete(self.test.suite, variant, after=self.test)
            if refusal and not verdict.failed:
                verdict = refusal
        return verdict

    def _subjects(self) -> list[Subject]:
        if self.held_back_by:
            return []
        subjects = self.file.state.subjects(self.board)
        own = [subjects.of(self.test.suite, variant) for variant in self.test.variants]
        return own + [subjects.named(guest, by=self.test.suite) for guest in self.test.guests]

    def _judged(self, verdict: Verdict, xfail: str | None, subjects: list[Subject]) -> Result:
        state = self.file.state
        if verdict.reason in (Reason.SLOWER, Reason.DRIFT) and self.test.variant:
            target = f"{shown(self.path)}::{self.name}"
            verdict.details.append(
                ("to accept", accept_command(state, target, self.test.suite.name, self.test.variant.id))
            )
            if self.board.against and self.board.against != subjects[0].source.key.mode:
                verdict.details.append(
                    ("", "that records it for its own power mode, which --jetson-against passes over")
                )
        decision = decide(verdict, xfail, state.strict)
        result = self.result(decision.outcome, "\n".join([decision.headline, *lines(verdict.details)]))
        result.verdict = verdict.outcome
        result.reason = verdict.reason
        result.figure = verdict.figure
        result.limits = verdict.limits
        result.new_model = verdict.new_model
        result.changes = list(map(printable, verdict.changes))
        result.advice = list(map(printable, verdict.advice))
        result.engines = {engine_name(each.suite.name, each.variant.id): each.engine_checksum for each in subjects}
        if self.test.variant and subjects:
            result.stale = subjects[0].source.is_stale
        if subjects and verdict.outcome is not Outcome.SKIPPED:
            result.source = subjects[0].source.origin(self.test.kind.is_timed)
            result.figures = verdict.figures
            result.scores = verdict.scores
        return result

    def _failure(self, result: Result, where: Place) -> str:
        place = shown(self.path) if result.reason is Reason.DISK else str(where)
        headline, _, details = result.message.partition("\n")
        own = self.test.figure if self.test.suite.document.command else result.variant
        about = [self.test.suite.name if where.path != self.path else None, self.prefix, own]
        if any(about):
            headline = f"{' '.join(filter(None, about))}: {headline}"
        is_judged = result.reason not in (Reason.BROKEN, Reason.DISK, Reason.NO_ENGINE)
        if is_judged and result.source not in (None, Origin.MEASURED):
            headline += f" [{result.source}]"
        return f"{place}: {headline}\n{details}".rstrip()

    def runtest(self) -> None:
        verdict = self._verdict()
        subjects = self._subjects()
        own = subjects[0].source if subjects and self.test.kind.per_variant else None
        if self.clock:
            is_shown = verdict.figures and self.file.state.wants_samples
            feed(self.funcargs["benchmark"], self.clock, own.known if own and is_shown else None)
        xfail = own.xfail(self.test.check) if own and not self.config.getoption("runxfail", False) else None
        result = self.stash[RESULT] = self._judged(verdict, xfail, subjects)
        if result.source:
            self.user_properties.append(("jetson_source", str(result.source)))
            self.user_properties += [(f"jetson_{name}", value) for name, value in result.figures.items()]
        if result.outcome is Outcome.PASSED:
            self.add_report_section("call", "jetson", result.message)
            return
        if result.outcome is Outcome.XFAILED:
            pytest.xfail(xfail or "")
        key = ("xfail", self.test.check) if verdict.outcome is Outcome.PASSED else verdict.key
        overrides = own.overrides if own else ()
        if result.is_red:
            pytest.fail(self._failure(result, self.test.suite.where(key, overrides)), pytrace=False)
        if key:
            self.skipped_at = self.test.suite.where(key, overrides)
        headline = result.headline
        pytest.skip(f"{headline} ({result.figure})" if result.figure else headline)
