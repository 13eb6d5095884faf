"""`doctor --capture`: a board's raw facts as a zip file. Unpacked, it serves as `PYTEST_JETSON_SYSROOT`."""

from __future__ import annotations

import io
import os
import re
import socket
import zipfile
from pathlib import Path
from typing import Mapping

from ..files import write_atomically
from ..machines.machine import Machine
from ..worker.messages import ReadBoardFiles

_OURS = "pytest-jetson"  # the folder for all that is not a file of the board
_IDENTIFYING = ("serial-number", "machine-id")


def _without_home_names(text: str) -> str:
    return re.sub(r"/(home|Users|media)/[^/\s\x00]+", r"/\1/user", text)


def _anonymous(text: str, machine: Machine) -> str:
    """For messages, which may quote any path. A user named nvidia must not spoil the name of a package."""
    remote_user, _, remote_host = (machine.host or "").replace("ssh://", "").rpartition("@")
    users = {remote_user, os.environ.get("USER"), os.environ.get("LOGNAME"), os.path.basename(Path.home())}
    for user in filter(None, users):
        text = re.sub(rf"(?<=/){re.escape(user)}(?![\w-])|(?<![\w-]){re.escape(user)}(?=@)", "user", text)
    for host in filter(None, {socket.gethostname(), remote_host.partition(":")[0]}):
        text = re.sub(rf"(?<![\w-]){re.escape(host)}(?![\w-])", "host", text)
    return _without_home_names(text)


def write_capture(path: Path, machine: Machine, texts: Mapping[str, str]) -> None:
    """`texts` are further files by name, such as builder logs."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, raw in sorted(machine.ask(ReadBoardFiles()).files.items()):
            if not name.endswith(_IDENTIFYING):
                archive.writestr(_without_home_names(name).lstrip("/"), _without_home_names(raw).encode("latin-1"))
        for name, text in texts.items():
            archive.writestr(f"{_OURS}/{name}", _anonymous(text, machine))
    write_atomically(path, content.getvalue())
