"""Writing a report of one run, or of many with their history."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from ..errors import UsageError
from ..files import shown, write_atomically
from ..records.measurement import Run
from ..records.store import Store


def check_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".md"):
        raise UsageError(f"a report's name must end in .html or .md; found {shown(path)}")


def write_report(
    path: Path,
    runs: Sequence[tuple[Store, Run]],
    baselines: Store,
    module: str | None = None,
    modes: Sequence[str] = (),
) -> None:
    from . import html, markdown
    from .runs import read_sheet

    sheets = sorted(
        (read_sheet(store, run, baselines, module, modes) for store, run in runs), key=lambda sheet: sheet.when
    )
    render = html.render if path.suffix.lower() == ".html" else markdown.render
    write_atomically(path, render(sheets).encode(errors="replace"))
