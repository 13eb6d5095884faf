"""One writer at a time in a folder of results. The folder itself is locked, so no lock file is left in it."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Callable, Iterator

from ..errors import JetsonError, UsageError
from ..files import PARTIAL_FILES, shown
from ..worker.lock import hold


@contextlib.contextmanager
def _locked(folder: Path, if_busy: Callable[[bool], None]) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise JetsonError(f"{shown(folder)}: cannot be written: {error.strerror}") from None
    with hold(str(folder), tell_waiting=if_busy):
        yield


def remove_partial_files(folder: Path) -> None:
    """Those of a writer that was killed. No other may be at work."""
    for path in folder.rglob(PARTIAL_FILES):
        path.unlink()


@contextlib.contextmanager
def in_turn(folder: Path) -> Iterator[None]:
    """For a short write. It waits for the writer before it."""
    with _locked(folder, if_busy=lambda _: None):
        remove_partial_files(folder)
        yield


@contextlib.contextmanager
def claimed(folder: Path, option: str) -> Iterator[None]:
    """For a whole session, which may last hours. So a second one is refused."""

    def refuse(_: bool) -> None:
        raise UsageError(f"{option}: another session is writing to {shown(folder)}; wait, or name another folder")

    is_new = not folder.exists()
    with _locked(folder, if_busy=refuse):
        try:
            yield
        finally:
            if is_new:
                with contextlib.suppress(OSError):  # unless something was written
                    folder.rmdir()
