"""Task metrics against their limits: classes, detections, masks, and the user's own."""

from __future__ import annotations

import math
from statistics import fmean
from typing import Iterator

from ..records.measurement import Accuracy, Classes, Masks, Matches
from ..suite import schema
from .verdict import Verdict, percent, short

_FEW_PIXELS = 100  # a class with fewer, over all samples, has an IoU that is noise
_BLIND_FROM = 3  # detections that one sample must have, for missing them all to fail on its own
_EPSILON = 1e-9


def top(ranks: list[int], k: int) -> float:
    return fmean(rank < k for rank in ranks)


def _floor(share: float) -> str:
    return f'"{math.floor(share * 1000 + _EPSILON) / 10:g}%"'


def _classes(accuracy: Accuracy, classes: Classes, spec: schema.Accuracy) -> Iterator[Verdict]:
    if spec.max_top1_drop is not None and classes.rank:
        ours = top(classes.rank, 1)
        true = top(classes.reference_rank, 1)
        if true - ours > spec.max_top1_drop + _EPSILON:
            lost = next(i for i, (a, b) in enumerate(zip(classes.rank, classes.reference_rank)) if a and not b)
            headline = f"top-1 is {ours:.1%}, against {true:.1%} in fp32 (max_top1_drop {percent(spec.max_top1_drop)})"
            passing = [("passes at", f'max_top1_drop = "{math.ceil((true - ours) * 1000) / 10:g}%"')]
            yield Verdict("failed", headline, ("accuracy", "max_top1_drop"), passing, sample=lost)
    elif spec.max_top1_drop is not None:
        yield Verdict("unchecked", "the recording has no labels for max_top1_drop", ("accuracy", "max_top1_drop"))
    agreement = fmean(classes.agrees)
    if spec.min_top1_agreement is not None and agreement < spec.min_top1_agreement - _EPSILON:
        first = classes.agrees.index(0)
        headline = (
            f"top-1 agrees with fp32 on {agreement:.1%} of the samples (limit {percent(spec.min_top1_agreement)})"
        )
        details = [
            ("first", f"sample {accuracy.in_data(first)}"),
            ("passes at", f"min_top1_agreement = {_floor(agreement)}"),
        ]
        yield Verdict("failed", headline, ("accuracy", "min_top1_agreement"), details, sample=first)


def _matched(matches: Matches) -> float:
    sides = ((matches.missed, matches.expected), (matches.extra, matches.found))
    return min(1 - sum(lacking) / max(sum(every), 1) for lacking, every in sides)


def _detections(accuracy: Accuracy, name: str, matches: Matches, spec: schema.Detections) -> Iterator[Verdict]:
    key = ("accuracy", "outputs", name, "detections")
    title = f"output {short(name)!r}"
    counts = f"misses {sum(matches.missed)} of fp32's {sum(matches.expected)} detections, and adds {sum(matches.extra)}"
    blind = [i for i, (n, missed) in enumerate(zip(matches.expected, matches.missed)) if missed == n >= _BLIND_FROM]
    if _matched(matches) < spec.min_match - _EPSILON:
        worst = max(range(len(matches.missed)), key=lambda i: matches.missed[i] + matches.extra[i])
        details = [
            (
                "worst",
                (
                    f"sample {accuracy.in_data(worst)}: misses {matches.missed[worst]} of "
                    f"{matches.expected[worst]}, adds {matches.extra[worst]}"
                ),
            ),
            ("passes at", f"min_match = {_floor(_matched(matches))}"),
        ]
        state = "has gone blind: it " if not sum(matches.found) else ""
        yield Verdict(
            "failed", f"{title} {state}{counts} (min_match {percent(spec.min_match)})", key, details, sample=worst
        )
    elif blind and spec.min_match:
        headline = (
            f"{title} is blind on sample {accuracy.in_data(blind[0])}: "
            f"it misses all {matches.expected[blind[0]]} detections"
        )
        yield Verdict("failed", headline, key, sample=blind[0])
    elif not sum(matches.expected):
        yield Verdict("unchecked", f"the reference of {title} has no detections; give data with objects in it", key)


def _masks(accuracy: Accuracy, name: str, masks: Masks, spec: schema.Segmentation) -> Iterator[Verdict]:
    key = ("accuracy", "outputs", name, "segmentation")
    title = f"output {short(name)!r}"
    least = min(masks.agreement)
    worst = masks.agreement.index(least)
    if least < spec.min_agreement - _EPSILON:
        headline = (
            f"{title}, sample {accuracy.in_data(worst)}, agrees with fp32 on {least:.1%} "
            f"of its pixels (limit {percent(spec.min_agreement)})"
        )
        yield Verdict("failed", headline, key, [("passes at", f"min_agreement = {_floor(least)}")], sample=worst)
    overlaps = {label: masks.intersection.get(label, 0) / n for label, n in masks.union.items() if n >= _FEW_PIXELS}
    label = min(overlaps, key=overlaps.__getitem__, default="")
    if label and overlaps[label] < spec.min_iou - _EPSILON:
        headline = (
            f"{title}, class {label}, has an IoU with fp32 of {overlaps[label]:.1%} (limit {percent(spec.min_iou)})"
        )
        yield Verdict("failed", headline, key, [("passes at", f"min_iou = {_floor(overlaps[label])}")], sample=worst)
    if len(masks.union) == 1:
        yield Verdict(
            "unchecked", f"the reference of {title} is one class everywhere; give data with objects in it", key
        )


def _metric(accuracy: Accuracy, name: str, values: list[float | None], spec: schema.Metric) -> Iterator[Verdict]:
    low = -math.inf if spec.min is None else spec.min
    high = math.inf if spec.max is None else spec.max
    beyond = [math.inf if value is None else max(low - value, value - high) for value in values]
    worst = beyond.index(max(beyond))
    if beyond[worst] > 0:
        limits = ", ".join(
            f"{side} {limit:g}" for side, limit in (("min", spec.min), ("max", spec.max)) if limit is not None
        )
        headline = (
            f"{name} is {'NaN' if values[worst] is None else values[worst]} "
            f"on sample {accuracy.in_data(worst)} ({limits})"
        )
        details = [("samples", f"{sum(amount > 0 for amount in beyond)} of {len(values)} fail")]
        yield Verdict("failed", headline, ("accuracy", "metrics", name), details, sample=worst)


def judge_tasks(accuracy: Accuracy, spec: schema.Accuracy) -> Iterator[Verdict]:
    if accuracy.classes:
        yield from _classes(accuracy, accuracy.classes, spec)
    for name, output in spec.outputs.items():
        if output.detections and name in accuracy.detections:
            yield from _detections(accuracy, name, accuracy.detections[name], output.detections)
        if output.segmentation and name in accuracy.masks:
            yield from _masks(accuracy, name, accuracy.masks[name], output.segmentation)
    for name, metric in spec.metrics.items():
        if accuracy.metrics.get(name):
            yield from _metric(accuracy, name, accuracy.metrics[name], metric)


def task_figure(accuracy: Accuracy) -> str:
    shares = [*map(_matched, accuracy.detections.values()), *(min(m.agreement) for m in accuracy.masks.values())]
    return f"{min(shares):.1%} match" if shares else ""
