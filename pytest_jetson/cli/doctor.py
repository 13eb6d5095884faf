"""`pytest-jetson doctor`: what this machine or board is, how it is doing, and whether engines can run on it."""

from __future__ import annotations

import argparse
import contextlib
import tempfile
from pathlib import Path
from typing import Any, Mapping

from .. import __version__
from ..errors import JetsonError
from ..files import shown
from ..measure.context import Context
from ..measure.options import Mode, Options
from ..worker import codec
from ..worker.cpu_lists import cpu_ranges
from ..worker.messages import Glance
from ..worker.readings import Sensors
from . import common
from .capture import write_capture
from .diagnosis import Severity, findings

_PRIVATE = ("board", "engines run under")  # facts that stay out of a capture


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", "--jetson-device", metavar="NAME", help="default: what the machine is")
    parser.add_argument("--host", "--jetson-host", metavar="[USER@]HOST[:PORT]", help="look at this board over SSH")
    parser.add_argument("--python", "--jetson-python", metavar="PATH", help="the interpreter that runs engines")
    parser.add_argument(
        "--self-test", action="store_true", help="build, check and time a small model on every target and precision"
    )
    parser.add_argument(
        "--capture",
        type=Path,
        metavar="FILE.zip",
        help="run the self-test, and save its logs and the board's files for a bug report",
    )


def _facts(context: Context) -> dict[str, Any]:
    machine = context.machines[0]
    facts = {"pytest-jetson": __version__, **codec.encode(context.environment(machine))}
    if context.device.is_jetson:
        for key in ("power_mode", "l4t", "jetpack", "clocks_locked"):
            facts.setdefault(key, "unknown")
    elif "power_mode" in facts:
        facts["processor"] = facts.pop("power_mode")
    return {**facts, "engines run under": machine.python}


def _readings(sensors: Sensors) -> dict[str, Any]:
    """The sensors that could be read, by their titles."""
    found = {
        "cpus online": cpu_ranges(sensors.cpus_online),
        "cpus offline": cpu_ranges(set(sensors.cpus_present) - set(sensors.cpus_online)),
        "temperatures": {name: f"{value} C" for name, value in sensors.temperatures_c.items()},
        "throttled": sensors.throttled,
        "over-current events": sensors.overcurrent_events,
        "rails": {label: f"{watts:.2f} W" for label, watts in sensors.rail_watts.items()},
    }
    for title, value, form in (
        ("power", sensors.watts, "{:.2f} W"),
        ("gpu clock", sensors.gpu_mhz, "{} MHz"),
        ("gpu load", sensors.gpu_load, "{:.0%}"),
        ("cpu load", sensors.cpu_load, "{:.0%}"),
    ):
        if value is not None:
            found[title] = form.format(value)
    if sensors.awake_dla_cores is not None:
        found["dla cores awake"] = ", ".join(map(str, sensors.awake_dla_cores)) or "none"
    return {title: value for title, value in found.items() if value not in (None, "", {})}


def _table(facts: Mapping[str, Any]) -> list[str]:
    rows = []
    for key, value in facts.items():
        text = ", ".join(f"{name} {item}" for name, item in value.items()) if isinstance(value, dict) else value
        rows.append(f"{key.replace('_', ' '):<20}{text}")
    return rows


def _examine(context: Context, arguments: argparse.Namespace) -> int:
    machine = context.machines[0]
    if arguments.capture and not (context.device.is_jetson or context.device.module == "cuda"):
        raise JetsonError(
            "--capture saves a board's facts, but this is device cpu; run it on the board, or with --host"
        )
    sensors = machine.ask(Glance()) if context.device.is_jetson else None  # before we load the board ourselves
    facts = {**_facts(context), **(_readings(sensors) if sensors else {})}
    found = findings(context, sensors)
    print(*_table(facts), "", *found, sep="\n", flush=True)
    failed = any(finding.severity is Severity.PROBLEM for finding in found)
    public = _table({key: value for key, value in facts.items() if key not in _PRIVATE})
    texts = {"doctor.txt": "\n".join([*public, "", *map(str, found), ""])}
    if not failed and (arguments.self_test or arguments.capture):
        from .self_test import self_test

        outcome = self_test(context)
        print(outcome.report)
        failed = outcome.failed
        texts.update({"self-test.txt": f"{outcome.report}\n", **outcome.builder_output})
    elif not failed:
        print("engines can run here; to try them: pytest-jetson doctor --self-test")
    if arguments.capture:
        write_capture(arguments.capture, machine, {name: context.scrub(text) for name, text in texts.items()})
        print(f"wrote {shown(arguments.capture)}, without serial numbers, user names or host names")
    return int(failed)


def run(arguments: argparse.Namespace) -> int:
    if arguments.capture and (arguments.capture.suffix != ".zip" or arguments.capture.is_dir()):
        raise JetsonError(f"--capture: found {shown(arguments.capture)}; name a file that ends in .zip")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        hosts = (arguments.host,) if arguments.host else ()
        options = Options(
            folder,
            folder / "baselines",
            folder / "run",
            arguments.device,
            Mode.LIVE,
            hosts=hosts,
            python=arguments.python,
        )
        with contextlib.closing(Context(options, common.say)) as context:
            return _examine(context, arguments)
