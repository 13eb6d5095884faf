"""Running the user's function that makes a model."""

from __future__ import annotations

import importlib
import os
import site
import sys
import traceback
from typing import Any

import onnx

from ..worker.protocol import WorkerError
from . import files


def _call(declaration: str) -> onnx.ModelProto:
    module, function = declaration.split(":")
    try:
        made = getattr(importlib.import_module(module), function)()
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename == __file__ else f" ({os.path.basename(frame.filename)}:{frame.lineno})"
        raise WorkerError(f"the factory raised {type(error).__name__}: {error}{place}") from None
    if isinstance(made, bytes):
        return onnx.load_from_string(made)
    if isinstance(made, (str, os.PathLike)):
        return files.load(os.fspath(made))
    if not isinstance(made, onnx.ModelProto):
        raise WorkerError(f"the factory returned {type(made).__name__}; return an ONNX model, its bytes or its path")
    return made


def run(declaration: str, search_path: list[str], folder: str) -> list[str]:
    """Save the model in `folder`. Returns the user's files that the factory read, which decide when it runs again."""
    sys.path[:0] = search_path
    sys.dont_write_bytecode = True  # Python would trust it over an edit made within the same second
    opened: set[str] = set()

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            opened.add(os.path.abspath(arguments[0]))

    before = set(sys.modules)
    sys.addaudithook(watch)
    model = _call(declaration)
    read = opened | {getattr(sys.modules[name], "__file__", None) or "" for name in set(sys.modules) - before}
    files.save(model, folder)
    installed = (*site.getsitepackages(), os.path.dirname(os.__file__), "/proc/", "/sys/", "/dev/", "/etc/")
    return sorted(
        p for p in read if os.path.isfile(p) and not p.startswith(installed) and not p.endswith((".pyc", ".lock"))
    )
