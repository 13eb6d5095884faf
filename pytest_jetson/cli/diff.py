from __future__ import annotations

import argparse
from pathlib import Path
from typing import Sequence

from ..checks.diff import judge_diff
from ..checks.verdict import Details, Verdict, lines
from ..errors import JetsonError
from ..files import open_text, shown
from ..records import importing
from ..records.measurement import Measurement
from ..records.record_files import read_measurement
from ..records.run import Reason, Run
from ..records.store import Store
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


def _judged(path: Path) -> Run:
    """What pytest made of a run, or of one measurement in it. Nothing for anything else."""
    if path.is_dir():
        return Store(path).read_run()
    folders = path.absolute().parents
    if path.suffix != ".json" or len(folders) < 4 or not Store(folders[3]).has_run:
        return Run()
    results = Store(folders[3]).read_run().results
    return Run(results=[result for result in results if (folders[0].name, path.stem) in result.records])


def _print_failures(old: Run, new: Run, has_own_tolerance: bool) -> bool:
    """Returns whether there are any. With a tolerance of its own, `diff` judges slowdowns anew."""
    before = {(result.suite, result.name) for result in old.results if result.is_red}
    red = [result for result in new.results if result.is_red]
    if has_own_tolerance:
        red = [result for result in red if result.reason is not Reason.SLOWER]
    for result in red:
        since = "still fails" if (result.suite, result.name) in before else "fails"
        print(f"{result.suite} {result.name}: {since} under pytest: {result.headline}")
    for problem in new.problems:
        print(f"the new run failed: {problem}")
    return bool(red or new.problems)


def _print_diffs(arguments: argparse.Namespace, olds: list[Entry], news: list[Entry], given: float | None) -> bool:
    """Returns whether one is worse. Raises if that cannot be told."""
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
        diff = judge_diff(old.measurement, new.measurement, given)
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
        return True
    are_logs = not (olds[0].is_stored or news[0].is_stored)
    if are_logs and len(paired) < len(olds) and len(partners) < len(news):
        raise JetsonError("both logs hold runs that found no partner, so not all was compared; give them like names")
    return False


def run(arguments: argparse.Namespace) -> int:
    given = None if arguments.tolerance is None else Percent(1000).parse(arguments.tolerance, ("--tolerance",))
    olds = _read(arguments.old)
    news = _read(arguments.new)
    has_failed = _print_failures(_judged(arguments.old), _judged(arguments.new), has_own_tolerance=given is not None)
    try:
        is_worse = _print_diffs(arguments, olds, news, given)
    except JetsonError as error:
        if not has_failed:
            raise
        print(error)
        return 1
    return 1 if is_worse or has_failed else 0
