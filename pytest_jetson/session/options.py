"""From pytest's command line and ini file to the session's options."""

from __future__ import annotations

import contextlib
from pathlib import Path

import pytest

from ..errors import UsageError
from ..measure.options import Mode, Options


def given_path(config: pytest.Config, given: str) -> Path:
    return (config.invocation_params.dir / Path(given).expanduser()).resolve()


def _ini_number(config: pytest.Config, name: str) -> float:
    with contextlib.suppress(ValueError, TypeError):
        if float(config.getini(name)) >= 0:
            return float(config.getini(name))
    raise UsageError(f"{name}: found {config.getini(name)!r}; write a number")


def read_options(config: pytest.Config, stamp: str) -> Options:
    option = config.option
    out = config.rootpath / ".jetson" / "runs" / stamp
    if option.jetson_out:
        out = given_path(config, option.jetson_out)
    return Options(
        root=config.rootpath,
        baselines=given_path(
            config, option.jetson_baselines or str(config.rootpath / config.getini("jetson_baselines"))
        ),
        out=out,
        device=option.jetson_device,
        mode=Mode(option.jetson_mode or Mode.AUTO),
        update=option.jetson_update,
        against=option.jetson_against,
        label=option.jetson_label,
        replay=given_path(config, option.jetson_replay) if option.jetson_replay else None,
        rebuild=option.jetson_rebuild,
        hosts=tuple(option.jetson_host or ()),
        python=option.jetson_python,
        cache_gb=_ini_number(config, "jetson_cache_gb"),
        reconnect_s=_ini_number(config, "jetson_reconnect_s"),
    )


def runs_no_test(config: pytest.Config) -> bool:
    """Whether pytest was only asked to list something."""
    listings = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return any(config.getoption(name, False) for name in listings)
