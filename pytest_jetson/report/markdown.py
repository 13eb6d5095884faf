"""Markdown, for a CI job's summary."""

from __future__ import annotations

import functools
import re
from typing import Sequence

from ..checks.outcome import conclusion
from ..checks.verdict import change
from ..records.run import Outcome, Result
from . import tables
from .failures import told
from .fleet import Fleet
from .grid import ENOUGH, Cell, Grid, grid_of, side_by_side
from .history import Night, Timeline, Track
from .runs import Pair
from .score_tables import score_tables

_MOST_FAILURES = 50  # GitHub cuts a summary off at 1 MB


def _text(words: str) -> str:
    """Names come from models and logs, and must not become markup, links or mentions."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!]|(?<=:)/|(?<=www)\.", r"\\\g<0>", " ".join(words.split()).replace("&", "&amp;"))
    return escaped.replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def _table(table: tables.Table) -> list[str]:
    rows = ["| " + " | ".join(map(_text, row)) + " |" for row in table]
    return [rows[0], "|---" * len(table[0]) + "|", *rows[1:], ""] if table else []


def _block(words: str) -> list[str]:
    fence = "`" * max(3, max(map(len, re.findall("`+", words)), default=0) + 1)
    return [f"{fence}text", words, fence, ""]


def _suite(name: str, results: Sequence[Result], pairs: Sequence[Pair]) -> list[str]:
    others = [[result.name, tables.cell(result)] for result in tables.grid(results)[2]]
    text = [f"## {_text(name)}", "", *_table(tables.matrix(results))]
    if others:
        text += _table([["test", "outcome"], *others])
    text += _table(side_by_side(results, pairs))
    for table, legend in score_tables(results):
        text += [*_table(table), *(f"- {_text(line)}" for line in legend), ""]
    held: dict[str, list[str]] = {}
    for result in results:
        if result.limits and result.outcome is Outcome.PASSED:
            held.setdefault(", ".join(result.limits), []).append(result.name)
    text += ["- " + _text(f"limits: {limits} [{tables.whom(names)}]") for limits, names in held.items()]
    return [*text, *(f"- {_text(line)}" for line in tables.remarks(results)), ""]


def _against(baseline: float | None, night: Night, value: float | None) -> str:
    if value is None:
        return ""
    if not night.is_comparable:
        return "not comparable"
    return change(value / baseline) if baseline else ""


def _columns(track: Track, history: Timeline) -> list[list[str]]:
    """Each with its heading first."""
    factor, title = track.gauge.axis
    columns = [[title, *("" if value is None else f"{value * factor:.4g}" for value in track.values)]]
    if track.baseline or not all(night.is_comparable for night in history.nights):
        against = map(functools.partial(_against, track.baseline), history.nights, track.values)
        columns.append(["vs baseline", *against])
    return columns


def _history(history: Timeline) -> list[str]:
    columns = [["run", *history.labels], *(column for track in history.tracks for column in _columns(track, history))]
    columns.append(["changed", *(", ".join(history.changes_on(night)) for night in range(len(history.nights)))])
    return [f"### History of {_text(str(history.key))}", "", *_table(list(map(list, zip(*columns))))]


def _cell(cell: Cell | None) -> str:
    if not cell:
        return "not run"
    status = f"❌ **{_text(cell.status)}**" if cell.outcome is Outcome.FAILED else _text(cell.status)
    more = [*cell.failures, ", ".join(cell.figures), cell.variant, ENOUGH if cell.is_enough else None, cell.caveat]
    return "<br>".join([status, *map(_text, filter(None, more))])


def _grid(grid: Grid) -> list[str]:
    heads = ["<br>⚠️ ".join(map(_text, filter(None, head))) for head in grid.caveats.items()]
    rows = [["model", *heads], ["---"] * (1 + len(grid.boards))]
    rows += [[_text(suite), *map(_cell, cells)] for suite, cells in grid.rows.items()]
    return [*(f"| {' | '.join(row)} |" for row in rows), ""]


def render(fleet: Fleet, histories: Sequence[Timeline]) -> str:
    grid = grid_of(fleet)
    text = [f"# {_text(conclusion(fleet.whole))}", "", *(_grid(grid) if grid else [])]
    text += [*(f"- {_text(line)}" for line in fleet.session_lines()), ""]
    failures = [(title(each.test), each) for part, title in fleet.titled() for each in part.run.results if each.is_red]
    for name, result in failures[:_MOST_FAILURES]:
        failure = told(result)
        text += [f"**{_text(name)}**", "", *_block(failure.message)]
        if failure.command:
            text += [_text(failure.invitation), "", *_block(failure.command)]
        text += [f"{_text(failure.legend)}\n"] if failure.legend else []
    remarks = [f"- {_text(f'{history.key}, {each.text}')}" for history in histories for each in history.remarks]
    if remarks:
        text += ["## Steps and drift", "", *remarks, ""]
    for part, title in fleet.titled():
        for name, results in tables.by_suite(part.run.results).items():
            text += _suite(title(name), results, [pair for pair in part.pairs if pair.key.suite == name])
    for history in histories:
        text += _history(history)
    return "\n".join(text)
