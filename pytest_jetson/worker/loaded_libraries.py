"""The versions of NVIDIA's libraries, and of the runtimes above them, that a process has loaded."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Iterable

_NAMES = (
    "libcuda|libcudart|libcublas|libcudnn|libnvinfer|libnvds_infer|libtorch_(?:cpu|cuda)|libllama|libggml(?:-cuda)?"
    "|libonnxruntime(?:_providers_(?:cuda|tensorrt))?|onnxruntime_pybind11_state|libtensorflow_framework|libopencv_core"
)
# A wheel may have added a checksum or Python's tag to the name.
_LIBRARY = re.compile(rf"(?m)(/.*/({_NAMES})(?:-[0-9a-f]{{8}}|\.cpython[^/.]*)?\.so((?:\.\d+)*))$")


def mapped_by(process: int) -> set[str]:
    """Their paths. There are none for a process that has ended, or is another user's."""
    try:
        maps = Path(f"/proc/{process}/maps").read_text(errors="replace")
    except OSError:
        return set()
    paths = {line[line.index("/") :] for line in maps.splitlines() if ".so" in line and "/" in line}
    return set(filter(_LIBRARY.fullmatch, paths))


def _package(path: Path) -> str | None:
    """The wheel that it came in, since a wheel's files have no more than a major version in their names."""
    for folder in (parent for parent in path.parents if parent.name.endswith("-packages")):
        for record in folder.glob("*.dist-info/RECORD"):
            if f"{path.relative_to(folder)},".encode() in record.read_bytes():
                return record.parent.stem.replace("-", " ")
    return None


def versions_of(paths: Iterable[str]) -> dict[str, str]:
    """By name. Where a file tells no version, its size stands for one."""
    found: dict[str, set[str]] = {}
    for parts in filter(None, map(_LIBRARY.fullmatch, paths)):
        path = Path(parts[1])
        with contextlib.suppress(OSError):  # it lies in a container's own files
            version = _package(path) or parts[3][1:] or f"of {path.stat().st_size} bytes"
            found.setdefault(parts[2], set()).add(version)
    return {name: " and ".join(sorted(found[name])) for name in sorted(found)}
