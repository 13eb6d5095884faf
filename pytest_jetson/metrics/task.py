"""What every task's accumulator is given, and what it must do."""

from __future__ import annotations

import abc
from dataclasses import dataclass, field
from typing import Callable, Mapping, Sequence

import numpy as np

from ..records.accuracy import Accuracy, Discrete, Part
from ..suite import schema
from ..worker.frames import Arrays

CustomMetric = Callable[[Arrays, Arrays], float]


@dataclass(frozen=True)
class Rules:
    """All that scoring depends on, apart from the outputs."""

    limits: schema.Accuracy
    precision: str
    batch: int = 1
    labels: Sequence[int] | None = None
    metrics: Mapping[str, CustomMetric] = field(default_factory=dict)
    discrete: Mapping[str, Discrete] = field(default_factory=dict)
    scales: Mapping[str, float] = field(default_factory=dict)  # the data set's, when only some samples are scored


@dataclass
class Sample:
    """One sample's outputs by name, each with a batch axis of one."""

    index: int
    got: Arrays
    expected: Arrays
    unpruned: Arrays
    names: list[str]  # the outputs to compare: the engine has them, and they have not been counted already


class Task(abc.ABC):
    """Adds its figures to `result`, a sample at a time. It keeps no more than one sample's outputs."""

    def __init__(self, rules: Rules, result: Accuracy) -> None:
        self.rules = rules
        self.result = result

    @abc.abstractmethod
    def add(self, sample: Sample) -> None:
        """Take in the next sample."""

    def finish(self) -> None:  # noqa: B027
        """Work out what needs all the samples."""


def part_of(result: Accuracy, title: str, output: str, expected: np.ndarray) -> Part:
    if title not in result.parts:
        result.parts[title] = Part(output, list(expected.shape))
    return result.parts[title]


def mark_broken(result: Accuracy, name: str, sample: Sample, problem: str) -> None:
    """Note what fails an output whatever its limits."""
    part_of(result, name, name, sample.expected[name]).broken[str(sample.index)] = problem


def not_finite(got: np.ndarray, expected: np.ndarray | None = None) -> str | None:
    """An infinity that the reference has too, as in a mask, is right."""
    bad = ~np.isfinite(got)
    if expected is not None and bad.any():
        bad &= got != expected
    if not bad.any():
        return None
    first = int(bad.argmax())
    index = [int(number) for number in np.unravel_index(first, got.shape)]
    return f"is not finite: element {index} is {got.flat[first]}, and {bad.mean():.1%} of all are NaN or infinite"
