"""Markdown, for a CI job's summary."""

from __future__ import annotations

import re
from typing import Sequence

from . import tables
from .history import histories
from .runs import LoadedRun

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


def render(sheets: Sequence[LoadedRun]) -> str:
    run = sheets[-1].run
    text = [f"# {tables.verdict(run.results)}", "", *(f"- {_text(line)}" for line in run.header)]
    text += [f"- {tables.counts(run.results)}", ""]
    for result in [r for r in run.results if r.outcome in ("failed", "error")][:_MOST_FAILURES]:
        text += [f"**{_text(result.test)}**", "", *_block(result.message)]
    for suite, own in tables.by_suite(run.results).items():
        others = [[r.test.partition("::")[2], tables.cell(r)] for r in tables.grid(own)[2]]
        classes, legend = tables.classes(own)
        text += [
            f"## {_text(suite)}",
            "",
            *_table(tables.matrix(own)),
            *_table(others and [["test", "outcome"], *others]),
        ]
        text += [*_table(classes), *(f"- {_text(line)}" for line in legend + tables.remarks(own)), ""]
    for history in histories(sheets):
        base = history.baseline_ms
        rows = [
            [n.label, f"{n.median_ms:.4g}", f"{n.median_ms / base - 1:+.1%}" if base else "", ", ".join(n.changes)]
            for n in history.nights
        ]
        text += [
            f"### History of {_text(str(history.latest.place))}",
            "",
            *_table([["run", "median ms", "vs baseline", "changed"], *rows]),
        ]
    return "\n".join(text)
