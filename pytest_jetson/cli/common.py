"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import configparser
import contextlib
import sys
from pathlib import Path

import tomli

from ..errors import JetsonError
from ..files import read_text, shown
from ..measure.options import Options
from ..records.store import Store

_CONFIGS = {
    "pytest.toml": "pytest",
    "pytest.ini": "pytest",
    "pyproject.toml": "",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def add_baselines(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baselines", "--jetson-baselines", type=Path, metavar="DIR", help="default: where pytest would look"
    )


def _configured(path: Path) -> dict[str, object] | None:
    """pytest's options in a file; None if it has no section for them."""
    with contextlib.suppress(JetsonError, ValueError, configparser.Error, KeyError):
        if path.suffix == ".toml":
            data = tomli.loads(read_text(path, 8))
            table = data["tool"]["pytest"] if path.name == "pyproject.toml" else data["pytest"]
            return dict(table.get("ini_options", table))
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(read_text(path, 8))
        return dict(parser[_CONFIGS[path.name]])
    return {} if path.stem == "pytest" and path.is_file() else None


def _configuration() -> tuple[Path, dict[str, object]]:
    """pytest's rootdir, and its options there."""
    folders = [Path.cwd(), *Path.cwd().parents]
    for folder in folders:
        for name in _CONFIGS:
            options = _configured(folder / name)
            if options is not None:
                return folder, options
    return next((folder for folder in folders if (folder / "pyproject.toml").is_file()), Path.cwd()), {}


def rootdir() -> Path:
    return _configuration()[0]


def cache_gb() -> float:
    """The ini option `jetson_cache_gb`. pytest refuses one that is no number."""
    with contextlib.suppress(KeyError, ValueError):
        return float(str(_configuration()[1]["jetson_cache_gb"]))
    return Options.cache_gb


def baselines(arguments: argparse.Namespace) -> Store:
    """As the plugin finds them: the ini option `jetson_baselines`, from pytest's rootdir."""
    if arguments.baselines:
        return Store(arguments.baselines)
    root, options = _configuration()
    return Store(root / str(options.get("jetson_baselines", "baselines")))


def holds_a_run(store: Store) -> bool:
    return store.has_run or any(store.record_keys())


def open_run(path: Path) -> Store:
    store = Store(path)
    if not holds_a_run(store):
        raise JetsonError(f"{shown(path)} is not a run: it holds no measurements; runs are under .jetson/runs")
    return store
