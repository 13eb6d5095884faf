from __future__ import annotations

import argparse
from pathlib import Path
from typing import Sequence

from ..checks.comparison import DEFAULT_TOLERANCE
from ..checks.diff import judge_diff
from ..checks.verdict import Details, Verdict, lines
from ..errors import JetsonError
from ..files import open_text, shown
from ..records import importing
from ..records.measurement import Measurement
from ..records.record_files import read_measurement
from ..suite.values import Percent
from . import common
from .pairing import Entry, partners_of


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD", type=Path, help="a run, the baselines, one measurement, or a trtexec log or export"
    )
    parser.add_argument("new", metavar="NEW", type=Path, help="likewise")
    parser.add_argument("--tolerance", metavar="5%", help="default: the one that NEW was judged with, or 5%%")


def _read(path: Path) -> list[Entry]:
    if path.is_dir():
        stored = [measurement for _, measurement in common.open_run(path).measurements() if not measurement.members]
        return [Entry(measurement, measurement.suite, is_stored=True) for measurement in stored]
    with open_text(path, errors="replace") as file:
        if '"format":' in file.read(64):
            measurement = read_measurement(path)
            return [Entry(measurement, measurement.suite, is_stored=True)]
    groups = importing.by_variant([item.run for item in importing.read_file(path)], None)
    return [
        Entry(importing.measurement_of(runs, "", variant or "", "", None), runs[0].model, False, runs[0].model_path)
        for variant, of_variant in groups.items()
        for runs in importing.alike(of_variant)
    ]


def _title(entries: Sequence[Entry], with_models: bool) -> str:
    names = dict.fromkeys(entry.name for entry in entries if entry.name and (entry.is_stored or with_models))
    variants = dict.fromkeys(entry.measurement.variant for entry in entries if entry.measurement.variant)
    return f"{' -> '.join(names)} {' -> '.join(variants)}".strip()


def _holdings(entries: Sequence[Entry]) -> str:
    found = {f"{entry.name} {entry.measurement.variant or 'an unknown variant'}".strip() for entry in entries}
    return ", ".join(sorted(found)[:8]) or "nothing"


def _troubles(measurement: Measurement, label: str = "error") -> Details:
    """Why it failed, and its notes, which hold the other errors of its logs."""
    details = [(label, measurement.error.splitlines()[0])] if measurement.error else []
    return details + [("note", note) for note in measurement.notes]


def _print_alone(title: str, entry: Entry, path: Path) -> None:
    print(f"{title}: only in {shown(path)}", *lines(_troubles(entry.measurement)), sep="\n")


def _print_pair(title: str, verdict: Verdict, old: Measurement, new: Measurement) -> None:
    details = list(verdict.details)
    for label, text in _troubles(old, "old error") + _troubles(new, "new error"):
        if (label, text) not in details and not verdict.headline.endswith(text):
            details.append((label, text))
    print(f"{title}: {verdict.headline}", *lines(details), sep="\n")


def _tolerance(given: float | None, new: Measurement) -> float:
    if given is not None:
        return given
    if new.timing and new.timing.tolerance is not None:
        return new.timing.tolerance
    return DEFAULT_TOLERANCE


def run(arguments: argparse.Namespace) -> int:
    given = None if arguments.tolerance is None else Percent(1000).parse(arguments.tolerance, ("--tolerance",))
    olds = _read(arguments.old)
    news = _read(arguments.new)
    partners = partners_of(olds, news)
    if not partners:
        for entries, path in ((olds, arguments.old), (news, arguments.new)):
            for entry in entries:
                if _troubles(entry.measurement):
                    _print_alone(_title([entry], with_models=True) or path.name, entry, path)
        sides = f"{shown(arguments.old)} holds {_holdings(olds)}, and {shown(arguments.new)} holds {_holdings(news)}"
        raise JetsonError(f"nothing to compare: {sides}")
    with_models = len({entry.name for entry in olds + news}) > 1
    diffs = []
    for new in news:
        old = partners.get(new)
        title = _title([old, new] if old else [new], with_models) or arguments.new.name
        if old is None:
            _print_alone(title, new, arguments.new)
            continue
        diff = judge_diff(old.measurement, new.measurement, _tolerance(given, new.measurement))
        diffs.append(diff)
        _print_pair(title, diff.verdict, old.measurement, new.measurement)
    paired = set(partners.values())
    modules = {new.measurement.environment.module for new in news}
    for old in olds:
        board = old.measurement.environment
        if old not in paired and (board.module in modules or not old.is_stored):
            mode = f" ({board.power_mode or 'mode unknown'})" if old.is_stored else ""
            _print_alone(f"{_title([old], with_models) or arguments.old.name}{mode}", old, arguments.old)
    if all(diff.is_empty for diff in diffs):
        raise JetsonError("nothing was compared, since the two hold no timing in common")
    if any(diff.is_worse for diff in diffs):
        return 1
    are_logs = not (olds[0].is_stored or news[0].is_stored)
    if are_logs and len(paired) < len(olds) and len(partners) < len(news):
        raise JetsonError("both logs hold runs that found no partner, so not all was compared; give them like names")
    return 0
