"""The rules that span several keys of a suite that describes a program."""

from __future__ import annotations

import re
import shlex
from typing import Any, Iterator, Tuple

from ..errors import Key, nearest
from .command_schema import Command, Figure
from .paths import expanded_argument
from .schema import Document, Settings
from .values import dotted

Problems = Iterator[Tuple[str, Key]]
_TABLES = ("command", "figures", "latency", "budget")
_KEYS = {
    "latency": ("rounds", "tolerance"),
    "budget": ("ram_mb", "watts"),
    "when": ("device", "power_mode", "tensorrt"),
}
_SHELLS_OWN = ("|", "||", "&&", ">", ">>", "2>&1")
_SHELL = 'for a shell, write ["sh", "-c", "..."]'


def _foreign_keys(raw: dict[str, Any], allowed: tuple[str, ...], scope: Key) -> Problems:
    for name, table in raw.items():
        if name not in allowed:
            problem = f"{name} is for a model, and this suite has a [command]"
            yield f"{problem}; write it in a suite of its own, or remove it", (*scope, name)
        for inner in table if name in _KEYS else ():
            if inner not in _KEYS[name]:
                problem = f"{name}.{inner} is for a model; with a [command], {name} takes {' and '.join(_KEYS[name])}"
                yield problem, (*scope, name, inner)


def _command_problems(command: Command, key: Key) -> Problems:
    program, *arguments = command.run
    if not program.strip():
        yield "command.run begins with no program; write its name first", (*key, "run")
    if not arguments and re.search(r"\s(-|\S+\.(py|sh)\b)|^[^/$]*\s", program):
        words = ", ".join(f'"{word}"' for word in program.split()[:3])
        yield f"command.run is not split by a shell; write a list, as in [{words}]", (*key, "run")
    for word in (word for word in arguments if word in _SHELLS_OWN):
        yield f"command.run has {shlex.quote(word)}, but no shell reads it; {_SHELL}", (*key, "run")
    for name, text in [*(("run", word) for word in command.run), ("cwd", command.cwd or "")]:
        expanded_argument(text, (*key, name), lambda _: "any")
    if command.seconds and command.timeout_s and command.seconds >= command.timeout_s:
        yield "command.timeout_s would end it before its seconds are over; remove timeout_s", (*key, "timeout_s")


def _figure_problems(figure: Figure, key: Key) -> Problems:
    title = dotted(key[-2:])
    if bool(figure.json) == bool(figure.pattern):
        yield f"[{title}] needs exactly one of json and pattern", key
    if figure.pattern and re.compile(figure.pattern).groups > 1:
        yield f"{title}.pattern has several groups; keep the number's, and write the rest as (?:...)", (*key, "pattern")
    if not figure.better and (figure.tolerance is not None or not figure.has_limits):
        yield f'[{title}] needs better = "higher" or "lower" to be set against its baseline, or else min or max', key
    if figure.better == "higher" and (figure.tolerance or 0) >= 1:
        yield f"{title}.tolerance lets it fall to nothing; write less than 100%", (*key, "tolerance")
    if figure.min is not None and figure.max is not None and figure.min > figure.max:
        yield f"{title}.min is above its max", (*key, "min")


def settings_problems(settings: Settings, scope: Key) -> Problems:
    """Of the suite's own tables, or of those that an override has been laid over."""
    if settings.command:
        yield from _command_problems(settings.command, (*scope, "command"))
    for name, figure in settings.figures.items():
        yield from _figure_problems(figure, (*scope, "figures", name))


def command_problems(document: Document, raw: dict[str, Any]) -> Problems:
    """A suite is of a model or of a program. `raw` is what `document` was parsed from."""
    overrides = raw.get("override", [])
    scopes: dict[Key, dict[str, Any]] = {(): raw}
    for index, override in enumerate(overrides if isinstance(overrides, list) else [overrides]):
        scopes["override", index] = override
    for scope, tables in scopes.items():
        if document.command:
            more = ("when", "skip", "xfail") if scope else ("name", "heavy", "override")
            yield from _foreign_keys(tables, (*_TABLES, *more), scope)
        for name in ("command", "figures"):
            if name in tables and not document.command:
                yield f"{name} is for a program, and this suite has no [command]", (*scope, name)
    for index, override in enumerate(document.override):
        for name in override.figures.keys() - document.figures.keys():
            problem = f"the suite has no [figures.{name}] to override; {nearest(name, document.figures)}"
            yield problem, ("override", index, "figures", name)
    yield from settings_problems(document, ())
