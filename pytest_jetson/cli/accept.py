from __future__ import annotations

import argparse
from pathlib import Path

from ..errors import JetsonError
from ..records.accept import accept
from ..report.terminal import acceptance
from . import common


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", metavar="RUN", type=Path)
    parser.add_argument("--suite", metavar="NAME", help="only this suite")
    parser.add_argument("--variant", metavar="ID", help="only this variant")
    common.add_baselines(parser)


def run(arguments: argparse.Namespace) -> int:
    baselines = common.baselines(arguments)
    outcome = accept(
        common.open_run(arguments.run_folder),
        baselines,
        lambda key: arguments.suite in (None, key.suite) and arguments.variant in (None, key.variant),
    )
    if not outcome.written and not outcome.refused:
        raise JetsonError("the run holds no such measurement")
    print("\n".join(acceptance(outcome, baselines.root)))
    return 1 if outcome.refused else 0
