"""The tests that a suite becomes, by the table of kinds, and the running of one."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Iterator, Sequence

from ..checks import release
from ..checks.budget import stages
from ..checks.new_model import scores_beside, side_by_side
from ..checks.outcome import standing
from ..checks.verdict import Verdict
from ..errors import JetsonError
from ..kind_table import COMMAND, Kind, check_name, kinds_of
from ..records.measurement import Measurement, Standing
from ..records.run import Outcome, Reason
from ..suite.keys import Stage
from ..suite.matrix import Variant
from ..suite.members import FindSuite, Named
from ..suite.suite import Suite
from .subject import Case, Subject, Subjects, disk_failure

_AGAINST_THE_BASELINE = (Reason.SLOWER, Reason.DRIFT, Reason.NOT_COMPARABLE)


@functools.lru_cache(maxsize=None)
def _module(kind: Kind) -> ModuleType:
    return importlib.import_module(f".{kind.name}", __package__)


@dataclass(frozen=True)
class SuiteTest:
    kind: Kind
    suite: Suite
    variant: Variant | None
    case: Case | None = None  # None for a variant's own tests
    figure: str | None = None

    @property
    def check(self) -> str:
        return check_name(self.kind.name, self.figure)

    def name(self, prefix: str | None = None) -> str:
        own = self.case.label if self.case else self.variants[0].id
        if own == COMMAND and not self.case:
            own = self.figure
        label = "/".join(filter(None, (prefix, own)))
        return f"{self.kind.name}[{label}]" if label else self.kind.name

    @property
    def variants(self) -> Sequence[Variant]:
        """All of its own suite's that it measures."""
        if self.case:
            return self.case.variants
        assert self.variant is not None
        return [self.variant]

    @property
    def is_for(self) -> Sequence[Variant]:
        """The variants of its own suite that must pass it."""
        if self.kind.is_of_the_files:
            return self.suite.variants
        if self.kind.has_a_yardstick and self.variant:
            return [self.variant]
        return self.variants

    @property
    def guests(self) -> Sequence[Named]:
        return self.case.guests if self.case else ()


def _own_tests(kind: Kind, suite: Suite, variant: Variant) -> list[SuiteTest]:
    if kind.per_figure:
        return [SuiteTest(kind, suite, variant, figure=name) for name in suite.document.figures]
    return [SuiteTest(kind, suite, variant)]


def tests_of(suite: Suite, module: str, find: FindSuite) -> Iterator[SuiteTest]:
    """A variant's own tests stand together, so that it is built, checked and timed before the next."""
    for per_variant, group in itertools.groupby(kinds_of(suite.variants[0].id), lambda kind: kind.per_variant):
        kinds = list(group)
        if per_variant:
            for variant, kind in itertools.product(suite.variants_on(module), kinds):
                if not kind.optional or suite.has_test(kind.name, variant, module):
                    yield from _own_tests(kind, suite, variant)
        else:
            for kind in kinds:
                for case in _module(kind).cases(suite, module, find):
                    yield SuiteTest(kind, suite, case.about, case)


def judge_variant(kind: Kind, subject: Subject, figure: str | None = None) -> Verdict:
    subject.is_ours = True
    if kind.needs_hardware and not subject.live:
        why_not = _module(kind).why_not_replayed(subject.context)
        if why_not:
            return Verdict(Outcome.SKIPPED, f"hardware only: {why_not}")
    verdict = subject.attempt(lambda: _judge_and_note(kind, subject, figure), spoils=kind.in_baseline or kind.is_timed)
    subject.judged.add(check_name(kind.name, figure))
    if verdict.reason is Reason.NO_ENGINE and not kind.is_the_build:
        verdict.reason = Reason.BROKEN
    known = subject.source.known
    if subject.live and known and kind.guards_baseline and verdict.reason is not Reason.ENDED:
        known.verdicts[kind.name] = standing(verdict, subject.source.xfail(kind.name))
        verdict = subject.saved(verdict)
    return verdict


