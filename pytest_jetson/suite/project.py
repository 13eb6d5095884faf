"""Finding a project's suites without pytest's collection."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from ..errors import JetsonError, nearest
from ..files import open_text, shown
from .load import SUFFIX, load
from .suite import Suite

_MODEL_TABLE = re.compile(r"(?mi)^\W*model\s*[].=]")
_COMMAND = re.compile(r"(?m)^\W*command(\][^[]*^\s*|\.)run\s*=\s*\[")
_EXTENDS = re.compile(r"""(?m)^\W*(extends\s*=[^=]*?["'/]_[^"'/]*\.toml|deepstream\s*=\s*["'].*\.(txt|ya?ml))""")
_ONLY_IN_A_SUITE = re.compile(
    r"(?mi)\.(onnx|engine)\b|^\s*(factory|pipeline)\s*=\s*\S+:|^\s*\[(matrix|latency|budget)\]"
)


def looks_like_a_suite(path: Path) -> bool:
    """Other tools' files have tables named `[build]` or `[model]` too."""
    if path.name.lower() == "pyproject.toml" or not path.is_file():
        return False
    try:
        with open_text(path, errors="replace") as file:
            text = file.read(1 << 20)
    except (JetsonError, OSError):
        return False
    return bool(
        _EXTENDS.search(text) or _COMMAND.search(text) or (_MODEL_TABLE.search(text) and _ONLY_IN_A_SUITE.search(text))
    )


def toml_files(root: Path) -> Iterator[Path]:
    """Outside hidden folders and virtual environments. A folder that several links lead to is entered once."""
    if root.is_file():
        yield root
    entered = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        if os.path.realpath(folder) in entered or "pyvenv.cfg" in names:
            inner.clear()
            continue
        entered.add(os.path.realpath(folder))
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".toml") and name.lower() != "pyproject.toml":
                yield Path(os.path.abspath(folder), name)


@dataclass
class Project:
    suites: list[Suite] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # of the files that are meant as suites, and do not load
    others: list[Path] = field(default_factory=list)  # the TOML files that are no suites

    def hint(self, name: str) -> str:
        """For a name that none of the suites has."""
        hint = nearest(name, [suite.name for suite in self.suites])
        if self.errors:
            hint += ". It may be one that does not load: " + "\n  ".join(self.errors)
        return hint


def _is_meant_as_a_suite(path: Path, root: Path) -> bool:
    folders = path.parts[len(root.parts) - 1 : -1]
    return path.name.lower().endswith(SUFFIX) or "suites" in folders or looks_like_a_suite(path)


def read_project(roots: Iterable[Path], known: Sequence[Path] = ()) -> Project:
    """Every suite below these folders, and those in the files that are `known` to have been suites."""
    is_meant = {path: _is_meant_as_a_suite(path, root) for root in roots for path in toml_files(root)}
    is_meant.update(dict.fromkeys(known, True))
    project = Project()
    for path in is_meant:
        try:
            suite = load(path)
        except JetsonError as error:
            if is_meant[path]:
                project.errors.append(str(error))
            continue
        if suite:
            project.suites.append(suite)
        else:
            project.others.append(path)
    return project


class Neighbourhood:
    """Finds the suites that others name, whether or not pytest collects them. Each folder is read once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._read: dict[Path, Project] = {}

    def _project(self, folder: Path) -> Project:
        if folder not in self._read:
            self._read[folder] = read_project([folder])
        return self._read[folder]

    def find(self, near: Path, name: str) -> Suite:
        """In the folder of the file `near`, or else in the nearest one above it, up to the project's root."""
        folders = [
            folder for folder in near.parents if folder == near.parent or self._root in (folder, *folder.parents)
        ]
        for folder in folders:
            found = [suite for suite in self._project(folder).suites if suite.name.lower() == name]
            if len(found) > 1:
                raise JetsonError(f"{shown(found[0].path)} and {shown(found[1].path)} are both named {name!r}")
            if found:
                return found[0]
        raise JetsonError(f"no suite is named {name!r}; {self._project(folders[-1]).hint(name)}")
