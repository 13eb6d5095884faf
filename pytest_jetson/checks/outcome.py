"""What pytest, JUnit, `run.json` and every report show: of one test, and of a whole session.

Nothing else turns a verdict into an outcome, so they cannot disagree.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from ..records.measurement import Standing
from ..records.run import Outcome, Reason, Result, Run
from .verdict import Verdict, counted

# An expected failure is one of the check itself, not whatever else went wrong on the way to it.
_NOT_THE_CHECKS_OWN = (Reason.BROKEN, Reason.DISK, Reason.NOT_COMPARABLE)


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    headline: str


def decide(verdict: Verdict, xfail: str | None, strict: bool) -> Decision:
    """`xfail` is the suite's reason to expect a failure."""
    if verdict.outcome is Outcome.UNCHECKED:
        return Decision(Outcome.FAILED if strict else Outcome.UNCHECKED, f"unchecked: {verdict.headline}")
    if xfail and verdict.failed and verdict.reason not in _NOT_THE_CHECKS_OWN:
        return Decision(Outcome.XFAILED, verdict.headline)
    if xfail and verdict.outcome is Outcome.PASSED and verdict.reason is not Reason.NEW_BASELINE:
        headline = f"[XPASS(strict)] it passes, though it is expected to fail: {xfail}; remove the xfail"
        return Decision(Outcome.FAILED, headline)
    return Decision(verdict.outcome, verdict.headline)


def standing(verdict: Verdict, xfail: str | None) -> Standing:
    """What a measurement keeps of a test that guards its baseline."""
    if not verdict.failed:
        return Standing(verdict.outcome.value)
    if decide(verdict, xfail, strict=False).outcome is Outcome.XFAILED:
        return Standing.XFAILED
    return Standing.DRIFTED if verdict.reason is Reason.DRIFT else Standing.FAILED


def checked_an_engine(result: Result) -> bool:
    if not result.source or result.is_unchecked or result.reason in (*_NOT_THE_CHECKS_OWN, Reason.NO_ENGINE):
        return False
    return result.outcome in (Outcome.PASSED, Outcome.FAILED, Outcome.XFAILED)


@dataclass(frozen=True)
class Ending:
    """How a session went, apart from the results of its suites' tests."""

    strict: bool = False
    interrupted: bool = False
    pytest_failed: bool = False  # its own exit status is not 0
    uncollected: Sequence[str] = ()  # the files that pytest could not collect
    other_failures: Sequence[str] = ()
    has_suites: bool = True
    lost_suites: Sequence[str] = ()  # files that have baselines, and are no longer suites
    refused: Sequence[str] = ()  # variants that an update did not record
    errors: Sequence[str] = ()


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(names[:5]) + more


def session_problems(results: Sequence[Result], ending: Ending) -> list[str]:
    """Why the session fails, whatever its results are."""
    found = list(ending.errors)
    if ending.uncollected:
        found.append(f"pytest cannot collect {_some(ending.uncollected)}")
    elif ending.interrupted:
        found.append("the session was interrupted")
    if ending.other_failures:
        found.append(f"{counted(len(ending.other_failures), 'other test')} failed: {_some(ending.other_failures)}")
    if ending.refused:
        found.append(f"the update was refused for {_some(ending.refused)}")
    if ending.strict and ending.lost_suites:
        found.append(f"{_some(ending.lost_suites)} has baselines, but is no longer a suite")
    if found or any(result.is_red for result in results):
        return found
    if ending.strict and not results and not ending.has_suites:
        return ["no suite was found, so no engine was checked"]
    if ending.strict and not any(map(checked_an_engine, results)):
        return ["no engine was checked, which --jetson-strict does not allow"]
    return ["pytest itself failed; see its output"] if ending.pytest_failed else []


def has_failed(run: Run) -> bool:
    return bool(run.problems) or any(result.is_red for result in run.results)


def conclusion(run: Run) -> str:
    """The headline of every report."""
    results = run.results
    unchecked = sum(result.is_unchecked for result in results)
    tally = f"of {len(results)} tests" + (f", {unchecked} unchecked" if unchecked else "")
    red = sum(result.is_red for result in results)
    if red:
        return f"FAILED: {red} {tally}"
    if run.problems:
        return f"FAILED: {run.problems[0].splitlines()[0]}"
    if not any(map(checked_an_engine, results)):
        return "NOTHING CHECKED: no engine was judged"
    passed = sum(result.outcome is Outcome.PASSED for result in results)
    return f"{'PASSED IN PART' if unchecked else 'PASSED'}: {passed} {tally}"
