"""The paths in a suite: their variables and placeholders, and the folder that each one starts from."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Callable, Mapping

from ..errors import JetsonError, Key
from .keys import Table
from .values import PATH, Many, Named, ValueKind, dotted

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-((?:[^{}]|\{\w+\})*))?\}")


def changed(kind: ValueKind, value: Any, wanted: ValueKind, change: Callable[[str, Key], str], key: Key = ()) -> Any:
    """A copy of unchecked TOML, with each text of the wanted kind changed. What does not fit is left for the check."""
    if kind is wanted and isinstance(value, str):
        return change(value, key)
    if isinstance(kind, Many) and isinstance(value, list):
        return [changed(kind.item, item, wanted, change, (*key, index)) for index, item in enumerate(value)]
    if isinstance(kind, Many):
        return changed(kind.item, value, wanted, change, key)
    if not isinstance(value, dict) or not isinstance(kind, (Named, Table)):
        return value
    found = dict(value)
    for name, item in value.items():
        inner = kind.item if isinstance(kind, Named) else kind.kind_of(name)
        if inner:
            found[name] = changed(inner, item, wanted, change, (*key, name))
    return found


def with_paths(kind: ValueKind, value: Any, change: Callable[[str, Key], str]) -> Any:
    def unless_a_word(text: str, key: Key) -> str:
        is_word = not text.strip() or (key[-1] == "labels" and text.strip() == "folders")
        return text if is_word else change(text.strip().replace("\\", "/"), key)

    return changed(kind, value, PATH, unless_a_word)


def expanded(path: str, key: Key, environment: Mapping[str, str]) -> str:
    """With the value of each `${NAME}` and `${NAME:-default}`."""

    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        if not environment.get(name) and default is None:
            mend = f"set it, or write a default as ${{{name}:-some/folder}}"
            raise JetsonError(f"{dotted(key)}: the variable {name} is not set; {mend}", key)
        return environment.get(name) or default

    if "${" in _VARIABLE.sub("", path):
        raise JetsonError(f"{dotted(key)}: found {path!r}; write a variable as ${{NAME}} or ${{NAME:-default}}", key)
    return _VARIABLE.sub(value_of, path)


def expanded_argument(text: str, key: Key, value_of: Callable[[str], str]) -> str:
    """Of a command, in which `$${` stands for a plain `${`. `value_of` gives a variable, or nothing if it is unset."""
    pieces = text.split("$${")
    values = {found[1]: value_of(found[1]) for piece in pieces for found in _VARIABLE.finditer(piece)}
    return "${".join(expanded(piece, key, values) for piece in pieces)


def with_defaults(path: str) -> str:
    """The same on every machine: each variable is its default, or else its own name."""
    return _VARIABLE.sub(lambda match: f"${match[1]}" if match[2] is None else match[2], path)


def rebased(path: str, holder: Path, suite: Path) -> str:
    """As the suite's own file would write a path that the file `holder` has."""
    if holder.parent == suite.parent or os.path.isabs(os.path.expanduser(path)):
        return path
    return Path(os.path.relpath(holder.parent / path, suite.parent)).as_posix()


def beside(holder: Path, path: str) -> Path:
    """Where a path that the file `holder` has leads."""
    return Path(os.path.normpath(holder.parent / os.path.expanduser(path)))
