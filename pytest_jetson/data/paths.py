"""The files that an input's `data` or `calibration` stands for."""

from __future__ import annotations

import glob
from pathlib import Path
from typing import Sequence

from ..errors import JetsonError
from ..files import shown
from ..suite.matrix import Variant
from ..suite.suite import Suite
from ..worker.codec import Word

ARRAYS = (".npy", ".npz")
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".webp", ".tif", ".tiff")


class Use(Word):
    """What an input's samples are for. Each is also the key that names their files."""

    DATA = "data"
    CALIBRATION = "calibration"


def data_files(suite: Suite, variant: Variant, patterns: Sequence[str]) -> list[Path]:
    """In the order written; what a folder or a glob matches is sorted by path."""
    files: list[Path] = []
    for pattern in map(variant.fill, patterns):
        path = suite.file(pattern)
        if path.is_file():
            files.append(path)
            continue
        if path.is_dir():
            found = [p for p in path.rglob("*") if not any(n.startswith(".") for n in p.relative_to(path).parts)]
        else:
            own = Path(pattern).expanduser()
            found = list(map(Path, glob.glob(str(Path(glob.escape(str(suite.path.parent))) / own), recursive=True)))
        usable = sorted(p for p in found if p.suffix.lower() in ARRAYS + IMAGES and p.is_file())
        if not usable:
            raise JetsonError(f"{shown(path)}: no such file, and no .npy, .npz or image matches it")
        files += usable
    return files


def spread(count: int, total: int) -> list[int]:
    """Which samples to use, when not all are: the first ones of sorted folders are all of one class."""
    return [index * total // count for index in range(count)]
