"""A variant's samples, in batches. Only one batch is in memory at a time."""

from __future__ import annotations

import bisect
import itertools
import math
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

import numpy as np

from ..errors import JetsonError
from ..files import printable, shown
from ..records.accuracy import DataFile
from ..suite.matrix import Variant
from ..suite.suite import Suite
from ..worker.frames import Arrays
from .arrays import ArrayFile
from .images import Preprocessor
from .paths import IMAGES, Use, data_files, files_left_out, spread
from .signature import Port

RANDOM_SAMPLES = 8
RANDOM_CALIBRATION_SAMPLES = 32


@dataclass
class _Source:
    """A file with some of the samples."""

    path: Path
    count: int
    read: Callable[[], Iterator[np.ndarray]]
    pixels: bool = False  # an array of uint8
    first: int = 0  # the number of its first sample in the whole data set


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


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGES


def _image_source(prepare: Preprocessor, path: Path) -> _Source:
    return _Source(path, 1, lambda: iter([prepare(path)]))


def _sources(port: Port, files: list[Path]) -> Iterator[_Source]:
    prepare = Preprocessor(port) if any(map(_is_image, files)) else None
    first = 0
    for path in files:
        source = _image_source(prepare, path) if prepare and _is_image(path) else _array_source(port, path)
        source.first = first
        first += source.count
        yield source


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


def _checksum(sample: Arrays) -> int:
    """Tells a sample from the others of a data set, wherever it stands in it."""
    value = 0
    for array in sample.values():
        value = zlib.crc32(array.tobytes(), value)
    return value


class Dataset:
    """At most `most` samples, spread over the files. An input without files gets seeded random values."""

    def __init__(self, suite: Suite, variant: Variant, ports: list[Port], use: Use, most: int | None) -> None:
        self.ports = ports
        self.batch = variant.batch
        self.use = use
        self._suite = suite
        self._variant = variant
        files = {port.name: self._files(port) for port in ports}
        counts = {port.name: self._count(port, files[port.name]) for port in ports if files[port.name]}
        if len(set(counts.values())) > 1 or 0 in counts.values():
            found = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
            raise JetsonError(f"every input needs the same number of samples, and some: {found}", ("inputs",))
        self.is_random = not counts
        if counts:
            self.total = next(iter(counts.values()))
        elif use is Use.DATA:
            self.total = most or max(RANDOM_SAMPLES, self.batch)
        else:
            self.total = RANDOM_CALIBRATION_SAMPLES
        self.count = min(self.total, most or self.total)
        self.chosen = spread(self.count, self.total)
        self._sources = {port.name: self._in_use(_sources(port, files[port.name])) for port in ports}

    def _key(self, port: Port) -> str:
        """The key that names the input's files."""
        return str(self.use if port.spec.calibration else Use.DATA)

    def _patterns(self, port: Port) -> list[str]:
        return [self._variant.fill(pattern) for pattern in getattr(port.spec, self._key(port))]

    def _files(self, port: Port) -> list[Path]:
        try:
            files = data_files(self._suite, self._patterns(port))
        except JetsonError as error:
            raise JetsonError(str(error), (*port.key, self._key(port))) from None
        if not files:
            bounds(port)
        elif port.spec.image and not port.spec.calibration and not any(map(_is_image, files)):
            raise JetsonError(f"inputs.{port.name}.image is for image files, and none are named", (*port.key, "image"))
        return files

    def _count(self, port: Port, files: list[Path]) -> int:
        try:
            return sum(source.count for source in _sources(port, files))
        except JetsonError as error:
            raise JetsonError(str(error), error.key or (*port.key, self._key(port))) from None

    def _rows(self, source: _Source) -> list[int]:
        """The chosen samples of a file."""
        start = bisect.bisect_left(self.chosen, source.first)
        end = bisect.bisect_left(self.chosen, source.first + source.count)
        return [number - source.first for number in self.chosen[start:end]]

    def _in_use(self, sources: Iterator[_Source]) -> list[_Source]:
        return [source for source in sources if self._rows(source)]

    def _stream(self, port: Port) -> Iterator[np.ndarray]:
        if not self._sources[port.name]:
            yield from itertools.islice(_random(port, self.use), self.count)
        for source in self._sources[port.name]:
            rows = set(self._rows(source))
            for row, sample in enumerate(source.read()):
                if row in rows:
                    yield _fitted(port, sample, source.path, row)

    def samples(self) -> Iterator[Arrays]:
        names = [port.name for port in self.ports]
        return (dict(zip(names, values)) for values in zip(*map(self._stream, self.ports)))

    def batches(self, checksums: list[int] | None = None) -> Iterator[tuple[Arrays, int]]:
        """Each batch, and how many of its slots hold samples that count. Their checksums go into the list."""
        samples = self.samples()
        while group := list(itertools.islice(samples, self.batch)):
            if checksums is not None:
                checksums.extend(map(_checksum, group))
            yield stack(self.ports, group, self.batch), len(group)

    def batch_of(self, sample: int) -> Arrays:
        return next(itertools.islice(self.batches(), sample // self.batch, None))[0]

    def _stored_name(self, path: Path) -> str:
        """From the suite's folder, or else with its own folder alone."""
        try:
            return printable(path.relative_to(self._suite.path.parent).as_posix())
        except ValueError:
            return printable("/".join(path.parts[-2:]))

    def files(self) -> dict[str, list[DataFile]]:
        """Those in use, by input."""
        return {
            name: [DataFile(self._stored_name(source.path), source.first, source.count) for source in sources]
            for name, sources in self._sources.items()
            if sources
        }

    def mispaired(self) -> Iterator[str]:
        """Two inputs whose files share names, and are not paired by them."""
        listings = [files for files in map(self._files, self.ports) if len(files) == self.total]
        for first, second in zip(listings, listings[1:]):
            if {path.stem for path in first} & {path.stem for path in second}:
                unlike = next(((a, b) for a, b in zip(first, second) if a.stem != b.stem), None)
                if unlike:
                    yield f"inputs are paired by order, so {shown(unlike[0])} goes with {shown(unlike[1])}"

    def left_out(self) -> Iterator[str]:
        """Names the files that lie among the data, and are not read as samples."""
        labels = self._suite.file(self._variant.fill(self._suite.document.accuracy.labels or ""))
        for port in self.ports:
            paths = [path for path in files_left_out(self._suite, self._patterns(port)) if path != labels]
            if paths:
                listed = ", ".join(os.path.relpath(path, self._suite.path.parent) for path in paths[:5])
                more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
                why = "only .npy, .npz and common images count, and nothing hidden or in a linked folder"
                yield printable(f"inputs.{port.name}.{self._key(port)} leaves out {listed}{more}: {why}")

    def doubts(self) -> Iterator[str]:
        """Signs, in the first sample, that the data was not normalised."""
        sample = next(self.samples())
        for port in self.ports:
            values = sample[port.name]
            if not self._sources[port.name] or not values.size:
                continue
            source = self._sources[port.name][0]
            if port.spec.range:
                if not port.spec.range[0] <= values.min() <= values.max() <= port.spec.range[1]:
                    span = f"{values.min():.4g} to {values.max():.4g}"
                    yield f"{shown(source.path)} runs from {span}, beyond the input's range"
            elif source.pixels and port.dtype.startswith("float"):
                yield f"{shown(source.path)} is uint8, and goes into the {port.dtype} input as it is, without scaling"
