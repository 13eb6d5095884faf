"""One HTML file that needs nothing else: no scripts, no fonts, no network."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any, Iterator, Sequence

import jinja2

from ..checks.layer_diff import diff_layers, has_profile
from ..checks.outcome import conclusion, has_failed
from ..checks.verdict import short
from ..records.measurement import VERSIONS, Environment
from ..records.run import Outcome, Result
from ..worker.digests import digest
from . import charts, tables, workloads
from .failures import told
from .fleet import Fleet
from .grid import ENOUGH, grid_of, side_by_side
from .history import Timeline
from .runs import LoadedRun, Pair
from .score_tables import headline_of, score_tables

_MOST_LAYERS = 10
_LEAST_CHANGE = 0.02  # of a layer's own time: two profiles of one engine differ by about that
_LEAST_SHARE = 0.002  # of the whole profile's
_MOST_OPEN = 4  # in a report of more suites, those that have no failure are folded
_SIGNS = {
    Outcome.PASSED: "✓",
    Outcome.FAILED: "✗",
    Outcome.ERROR: "✗",
    Outcome.UNCHECKED: "?",
    Outcome.XFAILED: "~",
    Outcome.SKIPPED: "·",
}
_ROUND_COLUMNS = {
    "median_ms": "median ms",
    "p99_ms": "p99 ms",
    "energy_mj": "mJ",
    "watts": "W",
    "held_ms": "held ms",
    "enqueue_ms": "enqueue ms",
    "qps": "qps",
    "build": "build",
    "gpu_mhz": "GPU MHz",
    "sm_mhz": "probed MHz",
    "bandwidth_gbs": "GB/s",
    "taken_share": "taken by others",
    "temperature_c": "°C",
    "throttled": "throttled",
}


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {item}" for name, item in value.items()) or "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.5g}"
    return "unknown" if value is None else str(value)


def _layers(pair: Pair) -> tables.Table:
    current = pair.measurement
    baseline = pair.timed_against
    if not has_profile(current):
        return []
    if not (baseline and has_profile(baseline)):
        slowest = sorted(current.layers, key=lambda layer: -(layer.ms or 0))[:_MOST_LAYERS]
        return [
            ["slowest layers", "ms", "precision", "on"],
            *([x.name, f"{x.ms or 0:.4f}", x.precision or "", x.device or ""] for x in slowest),
        ]
    changes = sorted(diff_layers(baseline.layers, current.layers), key=lambda change: -abs(change.gain_ms))
    least = _LEAST_SHARE * sum(change.old_ms for change in changes)
    rows = [
        [each.name, f"{each.old_ms:.4f}", f"{each.new_ms:.4f}", f"{each.gain_ms:+.4f}", ", ".join(each.notes())]
        for each in changes
        if each.notes() or abs(each.gain_ms) > max(_LEAST_CHANGE * each.old_ms, least)
    ]
    return [["layers that changed most", "was ms", "now ms", "change", "how"], *rows[:_MOST_LAYERS]] if rows else []


def _rounds(pair: Pair) -> tables.Table:
    rounds = pair.measurement.timing.rounds if pair.measurement.timing else []
    names = [name for name in _ROUND_COLUMNS if any(getattr(one, name) is not None for one in rounds)]
    rows = [[str(number), *(_value(getattr(one, name)) for name in names)] for number, one in enumerate(rounds, 1)]
    return [["round", *(_ROUND_COLUMNS[name] for name in names)], *rows] if rows else []


def _sides(pair: Pair) -> list[str]:
    return ["baseline", "this run", ""] if pair.baseline else ["this run"]


def _environment(pair: Pair) -> tables.Table:
    table = [["fact", *_sides(pair)]]
    for field in dataclasses.fields(Environment):
        values = [_value(getattr(side.environment, field.name)) for side in (pair.baseline, pair.measurement) if side]
        if set(values) == {"unknown"}:
            continue
        row = [VERSIONS.get(field.name, field.name.replace("_", " ")), *values]
        if pair.baseline:
            row.append("changed" if values[0] != values[1] and "unknown" not in values else "")
        table.append(row)
    return table


def _libraries(pair: Pair) -> tables.Table:
    sides = [side.libraries for side in (pair.baseline, pair.measurement) if side]
    names = sorted({name for side in sides for name in side})
    rows = [[name, *(side.get(name, "not loaded") for side in sides)] for name in names]
    if pair.baseline:
        rows = [[*row, "changed" if row[1] != row[2] else ""] for row in rows]
    return [["library", *_sides(pair)], *rows] if rows else []


def _environments(pairs: Sequence[Pair]) -> list[tuple[str, tables.Table]]:
    """One table for each different pair of environments, under its board, and its suites if the board has others."""
    found: dict[str, dict[str, tuple[tables.Table, dict[str, None]]]] = {}
    for pair in pairs:
        table = _environment(pair)
        _, suites = found.setdefault(pair.key.board, {}).setdefault(repr(table), (table, {}))
        suites[pair.key.suite] = None
    return [
        (f"{board}, for {short(', '.join(suites))}" if len(own) > 1 else board, table)
        for board, own in found.items()
        for table, suites in own.values()
    ]


def _trade_off(results: Sequence[Result], pairs: Sequence[Pair]) -> charts.Chart | None:
    medians = {pair.key.variant: pair.measurement.typical("median_ms") or 0 for pair in pairs}
    scored = {r.variant or "": r for r in results if r.check == "accuracy" and medians.get(r.variant or "")}
    headline = headline_of(*scored.values())
    if not headline:
        return None
    factor, measure = headline.on_an_axis
    figures = {
        variant: each.figures[headline.name] for variant, each in scored.items() if headline.name in each.figures
    }
    return charts.trade_off(
        [(variant, medians[variant], value * factor) for variant, value in figures.items()], measure
    )


def _anchor(kind: str, board: str | None, suite: str) -> str:
    return f"{kind}-{digest(board, suite)[:10]}"


def _failures(fleet: Fleet) -> Iterator[dict[str, Any]]:
    """The first of each suite and board is what its cell in the grid leads to."""
    anchors = set()
    for part, title in fleet.titled():
        for result in (result for result in part.run.results if result.is_red):
            anchor = _anchor("failure", part.run.board, result.suite)
            yield {
                "title": title(result.test),
                "anchor": None if anchor in anchors else anchor,
                "told": told(result),
                "pictures": part.pictures.get(result.test),
            }
            anchors.add(anchor)


def _suite(name: str, results: Sequence[Result], loaded: LoadedRun, heading: str) -> dict[str, Any]:
    pairs = [pair for pair in loaded.pairs if pair.key.suite == name]
    courses = {key.variant: m.workload for key, m in loaded.workloads.items() if key.suite == name and m.workload}
    failing = {result.variant for result in results if result.is_red}
    variants = [
        {
            "pair": pair,
            "open": pair.key.variant in failing,
            "charts": charts.distributions(pair),
            "tables": [_layers(pair), _libraries(pair), _rounds(pair)],
        }
        for pair in pairs
        if pair.measurement.timing or has_profile(pair.measurement)
    ]
    return {
        "name": heading,
        "anchor": _anchor("suite", loaded.run.board, name),
        "has_failed": bool(failing),
        "grid": tables.grid(results),
        "side_by_side": side_by_side(results, pairs),
        "scores": score_tables(results),
        "remarks": tables.remarks(results),
        "trade_off": _trade_off(results, pairs),
        "variants": variants,
        "workloads": [
            {"name": group, "table": workloads.members_table(course), "charts": workloads.charts_of(course)}
            for group, course in courses.items()
        ],
    }


@functools.lru_cache(maxsize=None)
def _template() -> jinja2.Template:
    """A session writes its report three times, and compiling takes longer than writing."""
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8"))


def render(fleet: Fleet, histories: Sequence[Timeline]) -> str:
    suites: list[dict[str, Any]] = []
    anchors = set()
    for part, title in fleet.titled():
        for name, results in tables.by_suite(part.run.results).items():
            suite = _suite(name, results, part, title(name))
            if suite["anchor"] in anchors:
                suite.update(name=f"{title(name)}: the tests that last ran earlier", anchor=None)
            anchors.add(suite["anchor"])
            suites.append(suite)
    return _template().render(
        conclusion=conclusion(fleet.whole),
        has_failed=has_failed(fleet.whole),
        grid=grid_of(fleet),
        enough=ENOUGH,
        anchor=_anchor,
        session_lines=fleet.session_lines(),
        failures=list(_failures(fleet)),
        suites=suites,
        is_long=len(suites) > _MOST_OPEN,
        environments=_environments([pair for part in fleet.parts for pair in part.pairs]),
        histories=histories,
        signs=_SIGNS,
        word=tables.word,
        charts=charts,
    )
