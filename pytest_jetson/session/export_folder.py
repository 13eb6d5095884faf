"""The folder of an export. It holds one session's engines, all of them or none, and no file of an earlier one."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Collection, Iterator, Sequence

from ..errors import JetsonError, UsageError
from ..files import shown
from ..measure.options import Options
from ..records.folders import claimed
from ..records.manifest import Manifest
from ..records.record_files import read_record
from ..suite.matrix import is_variant_id

SUMS = "SHA256SUMS"
_SUFFIXES = ("engine", "json", "onnx", "graph", "calibration.cache", "timing.cache")


def _is_manifest(path: Path) -> bool:
    with contextlib.suppress(JetsonError):
        return bool(read_record(path, Manifest))
    return False


def _exported_files(folder: Path, suites: Collection[str]) -> list[Path]:
    """Those with a manifest, and in the folders of these suites all that could be taken for exported ones."""
    found = []
    for path in sorted(folder.glob("*/*.*")):
        variant, _, suffix = path.name.partition(".")
        is_like_ours = suffix in _SUFFIXES and is_variant_id(variant)
        if is_like_ours and (path.parent.name in suites or _is_manifest(path.with_name(f"{variant}.json"))):
            found.append(path)
    return sorted(found, key=lambda path: path.suffix == ".json")  # last, since the others are known by them


def _set_aside(folder: Path, paths: Sequence[Path], project: Path) -> None:
    """An engine cannot be built again, so they are moved and not deleted."""
    for path in paths:
        target = project / ".jetson" / "replaced-export" / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(target, ignore_errors=True)
        shutil.move(str(path), target)
        with contextlib.suppress(OSError):
            if path.parent != folder:
                path.parent.rmdir()


def _beside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.partial-export")


def _inside(folder: Path) -> Path:
    return folder / ".partial-export"


@contextlib.contextmanager
def cleared_export(options: Options) -> Iterator[None]:
    """Before anything can go wrong, so that yesterday's engine is never shipped as today's."""
    folder = options.export
    assert folder is not None
    for other, what in ((options.root, "the project"), (options.baselines, "the baselines"), (options.out, "the run")):
        if folder == other or folder in other.parents or (other == options.baselines and other in folder.parents):
            raise UsageError(f"--jetson-export: {shown(folder)} overlaps with {what}; name a folder of its own")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--jetson-export: {shown(folder)} is a file; name a folder")
    with claimed(folder, "--jetson-export"):
        for left_by_a_kill in (_beside(folder), _inside(folder)):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        sums = [folder / SUMS] if (folder / SUMS).is_file() else []
        _set_aside(folder, [*sums, *_exported_files(folder, ())], options.root)
        yield


def _move_in(draft: Path, folder: Path) -> None:
    """Manifests go first, so that the next session knows every file for ours. The sums go last."""
    files = sorted(draft.glob("*/*"), key=lambda path: path.suffix != ".json")
    for path in (*files, draft / SUMS):
        target = folder / path.relative_to(draft)
        target.parent.mkdir(exist_ok=True)
        os.replace(path, target)


@contextlib.contextmanager
def drafted_export(options: Options, suites: Collection[str]) -> Iterator[Path]:
    """A folder to write the export to. It takes the export's place only if it has its sums in the end.

    That is one rename, unless the export's folder has files of the user's, or cannot be renamed.
    """
    folder = options.export
    assert folder is not None
    _set_aside(folder, _exported_files(folder, suites), options.root)
    can_swap = not any(folder.iterdir()) and not os.path.ismount(folder) and os.access(folder.parent, os.W_OK)
    draft = _beside(folder) if can_swap else _inside(folder)
    try:
        draft.mkdir()
        yield draft
        if (draft / SUMS).exists():
            _publish(draft, folder, options.root)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _publish(draft: Path, folder: Path, project: Path) -> None:
    try:
        if draft.parent == folder:
            _move_in(draft, folder)
        else:
            shutil.copymode(folder, draft)
            os.replace(draft, folder)
    except OSError:
        _set_aside(folder, _exported_files(folder, ()), project)
        raise
