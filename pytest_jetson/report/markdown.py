"""Markdown, for a CI job's summary."""

from __future__ import annotations

import re
from typing import Sequence

from ..checks.outcome import conclusion
from ..records.run import Outcome, Result
from . import tables
from .fleet import Fleet
from .grid import ENOUGH, Cell, Grid, grid_of
from .history import History, Night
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


def _suite(name: str, results: Sequence[Result]) -> list[str]:
    others = [[result.name, tables.cell(result)] for result in tables.grid(results)[2]]
    text = [f"## {_text(name)}", "", *_table(tables.matrix(results))]
    if others:
        text += _table([["test", "outcome"], *others])
    for table, legend in score_tables(results):
        text += [*_table(table), *(f"- {_text(line)}" for line in legend), ""]
    return [*text, *(f"- {_text(line)}" for line in tables.remarks(results)), ""]


def _against_baseline(night: Night, baseline_ms: float | None) -> str:
    if not night.median_ms:
        return ""
    if not night.is_comparable:
        return "not comparable"
    return f"{night.median_ms / baseline_ms - 1:+.1%}" if baseline_ms else ""


def _history(history: History) -> list[str]:
    rows = [["run", "median ms", "vs baseline", "changed", history.score_title, "a step began"]]
    for night in history.nights:
        median = f"{night.median_ms:.4g}" if night.median_ms else ""
        changed = night.cause if night.steps else ", ".join(night.changes)
        against = _against_baseline(night, history.baseline_ms)
        rows.append([night.label, median, against, changed, history.score_text(night.score), ", ".join(night.steps)])
    return [f"### History of {_text(str(history.key))}", "", *_table(rows)]


def _cell(cell: Cell | None) -> str:
    if not cell:
        return "not run"
    status = f"❌ **{_text(cell.status)}**" if cell.outcome is Outcome.FAILED else _text(cell.status)
    more = [", ".join(cell.figures), cell.variant, ENOUGH if cell.is_enough else None]
    return "<br>".join([status, *map(_text, filter(None, more))])


def _grid(grid: Grid) -> list[str]:
    rows = [["model", *map(_text, grid.boards)], ["---"] * (1 + len(grid.boards))]
    rows += [[_text(suite), *map(_cell, cells)] for suite, cells in grid.rows.items()]
    return [*(f"| {' | '.join(row)} |" for row in rows), ""]


def render(fleet: Fleet, histories: Sequence[History]) -> str:
    grid = grid_of(fleet)
    text = [f"# {_text(conclusion(fleet.whole))}", "", *(_grid(grid) if grid else [])]
    text += [*(f"- {_text(line)}" for line in fleet.session_lines()), ""]
    failures = [(part, result) for part in fleet.parts for result in part.run.results if result.is_red]
    for part, result in failures[:_MOST_FAILURES]:
        text += [f"**{_text(fleet.title(part, result.test))}**", "", *_block(result.message)]
    steps = [f"- {_text(f'{history.key}, {step}')}" for history in histories for step in history.steps]
    if steps:
        text += ["## Steps", "", *steps, ""]
    for part in fleet.parts:
        for name, results in tables.by_suite(part.run.results).items():
            text += _suite(fleet.title(part, name), results)
    for history in histories:
        text += _history(history)
    return "\n".join(text)
