"""The host's cache, and the child process that fills it with ONNX work."""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Callable, ContextManager, Generic, NamedTuple, Sequence

import platformdirs

from ..errors import JetsonError
from ..files import sha256
from ..model.messages import OpenSession
from ..worker import codec
from ..worker.cache import Cache
from ..worker.digests import digest
from ..worker.lock import WAITING, hold
from ..worker.protocol import R, Request
from .child import Child, ChildError
from .offline_cores import Launcher, find_launcher
from .progress import Progress, Work

_PACKAGE = Path(__file__).parent.parent
_PREPARED = ("facts", "factories", "models", "ranges", "batches")
REFERENCES = "references"
_SPARE_S = 24 * 3600  # another session may be using what was touched since
_TIMEOUT_S = 4 * 3600


def cache_root() -> Path:
    return Path(os.environ.get("PYTEST_JETSON_CACHE") or platformdirs.user_cache_dir("pytest-jetson")).absolute()


@functools.lru_cache(maxsize=None)
def code_digest(*folders: str) -> str:
    """Our own code counts by content in the cache's keys, as one version number has many commits."""
    return digest([sha256(path) for folder in folders for path in sorted((_PACKAGE / folder).glob("*.py"))])


class Step(NamedTuple):
    """What to tell the user while an entry is made, and what the work counts as."""

    text: str
    counts_as: Work | None = None


@dataclass(frozen=True)
class Entry(Generic[R]):
    folder: Path
    facts: R

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def graph(self) -> Path:
        return self.folder / "model.onnx"


class Workspace:
    def __init__(self, progress: Progress, cache_gb: float = 20, reconnect_s: float = 180) -> None:
        self.progress = progress
        self.cache_gb = cache_gb
        self.reconnect_s = reconnect_s
        self.cache = Cache(cache_root())
        self.lock: str | None = None  # the board's, when the board is this machine
        self.log: Path | None = None
        self._child: Child | None = None
        self._scratch: Path | None = None

    @property
    def scratch(self) -> Path:
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="pytest-jetson-"))
        return self._scratch

    @functools.cached_property
    def _tools(self) -> list[str]:
        """All that makes the cache's entries."""
        versions = [code_digest("model", "data", "measure", "worker")]
        for package in ("onnx", "onnxruntime", "pillow"):
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions.append(metadata.version(package))
        return versions

    def _tell_waiting(self, waiting: bool) -> None:
        if waiting:
            self.progress.say(f"waiting: {WAITING}")

    def out_of_the_way(self) -> ContextManager[object]:
        """On a board, our own CPU work would disturb another session's timing."""
        if not self.lock:
            return contextlib.nullcontext()
        return hold(self.lock, True, self._tell_waiting)

    def _start(self, prefix: Sequence[str]) -> Child:
        start = (
            f"import sys; sys.path[0] = {str(_PACKAGE.parent)!r}; from pytest_jetson.model.service import main; "
            f"del sys.path[0]; main()"
        )
        log = self.log or self.scratch / "model.log"
        return Child([*prefix, sys.executable, "-c", start], log, self.progress, _TIMEOUT_S)

    def _open_session(self, prefix: Sequence[str]) -> None:
        with self._start(prefix) as child:
            child.call(OpenSession())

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

    def call(self, request: Request[R]) -> R:
        if not (self._child and self._child.alive):
            self._child = self._start(self.launcher.prefix)
        with self.out_of_the_way():
            return self._child.call(request)

    def entry(
        self, kind: str, key: Any, facts_class: type[R], make: Callable[[Path], R], step: Step, again: bool = False
    ) -> Entry[R]:
        """A folder of the cache. If it is absent, `make` fills it and returns what it found."""

        def fill(folder: Path) -> None:
            try:
                with self.progress.step(*step):
                    (folder / "facts.json").write_text(json.dumps(codec.encode(make(folder))))
            except ChildError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):  # the child was writing into this folder
                    raise OSError(error.errno, str(error)) from None
                raise

        folder = self.cache.entry(kind, digest(self._tools, key), fill, again)
        return Entry(folder, codec.decode(facts_class, json.loads((folder / "facts.json").read_text())))

    def remembered(self, key: Any, request: Request[R], step: Step) -> R:
        """The reply to a request that writes nothing. `key` must stand for all that the reply depends on."""
        key = (type(request).__name__, key)
        return self.entry("facts", key, request.reply_class(), lambda _: self.call(request), step).facts

    def trim_references(self, keep: Path | None = None) -> None:
        """None is spared: a session that is reading one holds its file open, and so keeps it."""
        self.cache.trim((REFERENCES,), self.cache_gb * 1e9, keep=keep)

    def dismiss(self) -> None:
        if self._child:
            self._child.close()

    def close(self) -> None:
        self.dismiss()
        if self.progress.work:
            self.cache.trim(_PREPARED, self.cache_gb * 1e9, _SPARE_S)
            self.trim_references()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
