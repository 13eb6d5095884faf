"""The grid that a report opens with: a row for each model, and a column for each board and power mode."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Sequence

from ..checks.losses import level
from ..checks.outcome import checked_an_engine
from ..checks.verdict import amount
from ..records.measurement import TIME, Measurement
from ..records.run import Outcome, Result
from . import tables
from .fleet import Fleet
from .runs import LoadedRun, Pair
from .score_tables import ERROR, headline_of

ENOUGH = "lowest mode within budget"
_MOST_LINES = 4
_TIMED_LIMITS = ("budget", "workload")


@dataclass
class Cell:
    outcome: Outcome
    status: str
    variant: str | None = None  # the one that the figures are of
    figures: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # each test, with its variant and its figure
    caveat: str | None = None  # why it may not hold for the board as it is today
    is_within_budget: bool = False
    frugality: tuple[float, float] = (0, 0)  # higher for a mode that draws less, or else is slower
    is_enough: bool = False  # it is the lowest of its module's modes that is within budget


@dataclass
class Grid:
    boards: list[str]
    rows: dict[str, list[Cell | None]]  # by suite, the failing ones first
    caveats: dict[str, str | None]  # by board


def _status(results: Sequence[Result]) -> tuple[Outcome, str]:
    failed = dict.fromkeys(result.check for result in results if result.is_red)
    unchecked = sum(result.is_unchecked for result in results)
    if failed:
        return Outcome.FAILED, f"FAILED {', '.join(failed)}"
    if unchecked:
        return Outcome.UNCHECKED, f"{unchecked} unchecked"
    if not any(map(checked_an_engine, results)):
        return Outcome.SKIPPED, "nothing checked"
    if any(result.outcome is Outcome.XFAILED for result in results):
        return Outcome.XFAILED, "ok, with xfail"
    return Outcome.PASSED, "ok"


def _fastest(results: Sequence[Result], measured: dict[str, Measurement]) -> str | None:
    """Of those that are not expected to fail, if there are any."""
    expected = {result.variant for result in results if result.outcome is Outcome.XFAILED}
    return min(
        measured, key=lambda name: (name in expected, measured[name].typical("median_ms") or math.inf), default=None
    )


def _failures(results: Sequence[Result]) -> list[str]:
    found = [f"{result.name} {result.figure}".strip() for result in results if result.is_red]
    if len(found) > _MOST_LINES:
        found[_MOST_LINES - 1 :] = [f"and {len(found) - _MOST_LINES + 1} more"]
    return found


def _figures(results: Sequence[Result], measurement: Measurement) -> dict[str, str]:
    """The few that stand for a variant, by their headings."""
    found = {}
    for quantity in (TIME, *measurement.quantities[:_MOST_LINES]):
        value = measurement.level(quantity)
        if value is not None:
            name = "" if quantity.unit else f"{quantity.name} "
            found[quantity.name or "median"] = name + amount(quantity, value)
    energy = measurement.typical("energy_mj")
    if energy:
        found["energy"] = f"{float(f'{energy:.3g}'):g} mJ"
    for result in results:
        headline = headline_of(result) if (result.check, result.variant) == ("accuracy", measurement.variant) else None
        if headline is ERROR:
            found["accuracy"] = f"error {result.figures[ERROR.name]:.2g}"
        elif headline:
            found["accuracy"] = f"{headline.traits.title} {level(headline.traits, result.figures[headline.name])}"
    return found


def side_by_side(results: Sequence[Result], pairs: Sequence[Pair]) -> tables.Table:
    """A suite's variants, for choosing among them. Nothing where there is no choice, or nothing was timed."""
    by_variant: dict[str | None, list[Result]] = {}
    for result in results:
        by_variant.setdefault(result.variant, []).append(result)
    rows = {}
    for pair in pairs:
        figures = _figures(by_variant.get(pair.key.variant, []), pair.measurement)
        watts = pair.measurement.typical("watts")
        rows[pair.key.variant] = {**figures, "power": f"{watts:.3g} W"} if watts else figures
    headings = [name for name in ("median", "energy", "accuracy", "power") if any(name in row for row in rows.values())]
    if len(rows) < 2 or "median" not in headings:
        return []
    return [["variant", *headings], *([name, *(row.get(each, "") for each in headings)] for name, row in rows.items())]