def _judge_and_note(kind: Kind, subject: Subject, figure: str | None) -> Verdict:
    verdict: Verdict = _module(kind).judge(subject, figure) if figure else _module(kind).judge(subject)
    if subject.source.known:
        verdict.advice += subject.source.known.notes
        if kind.in_baseline and not subject.suite.document.command:
            verdict.new_model = _beside_the_baseline(subject, subject.source.known)
    return verdict


def _beside_the_baseline(subject: Subject, known: Measurement) -> dict[str, str]:
    has_scores = known.accuracy and known.accuracy.scores
    with contextlib.suppress(JetsonError):  # the tests that need a baseline say what is wrong with it
        if not (has_scores or subject.baseline):
            return {}
        for earlier in subject.earlier():
            if earlier.is_own or scores_beside(earlier, known):
                return side_by_side(earlier, known)
    return {}


def _staged(subject: Subject) -> Verdict | None:
    """Once its last needed test is over, fetch its engine before the cache can lose it. Returns the failure to.

    After each later test, make sure that this ran on the same engine.
    """
    live = subject.live
    if (
        not (live and subject.judged.issuperset(release.NEEDED))
        or Standing.FAILED in live.measurement.verdicts.values()
    ):
        return None
    from ..measure import staging  # it imports numpy, which a replay does without

    step = staging.check_unchanged if subject.is_staged else staging.stage
    subject.is_staged = True
    failure = subject.obstacle_to(lambda: step(live), spoils=False)
    return failure and replace(failure, headline=f"it cannot be exported: {failure.headline}")


def _verdict(test: SuiteTest, subjects: Subjects) -> Verdict:
    if test.case is None:
        return judge_variant(test.kind, subjects.of(test.suite, test.variants[0]), test.figure)
    try:
        return test.case.judge(subjects)
    except JetsonError as error:
        return Verdict(Outcome.FAILED, str(error), error.key or (test.kind.name,), reason=Reason.BROKEN)
    except OSError as error:
        return disk_failure(error)


def judge(test: SuiteTest, subjects: Subjects) -> Verdict:
    verdict = _verdict(test, subjects)
    if subjects.context.options.export and verdict.outcome is Outcome.PASSED:
        for variant in test.variants:
            failure = _staged(subjects.of(test.suite, variant))
            if failure:
                return failure
    return verdict


def _with_its_start(subject: Subject) -> Verdict | None:
    """A baseline holds the figures of a start where its budget needs them, whether or not that test is selected."""
    budget = subject.source.settings.budget
    if not (budget and Stage.STARTUP in stages(budget)):
        return None
    obstacle = subject.obstacle_to(subject.source.startup)
    return obstacle if obstacle and obstacle.failed else subject.save()


def complete(subject: Subject) -> Verdict | None:
    """Run what no test asked for, since a baseline is whole. Returns the failure that prevents one.

    Nobody has asked to accept a regression in those tests, so they are judged against the baseline as on any night.
    """
    kinds = [kind for kind in kinds_of(subject.variant.id) if kind.in_baseline]
    for test in (test for kind in kinds for test in _own_tests(kind, subject.suite, subject.variant)):
        known = subject.source.known
        if not (known and (known.build or known.executions)):
            return None
        if known.error or Standing.FAILED in known.verdicts.values():
            return None
        if test.check in subject.judged:
            continue
        with contextlib.suppress(JetsonError):  # the test says what is wrong with the baseline
            if subject.replaces_a_baseline:
                subject.unasked.add(test.check)
        verdict = judge_variant(test.kind, subject, test.figure)
        if standing(verdict, subject.source.xfail(test.check)) not in (Standing.FAILED, Standing.DRIFTED):
            continue
        headline = f"not accepted, since it fails {test.check}: {verdict.headline}"
        if verdict.reason in _AGAINST_THE_BASELINE or test.figure:
            known.unasked.append(test.check)
            verdict.details = [detail for detail in verdict.details if detail[0] != "to mend"]
            verdict.details.append(("to accept", f"select {test.name()} too"))
        return subject.saved(replace(verdict, headline=headline, figure="not accepted", reason=Reason.BROKEN))
    return _with_its_start(subject)
