"""Arrays in .npz files whose bytes depend on the arrays alone."""

from __future__ import annotations

import io
import zipfile
import zlib
from pathlib import Path
from typing import Mapping

import numpy as np

from ..files import require, shown
from .record_files import MAX_MB, Damaged


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    """An .npz with the same bytes for the same arrays, whatever they are named."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            member = io.BytesIO()
            np.save(member, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def unpack(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(require(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MB << 20:
                raise ValueError(f"it unpacks to more than {MAX_MB} MB")
            return {
                name[: -len(".npy")]: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
            }
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error, RuntimeError, OSError) as error:
        raise Damaged(f"{shown(path)}: damaged: {error}") from None
