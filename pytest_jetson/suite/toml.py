"""Parsing TOML, with errors that say what to write; and writing its keys and values."""

from __future__ import annotations

import json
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
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)


def quoted(value: Any) -> str:
    """On one line."""
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):  # Python's stand-ins for undecodable bytes
        raise JetsonError(f"{value!a} is not UTF-8, so a suite cannot hold it; rename it")
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(key)} = {quoted(item)}' for key, item in value.items())} }}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(quoted, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def assignment(key: str, value: Any) -> str:
    """A long list is spread over several lines."""
    line = f"{key} = {quoted(value)}"
    if len(line) <= _WIDTH or not isinstance(value, (list, tuple)):
        return line
    rows: list[str] = []
    for item in map(quoted, value):
        if rows and len(rows[-1]) + len(item) < _WIDTH:
            rows[-1] += f" {item},"
        else:
            rows.append(f"    {item},")
    return "\n".join([f"{key} = [", *rows, "]"])
