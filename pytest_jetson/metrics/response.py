"""Does an output follow its input? Where outputs vary little, one that never changes still has a small error.

Between samples, the reference changes by some vector, and the engine's change is projected on it. Rounding noise has
no direction, so a healthy engine follows all of the change on average, however noisy it is.
"""

from __future__ import annotations

import math

import numpy as np

from ..records.accuracy import Response
from ..worker.readings import rounded

_Z = 3.9  # a healthy engine lies this many standard deviations low once in 20,000 times


class _Fit:
    """A regression of the engine's changes on the reference's. The changes must be independent of each other."""

    def __init__(self) -> None:
        self._true: list[float] = []  # the length of each of the reference's changes
        self._followed: list[float] = []  # how far the engine went in the same direction
        self._size = 0.0

    def add(self, got: np.ndarray, expected: np.ndarray, size: float) -> None:
        length = math.sqrt(np.square(expected).sum())
        self._size += size
        if length > 1e-30:
            self._true.append(length)
            self._followed.append(float((got * expected).sum()) / length)

    def result(self) -> Response | None:
        true = np.array(self._true)
        followed = np.array(self._followed)
        freedom = len(true) - 1
        if freedom < 0 or (freedom == 0 and followed.any()):
            return None
        total = float(np.square(true).sum())
        share = float((followed * true).sum()) / total
        margin = 0.0
        if freedom:
            error = math.sqrt(np.square(followed - share * true).sum() / freedom / total)
            margin = error * math.sqrt(freedom * math.expm1(_Z**2 / (freedom - 0.5)))  # Wallace's bound on Student's t
        return Response(rounded(share), rounded(margin), rounded(math.sqrt(total / max(self._size, total))))


class ResponseMeter:
    """Sets each sample against the mean of those before it, and every second one against its neighbour.

    The first sees an engine that is stuck while the data changes slowly, and the second one that fills a batch with
    one slot's result.
    """

    def __init__(self) -> None:
        self._against_mean = _Fit()
        self._against_neighbour = _Fit()
        self._count = 0
        self._means: list[np.ndarray] = []
        self._previous: list[np.ndarray] = []

    def add(self, got: np.ndarray, expected: np.ndarray) -> None:
        if not self._count or self._means[1].shape != expected.shape:
            self._count = 1
            self._means = [got.copy(), expected.copy()]
            self._previous = [got, expected]
            return
        size = float(np.square(expected).sum())
        if self._count % 2:
            self._against_neighbour.add(got - self._previous[0], expected - self._previous[1], size)
        self._previous = [got, expected]
        self._count += 1
        changes = [got - self._means[0], expected - self._means[1]]
        weight = math.sqrt(2 * (self._count - 1) / self._count)  # makes each as noisy as the difference of two samples
        self._against_mean.add(changes[0] * weight, changes[1] * weight, size)
        for mean, change in zip(self._means, changes):
            mean += change / self._count

    def results(self) -> list[Response]:
        """Empty if the reference never changes."""
        return list(filter(None, [self._against_mean.result(), self._against_neighbour.result()]))
