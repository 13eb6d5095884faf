"""`pytest-jetson tune`: build settings that pass a suite's limits, with the most compute in the narrow precision."""

from __future__ import annotations

import argparse
import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from ..checks.verdict import lines
from ..errors import JetsonError
from ..files import shown
from ..measure.context import Context
from ..measure.options import Mode, Options
from ..suite.load import load, why_no_suite
from ..suite.schema import NARROWER_THAN_FP32
from ..suite.suite import Suite
from ..tuning.finding import Finding, Stop, tune
from ..tuning.groups import Group, groups_of
from ..tuning.hazards import inherited, moved_off_dla, overruled
from ..tuning.override import override_text, write_override
from . import common
from .conftests import hooks_for
from .tune_on_board import confirm_on_board
from .tune_report import report, summary

_INTERRUPTED = 130
_MOST_MINUTES = 100_000


def _minutes(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= _MOST_MINUTES:
            return float(text)
    raise argparse.ArgumentTypeError(f"found {text!r}; write a number above 0, up to {_MOST_MINUTES}")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, metavar="SUITE")
    parser.add_argument("--precision", required=True, type=str.lower, choices=NARROWER_THAN_FP32)
    parser.add_argument("--target", choices=("gpu", "dla"), help="default: each that the suite has, in turn")
    parser.add_argument("--minutes", type=_minutes, default=10, help="when to settle for the best so far; default 10")
    parser.add_argument("--write", action="store_true", help="add the result to the suite")
    parser.add_argument("--device", "--jetson-device", metavar="NAME", help="confirm it with an engine on this device")
    parser.add_argument("--host", "--jetson-host", metavar="[USER@]HOST[:PORT]", help="likewise, on a board over SSH")
    parser.add_argument("--python", "--jetson-python", metavar="PATH", help="the interpreter that runs engines")


@contextlib.contextmanager
def _context(arguments: argparse.Namespace, suite: Suite) -> Iterator[Context]:
    """Without baselines, which are of the settings that are about to change."""
    hosts = (arguments.host,) if arguments.host else ()
    device = arguments.device or (None if hosts else "cpu")
    root = common.rootdir()
    with tempfile.TemporaryDirectory() as name:
        options = Options(root, Path(name, "baselines"), Path(name, "run"), device, Mode.LIVE, hosts=hosts)
        options = replace(options, python=arguments.python, pictures=False, cache_gb=common.cache_gb())
        with contextlib.closing(Context(options, common.say, hooks_for(suite))) as context:
            yield context


def _holds_on_the_board(group: Group, finding: Finding) -> bool:
    found = confirm_on_board(group, finding.keys)
    print(*lines(found.details), sep="\n", flush=True)
    lead = finding.tuner.lead
    can_take_qdq = lead.source.variant.precision == "int8" and not group.is_for_dla
    if found.passes or finding.choice or not can_take_qdq or lead.source.settings.build.int8_route == "qdq":
        return found.passes
    print(*lines([("next", "the same with the graph that was emulated, in place of TensorRT's calibration")]))
    finding.choice = lead.emulator.present
    finding.is_confirmed = True
    finding.keys = {"int8_route": "qdq"}
    return _holds_on_the_board(group, finding)


def _tune_group(group: Group, arguments: argparse.Namespace, minutes: float) -> int:
    source = group.sources[0]
    finding = tune(group, minutes)
    print(*report(finding), sep="\n", flush=True)
    passes = finding.is_confirmed or finding.passes_as_it_is
    has_board = source.context.device.module != "cpu"
    hazards = [*overruled(group, finding.keys), *(() if has_board else moved_off_dla(group, finding.keys))]
    if hazards:
        print(*lines([("problem", hazard) for hazard in hazards]), sep="\n")
        passes = False
    try:
        if passes and has_board and finding.stop is not Stop.CTRL_C:
            passes = _holds_on_the_board(group, finding)
    except KeyboardInterrupt:
        finding.stop = Stop.CTRL_C
    if finding.choice:
        for hazard in inherited(group):
            print(*lines([("problem", hazard)]), sep="\n")
            passes = False
        override = override_text(group.when, finding.keys, summary(finding, finding.choice))
        print(f"\n{override}", flush=True)
        if arguments.write and passes:
            write_override(source.suite, override)
            print(f"wrote it to {shown(source.suite.path)}; these variants need new baselines (--jetson-update)")
        elif passes:
            print("to add it to the suite: the same command with --write")
        elif arguments.write:
            print(f"it was not written to {shown(source.suite.path)}, since these settings are not confirmed")
    if finding.stop is Stop.CTRL_C:
        return _INTERRUPTED
    return 0 if passes else 1


def _possible(groups: list[Group]) -> list[Group]:
    """Those that the board at hand can confirm."""
    found = []
    for group in groups:
        why_not = group.why_impossible()
        if why_not:
            print(f"{group.sources[0].variant.id} is left out: {why_not}")
        else:
            found.append(group)
    if not found:
        raise JetsonError("this board can run none of these variants; tune them without --device and --host")
    return found


def run(arguments: argparse.Namespace) -> int:
    suite = load(arguments.suite.absolute())
    if not suite:
        raise JetsonError(f"{shown(arguments.suite)} {why_no_suite(arguments.suite)}")
    suite.require_a_model()
    status = 0
    with _context(arguments, suite) as context:
        try:
            groups = _possible(groups_of(context, suite, arguments.precision, arguments.target))
            for group in groups:
                status = max(status, _tune_group(group, arguments, arguments.minutes / len(groups)))
                if status == _INTERRUPTED:
                    break
        except JetsonError as error:
            if not error.key:
                raise
            raise JetsonError(f"{suite.where(error.key)}: {error}") from None
    return status
