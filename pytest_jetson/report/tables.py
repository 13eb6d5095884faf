"""The tables that every kind of report shows, as rows of text."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, List, Sequence

from ..kind_table import COMMAND, PER_VARIANT
from ..records.run import Origin, Outcome, Result, Run

Table = List[List[str]]
WORDS = {
    Outcome.PASSED: "ok",
    Outcome.FAILED: "FAILED",
    Outcome.ERROR: "ERROR",
    Outcome.XFAILED: "xfail",
    Outcome.UNCHECKED: "unchecked",
    Outcome.SKIPPED: "skipped",
}


def by_suite(results: Iterable[Result]) -> dict[str, list[Result]]:
    suites: dict[str, list[Result]] = {}
    for result in results:
        suites.setdefault(result.suite, []).append(result)
    return suites


def by_board(results: Iterable[Result]) -> dict[str | None, list[Result]]:
    """In a run of several boards, the tests that are of none count for the first."""
    found = list(results)
    first = next((result.board for result in found if result.board), None)
    boards: dict[str | None, list[Result]] = {}
    for result in found:
        boards.setdefault(result.board or first, []).append(result)
    return boards


def aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table)]
    return ["  " + "   ".join(text.ljust(width) for text, width in zip(row, widths)).rstrip() for row in table]


def word(result: Result) -> str:
    if result.is_red and result.is_unchecked:
        return "FAILED (unchecked)"
    return WORDS[result.outcome]


def cell(result: Result | None) -> str:
    return f"{word(result)} {result.figure}".strip() if result else ""


def grid(results: Sequence[Result]) -> tuple[list[str], dict[str, dict[str, Result]], list[Result]]:
    """The checks that are columns, each variant's results, and the results that fit no cell."""
    rows: dict[str, dict[str, Result]] = {}
    others = []
    for result in results:
        if result.check in PER_VARIANT and result.variant and result.variant != COMMAND:
            rows.setdefault(result.variant, {})[result.check] = result
        else:
            others.append(result)
    return [check for check in PER_VARIANT if any(check in row for row in rows.values())], rows, others


def matrix(results: Sequence[Result]) -> Table:
    checks, rows, _ = grid(results)
    return (
        [["variant", *checks], *([variant, *(cell(row.get(c)) for c in checks)] for variant, row in rows.items())]
        if rows
        else []
    )


def _counts_as(result: Result) -> Outcome | Origin | None:
    """A test counts under its origin only if it was judged."""
    if result.is_unchecked:
        return Outcome.UNCHECKED
    if result.outcome in (Outcome.SKIPPED, Outcome.ERROR):
        return result.outcome
    return result.source


def counts(results: Sequence[Result]) -> str:
    tally = Counter(map(_counts_as, results))
    names: list[Outcome | Origin] = [*Origin, Outcome.UNCHECKED, Outcome.SKIPPED]
    if tally[Outcome.ERROR]:
        names.append(Outcome.ERROR)
    others = [f"{tally[None]} without an engine"] if tally[None] else []
    return ", ".join([*(f"{tally[name]} {name}" for name in names), *others])


def session_lines(run: Run) -> list[str]:
    """What a report says under its headline."""
    problems = [f"failed: {problem}" for problem in run.problems]
    commit = [f"commit {run.commit}"] if run.commit else []
    return [*problems, *run.header, *commit, counts(run.results), *(f"note: {note}" for note in run.notes)]


def remarks(results: Sequence[Result]) -> list[str]:
    """Why tests were not judged, and advice; each text once, with whom it is about."""
    found: dict[str, list[str]] = {}
    for result in results:
        texts = [f"note: {line}" for line in result.advice]
        first_line = result.headline
        if result.is_unchecked:
            texts.insert(0, first_line)
        elif result.outcome is Outcome.SKIPPED:
            texts.insert(0, f"skipped: {first_line}")
        for text in texts:
            found.setdefault(text, []).append(result.name)
    return [f"{text} [{whom(tests)}]" for text, tests in found.items()]


def whom(tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"{len(tests)} tests"