def _is_within_budget(results: Sequence[Result], variant: str) -> bool:
    own = [result for result in results if result.variant == variant or result.check == "workload"]
    limits = [result for result in own if result.check in _TIMED_LIMITS and result.outcome is not Outcome.SKIPPED]
    accuracy = [result for result in own if result.check == "accuracy"]
    return bool(limits) and all(result.outcome is Outcome.PASSED for result in (*limits, *accuracy))


def _caveat(parts: Sequence[LoadedRun], of_every_test: bool) -> str | None:
    """The parts come newest first. A replay does not make a board's results any younger."""
    live = [part for part in parts if not part.run.is_replay] or parts
    found = []
    if live[0].age:
        found.append(f"last ran {live[0].age}")
    elif of_every_test and live[-1].age:
        found.append(f"some tests last ran {live[-1].age}")
    problems = [problem for part in parts for problem in part.run.problems]
    if problems:
        was_cut_short = any(re.search("interrupted|not finish|ended before", problem) for problem in problems)
        found.append("interrupted" if was_cut_short else "its session failed")
    return ", ".join(found) or None


def _cell(suite: str, parts: Sequence[LoadedRun]) -> Cell:
    """The newest timing of each variant is shown. The parts are those with results of the suite, the newest first."""
    results = [result for part in parts for result in part.run.results if result.suite == suite]
    cell = Cell(*_status(results), failures=_failures(results), caveat=_caveat(parts, of_every_test=True))
    pairs = [pair for part in reversed(parts) for pair in part.pairs if pair.key.suite == suite]
    pairs.sort(key=lambda pair: (bool(pair.measurement.timing), not pair.is_baseline))
    measured = {pair.key.variant: pair.measurement for pair in pairs}
    variant = None if cell.failures else _fastest(results, measured)
    if variant:
        measurement = measured[variant]
        cell.variant = None if measurement.is_of_a_command else variant
        cell.figures = list(_figures(results, measurement).values())
        cell.is_within_budget = _is_within_budget(results, variant)
        cell.frugality = (-round(measurement.typical("watts") or 0, 1), measurement.typical("median_ms") or 0)
    return cell


def _mark_enough(row: dict[str, Cell]) -> None:
    by_module: dict[str, list[Cell]] = {}
    for board, cell in row.items():
        by_module.setdefault(board.partition("/")[0], []).append(cell)
    for modes in by_module.values():
        fit = [cell for cell in modes if cell.is_within_budget]
        if fit and len(modes) > 1:
            has_watts = all(cell.frugality[0] for cell in fit)
            max(fit, key=lambda cell: cell.frugality if has_watts else cell.frugality[1:]).is_enough = True


def grid_of(fleet: Fleet) -> Grid | None:
    """None where it would be a single cell."""
    boards = fleet.boards
    rows: dict[str, dict[str, Cell]] = {}
    for board, parts in boards.items():
        by_suite: dict[str, list[LoadedRun]] = {}
        for part in parts:
            for suite in tables.by_suite(part.run.results):
                by_suite.setdefault(suite, []).append(part)
        for suite, own in by_suite.items():
            rows.setdefault(suite, {})[board] = _cell(suite, own)
    if not rows or len(rows) == len(boards) == 1:
        return None
    for row in rows.values():
        _mark_enough(row)
    order = sorted(rows, key=lambda suite: (all(c.outcome is not Outcome.FAILED for c in rows[suite].values()), suite))
    cells = {suite: [rows[suite].get(board) for board in boards] for suite in order}
    return Grid(list(boards), cells, {board: _caveat(parts, of_every_test=False) for board, parts in boards.items()})
