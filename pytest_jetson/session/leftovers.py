"""What an earlier session left where this one will write. However this one ends, none of that may pass for its own."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Sequence

from ..errors import JetsonError, UsageError
from ..files import shown
from ..measure.options import Options
from ..records.run import Run
from ..records.store import Store
from ..report.runs import LoadedRun
from ..report.write import check_path, write_report

UNFINISHED = "the session has not finished"


def replace_reports(paths: Sequence[Path], problem: str) -> None:
    """Each becomes the report of a session that failed so. Raises the first error once all have been tried."""
    errors = []
    for path in paths:
        try:
            check_path(path)
            write_report(path, LoadedRun("", Run(problems=[problem]), []))
        except JetsonError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def remove_junit(given: str | None) -> None:
    path = os.path.expanduser(os.path.expandvars(given or ""))
    if os.path.isfile(path):
        with contextlib.suppress(OSError):
            os.unlink(path)


def clear_run(options: Options) -> None:
    root = options.out
    baselines = options.baselines
    if root == baselines or root in baselines.parents or baselines in root.parents:
        raise UsageError("--jetson-out must lie apart from the baselines; --jetson-update is what writes those")
    if root.exists() and not root.is_dir():
        raise UsageError(f"--jetson-out: {shown(root)} is a file; name a folder")
    Store(root).set_aside()
