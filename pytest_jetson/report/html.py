"""One HTML file that needs nothing else: no scripts, no fonts, no network."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any, Sequence

import jinja2

from ..checks.explain import VERSIONS, has_profile
from ..checks.layer_diff import diff_layers
from ..records.measurement import Environment, Result
from . import charts, tables
from .history import histories
from .runs import Entry, LoadedRun

_MOST_LAYERS = 10
_SIGNS = {"passed": "✓", "failed": "✗", "error": "✗", "unchecked": "?", "xfailed": "~", "skipped": "·"}
_ROUND_COLUMNS = {
    "median_ms": "median ms",
    "p99_ms": "p99 ms",
    "qps": "qps",
    "gpu_mhz": "GPU MHz",
    "temperature_c": "°C",
    "throttled": "throttled",
    "watts": "W",
    "energy_mj": "mJ",
}


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {item}" for name, item in value.items()) or "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)


def _layers(entry: Entry) -> tables.Table:
    current = entry.measurement
    baseline = entry.baseline
    if not has_profile(current):
        return []
    if not (baseline and has_profile(baseline)):
        slowest = sorted(current.layers, key=lambda layer: -(layer.ms or 0))[:_MOST_LAYERS]
        return [
            ["slowest layers", "ms", "precision", "on"],
            *([x.name, f"{x.ms or 0:.4f}", x.precision or "", x.device or ""] for x in slowest),
        ]
    changes = sorted(diff_layers(baseline.layers, current.layers), key=lambda change: -abs(change.gain_ms))[
        :_MOST_LAYERS
    ]
    rows = [[c.name, f"{c.old_ms:.4f}", f"{c.new_ms:.4f}", f"{c.gain_ms:+.4f}", ", ".join(c.notes())] for c in changes]
    return [["layers that changed most", "was ms", "now ms", "change", "how"], *rows]


def _rounds(entry: Entry) -> tables.Table:
    rounds = entry.measurement.timing.rounds if entry.measurement.timing else []
    names = [name for name in _ROUND_COLUMNS if any(getattr(one, name) is not None for one in rounds)]
    rows = [[str(number), *(_value(getattr(one, name)) for name in names)] for number, one in enumerate(rounds, 1)]
    return [["round", *(_ROUND_COLUMNS[name] for name in names)], *rows] if rows else []


def _environments(entries: Sequence[Entry]) -> list[tables.Table]:
    """One table for each different pair of environments."""
    found: list[tables.Table] = []
    for entry in entries:
        now = entry.measurement.environment
        then = entry.baseline.environment if entry.baseline else None
        table = [["fact", *["baseline"] * bool(then), "this run", *[""] * bool(then)]]
        for name in (field.name for field in dataclasses.fields(Environment)):
            values = [_value(getattr(side, name)) for side in (then, now) if side]
            if set(values) != {"unknown"}:
                mark = ["changed" if len(set(values)) > 1 and "unknown" not in values else ""] * bool(then)
                table.append([VERSIONS.get(name, name.replace("_", " ")), *values, *mark])
        found += [table] if table not in found else []
    return found


def _trade_off(results: Sequence[Result], entries: Sequence[Entry]) -> charts.Chart | None:
    medians = {entry.place.variant: entry.measurement.typical("median_ms") or 0 for entry in entries}
    scored = {r.variant or "": r.figures for r in results if r.check == "accuracy" and medians.get(r.variant or "")}
    labelled = any("top1" in figures for figures in scored.values())
    name, factor, measure = ("top1", 100, "top-1 in %") if labelled else ("relative_error", 1, "worst relative error")
    return charts.trade_off([(v, medians[v], f[name] * factor) for v, f in scored.items() if name in f], measure)


def render(sheets: Sequence[LoadedRun]) -> str:
    sheet = sheets[-1]
    results = sheet.run.results
    suites = []
    for name, own in tables.by_suite(results).items():
        entries = [entry for entry in sheet.entries if entry.place.suite == name]
        failing = {result.variant for result in own if result.outcome == "failed"}
        variants = [
            {
                "entry": e,
                "open": e.place.variant in failing,
                "chart": charts.distribution(e),
                "tables": [_layers(e), _rounds(e)],
            }
            for e in entries
            if e.measurement.timing or has_profile(e.measurement)
        ]
        suites.append(
            {
                "name": name,
                "grid": tables.grid(own),
                "classes": tables.classes(own),
                "remarks": tables.remarks(own),
                "trade_off": _trade_off(own, entries),
                "variants": variants,
            }
        )
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")).render(
        sheet=sheet,
        verdict=tables.verdict(results),
        counts=tables.counts(results),
        failures=[result for result in results if result.outcome in ("failed", "error")],
        suites=suites,
        environments=_environments(sheet.entries),
        histories=[(charts.timeline(history), history) for history in histories(sheets)],
        signs=_SIGNS,
        word=tables.word,
        charts=charts,
    )
