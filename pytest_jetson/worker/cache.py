"""A cache of folders, `<kind>/<key>/`.

An entry is whole or absent, whatever happens while it is made. One that is damaged later no longer matches its
manifest, so it reads as absent and is made again.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import os
import shutil
import time
import uuid
import zlib
from pathlib import Path
from typing import Callable, Iterator

from .lock import hold

ABANDONED_S = 24 * 3600
_MANIFEST = ".manifest"
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR, errno.EEXIST)


@functools.lru_cache(maxsize=None)
def _checksum(path: Path, size: int, changed_ns: int) -> str:
    """The size and the time of the last change keep a remembered value from outliving its file."""
    value = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            value = zlib.crc32(piece, value)
    return f"{size} {value:08x}"


def _manifest(folder: Path) -> str:
    found = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            stat = path.stat()
            found[path.name] = _checksum(path, stat.st_size, stat.st_ctime_ns)
    return json.dumps(found)


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _MANIFEST).read_bytes() == _manifest(folder).encode()
    except OSError:
        return False


class Cache:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)

    def find(self, kind: str, key: str) -> Path | None:
        folder = self.root / kind / key
        if not _is_whole(folder):
            return None
        with contextlib.suppress(OSError):  # a read-only cache still serves what it has
            os.utime(folder)
        return folder

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Names the cache in the error of a full or read-only disk, which often names no file at all."""
        try:
            yield
        except OSError as error:
            if error.errno not in _CANNOT_WRITE or not str(error.filename or self.root).startswith(str(self.root)):
                raise
            mend = "free some space, or name another folder in PYTEST_JETSON_CACHE"
            problem = f"the cache cannot be written: {os.strerror(error.errno)}; {mend}"
            raise OSError(error.errno, problem, str(self.root)) from None

    def entry(self, kind: str, key: str, make: Callable[[Path], object], again: bool = False) -> Path:
        """The entry's folder. If it is absent, `make` fills an empty one, once among all processes."""
        if again or not self.find(kind, key):
            locks = self.root / ".locks"
            with self.writing():
                locks.mkdir(parents=True, exist_ok=True)
                with hold(str(locks / f"{kind}-{key}")):
                    if again or not self.find(kind, key):
                        self._fill(kind, key, make)
        return self.root / kind / key

    def _fill(self, kind: str, key: str, make: Callable[[Path], object]) -> None:
        for abandoned in (self.root / kind).glob(f".{key}.*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        partial = self.partial(kind, key)
        try:
            make(partial)
            self.publish(partial, key)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def partial(self, kind: str, key: str) -> Path:
        folder = self.root / kind / f".{key}.{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        return folder

    def publish(self, partial: Path, key: str, replace: bool = True) -> Path:
        (partial / _MANIFEST).write_text(_manifest(partial))
        for path in partial.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        folder = partial.with_name(key)
        if replace or not _is_whole(folder):
            _remove(folder)
        try:
            partial.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
            shutil.rmtree(partial)
        return folder

    def trim(self, kinds: tuple[str, ...], limit_bytes: float, spare_s: float = 0, keep: Path | None = None) -> None:
        """Remove the entries that were used longest ago, until the rest fit or are too recent."""
        entries = []
        now = time.time()
        for folder in (folder for kind in kinds for folder in (self.root / kind).glob("*")):
            with contextlib.suppress(OSError):
                age = now - folder.stat().st_mtime
                if not folder.name.startswith("."):
                    entries.append((age, sum(path.stat().st_size for path in folder.iterdir()), folder))
                elif age > ABANDONED_S:
                    shutil.rmtree(folder)
        total = sum(size for _, size, _ in entries)
        for age, size, folder in sorted(entries, reverse=True):
            if total > limit_bytes and age >= spare_s and folder != keep:
                _remove(folder)
                total -= size


def _remove(folder: Path) -> None:
    doomed = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):  # it is gone already, or the cache is read-only
        folder.rename(doomed)
    shutil.rmtree(doomed, ignore_errors=True)
