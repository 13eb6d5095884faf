"""Outputs that hold whole numbers, whatever their type: how many elements differ from the reference's."""

from __future__ import annotations

import numpy as np

from ..records.accuracy import Accuracy, Ids
from .task import Rules, Sample, Task

_MAP_FROM = 17  # elements, from which zeros are a background that would drown the rest


def _is_whole(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" or bool((array == np.rint(array)).all())


class WholeNumbers(Task):
    def __init__(self, rules: Rules, result: Accuracy) -> None:
        super().__init__(rules, result)
        self._fractional: set[str] = set()

    def add(self, sample: Sample) -> None:
        for name in sample.names:
            got = sample.got[name]
            expected = sample.expected[name]
            if name in self._fractional or not _is_whole(expected):
                self._fractional.add(name)
                self.result.ids.pop(name, None)
                continue
            compared = differing = expected.size
            if got.shape == expected.shape:
                ours = np.rint(got) if got.dtype.kind == "f" else got
                differing = int(np.count_nonzero(ours != expected))
                if expected.size >= _MAP_FROM:
                    compared = int(np.count_nonzero((ours != 0) | (expected != 0)))
            ids = self.result.ids.setdefault(name, Ids())
            ids.compared.append(compared)
            ids.differing.append(differing)
