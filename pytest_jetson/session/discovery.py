"""Which TOML files are suites."""

from __future__ import annotations

from pathlib import Path

import pytest

from ..suite.project import looks_like_a_suite


def in_suite_folder(path: Path, config: pytest.Config) -> bool:
    names: list[str] = config.getini("jetson_suites")
    root = config.rootpath
    folders = [folder for folder in path.parents if folder == path.parent or root in folder.parents]
    return any(folder.name == name or folder == root / name for folder in folders for name in names)


def is_candidate(path: Path, session: pytest.Session) -> bool:
    if path.name.lower().endswith(".jetson.toml") or session.isinitpath(path) or in_suite_folder(path, session.config):
        return True
    if session.config.args_source != pytest.Config.ArgsSource.ARGS or not session.isinitpath(path.parent):
        return False
    # Any project runs `pytest some/folder`. Other tools' files there, with their own [build], are not ours.
    return any(map(looks_like_a_suite, path.parent.glob("*.[tT][oO][mM][lL]")))
