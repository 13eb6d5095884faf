"""Which model each run of a log is of. A benchmark loop writes many into one file."""

from __future__ import annotations

import posixpath
from typing import Sequence

from .trtexec import TrtexecRun
from .trtexec_arguments import Options
from .trtexec_flags import MODEL_FLAGS, is_of_the_engine


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def model_file(run: TrtexecRun) -> str | None:
    options = run.options
    return next((_normal(options[flag]) for flag in MODEL_FLAGS if options.get(flag)), None)


def _link_engines(runs: Sequence[TrtexecRun]) -> None:
    """A run that loads what an earlier one saved is of that one's model, built with its options."""
    saved: dict[str, Options] = {}
    for run in runs:
        options = run.options
        if "loadEngine" in options:
            run.built_with = saved.get(_normal(options["loadEngine"]))
        elif options.get("saveEngine") and run.passed:
            saved[_normal(options["saveEngine"])] = options.only(is_of_the_engine)


def _in_full(stem: tuple[str, ...], paths: set[tuple[str, ...]]) -> tuple[str, ...]:
    """A relative path is the absolute one that ends with it, if there is just one."""
    longer = [path for path in paths if path != stem and not path[0] and path[-len(stem) :] == stem]
    return longer[0] if len(longer) == 1 else stem


def name_models(runs: Sequence[TrtexecRun]) -> None:
    """By the file's name without its ending, and with as many of its folders as it takes to tell it from the others."""
    _link_engines(runs)
    written = [tuple(posixpath.splitext(model_file(run) or "")[0].split("/")) for run in runs]
    paths = set(written)
    stems = [_in_full(stem, paths) for stem in written]
    distinct = set(stems)
    for run, stem in zip(runs, stems):
        depth = 1
        while depth < len(stem) and any(other != stem and other[-depth:] == stem[-depth:] for other in distinct):
            depth += 1
        run.model = "/".join(stem[-depth:])
        run.model_path = "/".join(stem)
