"""Does an output follow its input? Where outputs vary little, one that never changes still has a small error.

From each sample to the next, the reference changes by some vector. The engine's change is projected on it. Rounding
noise has no direction, so a healthy engine follows all of the change on average, however noisy it is.
"""

from __future__ import annotations

import math

import numpy as np

from ..records.accuracy import Response
from ..worker.readings import rounded


class ResponseMeter:
    def __init__(self) -> None:
        self._previous: tuple[np.ndarray, np.ndarray] | None = None
        self._followed: list[float] = []
        self._changes: list[float] = []
        self._size = 0.0

    def add(self, got: np.ndarray, expected: np.ndarray) -> None:
        if self._previous and self._previous[1].shape == expected.shape:
            change = expected - self._previous[1]
            self._followed.append(float(((got - self._previous[0]) * change).sum()))
            self._changes.append(float(np.square(change).sum()))
            self._size += float(np.square(expected).sum() + np.square(self._previous[1]).sum()) / 2
        self._previous = (got, expected)

    def result(self) -> Response | None:
        """None if the reference never changes."""
        total = sum(self._changes)
        if not total > 1e-60:
            return None
        followed = np.array(self._followed) / total
        changes = np.array(self._changes) / total
        share = float(followed.sum())
        margin = math.hypot(*(followed - share * changes))
        pairs = 1 / float(np.square(changes).sum())
        return Response(rounded(share), rounded(margin), rounded(pairs), rounded(math.sqrt(total / self._size)))
