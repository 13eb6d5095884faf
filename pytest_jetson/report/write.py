"""Writing a report of one run, or of many with their history."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from ..errors import UsageError
from ..files import shown, write_atomically
from . import markdown
from .fleet import Fleet
from .history import Timeline


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".md"):
        raise UsageError(f"a report's name must end in .html or .md; found {shown(path)}")


def write_report(path: Path, fleet: Fleet, histories: Sequence[Timeline] = ()) -> None:
    if path.suffix.lower() == ".html":
        from .html import render  # it imports Jinja, which most sessions do without

        text = render(fleet, histories)
    else:
        text = markdown.render(fleet, histories)
    write_atomically(path, text.encode(errors="replace"))
