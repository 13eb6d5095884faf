"""What Ultralytics writes into its ONNX exports, and how such a model is fed and judged."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Mapping, Sequence, cast

_EXTRA_ROWS = {"segment": "masks", "pose": "keypoints", "obb": "angle"}  # what follows the scores


@dataclass(frozen=True)
class Export:
    task: str
    size: tuple[int, int] | None  # height and width
    classes: list[str]
    is_detr: bool

    @property
    def image(self) -> str:
        """The suite's `image` table that prepares photos as Ultralytics does."""
        if self.task == "classify":
            return '{ resize = "crop", scale = 255 }'
        if self.is_detr:
            return '{ resize = "stretch", scale = 255 }'
        return '{ resize = "letterbox", scale = 255 }'

    def judging(self, shape: Sequence[int]) -> str | None:
        """The key and value that judge a head of this shape; None if it is no head that we know."""
        if len(shape) != 3:
            return None
        scores_end = 4 + len(self.classes)
        if self.is_detr and shape[2] == scores_end:
            return f"split = {{ axis = 2, boxes = [0, 4], scores = [4, {scores_end}] }}"
        if self.task == "detect" and shape[1] == scores_end:
            return 'detections = { format = "yolov8" }'
        if self.task in _EXTRA_ROWS and scores_end < shape[1] and self._is_anchors(shape[2]):
            extra = f"{_EXTRA_ROWS[self.task]} = [{scores_end}, {shape[1]}]"
            return f"split = {{ axis = 1, boxes = [0, 4], scores = [4, {scores_end}], {extra} }}"
        if self.task == "detect" and shape[2] == scores_end + 1 and self.size is None:
            return 'detections = { format = "yolov5" }'  # YOLOv5's own exporter writes no size
        if self.task != "obb" and shape[2] >= 6:  # rows of final boxes, as with NMS inside or an end-to-end head
            return 'detections = { format = "boxes" }'
        return None

    def _is_anchors(self, count: int) -> bool:
        """A raw head has an anchor for each cell of its finest grid, of stride 8, and more."""
        return self.size is not None and count > self.size[0] * self.size[1] // 64


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _size(value: object) -> tuple[int, int] | None:
    sides = list(value) if isinstance(value, (list, tuple)) else [value]
    if len(sides) not in (1, 2) or not all(type(side) is int and 0 < side <= 16384 for side in sides):
        return None
    return cast(int, sides[0]), cast(int, sides[-1])


def read_export(metadata: Mapping[str, str]) -> Export | None:
    """None for a model from elsewhere. The values are Python literals."""
    names = _literal(metadata.get("names", ""))
    if isinstance(names, dict):
        names = list(names.values())
    if not isinstance(names, list) or not names or not {"stride", "task", "imgsz"} & metadata.keys():
        return None
    about = f"{metadata.get('description', '')} {metadata.get('head', '')}".lower().replace("-", "")
    size = _size(_literal(metadata.get("imgsz", "")))
    return Export(metadata.get("task", "detect"), size, [str(name) for name in names], "rtdetr" in about)
