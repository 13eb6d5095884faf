"""Frames of one JSON line and raw arrays. They carry messages, and make up the files that hold batches.

Blank lines between frames are heartbeats.
"""

from __future__ import annotations

import json
import os
from typing import IO, TYPE_CHECKING, Any, Dict, Iterator, Sequence

if TYPE_CHECKING:
    import numpy as np

Arrays = Dict[str, "np.ndarray"]


def write_frame(stream: IO[bytes], message: dict[str, Any], arrays: Arrays | None = None) -> None:
    layout = [[name, array.dtype.str, array.shape] for name, array in (arrays or {}).items()]
    stream.write(json.dumps({**message, "arrays": layout}).encode() + b"\n")
    for array in (arrays or {}).values():
        stream.write(array.tobytes())
    stream.flush()


def read_frame(stream: IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    line = b"\n"
    while line == b"\n":
        line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message = json.loads(line)
    arrays = {}
    for name, dtype, shape in message.pop("arrays"):
        import numpy as np

        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        content = stream.read(size)
        if len(content) != size:
            raise EOFError
        arrays[name] = np.frombuffer(content, dtype).reshape(shape)
    return message, arrays


def read_batches(path: str | os.PathLike[str]) -> Iterator[Arrays]:
    """The file is opened at once, so it may leave the cache before it is read."""

    def batches() -> Iterator[Arrays]:
        with open(path, "rb") as file:
            yield {}
            while file.peek(1):
                yield read_frame(file)[1]

    opened = batches()
    next(opened)
    return opened


def join_batches(batches: Sequence[Arrays]) -> Arrays:
    """Several batches in one frame."""
    return {f"{index}/{name}": array for index, batch in enumerate(batches) for name, array in batch.items()}


def split_batches(arrays: Arrays) -> list[Arrays]:
    batches: dict[str, Arrays] = {}
    for key, array in arrays.items():
        index, _, name = key.partition("/")
        batches.setdefault(index, {})[name] = array
    return list(batches.values())
