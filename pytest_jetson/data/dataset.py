"""A variant's samples, in batches. Only one batch is in memory at a time."""

from __future__ import annotations

import itertools
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

import numpy as np

from ..errors import JetsonError
from ..files import shown
from ..suite.matrix import Variant
from ..suite.suite import Suite
from ..worker.frames import Arrays
from .arrays import ArrayFile
from .images import Preprocessor
from .paths import IMAGES, Use, data_files, spread
from .signature import Port

RANDOM_SAMPLES = 8
RANDOM_CALIBRATION_SAMPLES = 32


@dataclass
class _Source:
    path: Path
    count: int
    read: Callable[[], Iterator[np.ndarray]]
    pixels: bool = False  # an array of uint8


def _without_ones(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _array_source(port: Port, path: Path) -> _Source:
    file = ArrayFile(path, port.name)
    wanted = _without_ones(port.sample_shape)
    if file.shape and _without_ones(file.shape[1:]) == wanted:
        return _Source(path, file.shape[0], file.rows, file.dtype == np.uint8)
    if _without_ones(file.shape) == wanted:
        return _Source(path, 1, lambda: iter([file.whole()]), file.dtype == np.uint8)
    hint = "the first axis is the sample"
    if len(file.shape) == 4 and (file.shape[3], *file.shape[1:3]) == port.sample_shape:
        hint = "it looks like NHWC, and the model takes NCHW: save array.transpose(0, 3, 1, 2)"
    elif len(file.shape) == 4 and (*file.shape[2:], file.shape[1]) == port.sample_shape:
        hint = "it looks like NCHW, and the model takes NHWC: save array.transpose(0, 2, 3, 1)"
    elif not port.batched and file.shape[1:] == port.shape[1:]:
        hint = f"if the model's first axis is a batch, write matrix.batch = {port.shape[0]}"
    wanted_text = ", ".join(["samples", *map(str, port.sample_shape)])
    raise JetsonError(f"{shown(path)} is {list(file.shape)}, but input {port.name!r} needs [{wanted_text}]; {hint}")


def _sources(port: Port, files: list[Path]) -> list[_Source]:
    def image(path: Path) -> _Source:
        prepare = Preprocessor(port)
        return _Source(path, 1, lambda: iter([prepare(path)]))

    return [image(path) if path.suffix.lower() in IMAGES else _array_source(port, path) for path in files]


def _fitted(port: Port, sample: np.ndarray, path: Path, row: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        fitted = sample.astype(port.dtype).reshape(port.sample_shape)
    where = f"{shown(path)}, sample {row},"
    if fitted.dtype.kind == "f" and not np.isfinite(fitted).all():
        raise JetsonError(f"{where} holds NaN, or values beyond {port.dtype}", (*port.key, "data"))
    if fitted.dtype.kind != "f" and not np.array_equal(fitted.ravel(), sample.ravel()):
        raise JetsonError(f"{where} holds {sample.dtype} values that do not fit {port.dtype}", (*port.key, "data"))
    return fitted


def bounds(port: Port) -> tuple[float, float]:
    """The range of made-up input."""
    dtype = np.dtype(port.dtype)
    if dtype.kind not in "iu":
        return port.spec.range or ((0, 1) if dtype.kind == "b" else (-1, 1))
    key = (*port.key, "range")
    if port.spec.range is None:
        raise JetsonError(
            f'input {port.name!r} is {port.dtype}; write [inputs."{port.name}"] range = [low, high], or data', key
        )
    low = math.ceil(port.spec.range[0])
    high = math.floor(port.spec.range[1])
    if not np.iinfo(dtype).min <= low <= high <= min(np.iinfo(dtype).max, 2**62):
        raise JetsonError(f"inputs.{port.name}.range holds no {port.dtype} values, or goes beyond them", key)
    return low, high


def _random(port: Port, use: Use) -> Iterator[np.ndarray]:
    # RandomState, because numpy promises that its stream never changes.
    generator = np.random.RandomState(zlib.crc32(f"{use} {port.name}".encode()))
    low, high = bounds(port)
    while True:
        if port.dtype.startswith("float"):
            yield generator.uniform(low, high, port.sample_shape).astype(port.dtype)
        else:
            yield generator.randint(int(low), int(high) + 1, port.sample_shape, np.int64).astype(port.dtype)


def stack(ports: Sequence[Port], samples: Sequence[Arrays], size: int) -> Arrays:
    """A full batch. Spare slots get shifted copies, so that a mix-up between slots still shows."""

    def slot(port: Port, index: int) -> np.ndarray:
        shift, position = divmod(index, len(samples))
        sample = samples[position][port.name]
        return np.roll(sample, shift) if shift else sample

    return {
        port.name: np.stack([slot(port, index) for index in range(size)]) if port.batched else samples[0][port.name]
        for port in ports
    }


class Dataset:
    """An input without files gets seeded random values."""

    def __init__(self, suite: Suite, variant: Variant, ports: list[Port], use: Use, most: int | None) -> None:
        self.ports = ports
        self.batch = variant.batch
        self.use = use
        self._sources: dict[str, list[_Source]] = {}
        for port in ports:
            own = use is Use.CALIBRATION and port.spec.calibration
            try:
                files = data_files(suite, variant, own or port.spec.data)
                self._sources[port.name] = _sources(port, files)
            except JetsonError as error:
                raise JetsonError(str(error), error.key or (*port.key, "calibration" if own else "data")) from None
            if not files:
                bounds(port)
            if (
                port.spec.image
                and use is Use.DATA
                and not port.spec.calibration
                and files
                and not any(f.suffix.lower() in IMAGES for f in files)
            ):
                raise JetsonError(
                    f"inputs.{port.name}.image is for image files, and none are named", (*port.key, "image")
                )
        counts = {name: sum(s.count for s in sources) for name, sources in self._sources.items() if sources}
        if len(set(counts.values())) > 1 or 0 in counts.values():
            found = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
            raise JetsonError(f"every input needs the same number of samples, and some: {found}", ("inputs",))
        self.is_random = not counts
        usual = max(RANDOM_SAMPLES, self.batch) if use is Use.DATA else RANDOM_CALIBRATION_SAMPLES
        self.total = next(iter(counts.values()), most if most and use is Use.DATA else usual)
        self.count = min(self.total, most or self.total)
        self.chosen = spread(self.count, self.total)

    def _stream(self, port: Port) -> Iterator[np.ndarray]:
        if not self._sources[port.name]:
            yield from itertools.islice(_random(port, self.use), self.count)
        chosen = set(self.chosen)
        start = 0
        for source in self._sources[port.name]:
            if not chosen.isdisjoint(range(start, start + source.count)):
                for row, sample in enumerate(source.read()):
                    if start + row in chosen:
                        yield _fitted(port, sample, source.path, row)
            start += source.count

    def samples(self) -> Iterator[Arrays]:
        names = [port.name for port in self.ports]
        return (dict(zip(names, values)) for values in zip(*map(self._stream, self.ports)))

    def doubts(self) -> Iterator[str]:
        """Signs, in the first sample, that the data was not normalised."""
        sample = next(self.samples())
        for port in (port for port in self.ports if self._sources[port.name]):
            source = self._sources[port.name][0]
            values = sample[port.name]
            low, high = port.spec.range or (-math.inf, math.inf)
            if port.spec.range and values.size and not low <= values.min() <= values.max() <= high:
                span = f"{values.min():.4g} to {values.max():.4g}"
                yield f"{shown(source.path)} runs from {span}, beyond the input's range"
            elif not port.spec.range and source.pixels and port.dtype.startswith("float"):
                yield f"{shown(source.path)} is uint8, and goes into the {port.dtype} input as it is, without scaling"

    def batches(self) -> Iterator[tuple[Arrays, int]]:
        """Each batch, and how many of its slots hold samples that count."""
        samples = self.samples()
        while group := list(itertools.islice(samples, self.batch)):
            yield stack(self.ports, group, self.batch), len(group)

    def batch_of(self, sample: int) -> Arrays:
        return next(itertools.islice(self.batches(), sample // self.batch, None))[0]
