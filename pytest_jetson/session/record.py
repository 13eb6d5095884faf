"""The record of a session, which is kept up from its first test on, so that a kill loses no result."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from datetime import datetime, timezone
from typing import Sequence

import pytest

from ..errors import JetsonError
from ..measure.context import Context
from ..records.run import UNFINISHED, Result, Run
from ..records.store import board_name, mode_folder
from .commands import scope_of
from .options import runs_no_test
from .state import State


def stored_result(context: Context, result: Result) -> Result:
    return replace(result, message=context.scrub(result.message), advice=list(map(context.scrub, result.advice)))


def stored_run(context: Context, run: Run) -> Run:
    """It holds no paths of this machine."""

    def scrubbed(lines: Sequence[str]) -> list[str]:
        return list(map(context.scrub, lines))

    results = [stored_result(context, result) for result in run.results]
    if run.scope:
        run = replace(run, scope=replace(run.scope, filters=scrubbed(run.scope.filters)))
    return replace(
        run, header=scrubbed(run.header), results=results, problems=scrubbed(run.problems), notes=scrubbed(run.notes)
    )


def _only_board(context: Context, may_probe: bool) -> str | None:
    if context.prefix:
        return None
    if not context.live:
        return context.device.name
    mode = None
    with contextlib.suppress(JetsonError):
        machine = context.machines[0]
        mode = (context.environment(machine) if may_probe else machine.facts.environment).power_mode
    return board_name(context.device.folder, mode_folder(mode))


class Record:
    """What cannot be written meanwhile is passed over, since the tests and the session's end say so."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._began = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        self._is_open = False

    def run(self, session: pytest.Session, results: list[Result], tests: Sequence[str], has_tests: bool) -> Run:
        """`tests` are the ids of all that gave, or may give, its results and its problems."""
        state = self._state
        context = state.context
        run = Run(self._began, state.header.lines if has_tests else [], results, against=context.against)
        run.board = _only_board(context, may_probe=has_tests)
        run.scope = scope_of(session, tests)
        run.commit = state.commit
        run.holds_baselines = context.live or None
        return run

    def open(self, session: pytest.Session) -> None:
        context = self._state.context
        if self._is_open or not context.live or runs_no_test(session.config.option):
            return
        self._is_open = True
        run = self.run(session, [], [item.nodeid for item in session.items], has_tests=True)
        run.problems = [UNFINISHED]
        with contextlib.suppress(JetsonError):
            context.run.write_run(stored_run(context, run))

    def add(self, session: pytest.Session, result: Result) -> None:
        self.open(session)
        context = self._state.context
        if self._is_open:
            with contextlib.suppress(JetsonError):
                context.run.add_result(stored_result(context, result))

    def of_interrupted_workers(self) -> list[Result]:
        """xdist's workers keep what they have measured, and no longer report it. This waits for them to end."""
        distributed = self._state.config.pluginmanager.get_plugin("dsession")
        if not (distributed and distributed.nodemanager and self._state.context.live):
            return []
        distributed.nodemanager.teardown_nodes()
        with contextlib.suppress(JetsonError):
            return self._state.context.run.results_so_far()
        return []
