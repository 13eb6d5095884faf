"""From a verdict to an outcome, and from a session to its headline."""

import pytest

from pytest_jetson.checks.outcome import Ending, conclusion, decide, has_failed, session_problems, standing
from pytest_jetson.checks.verdict import (
    Verdict,
    change,
    counted,
    lines,
    ms,
    percent,
    percent_below,
    rounded_up,
    short,
    worst_of,
)
from pytest_jetson.records.run import Origin, Outcome, Reason, Result, Run

PASSED, FAILED, UNCHECKED, SKIPPED, XFAILED, ERROR = Outcome


def result(outcome, source=Origin.MEASURED, **more):
    return Result("a::b", "net", "build", "gpu", outcome, source, **more)


@pytest.mark.parametrize(
    ("verdict", "reason", "plain", "strict", "expected_to_fail", "kept"),
    [
        (PASSED, None, PASSED, PASSED, FAILED, "passed"),
        (PASSED, Reason.NEW_BASELINE, PASSED, PASSED, PASSED, "passed"),
        (FAILED, None, FAILED, FAILED, XFAILED, "failed"),
        (FAILED, Reason.DRIFT, FAILED, FAILED, XFAILED, "drifted"),
        (FAILED, Reason.NO_ENGINE, FAILED, FAILED, XFAILED, "failed"),
        (FAILED, Reason.BROKEN, FAILED, FAILED, FAILED, "failed"),
        (FAILED, Reason.DISK, FAILED, FAILED, FAILED, "failed"),
        (FAILED, Reason.NOT_COMPARABLE, FAILED, FAILED, FAILED, "failed"),
        (UNCHECKED, None, UNCHECKED, FAILED, UNCHECKED, "unchecked"),
        (SKIPPED, None, SKIPPED, SKIPPED, SKIPPED, "skipped"),
    ],
)
def test_every_way_to_an_outcome(verdict, reason, plain, strict, expected_to_fail, kept):
    verdict = Verdict(verdict, reason=reason)
    assert decide(verdict, None, False).outcome is plain
    assert decide(verdict, None, True).outcome is strict
    assert decide(verdict, "known", False).outcome is expected_to_fail
    assert standing(verdict, None) == kept
    assert standing(verdict, "known") == ("xfailed" if expected_to_fail is XFAILED else kept)


def test_headlines_say_what_was_decided():
    assert decide(Verdict(UNCHECKED, "no baseline"), "known", True).headline == "unchecked: no baseline"
    assert decide(Verdict(FAILED, "slow"), "known", True).headline == "slow"
    assert decide(Verdict(FAILED, "slow"), None, True).headline == "slow"
    assert "expected to fail: known" in decide(Verdict(PASSED, "fine"), "known", False).headline


@pytest.mark.parametrize(
    ("ending", "problem"),
    [
        (Ending(interrupted=True), "the session was interrupted"),
        (Ending(interrupted=True, uncollected=["a", "b"]), "pytest cannot collect a, b"),
        (Ending(uncollected=list("abcde")), "pytest cannot collect a, b, c, d, e"),
        (Ending(other_failures=list("abcdef")), "6 other tests failed: a, b, c, d, e and 1 more"),
        (Ending(refused=["net gpu"]), "the update was refused for net gpu"),
        (Ending(strict=True, lost_suites=["a.toml"]), "a.toml has baselines, but is no longer a suite"),
        (Ending(errors=["disk\nfull"]), "disk\nfull"),
        (Ending(pytest_failed=True), "pytest itself failed; see its output"),
    ],
)
def test_what_fails_a_session_whose_tests_passed(ending, problem):
    results = [result(PASSED)]
    run = Run(results=results, problems=session_problems(results, ending))
    assert run.problems == [problem] and has_failed(run)
    assert conclusion(run) == f"FAILED: {problem.splitlines()[0]}"


@pytest.mark.parametrize(
    "only",
    [
        result(SKIPPED),
        result(PASSED, source=None),
        result(XFAILED, reason=Reason.NO_ENGINE),
        result(UNCHECKED),
        result(XFAILED, verdict=UNCHECKED),
    ],
)
def test_strict_needs_an_engine_to_have_been_checked(only):
    assert session_problems([only], Ending(strict=True, has_suites=False)) == [
        "no engine was checked, which --jetson-strict does not allow"
    ]
    assert session_problems([only], Ending()) == []
    assert session_problems([only, result(XFAILED)], Ending(strict=True)) == []
    assert conclusion(Run(results=[only])) == "NOTHING CHECKED: no engine was judged"


def test_a_session_without_results():
    assert session_problems([], Ending(strict=True, has_suites=False)) == [
        "no suite was found, so no engine was checked"
    ]
    assert session_problems([], Ending(strict=True))[0].startswith("no engine was checked")
    assert session_problems([], Ending(has_suites=False, lost_suites=["a.toml"])) == []


def test_a_red_test_needs_no_further_reason():
    results = [result(ERROR), result(FAILED, verdict=UNCHECKED), result(PASSED)]
    assert session_problems(results, Ending(strict=True, pytest_failed=True)) == []
    assert conclusion(Run(results=results)) == "FAILED: 2 of 3 tests, 1 unchecked" and has_failed(Run(results=results))


def test_passed_is_said_only_of_a_whole_session():
    assert conclusion(Run(results=[result(PASSED), result(SKIPPED), result(XFAILED)])) == "PASSED: 1 of 3 tests"
    partly = Run(results=[result(PASSED), result(UNCHECKED)])
    assert conclusion(partly) == "PASSED IN PART: 1 of 2 tests, 1 unchecked" and not has_failed(partly)


def test_the_worst_verdict_leads_and_lists_its_like():
    failures = [Verdict(FAILED, name, details=[("own", name)]) for name in "abcdef"]
    worst = worst_of([Verdict(PASSED), Verdict(UNCHECKED, "u"), *failures])
    assert (worst.headline, worst.details) == ("a", [("own", "a"), *(("also", name) for name in "bcde")])
    assert worst_of([Verdict(PASSED), Verdict(UNCHECKED, "u")]).headline == "u"
    assert worst_of([]).outcome is PASSED


def test_how_numbers_and_details_read():
    assert lines([("a", "1"), ("a", "2"), ("b", "3")]) == ["  a         1", "            2", "  b         3"]
    assert [ms(value) for value in (0.5, 100, 1000, 1234.5)] == ["0.500 ms", "100 ms", "1000 ms", "1234 ms"]
    assert (percent(0.07), percent(0.012345678), change(1.25)) == ("7%", "1.23457%", "+25.0%")
    assert [rounded_up(value) for value in (0, 0.123, 0.12, 0.999, 1)] == ["0", "0.13", "0.13", "1", "1.1"]
    assert [percent_below(share) for share in (0.9999, 0.29, 1)] == ['"99.9%"', '"29%"', '"100%"']
    assert (counted(1, "round"), counted(2, "round")) == ("1 round", "2 rounds")
    assert [short(name, 10) for name in ("a\nb", "0123456789", "0123456789a")] == ["a b", "0123456789", "012...789a"]
    assert short("x" * 70) == "x" * 70 and len(short("x" * 71)) == 70 != len("x" * 71)
