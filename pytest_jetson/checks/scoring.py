"""From outputs to per-sample figures, a batch at a time. Limits are applied later, to the figures."""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

import numpy as np

from ..errors import JetsonError, nearest
from ..records.measurement import Accuracy, Classes, Masks, Matches, Part
from ..suite import schema
from ..worker.digests import digest
from ..worker.frames import Arrays
from ..worker.readings import rounded
from . import detections, elements
from .limits import DEFAULT_ERROR, companions, limits_of, scoring_digest, wants_classes

Metric = Callable[[Arrays, Arrays], float]


def _rank(scores: np.ndarray, label: int) -> int:
    """As argmax does, a tie goes to the lower class."""
    if np.isnan(scores).any():
        return len(scores)
    return int((scores > scores[label]).sum() + (scores[:label] == scores[label]).sum())


def _mask(name: str, array: np.ndarray, spec: schema.Segmentation) -> np.ndarray:
    if array.dtype.kind != "f":
        return array.astype(np.int64)
    if not -array.ndim <= spec.axis < array.ndim:
        raise JetsonError(f"output {name!r} has no axis {spec.axis}", ("accuracy", "outputs", name, "segmentation"))
    mask: np.ndarray = array > spec.threshold if array.shape[spec.axis] == 1 else array.argmax(spec.axis)
    return mask.astype(np.int64)


