"""The closing summary."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Sequence

from ..checks.outcome import checked_an_engine
from ..checks.replacement import changes_taken, warnings
from ..checks.verdict import counted, lines
from ..files import shown
from ..machines.progress import Work
from ..records.accept import Acceptance
from ..records.measurement import Measurement
from ..records.run import Outcome, Result, Run
from ..records.store import RecordKey
from . import tables
from .brief import in_brief
from .score_tables import score_tables
from .tables import aligned

_MOST_REMARKS = 12


def _suite(name: str, results: Sequence[Result]) -> list[str]:
    text = [name]
    if any(result.outcome is not Outcome.SKIPPED for result in results):
        text += aligned(tables.matrix(results))
        text += aligned([[result.name, tables.cell(result)] for result in tables.grid(results)[2]])
        for table, legend in score_tables(results):
            text += ["", *aligned(table), *(f"  {line}" for line in legend)]
    remarks = tables.remarks(results)
    text += [f"  {line}" for line in remarks[:_MOST_REMARKS]]
    if len(remarks) > _MOST_REMARKS:
        text.append(f"  and {len(remarks) - _MOST_REMARKS} more; a report (--jetson-report) lists them all")
    return [*text, ""]


def _in_full(run: Run) -> list[str]:
    text = []
    for name, results in tables.by_suite(run.results).items():
        for board, own in tables.by_board(results).items():
            text += _suite(f"{name} on {board}" if board else name, own)
    return text


def summary(run: Run, in_full: bool) -> list[str]:
    """One suite on one board is always shown in full."""
    is_small = len(tables.by_suite(run.results)) <= 1 and len(tables.by_board(run.results)) <= 1
    text = _in_full(run) if in_full or is_small else in_brief(run.results)
    counts = tables.counts(run.results)
    if any(result.outcome is Outcome.UNCHECKED for result in run.results):
        counts += " (--jetson-strict fails what is unchecked)"
    text += [counts, *(f"note: {note}" for note in run.notes)]
    if not any(map(checked_an_engine, run.results)):
        text.append("warning: no engine was checked in this session")
    return text


def work_line(work: Counter[Work]) -> str:
    done = [counted(work[name], name) for name in Work if work[name]]
    return f"work: {', '.join(done) or 'nothing was converted, calibrated or built, and no reference computed'}"


def replacement(key: RecordKey, old: Measurement | None, new: Measurement, results: Sequence[Result]) -> list[str]:
    """What is told before a measurement becomes a baseline. `results` are those of its run."""
    title = f"{key.suite} {key.variant}"
    details = changes_taken(old, new)
    failed = [result for result in results if result.is_red and (key.suite, key.variant) in result.records]
    details += [("failed", f"{result.name}: {result.headline}") for result in failed]
    heading = f"{'replacing the' if old else 'new'} baseline of {title} on {key.board}"
    return [*(f"{label}: {title}: {text}" for label, text in warnings(old, new)), heading, *lines(details)]


def acceptance(outcome: Acceptance, baselines: Path) -> list[str]:
    calls = f" and {counted(outcome.calls, 'recorded call')}" if outcome.calls else ""
    written = f"accepted: {counted(len(outcome.written), 'baseline')}{calls} written to {shown(baselines)}"
    return [written, *(f"refused: {key.suite} {key.variant}: {reason}" for key, reason in outcome.refused)]
