"""The commands that a session suggests. Each must do what it says when it is pasted."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Iterable, Sequence

import pytest

from ..files import shown
from ..records.run import Outcome, Reason, Result, Scope
from .state import State

_CARRIED = ("device", "label", "python")
_RECORDABLE = (Reason.NO_BASELINE, Reason.NO_RECORDING, Reason.FASTER)


def _other_baselines(state: State) -> str | None:
    """The baselines' folder, unless the command would find it by itself."""
    folder = state.context.options.baselines
    if state.config.option.jetson_baselines or folder != (Path.cwd() / "baselines").resolve():
        return shown(folder)
    return None


def _accept_run(state: State, run: Path, more: Sequence[str] = ()) -> str:
    baselines = _other_baselines(state)
    words = ["pytest-jetson", "accept", shown(run), *more]
    return shlex.join([*words, f"--baselines={baselines}"] if baselines else words)


def _update(state: State, targets: Sequence[str]) -> str:
    option = state.config.option
    given = [(name, getattr(option, f"jetson_{name}")) for name in _CARRIED]
    given += [("host", host) for host in option.jetson_host or ()]
    given.append(("baselines", _other_baselines(state)))
    words = ["pytest", *targets]
    for name, value in given:
        flag = "--device" if name == "device" and not state.device_is_taken else f"--jetson-{name}"
        if value:
            words.append(f"{flag}={value}")
    if state.heavy:
        words.append("--jetson-heavy")
    return shlex.join([*words, "--jetson-update"])


def prune_command(state: State) -> str:
    baselines = _other_baselines(state)
    words = ["pytest-jetson", "prune", "--delete"]
    return shlex.join([*words, f"--baselines={baselines}"] if baselines else words)


def _filters(config: pytest.Config) -> list[str]:
    words = []
    for flag, value in (("-k", config.option.keyword), ("-m", config.option.markexpr)):
        if value:
            words += [flag, value]
    return words + [f"--deselect={name}" for name in config.option.deselect or ()]


def _selection(config: pytest.Config) -> list[str]:
    """The arguments that select this session's tests. Without them, an update would accept other variants too."""
    words = list(config.args) if config.args_source == pytest.Config.ArgsSource.ARGS else []
    return words + _filters(config)


def has_failed_enough(session: pytest.Session) -> bool:
    """Whether -x or --maxfail stopped it."""
    return 0 < (session.config.option.maxfail or 0) <= session.testsfailed


def scope_of(session: pytest.Session, tests: Iterable[str]) -> Scope:
    """So that a report of many runs can tell a test that is gone from one that was left out."""
    config = session.config

    def from_the_root(path: str) -> str:
        return os.path.relpath(config.invocation_params.dir / path, config.rootpath)

    ignored = [*(config.option.ignore or ()), *(config.option.ignore_glob or ())]
    filters = [f"--ignore={from_the_root(path)}" for path in ignored]
    if _filters(config):
        filters.append(shlex.join(_filters(config)))
    resumes = any(config.getoption(name, None) for name in ("lf", "stepwise"))
    files = sorted({test.partition("::")[0] for test in tests})
    return Scope(list(map(from_the_root, config.args)), filters, resumes or has_failed_enough(session), files)


def accept_command(state: State, test: str, suite: str, variant: str) -> str:
    """Makes that one variant's measurement its baseline."""
    replayed = state.context.options.replay
    if replayed:
        return _accept_run(state, replayed, [f"--suite={suite}", f"--variant={variant}"])
    return _update(state, [test])


def next_command(state: State, results: Sequence[Result], has_accepted: bool) -> str:
    context = state.context
    targets = _selection(state.config)
    if state.config.getoption("lf", False):
        targets = [result.test for result in results]
    reasons = {result.reason for result in results}
    where = "   (on the board)" if context.device.is_jetson else ""
    failed = any(result.is_red and not result.is_unchecked for result in results)
    if any(result.outcome is Outcome.ERROR and result.check != "fixture" for result in results):
        return "pytest-jetson doctor"
    if not failed and reasons.intersection(_RECORDABLE):
        if context.options.replay and Reason.NO_RECORDING not in reasons:
            return _accept_run(state, context.options.replay)
        return _update(state, targets) + ("" if context.live else where)
    if not context.live:
        device = context.options.device if context.prefix else context.device.module
        named = [f"--device={device}"] if device else []
        return shlex.join(["pytest", *targets, *named, "--jetson-mode=live"]) + where
    if has_accepted and not failed:
        return shlex.join(["git", "add", shown(context.baselines.root)])
    return shlex.join(["pytest-jetson", "report", shown(context.run.root), "--out", "report.html"])
