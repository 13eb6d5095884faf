"""What a report is about: the newest results of each board, from one run or from many."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Sequence

from ..checks.outcome import checked_an_engine, conclusion
from ..records.run import Outcome, Reason, Result, Run, Scope
from ..records.store import UNKNOWN, board_name, mode_folder
from . import tables
from .runs import LoadedRun


def _board_of(loaded: LoadedRun) -> str:
    """A run that is older than `Run.board` tells it by its measurements, or else in its header."""
    if loaded.run.board:
        return loaded.run.board
    if loaded.pairs:
        return loaded.pairs[0].key.board
    header = "\n".join(loaded.run.header)
    module = re.search(r"^device ([^\s,]+)", header)
    mode = re.search(r"power mode ([^\s,]+)", header)
    return board_name(module[1] if module else UNKNOWN, mode_folder(mode[1] if mode else None))


def parts_of(loaded: LoadedRun) -> list[LoadedRun]:
    """One for each board."""
    boards = tables.by_board(loaded.run.results) or {None: []}
    return [loaded.part(board or _board_of(loaded), results) for board, results in boards.items()]


def _includes(scope: Scope, path: str) -> bool:
    file = PurePosixPath(path.partition("::")[0])
    return path in scope.paths or any(PurePosixPath(named) in (file, *file.parents) for named in scope.paths)


def _covers(later: Run, earlier: Run, tests: Sequence[str]) -> bool:
    """Whether a session would have run these tests or files of an earlier one, if they still existed."""
    scope = later.scope
    if later.problems or (scope and (scope.has_gaps or any(test in scope.left_out for test in tests))):
        return False
    if scope is None:
        return True
    if earlier.scope is None:
        return not scope.filters and not any(".toml" in path.lower() for path in scope.paths)
    if not set(scope.filters).issubset(earlier.scope.filters):
        return False
    return any(paths and all(_includes(scope, path) for path in paths) for paths in (tests, earlier.scope.paths))


def _test(result: Result) -> tuple[str, str]:
    """The same whether or not its id names the board."""
    name = result.name
    if result.board:
        name = re.sub(f"{re.escape(result.board)}[/-]?", "", name).replace("[]", "")
    return result.suite, name


def _still_stands(earlier: Result, later: Result | None, is_covered: bool) -> bool:
    """A result counts until a later run judges its test, or shows that the test is gone or meant to be skipped."""
    if later is None:
        return not is_covered
    if later.reason is Reason.HEAVY:
        return earlier.reason is not Reason.HEAVY
    if later.outcome is Outcome.SKIPPED and later.reason is not Reason.ENDED:
        return earlier.is_red and not is_covered
    is_judged = later.outcome is Outcome.PASSED or checked_an_engine(later)
    return earlier.is_red and checked_an_engine(earlier) and not is_judged


def _left_of(earlier: LoadedRun, later: LoadedRun) -> LoadedRun | None:
    """What still counts of a run, after a later one on its board."""
    old, new = earlier.run, later.run
    if new.is_replay and not old.is_replay:
        return earlier  # a replay says nothing of the board's present state
    newer = {_test(result): result for result in new.results}
    results = [
        result
        for result in old.results
        if _still_stands(result, newer.get(_test(result)), _covers(new, old, [result.test]))
    ]
    left = earlier.part(old.board, results)
    if _covers(new, old, old.scope.files if old.scope else ()):
        left.run.problems = []
    is_repeated = set(new.problems).issuperset(left.run.problems)
    return None if is_repeated and not results else left


def _without_repeats(later: LoadedRun, standing: list[LoadedRun]) -> LoadedRun:
    """A test that it passed over counts once, with the earlier result."""
    board = later.run.board
    alike = [each for each in standing if (each.run.board, each.run.is_replay) == (board, later.run.is_replay)]
    known = {_test(result) for each in alike for result in each.run.results}
    results = [
        result
        for result in later.run.results
        if _test(result) not in known or not (result.is_unchecked or result.outcome is Outcome.SKIPPED)
    ]
    return later.part(board, results)


def _time(part: LoadedRun) -> str:
    return f"{part.when[:16].replace('T', ' ')} UTC" if part.when else ""


def _may_be_of(part: LoadedRun, board: str) -> bool:
    """A run that ended before it measured anything may not know its power mode, or even its module."""
    module, _, mode = (part.run.board or "").partition("/")
    is_unsure = mode == UNKNOWN and not part.pairs
    return part.run.board == board or (is_unsure and module in (UNKNOWN, board.partition("/")[0]))


@dataclass
class Fleet:
    _parts: list[LoadedRun] = field(default_factory=list)  # the newest first

    @classmethod
    def of(cls, loaded: LoadedRun) -> Fleet:
        fleet = cls()
        fleet.add(loaded)
        return fleet

    def add(self, loaded: LoadedRun) -> None:
        """The oldest run first. What is outdated is dropped at once, so that a year of runs fits in memory."""
        for part in parts_of(loaded):
            board = part.run.board or UNKNOWN
            left = [_left_of(each, part) if _may_be_of(each, board) else each for each in self._parts]
            standing = [each for each in left if each]
            self._parts = [_without_repeats(part, standing), *standing]

    @property
    def boards(self) -> dict[str, list[LoadedRun]]:
        """The parts of runs that count, by board."""
        names = sorted({part.run.board or UNKNOWN for part in self._parts})
        return {name: [part for part in self._parts if part.run.board == name] for name in names}

    @property
    def parts(self) -> list[LoadedRun]:
        return [part for parts in self.boards.values() for part in parts]

    @property
    def whole(self) -> Run:
        """All results and problems as one run, which is what the headline is of."""
        parts = self.parts
        problems = dict.fromkeys(problem for part in parts for problem in part.run.problems)
        return Run(results=[result for part in parts for result in part.run.results], problems=list(problems))

    def title(self, part: LoadedRun, name: str) -> str:
        """The name of a suite or a test, with its board if that is needed."""
        board = part.run.board or ""
        return name if len(self.boards) == 1 or f"[{board}" in name else f"{name} on {board}"

    def session_lines(self) -> list[str]:
        """What a report says under its headline. Of several runs, a line each and their problems."""
        parts = self.parts
        whole = self.whole
        if len({(part.name, part.when) for part in parts}) == 1:
            when = [_time(parts[0])] if parts[0].when else []
            return [*tables.session_lines(replace(parts[0].run, results=whole.results)), *when]
        lines = []
        for part in parts:
            run = part.run
            commit = f"commit {run.commit[:10]}" if run.commit else ""
            lines.append(
                f"{run.board}: " + "; ".join(filter(None, [conclusion(run), _time(part), commit, *run.header[1:]]))
            )
            lines += [f"{run.board}: failed: {problem}" for problem in run.problems]
        notes = dict.fromkeys(f"note: {note}" for part in parts for note in part.run.notes)
        return [*lines, tables.counts(whole.results), *notes]
