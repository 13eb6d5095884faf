"""The host's cache, and the child process that fills it with ONNX work."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Callable, ContextManager, Sequence

import platformdirs

from .. import __version__
from ..errors import JetsonError
from ..files import sha256
from ..worker.cache import Cache
from ..worker.lock import hold
from ..worker.protocol import Arrays, Message, digest
from .child import Child
from .offline_cores import Launcher, find_launcher
from .progress import Progress

_PACKAGE = Path(__file__).parent.parent
_HOST_KINDS = ("facts", "factories", "models", "ranges", "batches", "references")
_SPARE_S = 24 * 3600  # another session may be using what was touched since
_TIMEOUT_S = 4 * 3600


def cache_root() -> Path:
    return Path(os.environ.get("PYTEST_JETSON_CACHE") or platformdirs.user_cache_dir("pytest-jetson")).absolute()


@dataclass(frozen=True)
class Entry:
    folder: Path
    facts: Message

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def graph(self) -> Path:
        return self.folder / "model.onnx"


class Workshop:
    def __init__(self, progress: Progress, cache_gb: float = 20, reconnect_s: float = 180) -> None:
        self.progress, self.cache_gb, self.reconnect_s = progress, cache_gb, reconnect_s
        self.cache = Cache(cache_root())
        self.lock: str | None = None  # the board's, when the board is this machine
        self.log: Path | None = None
        self._child: Child | None = None

    @functools.cached_property
    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="pytest-jetson-"))

    @functools.cached_property
    def _tools(self) -> list[str]:
        """What makes the cache's entries. Our own code counts by content, as one version number has many commits."""
        code = [*(_PACKAGE / "model").glob("*.py"), *(_PACKAGE / "data").glob("*.py"), _PACKAGE / "worker" / "cpu.py"]
        versions = [__version__, *map(sha256, sorted(code))]
        for package in ("onnx", "onnxruntime", "pillow"):
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions.append(metadata.version(package))
        return versions

    def out_of_the_way(self) -> ContextManager[None]:
        """On a board, our own CPU work would disturb another session's timing."""
        if not self.lock:
            return contextlib.nullcontext()
        return hold(self.lock, True, lambda event, text: self.progress.say(f"waiting: {text}") if text else None)

    def _start(self, prefix: Sequence[str]) -> Child:
        start = (
            f"import sys; sys.path[0] = {str(_PACKAGE.parent)!r}; from pytest_jetson.model.service import main; "
            f"del sys.path[0]; main()"
        )
        log = self.log or self.scratch / "model.log"
        return Child([*prefix, sys.executable, "-c", start], log, self.progress, _TIMEOUT_S)

    def _open_session(self, prefix: Sequence[str]) -> None:
        with self._start(prefix) as child:
            child.call("open_session")

    @functools.cached_property
    def launcher(self) -> Launcher:
        """For every child on this machine that may load ONNX Runtime."""
        return find_launcher(self._open_session)

    def onnx_runtime_problem(self) -> str | None:
        """Why no reference can be computed here, found by trying."""
        if self.launcher.problem:
            return self.launcher.problem
        try:
            self._open_session(self.launcher.prefix)
        except JetsonError as error:
            return f"ONNX Runtime, which computes the references, does not run: {error}"
        return None

    def call(self, op: str, arrays: Arrays | None = None, **request: Any) -> Message:
        if not (self._child and self._child.alive):
            self._child = self._start(self.launcher.prefix)
        with self.out_of_the_way():
            return self._child.call(op, arrays, **request)

    def entry(
        self, kind: str, key: Any, make: Callable[[Path], Message], step: tuple[str, str | None], again: bool = False
    ) -> Entry:
        """`step` is what to tell the user while it is made, and what the work counts as."""

        def fill(folder: Path) -> None:
            with self.progress.step(*step):
                (folder / "facts.json").write_text(json.dumps(make(folder)))

        folder = self.cache.entry(kind, digest(self._tools, key), fill, again)
        return Entry(folder, json.loads((folder / "facts.json").read_text()))

    def dismiss(self) -> None:
        if self._child:
            self._child.close()

    def close(self) -> None:
        self.dismiss()
        if self.progress.work:
            self.cache.trim(_HOST_KINDS, self.cache_gb * 1e9, _SPARE_S)
        if "scratch" in vars(self):
            shutil.rmtree(self.scratch, ignore_errors=True)
