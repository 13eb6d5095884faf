"""A failure's message for a page, on which the command that accepts it stands alone, so that it can be copied."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..records.run import Result

_ACCEPT = re.compile(r"(?m)^  to accept +(pytest.*)\n?")
_PLACEHOLDERS = {
    "<cache>": "the plugin's cache on the machine that built the engine, by default ~/.cache/pytest-jetson",
    "<run>": "this run's folder",
    "<temp>": "the folder for temporary files",
    "=HOST": "the board's address",
}


class Failure(NamedTuple):
    message: str
    command: str | None
    invitation: str
    legend: str


def told(result: Result) -> Failure:
    found = _ACCEPT.search(result.message)
    command = found[1] if found else ""
    if command.startswith("pytest-jetson") or "--jetson-host" in command:
        where = "on the machine that ran the tests"
    else:
        where = "on the board that it failed on"
    invitation = f"To accept this as the new baseline, run the following in the project's folder, {where}:"
    meanings = [f"{word.lstrip('=')} is {what}." for word, what in _PLACEHOLDERS.items() if word in result.message]
    return Failure(_ACCEPT.sub("", result.message).rstrip(), command or None, invitation, " ".join(meanings))
