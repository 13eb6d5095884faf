"""The files that trtexec writes with --exportTimes, --exportProfile and --exportLayerInfo."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator

from .layers import from_inspector
from .measurement import Layer
from .trtexec import TrtexecRun

_ROW = re.compile(r'"name"\s*:\s*"(.*)"\s*,\s*"timeMs".*?"averageMs"\s*:\s*([\d.e+-]+)\s*,')
_OLD_KEYS = {"inMs": "h2dMs", "outMs": "d2hMs"}


def looks_exported(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*\{\s*"|\{\s*")', head))


def _time(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e12 else None


def _run(document: Any) -> TrtexecRun:
    run = TrtexecRun(inspected=from_inspector(document))
    for entry in document if isinstance(document, list) else ():
        if not isinstance(entry, dict):
            continue
        if "name" in entry and _time(entry.get("averageMs")) is not None:
            run.profile.append(Layer(str(entry["name"]), _time(entry["averageMs"])))
        elif _time(entry.get("computeMs")):
            times = {str(_OLD_KEYS.get(key, key)): _time(value) for key, value in entry.items()}
            run.trace.append({key: value for key, value in times.items() if value is not None})
    return run


def _salvage(text: str) -> list[Any]:
    """trtexec writes a record on each line, and does not escape the quotes in names."""
    entries = []
    for line in text.splitlines():
        row = _ROW.search(line)
        try:
            entries.append({"name": row[1], "averageMs": float(row[2])} if row else json.loads(line.strip(" ,[]")))
        except (ValueError, RecursionError):
            continue
    return entries


def read_export(text: str) -> Iterator[TrtexecRun]:
    """A run for each document: people append several exports to one file."""
    decoder = json.JSONDecoder(strict=False)
    position = 0
    while start := re.compile(r"[\[{]").search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
            run = _run(document)
        except (ValueError, RecursionError):
            end = re.compile(r"(?m)^\]").search(text, start.start())
            position = end.end() if end else len(text)
            run = _run(_salvage(text[start.start() : position]))
            run.notes += [] if end else ["the export is cut off"]
        if not run.is_empty:
            yield run