class Scorer:
    def __init__(
        self,
        limits: schema.Accuracy,
        precision: str,
        batch: int,
        labels: Sequence[int] | None,
        metrics: Mapping[str, Metric],
    ) -> None:
        for name in limits.metrics:
            if name not in metrics:
                problem = f"no pytest_jetson_metrics hook offers a metric {name!r}; {nearest(name, metrics)}"
                raise JetsonError(problem, ("accuracy", "metrics", name))
        self._limits = limits
        self._precision = precision
        self._labels = labels
        self._metrics = metrics
        self.result = Accuracy(scoring_digest(limits), batch=batch, labels=digest(labels) if labels else None)

    def add(self, got: Arrays, expected: Arrays, count: int, unpruned: Arrays | None = None) -> None:
        """The first `count` slots of a batch."""
        check_names(self._limits, list(expected))
        batch = self.result.batch
        first = self.result.samples
        batched = {name for name, array in expected.items() if batch > 1 and array.shape[:1] == (batch,)}
        for slot in range(count):
            ours, true, dense = (
                {n: a[slot : slot + 1] if n in batched and a.ndim and len(a) == batch else a for n, a in side.items()}
                for side in (got, expected, unpruned or {})
            )
            with np.errstate(all="ignore"):
                for name in expected:
                    if slot == 0 or name in batched:  # an output without a batch axis counts once
                        self._output(name, first + slot, ours, true)
                self._classes(first + slot, ours, true, dense)
            for name in self._limits.metrics:
                self._metric(name, ours, true)
        self.result.samples += count

    def _part(self, name: str, output: str, expected: np.ndarray) -> Part:
        return self.result.parts.setdefault(name, Part(output, list(expected.shape)))

    def _output(self, name: str, sample: int, got: Arrays, expected: Arrays) -> None:
        spec = self._limits.outputs.get(name, schema.Output())
        needed = [name, *companions(spec.detections)]
        absent = [output for output in needed if output not in got]
        if absent:
            self._part(name, name, expected[name]).broken[str(sample)] = f"is missing: the engine has no {absent[0]!r}"
            return
        if spec.detections:
            self._detections(name, spec.detections, sample, got, expected)
        if spec.segmentation:
            self._masks(name, spec.segmentation, sample, got[name], expected[name])
        limits = limits_of(self._limits, name, self._precision)
        if limits == schema.Limits():
            return
        closeness = None if limits.atol is None and limits.rtol is None else (limits.atol or 0, limits.rtol or 0)
        pieces = {name: (got[name], expected[name])}
        if spec.split and got[name].shape == expected[name].shape:
            pieces = self._split(name, spec.split, got[name], expected[name])
        for title, (ours, true) in pieces.items():
            part = self._part(title, name, true)
            if len(part.sample) < 4 and not (spec.split or spec.detections or spec.segmentation):
                part.mixed_scales = part.mixed_scales or elements.mixed_scales(true)
            elements.add_sample(part, sample, ours, true, closeness, DEFAULT_ERROR[self._precision])

    @staticmethod
    def _split(
        name: str, split: schema.Split, got: np.ndarray, expected: np.ndarray
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """What no part covers is judged too, as `rest`."""
        size = expected.shape[split.axis] if -expected.ndim <= split.axis < expected.ndim else 0
        spans = {title: np.arange(start, end) for title, (start, end) in split.others.items() if end <= size}
        if len(spans) < len(split.others):
            problem = f"split of output {name!r} reaches beyond axis {split.axis} of {list(expected.shape)}"
            raise JetsonError(problem, ("accuracy", "outputs", name, "split"))
        spans["(rest)"] = np.setdiff1d(np.arange(size), np.concatenate(list(spans.values())))
        return {
            f"{name}.{title}": (got.take(span, split.axis), expected.take(span, split.axis))
            for title, span in spans.items()
            if len(span)
        }

    def _detections(self, name: str, spec: schema.Detections, sample: int, got: Arrays, expected: Arrays) -> None:
        true, ours = (detections.rows(name, spec, side) for side in (expected, got))
        problem = elements.not_finite(ours)
        if problem:
            self._part(name, name, expected[name]).broken[str(sample)] = problem
        matches = self.result.detections.setdefault(name, Matches())
        counts = (*detections.unmatched(true, ours, spec), *detections.unmatched(ours, true, spec))
        for series, value in zip((matches.expected, matches.missed, matches.found, matches.extra), counts):
            series.append(value)

    def _masks(self, name: str, spec: schema.Segmentation, sample: int, got: np.ndarray, expected: np.ndarray) -> None:
        problem = (
            f"has the shape {list(got.shape)}" if got.shape != expected.shape else elements.not_finite(got, expected)
        )
        masks = self.result.masks.setdefault(name, Masks())
        if problem:
            self._part(name, name, expected).broken[str(sample)] = problem
            masks.agreement.append(0.0)
            return
        ours = _mask(name, got, spec)
        true = _mask(name, expected, spec)
        same = ours == true
        masks.agreement.append(rounded(float(same.mean())))
        for totals, pixels in ((masks.intersection, true[same]), (masks.union, np.append(true, ours[~same]))):
            for label, count in zip(*np.unique(pixels, return_counts=True)):
                totals[str(label)] = totals.get(str(label), 0) + int(count)

    def _classes(self, sample: int, got: Arrays, expected: Arrays, unpruned: Arrays) -> None:
        if not wants_classes(self._limits):
            return
        name = self._limits.logits or next(iter(expected))
        true = expected[name].ravel()
        if len(true) < 2 or len(true) not in expected[name].shape:
            problem = (
                f"top-1 needs one score per class, but output {name!r} is {list(expected[name].shape)} for a sample"
            )
            raise JetsonError(f"{problem}; name the right output with accuracy.logits", ("accuracy", "logits"))
        ours = got[name].ravel() if name in got and got[name].size == true.size else np.full(true.size, np.nan)
        classes = self.result.classes = self.result.classes or Classes()
        classes.agrees.append(int(_rank(ours, int(true.argmax())) == 0))
        if unpruned:
            classes.unpruned_agrees.append(int(unpruned[name].argmax() == true.argmax()))
        if self._labels:
            label = self._labels[sample]
            if label >= len(true):
                problem = f"a label is {label}, but output {name!r} has {len(true)} classes, numbered from 0"
                raise JetsonError(problem, ("accuracy", "labels"))
            classes.rank.append(_rank(ours, label))
            classes.reference_rank.append(_rank(true, label))
            classes.unpruned_rank += [_rank(unpruned[name].ravel(), label)] if unpruned else []

    def _metric(self, name: str, got: Arrays, expected: Arrays) -> None:
        try:
            value = float(self._metrics[name](got, expected))
        except Exception as error:
            problem = f"the metric {name!r} raised {type(error).__name__}: {error}"
            raise JetsonError(problem, ("accuracy", "metrics", name)) from None
        # An infinity, such as the PSNR of equal outputs, is a value; JSON has none, so it becomes a huge one.
        self.result.metrics.setdefault(name, []).append(
            None if np.isnan(value) else rounded(np.clip(value, -1e30, 1e30))
        )


def check_names(limits: schema.Accuracy, outputs: list[str]) -> None:
    named = {name: ("accuracy", "outputs", name) for name in limits.outputs}
    for name, spec in limits.outputs.items():
        named.update(dict.fromkeys(companions(spec.detections), ("accuracy", "outputs", name)))
    for name, key in [*named.items(), *([(limits.logits, ("accuracy", "logits"))] if limits.logits else [])]:
        if name not in outputs:
            raise JetsonError(f"the model has no output {name!r}; {nearest(name, outputs)}", key)
