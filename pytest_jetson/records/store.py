"""A folder of measurements: a run, or the baselines. `<module>/<power mode>/<suite>/<variant>.json`."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping, TypeVar

from ..errors import JetsonError
from ..files import folder_name, is_safe_name, read_text, require, shown, write_atomically
from ..worker import codec
from .json_text import dumps
from .measurement import Measurement, Run

if TYPE_CHECKING:
    import numpy as np

FORMAT = 1
MAX_MB = 256
UNKNOWN = "unknown"
T = TypeVar("T")


class NewerFormat(JetsonError):
    """A later release wrote the file. It is not damaged, so nothing may replace it."""


def module_folder(module: str, label: str | None) -> str:
    return f"{module}@{label}" if label else module


def mode_folder(power_mode: str | None) -> str:
    return folder_name(power_mode or UNKNOWN)


@dataclass(frozen=True)
class RecordKey:
    module: str  # with `@label`, if any
    mode: str
    suite: str
    variant: str

    def __str__(self) -> str:
        return f"{self.module}/{self.mode}/{self.suite}/{self.variant}"


def read_record(path: Path, cls: type[T]) -> T:
    text = read_text(path, MAX_MB)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        require(path)
        conflict = re.search(r"(?m)^(<{7}|>{7}) ", text)
        if conflict:
            line = text.count("\n", 0, conflict.start()) + 1
            problem = f"{line}: holds merge markers; keep one side whole (git checkout --ours or --theirs)"
        else:
            problem = f"{getattr(error, 'lineno', 1)}: not valid JSON ({getattr(error, 'msg', 'too deep')})"
            problem += "; restore it from git, or delete it and record it again"
        raise JetsonError(f"{shown(path)}:{problem}") from None
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is int and version > FORMAT:
        raise NewerFormat(f"{shown(path)}: format {version} is newer than {FORMAT}; upgrade pytest-jetson")
    if version != FORMAT:
        raise JetsonError(f'{shown(path)}: not a file of pytest-jetson\'s: it lacks "format": {FORMAT}')
    try:
        return codec.decode(cls, data)
    except codec.Mismatch as error:
        raise JetsonError(f"{shown(path)}: {error.path[1:] or 'top level'}: {error}") from None


def write_record(path: Path, record: Any) -> None:
    write_atomically(path, (dumps({"format": FORMAT, **codec.encode(record)}) + "\n").encode())


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    """An .npz with the same bytes for the same arrays, whatever they are named."""
    import numpy as np

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            member = io.BytesIO()
            np.save(member, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def unpack(path: Path) -> dict[str, np.ndarray]:
    import numpy as np

    try:
        with zipfile.ZipFile(require(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MB << 20:
                raise ValueError(f"it unpacks to more than {MAX_MB} MB")
            return {
                name[: -len(".npy")]: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
            }
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise JetsonError(f"{shown(path)}: damaged: {error}") from None


def _folders(path: Path) -> list[str]:
    if not path.is_dir():
        return []
    return sorted(entry.name for entry in os.scandir(path) if entry.is_dir() and is_safe_name(entry.name))


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, place: RecordKey, suffix: str = ".json") -> Path:
        for name in (place.module, place.mode, place.suite, place.variant):
            if not is_safe_name(name):
                raise JetsonError(f"{name!r} cannot be the name of a file or folder")
        return self.root.joinpath(place.module, place.mode, place.suite, place.variant + suffix)

    def modules(self) -> list[str]:
        return [name for name in _folders(self.root) if self.modes(name)]

    def modes(self, module: str) -> list[str]:
        return _folders(self.root / module)

    def record_keys(self) -> Iterator[RecordKey]:
        for path in sorted(self.root.glob("*/*/*/*.json")):
            names = (*path.parent.parts[-3:], path.stem)
            if all(map(is_safe_name, names)):
                yield RecordKey(*names)

    def first_keys(self, module: str, mode: str) -> Iterator[RecordKey]:
        """One of each suite."""
        for suite in _folders(self.root / module / mode):
            names = [name for name in os.listdir(self.root / module / mode / suite) if name.endswith(".json")]
            if names:
                yield RecordKey(module, mode, suite, max(names)[: -len(".json")])

    def read(self, place: RecordKey) -> Measurement | None:
        path = self.path(place)
        if not os.path.isfile(path):
            return None
        measurement = read_record(path, Measurement)
        for one in measurement.timing.rounds if measurement.timing else ():
            if min(one.samples or [1]) <= 0 or (one.median_ms or 0) < 0:
                raise JetsonError(f"{shown(path)}: timing.rounds: a time is not above zero")
        return measurement

    def measurements(self) -> Iterator[tuple[RecordKey, Measurement]]:
        for place in self.record_keys():
            measurement = self.read(place)
            if measurement:
                yield place, measurement

    def tensors_path(self, place: RecordKey, measurement: Measurement) -> Path | None:
        """The .npz is named by its checksum, so a measurement can never be paired with another's."""
        checksum = measurement.accuracy.tensors if measurement.accuracy else None
        if not checksum or not re.fullmatch("[0-9a-f]{12}", checksum):
            return None
        return self.path(place, f".{checksum}.npz")

    def write(self, place: RecordKey, measurement: Measurement, tensors: bytes | None = None) -> None:
        if tensors is not None and measurement.accuracy:
            measurement.accuracy.tensors = hashlib.sha256(tensors).hexdigest()[:12]
            write_atomically(self.path(place, f".{measurement.accuracy.tensors}.npz"), tensors)
        path = self.path(place)
        write_record(path, measurement)
        current = self.tensors_path(place, measurement)
        for sibling in path.parent.glob("*.npz"):
            if sibling != current and sibling.name[: -len(".0123456789ab.npz")] == place.variant:
                sibling.unlink()

    def call_path(self, place: RecordKey, inputs: str) -> Path:
        """Where the outputs that a hand-written test got for these inputs are recorded."""
        return self.path(place, ".calls") / f"{inputs}.npz"

    def read_run(self) -> Run:
        path = self.root / "run.json"
        return read_record(path, Run) if path.is_file() else Run()

    def write_run(self, run: Run) -> None:
        write_record(self.root / "run.json", run)
