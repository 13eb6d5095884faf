"""The end of a session: the update, the run, the reports and the exit status, which all tell the same story."""

from __future__ import annotations

import functools
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable, Sequence

import pytest

from ..checks.outcome import Ending, session_problems
from ..checks.release import Demand
from ..errors import JetsonError
from ..files import describe_os_error
from ..measure.context import Context
from ..records.accept import Acceptance, accept
from ..records.measurement import Measurement
from ..records.run import Run
from ..records.store import RecordKey
from ..report import terminal
from ..report.fleet import Fleet
from ..report.runs import LoadedRun, load_run, pictures_of
from ..report.write import write_report
from .export import Export, export
from .record import stored_run
from .state import State


@dataclass
class Closing:
    run: Run
    acceptance: Acceptance | None = None
    export: Export | None = None
    reports: list[Path] = field(default_factory=list)  # those that were written


def _loaded(context: Context, run: Run) -> LoadedRun:
    store = context.device.recordings or context.run
    devices = [board.device for board in context.boards]
    keys = [
        key
        for key in store.record_keys()
        if any(key.module == device.folder and (context.live or key.mode in device.modes) for device in devices)
    ]
    loaded = load_run(store, run, context.baselines, keys)
    if context.options.pictures:
        _error_of(lambda: loaded.pictures.update(pictures_of(store, run, keys)))  # a report can do without them
    return loaded


def _error_of(step: Callable[[], object]) -> list[str]:
    try:
        step()
    except JetsonError as error:
        return [str(error)]
    except OSError as error:
        return [describe_os_error(error)]
    return []


def _write(state: State, closing: Closing, loaded: LoadedRun | None) -> list[str]:
    """Returns the errors. One file that cannot be written does not keep the others from it."""
    context = state.context
    was_named = state.config.option.jetson_out and context.options.out != context.options.replay
    writes_run = was_named or (context.live and (closing.run.results or context.run.has_run))
    if not writes_run and not loaded:
        return []
    run = stored_run(context, closing.run)
    errors = _error_of(lambda: context.run.write_run(run)) if writes_run else []
    closing.reports.clear()
    if loaded is None:
        return errors
    fleet = Fleet.of(replace(loaded, run=run))
    for path in state.reports:
        failure = _error_of(functools.partial(write_report, path, fleet))
        errors += failure
        if not failure:
            closing.reports.append(path)
    return errors


def _export(context: Context, closing: Closing, ending: Ending, demands: Sequence[Demand]) -> list[str]:
    """Returns the errors. An interrupted session exports nothing, since its later tests might have failed."""

    def write() -> None:
        results = [] if ending.interrupted else stored_run(context, closing.run).results
        closing.export = export(context, demands, results)

    errors = _error_of(write)
    shutil.rmtree(context.run.staging(), ignore_errors=True)
    if closing.export and not closing.export.written:
        errors.append("no engine was exported")
    return errors


def _update(state: State, closing: Closing) -> None:
    """Each change is told before it is made, and not in the summary, which a kill would prevent."""
    context = state.context
    reporter = state.config.pluginmanager.get_plugin("terminalreporter")

    def tell(key: RecordKey, old: Measurement | None, new: Measurement) -> None:
        if reporter:
            reporter.write("".join(f"\n{line}" for line in terminal.replacement(key, old, new, closing.run.results)))
            reporter.flush()

    closing.acceptance = accept(context.run, context.baselines, tell, whole=False)
    if closing.acceptance.error:
        raise JetsonError(closing.acceptance.error)


def close(state: State, run: Run, ending: Ending, demands: Sequence[Demand]) -> Closing:
    context = state.context
    closing = Closing(run)
    # Before an update, while the old baselines are there to compare with.
    loaded = _loaded(context, run) if state.reports else None

    errors = _error_of(lambda: _update(state, closing)) if context.options.update else []
    if context.options.export:
        errors += _export(context, closing, ending, demands)
    refused = [f"{key.suite} {key.variant}" for key, _ in closing.acceptance.refused] if closing.acceptance else []
    ending = replace(ending, refused=refused, errors=errors)
    run.problems = session_problems(run.results, ending)
    if context.live:
        _error_of(state.boards_file.unlink)
    unwritten = _write(state, closing, loaded)
    if unwritten:
        run.problems = session_problems(run.results, replace(ending, errors=[*errors, *unwritten]))
        _write(state, closing, loaded)
    return closing


def fail_session(session: pytest.Session, problems: Sequence[str], own_plugin: object) -> None:
    """A failure that no test has is given a report of its own, or JUnit and pytest's last line would be green."""
    plugins = session.config.pluginmanager
    location = ("pytest-jetson", None, "session")
    report = pytest.TestReport("pytest-jetson::session", location, {}, "failed", "\n".join(problems), "call")
    reporter = plugins.get_plugin("terminalreporter")
    # It is no test that could be run again, and the terminal's progress line is over.
    spared = [own_plugin, reporter, *map(plugins.get_plugin, ("lfplugin", "stepwiseplugin", "dsession"))]
    plugins.subset_hook_caller("pytest_runtest_logreport", list(filter(None, spared)))(report=report)
    if reporter:
        reporter.stats.setdefault("failed", []).append(report)
    if session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
