"""What a command would be measured of. Variables count by their names, since their values must not be stored."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from pathlib import Path

from ..files import sha256
from ..records.identity import EVERYTHING, Identity
from ..suite.command_schema import Command
from ..suite.keys import settings_in
from ..suite.schema import Settings
from ..suite.suite import Suite
from ..suite.values import dotted
from ..worker.digests import digest

FILE = "file "  # begins the name of a file among the arguments
_MOST_BYTES = 64 << 20  # a model of gigabytes would take longer to read than to run


def _without_folders(word: str) -> str:
    return os.path.basename(word) if os.path.isabs(word) else word


def named_files(suite: Suite, command: Command) -> dict[str, Path]:
    """The project's small files among the arguments, such as a script or a config."""
    folder = suite.file(command.cwd or ".")
    words = [word for word in command.run if not os.path.isabs(word)]
    found = {FILE + word: folder / word for word in words if os.path.isfile(folder / word)}
    return {name: path for name, path in found.items() if path.stat().st_size <= _MOST_BYTES}


def command_identity(suite: Suite, settings: Settings) -> Identity:
    command = settings.command
    assert command is not None
    checksums = {name: sha256(path) for name, path in named_files(suite, command).items()}
    options = {"run": shlex.join(map(_without_folders, command.run))}
    if command.seconds:
        options["seconds"] = f"{command.seconds:g}"
    options.update({f"figures.{name}": each.json or each.pattern or "" for name, each in settings.figures.items()})
    keys = settings_in(replace(command, seconds=None), EVERYTHING, ("command",))
    declared = {dotted(each.key): digest(each.value)[:12] for each in keys}
    return Identity({"program": os.path.basename(command.run[0]), **checksums}, options, declared)
