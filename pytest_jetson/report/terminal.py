"""The closing summary."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Sequence

from ..checks.verdict import counted
from ..files import shown
from ..machines.progress import Work
from ..records.accept import Acceptance
from ..records.measurement import Result
from . import tables

_MOST_REMARKS = 12


def aligned(table: tables.Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table)]
    return ["  " + "   ".join(text.ljust(width) for text, width in zip(row, widths)).rstrip() for row in table]


def summary(results: Sequence[Result], strict: bool) -> list[str]:
    text = []
    for suite, own in tables.by_suite(results).items():
        text.append(suite)
        if any(result.outcome != "skipped" for result in own):
            text += aligned(tables.matrix(own))
            text += aligned([[result.test.partition("::")[2], tables.cell(result)] for result in tables.grid(own)[2]])
            table, legend = tables.classes(own)
            text += ["", *aligned(table), *(f"  {line}" for line in legend)] if table else []
        remarks = tables.remarks(own)
        text += [f"  {line}" for line in remarks[:_MOST_REMARKS]]
        text += [f"  and {len(remarks) - _MOST_REMARKS} more; pytest -rs lists every skip"] * (
            len(remarks) > _MOST_REMARKS
        )
        text.append("")
    unchecked = not strict and any(result.outcome == "unchecked" for result in results)
    text.append(tables.counts(results) + " (--jetson-strict fails what is unchecked)" * unchecked)
    return text + ["warning: no engine was checked in this session"] * (not tables.checked(results))


def work_line(work: Counter[Work]) -> str:
    done = [counted(work[name], name) for name in Work if work[name]]
    return f"work: {', '.join(done) or 'nothing was converted, calibrated or built, and no reference computed'}"


def acceptance(outcome: Acceptance, baselines: Path) -> list[str]:
    calls = f" and {counted(outcome.calls, 'recorded call')}" if outcome.calls else ""
    written = f"accepted: {counted(len(outcome.written), 'baseline')}{calls} written to {shown(baselines)}"
    return [written, *(f"refused: {place.suite} {place.variant}: {reason}" for place, reason in outcome.refused)]
