"""The keys of a suite that describes a program."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..errors import JetsonError, Key
from .keys import Affects, key
from .values import REAL, Choice, Flag, Many, Number, Percent, Text, dotted, refuse

FIGURE_NAME = Text(r"[A-Za-z_][A-Za-z0-9_.-]{0,47}", "a name of up to 48 letters, digits and _ . -")
DEFAULT_TIMEOUT_S = 600.0
_DURATION = Number(0, 7 * 24 * 3600, above=True)


class Argument:
    """Text that stays as it was written."""

    def parse(self, value: Any, key: Key) -> str:
        if not isinstance(value, str) or "\0" in value:
            raise refuse(key, value, "text in quotes")
        return value

    def schema(self) -> dict[str, Any]:
        return {"type": "string"}


class Pattern(Argument):
    """A regular expression."""

    def parse(self, value: Any, key: Key) -> str:
        pattern = super().parse(value, key)
        try:
            matches_nothing = re.search(pattern, "")
        except (re.error, OverflowError, RecursionError) as error:
            raise JetsonError(f"{dotted(key)}: {pattern!r} is no regular expression: {error}", key) from None
        if "\b" in pattern:
            raise refuse(key, value, "it in single quotes, since in double ones \\b is a backspace")
        if matches_nothing:
            raise refuse(key, value, "a regular expression that an empty output does not match")
        return pattern


@dataclass(frozen=True)
class Command:
    run: tuple[str, ...] = key(
        Many(Argument()), "the program and its arguments, as a list.", (), required=True, affects=Affects.ENGINE
    )
    cwd: str | None = key(Text(), "The folder that it starts in; default: the suite's.", affects=Affects.ENGINE)
    gpu: bool | None = key(
        Flag(), "Whether it must really use the GPU or DLA; default: true, except on cpu.", affects=Affects.VERDICT
    )
    timeout_s: float | None = key(_DURATION, "How long one run may take; default 600.", affects=Affects.VERDICT)
    seconds: float | None = key(
        _DURATION, "For a program that never ends: stop it after this long.", affects=Affects.TIMING
    )
    expect: tuple[str, ...] = key(
        Many(Pattern(), True), "Patterns that its output must match.", (), affects=Affects.TIMING
    )
    forbid: tuple[str, ...] = key(Many(Pattern(), True), "Patterns that it must not match.", (), affects=Affects.TIMING)


@dataclass(frozen=True)
class Figure:
    json: str | None = key(Text(), 'Where it is in the JSON that is printed, as "1.avg_ts".', affects=Affects.TIMING)
    pattern: str | None = key(Pattern(), "In place of json: every match is a sample.", affects=Affects.TIMING)
    better: str | None = key(
        Choice(("higher", "lower")), "Without it, only min and max are checked.", affects=Affects.VERDICT
    )
    tolerance: float | None = key(
        Percent(1000), "How much worse than its baseline passes; default: latency.tolerance.", affects=Affects.VERDICT
    )
    min: float | None = key(REAL, "The least that passes.", affects=Affects.VERDICT)
    max: float | None = key(REAL, "The most that passes.", affects=Affects.VERDICT)
    unit: str = key(Text(r"[^\x00-\x1f]{1,24}", "up to 24 characters"), "For messages.", "", affects=Affects.VERDICT)

    @property
    def has_limits(self) -> bool:
        return self.min is not None or self.max is not None
