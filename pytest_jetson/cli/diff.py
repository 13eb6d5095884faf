from __future__ import annotations

import argparse
from pathlib import Path

from ..checks.diff import judge_diff
from ..checks.latency import DEFAULT_TOLERANCE
from ..checks.verdict import lines
from ..errors import JetsonError
from ..files import open_text, shown
from ..records import importing
from ..records.measurement import Measurement
from ..records.record_files import read_measurement
from ..suite.values import Percent
from . import common


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD", type=Path, help="a run, the baselines, one measurement, or a trtexec log or export"
    )
    parser.add_argument("new", metavar="NEW", type=Path, help="likewise")
    parser.add_argument("--tolerance", metavar="5%", help="default: the one that NEW was judged with, or 5%%")


def _read(path: Path) -> list[Measurement]:
    if path.is_dir():
        return [measurement for _, measurement in common.open_run(path).measurements() if not measurement.members]
    with open_text(path, errors="replace") as file:
        if '"format":' in file.read(64):
            return [read_measurement(path)]
    groups = importing.by_variant([item.run for item in importing.read_file(path)], None)
    return [importing.measurement_of(runs, "", variant or "", "", None) for variant, runs in groups.items()]


def _partner(new: Measurement, olds: list[Measurement]) -> Measurement | None:
    """Of the same variant, and where there is a choice, of the same module and mode."""
    now = new.environment
    return max(
        olds,
        key=lambda old: (old.environment.module == now.module, old.environment.power_mode == now.power_mode),
        default=None,
    )


def run(arguments: argparse.Namespace) -> int:
    given = None if arguments.tolerance is None else Percent(1000).parse(arguments.tolerance, ("--tolerance",))
    olds = _read(arguments.old)
    news = _read(arguments.new)
    by_suite = all(measurement.suite for measurement in olds + news)  # a log knows no suite
    alike: dict[tuple[str, str], list[Measurement]] = {}
    for old in olds:
        alike.setdefault((old.suite * by_suite, old.variant), []).append(old)
    pairs = [(_partner(new, alike.get((new.suite * by_suite, new.variant), [])), new) for new in news]
    pairs = [(olds[0], news[0])] if len(olds) == len(news) == 1 else pairs
    if not any(old for old, _ in pairs):
        sides = [
            ", ".join(sorted({f"{m.suite} {m.variant or 'an unknown variant'}".strip() for m in side})[:8])
            for side in (olds, news)
        ]
        raise JetsonError(
            f"nothing to compare: {shown(arguments.old)} holds {sides[0]}, and {shown(arguments.new)} holds {sides[1]}"
        )
    diffs = []
    for partner, new in pairs:
        names = dict.fromkeys(m.variant for m in (partner, new) if m and m.variant)
        title = f"{new.suite} {' -> '.join(names)}".strip() or arguments.new.name
        if partner is None:
            print(f"{title}: only in {shown(arguments.new)}")
            continue
        judged_with = new.timing.tolerance if new.timing else None
        diff = judge_diff(partner, new, next(t for t in (given, judged_with, DEFAULT_TOLERANCE) if t is not None))
        diffs.append(diff)
        print(f"{title}: {diff.verdict.headline}", *lines(diff.verdict.details), sep="\n")
    paired = {id(partner) for partner, _ in pairs}
    modules = {new.environment.module for new in news}
    for old in (old for old in olds if id(old) not in paired and old.environment.module in modules):
        print(
            (
                f"{old.suite} {old.variant} ({old.environment.power_mode or 'mode unknown'}): "
                f"only in {shown(arguments.old)}"
            ).strip()
        )
    if all(diff.is_empty for diff in diffs):
        raise JetsonError("nothing was compared, since the two hold no timing in common")
    return 1 if any(diff.is_worse for diff in diffs) else 0
