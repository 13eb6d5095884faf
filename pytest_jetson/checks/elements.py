"""One sample of one output against its reference, element by element."""

from __future__ import annotations

import numpy as np

from ..records.measurement import Part
from ..worker.readings import rounded

BLANK = 1e-4  # a reference that stays below this is rounding noise, against which nothing can be judged
NOT_BLANK = 1e-2


def _figure(value: float) -> float | None:
    return rounded(value) if np.isfinite(value) else None


def index_text(flat: int, shape: tuple[int, ...]) -> str:
    return str([int(index) for index in np.unravel_index(flat, shape)])


def not_finite(got: np.ndarray, expected: np.ndarray | None = None) -> str | None:
    """An infinity that the reference has too, as in a mask, is right."""
    bad = ~np.isfinite(got)
    if expected is not None and bad.any():
        bad &= got != expected
    if not bad.any():
        return None
    first = int(bad.argmax())
    return (
        f"is not finite: element {index_text(first, got.shape)} is {got.flat[first]}, "
        f"and {bad.mean():.1%} of all are NaN or infinite"
    )


def _pattern(wrong: np.ndarray, got: np.ndarray) -> str | None:
    places = np.flatnonzero(wrong)
    if len(places) < 4:
        return None
    found = []
    steps = np.diff(places)
    stride = int(np.gcd.reduce(steps))
    span = (places[-1] - places[0]) // stride + 1
    if stride > 1 and len(places) > span / 2:
        found.append(f"one in every {stride}, from element {places[0]}")
    elif stride == 1 and len(places) > span * 0.9 and span < 0.9 * len(wrong):
        found.append(f"elements {places[0]} to {places[-1]}")
    if np.ptp(got[places]) == 0:
        found.append(f"all are {got[places[0]]:.6g}")
    return "; ".join(found) or None


def mixed_scales(expected: np.ndarray) -> str | None:
    """Four box coordinates beside scores, or any leading channels that dwarf the rest, drown them in L2."""
    for axis, size in enumerate(expected.shape):
        if size < 5 or expected.size < 2 * size:
            continue
        peaks = np.abs(np.moveaxis(expected, axis, 0)).reshape(size, -1).max(1)
        boxes = peaks[:4].min() > 8 and peaks[4] <= 1 and (size <= 7 or peaks[4:].max() <= 1)
        for cut in range(1, min(size - 1, 9)):
            if (cut == 4 and boxes) or (cut > 1 and peaks[:cut].min() > 100 * peaks[cut:].max() > 0):
                return f"split = {{ axis = {axis}, large = [0, {cut}], small = [{cut}, {size}] }}"
    return None


def add_sample(
    part: Part, sample: int, got: np.ndarray, expected: np.ndarray, closeness: tuple[float, float] | None, usual: float
) -> None:
    """`closeness` is the suite's atol and rtol. Without them, `usual` times the reference's RMS is close."""
    if got.shape != expected.shape:
        part.broken[str(sample)] = f"has the shape {list(got.shape)}, expected {list(expected.shape)}"
        return
    true = expected.astype(np.float64).ravel()
    ours = got.astype(np.float64).ravel()
    if not np.isfinite(true.sum() + ours.sum()):
        problem = "has an fp32 reference that is NaN itself" if np.isnan(true).any() else not_finite(got, expected)
        if problem or (np.isinf(true) & (true != ours)).any():
            part.broken[str(sample)] = problem or "is finite where the fp32 reference overflows"
            return
        true, ours = (np.where(np.isinf(true), 0, values) for values in (true, ours))
    if not true.size:
        true = ours = np.zeros(1)
    difference = np.abs(ours - true)
    norm = np.sqrt(np.square(true).sum())
    magnitude = np.abs(true)
    atol, rtol = closeness or (usual * norm / np.sqrt(true.size), 0.0)
    excess = difference - rtol * magnitude if rtol else difference
    worst = int(excess.argmax())
    wrong = excess > atol
    blank = magnitude.max() < BLANK
    if blank and not closeness and difference[worst] > NOT_BLANK:
        part.broken[str(sample)] = (
            f"is {ours[worst]:.6g} at {index_text(worst, got.shape)}, where the reference is all but zero"
        )
        return
    part.sample.append(sample)
    part.error.append(None if blank else _figure(np.sqrt(np.square(difference).sum()) / norm))
    lengths = norm * np.sqrt(np.square(ours).sum())
    part.cosine.append(
        None if blank else round(float((ours * true).sum() / lengths), 9) if 0 < lengths < np.inf else 0.0
    )
    part.atol.append(_figure(max(excess[worst], 0)))
    part.wrong.append(rounded(float(np.count_nonzero(wrong) / wrong.size)))
    part.worst.append(worst)
    part.got.append(_figure(ours[worst]))
    part.expected.append(_figure(true[worst]))
    pattern = _pattern(wrong, ours) if part.wrong[-1] and not blank else None
    if pattern:
        part.patterns[str(sample)] = pattern
