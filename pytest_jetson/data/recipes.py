"""Made-up inputs for the search, each described by a few numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from ..worker.codec import Word
from .dataset import bounds
from .signature import Port

STEPS = 64  # a range is drawn in this many steps each way from zero
_FP16_MAX = 65504


class Ground(Word):
    SAMPLE = "sample"
    CONSTANT = "constant"
    EXTREMES = "extremes"


class Recipe(NamedTuple):
    """A whole tensor from a few numbers, so that a large input is cheap to draw and shrinks well."""

    ground: Ground
    level: int
    noise: int
    seed: int
    spikes: tuple[tuple[int, int], ...]  # where, in thousandths of the tensor, and at what level

    def __str__(self) -> str:
        grounds = {
            Ground.SAMPLE: "a real sample",
            Ground.CONSTANT: f"a constant at {self.level / STEPS:.0%} of the range",
            Ground.EXTREMES: "the ends of the range",
        }
        parts = [grounds[self.ground]]
        if self.noise:
            parts.append(f"{self.noise / STEPS:.0%} noise")
        if self.spikes:
            parts.append("1 spike" if len(self.spikes) == 1 else f"{len(self.spikes)} spikes")
        return " with ".join(parts)


def recipes(has_samples: bool) -> st.SearchStrategy[Recipe]:
    levels = st.integers(-STEPS, STEPS)
    return st.builds(
        Recipe,
        st.sampled_from([ground for ground in Ground if has_samples or ground is not Ground.SAMPLE]),
        levels,
        st.just(0) | st.integers(0, STEPS),
        st.integers(0, 999),
        st.lists(st.tuples(st.integers(0, 999), levels), max_size=3).map(tuple),
    )


def _range(port: Port, real: list[np.ndarray]) -> tuple[float, float]:
    if real and not port.spec.range:
        return min(float(sample.min()) for sample in real), max(float(sample.max()) for sample in real)
    return bounds(port)


def tensor(port: Port, recipe: Recipe, real: list[np.ndarray]) -> np.ndarray:
    low, high = _range(port, real)
    zero = 0 if low < 0 < high else (low + high) / 2
    generator = np.random.RandomState(recipe.seed)
    shape = port.sample_shape

    def at(level: int) -> float:
        return zero + level / STEPS * (high - zero if level > 0 else zero - low)

    if recipe.ground is Ground.SAMPLE:
        values = real[recipe.seed % len(real)].astype(np.float64)
    elif recipe.ground is Ground.EXTREMES:
        values = np.where(generator.random_sample(shape) < 0.5 + recipe.level / STEPS / 2, float(high), float(low))
    else:
        values = np.full(shape, float(at(recipe.level)))
    if recipe.noise:
        values = np.array(values + generator.uniform(-1, 1, shape) * (recipe.noise / STEPS) * (high - low) / 2)
    for place, level in recipe.spikes:
        values.flat[place * values.size // 1000] = at(level)
    if port.dtype.startswith("float"):
        # Values that fp16 holds exactly: rounding of the input itself is no fault of the engine's.
        exact = np.clip(values, -_FP16_MAX, _FP16_MAX).astype(np.float16)
        values = np.where(np.abs(values) < _FP16_MAX, exact, values)
    else:
        values = np.rint(values)
    return np.asarray(np.clip(values, low, high), port.dtype)
