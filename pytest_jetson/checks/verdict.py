"""What a check concludes, and how numbers read in it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Iterable, List, Tuple

from ..errors import Key
from ..records.measurement import Quantity
from ..records.run import Outcome, Reason
from ..records.scores import Traits

Details = List[Tuple[str, str]]


@dataclass
class Verdict:
    outcome: Outcome
    headline: str = ""
    key: Key = ()  # the suite's key that it is about
    details: Details = field(default_factory=list)
    figure: str = ""  # a few words for the closing table
    advice: list[str] = field(default_factory=list)  # shown in the summary even when the test passes
    reason: Reason | None = None
    limits: list[str] = field(default_factory=list)  # that it was held to
    sample: int | None = None  # of an accuracy failure: the one to look into
    figures: dict[str, float] = field(default_factory=dict)  # for JUnit and the reports
    scores: dict[str, Traits] = field(default_factory=dict)  # those of the figures that tables show
    new_model: dict[str, str] = field(default_factory=dict)  # by heading: the baseline's model beside a changed one
    changes: list[str] = field(default_factory=list)  # the advice that tells of a change since the baseline

    def note_changes(self, changes: Iterable[str]) -> None:
        for line in changes:
            self.advice.append(line)
            self.changes.append(line)

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    """The first failure, or else the first unchecked limit, with the other ones listed under it."""
    found = list(verdicts)
    for outcome in (Outcome.FAILED, Outcome.UNCHECKED):
        alike = [verdict for verdict in found if verdict.outcome is outcome]
        if alike:
            alike[0].details += [("also", other.headline) for other in alike[1:5]]
            return alike[0]
    return Verdict(Outcome.PASSED)


def lines(details: Details) -> list[str]:
    """Labels in a column; a label that repeats is left blank."""
    found = []
    previous = None
    for label, text in details:
        found.append(f"  {'' if label == previous else label:<9} {text}")
        previous = label
    return found


def ms(value: float) -> str:
    return f"{value:.0f} ms" if value >= 1000 else f"{value:#.3g}".rstrip(".") + " ms"


def amount(quantity: Quantity, value: float) -> str:
    if not quantity.name:
        return ms(value)
    number = f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{number} {quantity.unit}".strip()


def percent(share: float) -> str:
    return f"{round(share * 100, 6):g}%"


def change(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def rounded_up(value: float) -> str:
    """Two digits, and never below the value: a limit that it passes."""
    if value <= 0:
        return "0"
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return f"{(math.floor(value / step + 1e-9) + 1) * step:.3g}"


def percent_below(share: float) -> str:
    """In quotes, to a tenth of a point, and never above the share: a floor that it passes."""
    return f'"{math.floor(share * 1000 + 1e-9) / 10:g}%"'


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def short(name: str, width: int = 70) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= width else f"{name[: width // 2 - 2]}...{name[-(width // 2 - 1) :]}"
