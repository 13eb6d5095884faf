"""The figures that a history follows: how each reads, and how far it must move to matter."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ..checks.losses import Loss, level
from ..checks.verdict import amount, change
from ..records.measurement import Quantity
from ..records.scores import LOWER
from .score_tables import ERROR, Headline

NOTABLE = 0.4  # of a tolerance. Unchanged engines differ by up to 2% between the days, or the boards, of a series
_ERROR_STEP = 1.5  # times
_LEAST_ERROR = 1e-4


class Gauge(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def axis(self) -> tuple[int, str]:
        """The factor by which a chart multiplies it, and the chart's title."""

    def text(self, value: float) -> str: ...

    def moved(self, old: float, new: float) -> str: ...

    def is_worse(self, old: float, new: float) -> bool | None:
        """None if neither way is better."""

    def counts(self, old: float, new: float) -> bool:
        """Whether a test would have told the two apart, in either direction."""

    def is_notable(self, old: float, new: float) -> bool: ...


@dataclass(frozen=True)
class OfAQuantity:
    """A latency, or a command's figure."""

    quantity: Quantity
    tolerance: float

    @property
    def title(self) -> str:
        return self.quantity.name or "median"

    @property
    def axis(self) -> tuple[int, str]:
        return 1, f"{self.title} in {self.quantity.unit}" if self.quantity.unit else self.title

    def text(self, value: float) -> str:
        return amount(self.quantity, value)

    def moved(self, old: float, new: float) -> str:
        share = f" ({change(new / old)})" if old > 0 and new >= 0 else ""
        return f"{self.text(old)} -> {self.text(new)}{share}"

    def is_worse(self, old: float, new: float) -> bool | None:
        return (new < old) == self.quantity.is_gain if self.quantity.better else None

    def counts(self, old: float, new: float) -> bool:
        return abs(new - old) > self.tolerance * min(abs(old), abs(new))

    def is_notable(self, old: float, new: float) -> bool:
        return abs(new - old) > NOTABLE * self.tolerance * min(abs(old), abs(new))


@dataclass(frozen=True)
class OfAScore:
    """The main score, or the worst error."""

    headline: Headline

    @property
    def title(self) -> str:
        return self.headline.traits.title

    @property
    def axis(self) -> tuple[int, str]:
        return self.headline.on_an_axis

    def text(self, value: float) -> str:
        return level(self.headline.traits, value)

    def moved(self, old: float, new: float) -> str:
        return f"{self.text(old)} -> {self.text(new)}"

    def is_worse(self, old: float, new: float) -> bool | None:
        return (new > old) == (self.headline.traits.better == LOWER)

    def counts(self, old: float, new: float) -> bool:
        if self.headline == ERROR:
            return max(old, new) > _ERROR_STEP * max(min(old, new), _LEAST_ERROR)
        return Loss(self.headline.traits, old, new).counts() or Loss(self.headline.traits, new, old).counts()

    is_notable = counts
