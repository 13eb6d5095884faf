"""A detector's boxes against the reference's, in any order and any number."""

from __future__ import annotations

import numpy as np

from ..errors import JetsonError
from ..records.accuracy import Matches
from ..suite.schema import Detections
from ..worker.frames import Arrays
from .limits import companions, table_of
from .task import Sample, Task, mark_broken, not_finite

_NMS_IOU = 0.5
_MOST = 300
_LAYOUTS = {"yolov8": "4 + classes, boxes", "yolov5": "boxes, 5 + classes", "boxes": "boxes, 6"}


def _as_table(name: str, spec: Detections, output: np.ndarray) -> np.ndarray:
    """A row for each candidate."""
    array = output.astype(np.float64)
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if spec.format == "yolov8":
        array = array.T
    least = {"yolov8": 5, "yolov5": 6, "boxes": 4 if spec.scores else 5}[spec.format]
    transposed = spec.format != "boxes" and array.ndim == 2 and array.shape[1] > max(1000, len(array))
    if array.ndim != 2 or array.shape[1] < least or transposed:
        found = f"output {name!r} is {list(output.shape)} for one sample"
        problem = f"{found}, but format {spec.format} is [batch, {_LAYOUTS[spec.format]}]"
        raise JetsonError(problem, ("accuracy", "outputs", name, "detections"))
    return array


def _valid_rows(name: str, count: np.ndarray) -> int:
    if count.size != 1 or not np.isfinite(count).all():
        raise JetsonError(f"output {name!r} must be one number of boxes, but is {count.ravel()[:4].tolist()}")
    return max(int(count.ravel()[0]), 0)


def rows(name: str, spec: Detections, outputs: Arrays) -> np.ndarray:
    """One sample's candidates as rows of x1, y1, x2, y2, score, class."""
    array = _as_table(name, spec, outputs[name])
    if spec.format != "boxes":
        scores = array[:, 4:] if spec.format == "yolov8" else array[:, 5:] * array[:, 4:5]
        centre = array[:, :2]
        half = array[:, 2:4] / 2
        return np.column_stack([centre - half, centre + half, scores.max(1), scores.argmax(1)])
    scores = outputs[spec.scores].ravel() if spec.scores else array[:, 4]
    if spec.classes:
        classes = outputs[spec.classes].ravel()
    elif array.shape[1] > 5:
        classes = array[:, 5]
    else:
        classes = np.zeros(len(array))
    if not len(scores) == len(classes) == len(array):
        raise JetsonError(
            f"output {name!r} has {len(array)} boxes, for {len(scores)} scores and {len(classes)} classes"
        )
    table = np.column_stack([array[:, :4], scores, classes])
    if spec.count:
        return table[: _valid_rows(spec.count, outputs[spec.count])]
    return table


def _overlap(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """IoU; zero with another class."""
    sides = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    union = (box[2:4] - box[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(1) - shared
    same = (box[:4] == others[:, :4]).all(1)  # an empty box still matches itself
    return np.where(others[:, 5] == box[5], np.where(same, 1, shared / np.maximum(union, 1e-12)), 0)


def _confident(candidates: np.ndarray, spec: Detections) -> np.ndarray:
    left = candidates[candidates[:, 4] >= spec.min_score]
    left = left[np.argsort(-left[:, 4], kind="stable")]
    if spec.format == "boxes":
        return left
    kept: list[np.ndarray] = []
    while len(left) and len(kept) < _MOST:
        kept.append(left[0])
        left = left[1:][_overlap(left[0], left[1:]) < _NMS_IOU]
    return np.array(kept).reshape(-1, 6)


def unmatched(ours: np.ndarray, theirs: np.ndarray, spec: Detections) -> tuple[int, int]:
    """How many confident detections one side has, and how many of them the other side lacks.

    A partner may score below `min_score`, or lose in NMS: rounding moves boxes across both of those edges.
    """
    confident = _confident(ours, spec)
    partners = theirs[theirs[:, 4] >= max(spec.min_score - spec.score_tolerance, 1e-6)]
    lacking = 0
    for box in confident:
        fit = _overlap(box, partners) * (np.abs(partners[:, 4] - box[4]) <= spec.score_tolerance + 1e-9)
        if fit.max(initial=0) >= spec.min_iou:
            partners = np.delete(partners, fit.argmax(), 0)
        else:
            lacking += 1
    return len(confident), lacking


class MatchedBoxes(Task):
    def add(self, sample: Sample) -> None:
        for name in sample.names:
            spec = table_of(self.rules.limits, name).detections
            if not spec:
                continue
            absent = [other for other in companions(spec) if other not in sample.got]
            if absent:
                mark_broken(self.result, name, sample, f"is missing: the engine has no {absent[0]!r}")
                continue
            true = rows(name, spec, sample.expected)
            ours = rows(name, spec, sample.got)
            flaw = "has an fp32 reference that is NaN itself" if np.isnan(true).any() else not_finite(ours)
            if flaw:
                mark_broken(self.result, name, sample, flaw)
            expected, missed = unmatched(true, ours, spec)
            found, extra = unmatched(ours, true, spec)
            matches = self.result.detections.setdefault(name, Matches())
            matches.expected.append(expected)
            matches.missed.append(missed)
            matches.found.append(found)
            matches.extra.append(extra)
