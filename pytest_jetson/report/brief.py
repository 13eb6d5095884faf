"""The closing summary of many suites: failures, then changes, then a line for each suite that has neither."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from ..checks.verdict import counted, short
from ..records.run import Outcome, Result
from . import tables
from .score_tables import new_model_table
from .tables import aligned

_MOST_LINES = 6  # of a suite's failures, and of its changes
_MOST_CAUSES = 4
_WIDTH = 110
_ORDER = ("FAILED", "ERROR", "FAILED (unchecked)", "ok", "xfail", "unchecked", "skipped")


def _tally(results: Sequence[Result]) -> str:
    counts = Counter(map(tables.word, results))
    boards = {result.board for result in results if result.board}
    notes = {line for result in results for line in result.advice if line not in result.changes}
    words = [f"{counts[word]} {word}" for word in _ORDER if counts[word]]
    tally = ", ".join([*words, counted(len(notes), "note")] if notes else words)
    return f"{tally}; on {len(boards)} boards" if len(boards) > 1 else tally


def _at_most(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"  and {len(lines) - most + 1} more"]


def _failures(results: Sequence[Result]) -> list[str]:
    rows = [
        [result.name, tables.word(result), short(result.headline, _WIDTH)]
        for result in results
        if result.is_red and not result.is_unchecked
    ]
    return _at_most(aligned(rows), _MOST_LINES)


def _changes(results: Sequence[Result]) -> list[str]:
    first_test: dict[tuple[str | None, str | None, str], str] = {}  # several tests of a variant may tell the same
    for result in results:
        for line in result.changes:
            first_test.setdefault((result.board, result.variant, line), result.name)
    text = _at_most([f"  {test}   changed: {key[2]}" for key, test in first_test.items()], _MOST_LINES)
    for own in tables.by_board(results).values():
        table, legend = new_model_table(own)
        text += [*aligned(table), *(f"  {line}" for line in legend)]
    return text


def _causes(results: Sequence[Result]) -> list[str]:
    """Why tests were not judged, the commonest first. A suite that was skipped whole says why too."""
    skipped = [own[-1] for own in tables.by_suite(results).values() if all(r.outcome is Outcome.SKIPPED for r in own)]
    causes = Counter(result.headline for result in results if result.is_unchecked)
    text = [f"  {cause} [{counted(count, 'test')}]" for cause, count in causes.most_common()]
    reasons = [f"  skipped: {result.message.splitlines()[0]} [{result.suite}]" for result in skipped if result.message]
    return _at_most(text, _MOST_CAUSES) + _at_most(reasons, _MOST_CAUSES)


def in_brief(results: Sequence[Result]) -> list[str]:
    suites = tables.by_suite(results)
    width = max(map(len, suites))
    failed: list[str] = []
    changed: list[str] = []
    quiet: list[str] = []
    for name, own in suites.items():
        changes = _changes(own)
        if any(result.is_red for result in own):
            place = failed
        elif changes:
            place = changed
        else:
            place = quiet
        place += [f"{name:<{width}}   {_tally(own)}", *_failures(own), *changes]
    return [*failed, *changed, *quiet, "", *map(str.lstrip, _causes(results)), "-v shows every variant, score and note"]
