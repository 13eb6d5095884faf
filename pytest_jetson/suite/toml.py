"""Parsing TOML, with errors that say what to write; and writing its keys and values.

tomlkit is imported late, since most sessions write no TOML.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import tomli

from ..errors import JetsonError
from ..files import shown

MAX_MB = 1
MAX_NESTING = 16
_WIDTH = 110


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    too_deep = JetsonError(f"{shown(path)}:1: nested deeper than the limit of {MAX_NESTING} levels")
    if re.search(r"""(?m)^[\[ \t]*(?:[\w"'-]+[ \t]*\.[ \t]*){64}""", text):  # slow to parse
        raise too_deep
    try:
        raw = tomli.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        place = re.search(r" \(at line (\d+), column \d+\)", str(error))
        lines = text.rstrip("\n").split("\n")
        number = min(int(place[1]), len(lines)) if place else len(lines)
        found = lines[number - 1].strip()[:100]
        raise JetsonError(f"{shown(path)}:{number}: not valid TOML: {error}: {found}{_hint(found)}") from None
    level: list[Any] = [raw]
    for _ in range(MAX_NESTING):
        nested = [item for item in level if isinstance(item, (dict, list))]
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise too_deep
    return raw


def _hint(line: str) -> str:
    hints = {
        r"^(<{7}|={7}|>{7})": "resolve the merge conflict",
        "[\u201c\u201d\u2018\u2019]": "write straight quotes",
        "\u00a0": "it holds a no-break space",
        r"\\": "write / in paths",
        r"=\s*[\d.]+\s*%": 'write a percentage in quotes, as "5%"',
        r"=\s*\d+,\d": "write a decimal point",
        r"=\s*(True|False|TRUE|FALSE)": "write true or false in lower case",
    }
    return next((f" ({hint})" for pattern, hint in hints.items() if re.search(pattern, line)), "")


def toml_key(name: str) -> str:
    import tomlkit

    return tomlkit.key(name).as_string()


def _inline(value: Any) -> Any:
    """tomlkit's item for a value. Left to itself, it would give a dictionary a table with a header."""
    import tomlkit

    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):  # Python's stand-ins for undecodable bytes
        raise JetsonError(f"{value!a} is not UTF-8, so a suite cannot hold it; rename it")
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, (list, tuple)):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return tomlkit.item(value)


def quoted(value: Any) -> str:
    """On one line."""
    return str(_inline(value).as_string())


def assignment(key: str, value: Any) -> str:
    """A long list gets a line for each item."""
    line = f"{key} = {quoted(value)}"
    if len(line) > _WIDTH and isinstance(value, (list, tuple)):
        return f"{key} = {_inline(value).multiline(True).as_string()}"
    return line
