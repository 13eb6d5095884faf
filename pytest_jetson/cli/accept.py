"""`pytest-jetson accept`: make a run's measurements the baselines, and say what that changes."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..errors import JetsonError
from ..records.accept import accept
from ..records.measurement import Measurement
from ..records.store import RecordKey
from ..report.terminal import acceptance, replacement
from . import common


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", metavar="RUN", type=Path)
    parser.add_argument("--suite", metavar="NAME", help="only this suite")
    parser.add_argument("--variant", metavar="ID", help="only this variant")
    common.add_baselines(parser)


def run(arguments: argparse.Namespace) -> int:
    baselines = common.baselines(arguments)
    store = common.open_run(arguments.run_folder)
    results = store.read_run().results

    def is_chosen(key: RecordKey) -> bool:
        return arguments.suite in (None, key.suite) and arguments.variant in (None, key.variant)

    def tell(key: RecordKey, old: Measurement | None, new: Measurement) -> None:
        print(*replacement(key, old, new, results), sep="\n", flush=True)

    outcome = accept(store, baselines, tell, is_chosen)
    if outcome.written or outcome.refused:
        print(*acceptance(outcome, baselines.root), sep="\n")
    elif not outcome.error:
        raise JetsonError("the run holds no such measurement")
    if outcome.error:
        raise JetsonError(outcome.error)
    return 1 if outcome.refused else 0
