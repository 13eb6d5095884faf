"""Taking a round again when another process disturbed it."""

from __future__ import annotations

from typing import Callable, Iterable, TypeVar

from ..machines.progress import Progress
from ..records.interference import is_disturbed
from ..records.measurement import Round

T = TypeVar("T")
RETAKES = 2


def undisturbed(take: Callable[[], T], rounds: Callable[[T], Iterable[Round]], progress: Progress) -> tuple[T, int]:
    """Returns the last that was taken, which may be disturbed still, and how many were dropped before it."""
    for dropped in range(RETAKES):
        taken = take()
        has_crashed = any(one.program and one.program.is_broken for one in rounds(taken))
        if has_crashed or not any(map(is_disturbed, rounds(taken))):
            return taken, dropped
        progress.tick("something else uses the GPU; taking the round again")
    return take(), RETAKES
