"""A suite file, and the tests that it becomes."""

from __future__ import annotations

import functools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator

import pytest

from ..checks.verdict import Verdict, lines
from ..errors import JetsonError, UsageError
from ..files import shown
from ..judge import relations
from ..judge.model import judge_model
from ..judge.trial import Trial
from ..kind_table import PER_VARIANT
from ..records.measurement import Result
from ..suite.load import load
from ..suite.matrix import Variant
from ..suite.suite import slug
from .benchmark import Clock, feed

if TYPE_CHECKING:
    from .state import State


class SuiteFile(pytest.File):
    def __init__(self, *, state: State, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.state = state
        self._fixtures: dict[object, object] = {}

    def collect(self) -> Iterator[SuiteItem]:
        state = self.state
        try:
            suite = load(self.path)
            if suite is None:
                state.passed_over.append(self.path)
                return
            self.suite = state.add_suite(suite)
            bench = state.bench
        except UsageError as error:
            state.usage_error = error  # raised when collection is over, or pytest would blame this file
            return
        except JetsonError as error:
            raise self.CollectError(str(error)) from None
        suite = self.suite
        module = bench.device.module
        self.held_back = (
            suite.document.heavy and bench.live and not state.heavy and not self.session.isinitpath(self.path)
        )
        yield self._item("model", "model", None, functools.partial(judge_model, bench, suite))
        for variant in suite.variants_on(module):
            for check in PER_VARIANT:
                if check in ("build", "accuracy", "latency") or suite.has_test(check, variant, module):
                    yield self._item(f"{check}[{variant.id}]", check, variant)
        for spec in suite.document.compare:
            pairs = suite.pairs(spec)
            if module == "cpu":
                pairs = list(dict.fromkeys((one.but(target="cpu"), twin.but(target="cpu")) for one, twin in pairs))
            for variant, twin in pairs:
                judge = functools.partial(relations.compare, bench, suite, spec, variant, twin)
                yield self._item(f"compare[{slug(spec)}-{variant.id}]", "compare", variant, judge)
        for group in suite.document.concurrent:
            judge = functools.partial(relations.concurrent, bench, suite, group)
            yield self._item(f"concurrent[{slug(group)}]", "concurrent", None, judge)

    def _item(
        self, name: str, check: str, variant: Variant | None, judge: Callable[[], Verdict] | None = None
    ) -> SuiteItem:
        clock = Clock() if check == "latency" and self.state.feeds_benchmark else None
        body = _with_benchmark if clock else _plain
        item: SuiteItem = SuiteItem.from_parent(self, name=name, callobj=body, fixtureinfo=self._fixtures.get(body))
        self._fixtures[body] = getattr(item, "_fixtureinfo", None)  # resolved once, as for a parametrized test
        item.file = self
        item.jetson_check = check
        item.variant = variant
        item.judge = judge
        item.clock = clock
        item.add_marker(pytest.mark.jetson(check=check, suite=self.suite.name, **(variant.axes if variant else {})))
        if check in ("latency", "search"):
            item.add_marker(pytest.mark.jetson_hardware)
        if clock:
            item.add_marker(pytest.mark.benchmark(timer=clock, group=self.suite.name))
        return item


# These only tell pytest which fixtures a test takes; `SuiteItem.runtest` does the work.
def _plain() -> None: ...


def _with_benchmark(benchmark: object) -> None: ...


class SuiteItem(pytest.Function):
    file: SuiteFile
    jetson_check: str
    variant: Variant | None
    judge: Callable[[], Verdict] | None  # None for a variant's own tests
    clock: Clock | None
    result: Result | None = None
    skipped_at = 1

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}::{self.name}"

    @property
    def trial(self) -> Trial | None:
        return self.file.state.bench.trial(self.file.suite, self.variant) if self.variant else None

    def record(self, outcome: str, message: str) -> Result:
        variant = self.variant.id if self.variant else None
        self.result = Result(self.nodeid, self.file.suite.name, self.jetson_check, variant, outcome, message=message)
        return self.result

    def setup(self) -> None:
        problem = (
            None if self.jetson_check == "model" or self.file.held_back else self.file.state.problem(self.file.suite)
        )
        if problem:
            self.record("error", problem)
            pytest.fail(problem, pytrace=False)
        super().setup()

    def _verdict(self, trial: Trial | None) -> Verdict:
        if self.file.held_back:
            return Verdict(
                "skipped",
                f"a heavy suite: name {shown(self.path)} on the command line, or pass --jetson-heavy",
                ("heavy",),
            )
        try:
            if self.judge:
                return self.judge()
            assert trial is not None
            return trial.judge(self.jetson_check)
        except OSError as error:  # such as a full disk under the cache
            return Verdict("failed", f"{error.filename or 'a file'}: {error.strerror or error}", kind="broken")

    def runtest(self) -> None:
        check = self.jetson_check
        trial = self.trial
        state = self.file.state
        own = None if self.judge else trial
        verdict = self._verdict(trial)
        outcome = verdict.outcome
        settled = vars(own) if own else {}
        if self.clock:
            known = own.known if own and outcome != "skipped" else None
            feed(self.funcargs["benchmark"], self.clock, known)
        # An expected failure is one of the check itself, not whatever else went wrong on the way to it.
        excuse = settled["settings"].xfail.get(check) if "settings" in settled else None
        if excuse and not self.config.getoption("runxfail"):
            if verdict.failed and verdict.kind != "broken" and (verdict.kind != "build" or check == "build"):
                outcome = "xfailed"
            elif outcome == "passed":
                outcome = "failed"
                verdict.key = ("xfail", check)
                verdict.headline = (
                    f"[XPASS(strict)] it passes, though it is expected to fail: {excuse}; remove the xfail"
                )
        if outcome == "unchecked":
            verdict.headline = f"unchecked: {verdict.headline}"
        if verdict.kind in ("regressed", "drift"):
            verdict.details.append(("to accept", state.accept_command(shlex.quote(f"{shown(self.path)}::{self.name}"))))
        result = self.record(outcome, "\n".join([verdict.headline, *lines(verdict.details)]))
        result.figure = verdict.figure
        result.advice = verdict.advice
        if outcome != "skipped" and check != "model":
            result.source = trial.source(check) if trial else "measured" if state.bench.live else "replayed"
            result.figures = own.figures(check) if own else {}
            self.user_properties += [
                ("jetson_source", result.source),
                *((f"jetson_{k}", v) for k, v in result.figures.items()),
            ]
        if outcome == "passed":
            self.add_report_section("call", "jetson", result.message)
        elif outcome == "xfailed":
            pytest.xfail(excuse or "")
        elif outcome == "failed" or (outcome == "unchecked" and state.strict):
            where = self.file.suite.where(verdict.key, settled.get("overrides", ()))
            subject = f"{self.variant.id}: " if self.variant else ""
            label = (
                f" [{result.source}]"
                if result.source not in (None, "measured") and verdict.kind not in ("broken", "build")
                else ""
            )
            first, _, rest = result.message.partition("\n")
            pytest.fail(f"{where}: {subject}{first}{label}\n{rest}".rstrip(), pytrace=False)
        else:
            self.skipped_at = self.file.suite.line(verdict.key, settled.get("overrides", ())) if verdict.key else 1
            pytest.skip(
                verdict.headline + (f" ({verdict.figure})" if verdict.figure and outcome == "unchecked" else "")
            )
