"""What an earlier session left where this one will write. However this one ends, none of that may pass for its own."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Iterator, Sequence

import pytest

from ..errors import JetsonError, UsageError
from ..files import shown
from ..measure.options import Options
from ..records.folders import claimed
from ..records.run import Run
from ..records.store import Store
from ..report.fleet import Fleet
from ..report.runs import LoadedRun
from ..report.write import check_path, write_report
from .export_folder import cleared_export
from .options import given_path, read_folders, runs_no_test

NOT_STARTED = "the session did not start; see pytest's output"


def replace_reports(paths: Sequence[Path], problem: str) -> None:
    """Each becomes the report of a session that failed so. Raises the first error once all have been tried."""
    errors = []
    for path in paths:
        try:
            check_path(path)
            write_report(path, Fleet.of(LoadedRun("", Run(problems=[problem]), [])))
        except JetsonError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def clear_junit(given: str | None) -> None:
    """pytest would find out only at the very end that it cannot write the file, after the reports say PASSED."""
    if not given:
        return
    path = Path(os.path.expanduser(os.path.expandvars(given)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            path.unlink()
    except OSError as error:
        raise UsageError(f"--junitxml: {shown(path)} cannot be written: {error.strerror}") from None


def clear_before_start(config: pytest.Config) -> None:
    """While pytest knows only its own options and ours. What cannot be written is reported once the session starts."""
    known = config.known_args_namespace
    if runs_no_test(known) or known.help or known.version or os.environ.get("PYTEST_XDIST_WORKER"):
        return
    with contextlib.suppress(JetsonError):
        clear_junit(getattr(known, "xmlpath", None))
    with contextlib.suppress(JetsonError, OSError):
        if known.jetson_out:
            with cleared_run(read_folders(config, known)):
                pass  # the session claims it again when it starts
    with contextlib.suppress(JetsonError, OSError):
        if known.jetson_export:
            with cleared_export(read_folders(config, known)):
                pass
    with contextlib.suppress(JetsonError):
        replace_reports([given_path(config, name) for name in known.jetson_report or ()], NOT_STARTED)


def check_run_folder(options: Options) -> None:
    root = options.out
    baselines = options.baselines
    if root == baselines or root in baselines.parents or baselines in root.parents:
        raise UsageError("--jetson-out must lie apart from the baselines; --jetson-update is what writes those")
    if root.exists() and not root.is_dir():
        raise UsageError(f"--jetson-out: {shown(root)} is a file; name a folder")


@contextlib.contextmanager
def cleared_run(options: Options) -> Iterator[None]:
    if options.out == options.replay:
        yield
        return
    check_run_folder(options)
    with claimed(options.out, "--jetson-out"):
        Store(options.out).set_aside()
        yield
