"""What a report is about: the newest results of each board, from one run or from many."""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Callable, Iterable, Iterator, Sequence

from ..checks.outcome import conclusion
from ..records.run import Outcome, Reason, Result, Run, Scope
from ..records.store import UNKNOWN, board_name, mode_folder
from . import tables
from .runs import LoadedRun

_ANY = object()  # the mark of a part that any later run may outdate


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
    """A result counts until its test passes or fails anew, or is shown to be gone or meant to be skipped."""
    if later is None:
        return not is_covered
    if later.reason is Reason.HEAVY:
        return earlier.reason is not Reason.HEAVY
    if later.outcome is Outcome.SKIPPED and later.reason is not Reason.ENDED:
        return earlier.is_red and not is_covered
    says_nothing = later.is_unchecked or later.outcome is Outcome.SKIPPED
    return earlier.is_red and not earlier.is_unchecked and says_nothing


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
    if not part.when:
        return ""
    return ", ".join(filter(None, [f"{part.when[:16].replace('T', ' ')} UTC", part.age]))


def _may_be_of(part: LoadedRun, board: str) -> bool:
    """A run that ended before it measured anything may not know its power mode, or even its module."""
    module, _, mode = (part.run.board or "").partition("/")
    is_unsure = mode == UNKNOWN and not part.pairs
    return part.run.board == board or (is_unsure and module in (UNKNOWN, board.partition("/")[0]))


def _on_board(board: str, name: str) -> str:
    return f"{name} on {board}" if board and f"[{board}" not in name else name


def _files(paths: Iterable[str]) -> set[PurePosixPath]:
    return {PurePosixPath(path.partition("::")[0]) for path in paths}


def _marks(part: LoadedRun) -> set[object]:
    """A later run can outdate some of it only if it names one of these: a suite, a file, or a folder above one."""
    run = part.run
    if not (run.scope and run.results):
        return {_ANY}
    files = _files([*run.scope.paths, *run.scope.files, *(result.test for result in run.results)])
    return {*(result.suite for result in run.results), *files, *(folder for file in files for folder in file.parents)}


class Fleet:
    def __init__(self) -> None:
        self._parts: dict[int, LoadedRun] = {}  # by their turn, the oldest first
        self._by_mark: dict[object, set[int]] = {}
        self._turns = itertools.count()

    @classmethod
    def of(cls, loaded: LoadedRun) -> Fleet:
        fleet = cls()
        fleet.add(loaded)
        return fleet

    def _within_reach(self, later: Run) -> list[int]:
        if not later.scope:
            return list(self._parts)
        found: set[int] = set()
        for mark in {_ANY, *(result.suite for result in later.results), *_files(later.scope.paths)}:
            self._by_mark[mark] = self._parts.keys() & self._by_mark.get(mark, ())
            found |= self._by_mark[mark]
        return list(found)

    def add(self, loaded: LoadedRun) -> None:
        """The oldest run first. What is outdated is dropped at once, so that a year of runs fits in memory."""
        for part in parts_of(loaded):
            standing = []
            for turn in self._within_reach(part.run):
                earlier = self._parts[turn]
                left = _left_of(earlier, part) if _may_be_of(earlier, part.run.board or UNKNOWN) else earlier
                if left:
                    self._parts[turn] = left
                    standing.append(left)
                else:
                    del self._parts[turn]
            turn = next(self._turns)
            self._parts[turn] = _without_repeats(part, standing)
            for mark in _marks(self._parts[turn]):
                self._by_mark.setdefault(mark, set()).add(turn)

    @property
    def boards(self) -> dict[str, list[LoadedRun]]:
        """The parts of runs that count, by board, the newest first."""
        found: dict[str, list[LoadedRun]] = {}
        for part in reversed(self._parts.values()):
            found.setdefault(part.run.board or UNKNOWN, []).append(part)
        return dict(sorted(found.items()))

    @property
    def parts(self) -> list[LoadedRun]:
        return [part for parts in self.boards.values() for part in parts]

    @property
    def whole(self) -> Run:
        """All results and problems as one run, which is what the headline is of."""
        parts = self.parts
        problems = dict.fromkeys(problem for part in parts for problem in part.run.problems)
        return Run(results=[result for part in parts for result in part.run.results], problems=list(problems))

    def titled(self) -> Iterator[tuple[LoadedRun, Callable[[str], str]]]:
        """Each part, with what gives the name of a suite or a test its board, where that is needed."""
        boards = self.boards
        for board, parts in boards.items():
            for part in parts:
                yield part, functools.partial(_on_board, board if len(boards) > 1 else "")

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
