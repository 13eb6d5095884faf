"""`doctor --capture`: a board's raw facts as a zip file. Unpacked, it serves as `PYTEST_JETSON_SYSROOT`."""

from __future__ import annotations

import io
import re
import zipfile
from pathlib import Path
from typing import Mapping

from ..files import write_atomically
from ..measure.machine import Machine

_OURS = "pytest-jetson"  # the folder for all that is not a file of the board
_IDENTIFYING = ("serial-number", "machine-id")


def _without_user_names(text: str) -> str:
    return re.sub(r"/(home|Users|media)/[^/\s\x00]+", r"/\1/user", text)


def write_capture(path: Path, machine: Machine, texts: Mapping[str, str]) -> None:
    """`texts` are further files by name, such as builder logs."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, raw in sorted(machine.ask("board_files")["files"].items()):
            if not name.endswith(_IDENTIFYING):
                archive.writestr(_without_user_names(name).lstrip("/"), _without_user_names(raw).encode("latin-1"))
        for name, text in texts.items():
            archive.writestr(f"{_OURS}/{name}", _without_user_names(text))
    write_atomically(path, content.getvalue())
