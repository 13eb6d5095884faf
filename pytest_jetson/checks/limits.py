"""The accuracy limits that hold for each output."""

from __future__ import annotations

import dataclasses

from ..suite.schema import Accuracy, Detections, Limits, Output
from ..worker.digests import digest

# The relative error that any one sample may have. docs/accuracy.md gives the measurements behind them.
DEFAULT_ERROR = {"fp32": 0.001, "tf32": 0.02, "fp16": 0.05, "bf16": 0.2, "int8": 0.25, "fp8": 0.25}
LIMITS = tuple(field.name for field in dataclasses.fields(Limits))


def companions(spec: Detections | None) -> list[str]:
    """The other outputs that belong to a detector's boxes."""
    return [name for name in (spec.scores, spec.classes, spec.count) if name] if spec else []


def wants_classes(accuracy: Accuracy) -> bool:
    return bool(accuracy.labels or accuracy.logits) or accuracy.min_top1_agreement is not None


def limits_of(accuracy: Accuracy, name: str, precision: str) -> Limits:
    """An output that is judged as detections or masks has only the element limits in its own table."""
    own = accuracy.outputs.get(name, Output())
    values = {limit: getattr(own, limit) for limit in LIMITS}
    by_task = own.detections or own.segmentation
    if not by_task and not any(name in companions(other.detections) for other in accuracy.outputs.values()):
        values = {limit: getattr(accuracy, limit) if value is None else value for limit, value in values.items()}
        if values["max_relative_error"] is None:
            values["max_relative_error"] = DEFAULT_ERROR[precision]
    return Limits(**values)


def scoring_digest(accuracy: Accuracy) -> str:
    """Changes when recorded figures no longer serve, and the outputs must be scored again."""
    outputs = {
        name: [
            spec.rtol is not None and [spec.rtol],
            spec.split and dataclasses.astuple(spec.split),
            spec.detections and dataclasses.astuple(dataclasses.replace(spec.detections, min_match=0)),
            spec.segmentation and (spec.segmentation.axis, spec.segmentation.threshold),
            bool(spec.detections or spec.segmentation) and any(getattr(spec, limit) is not None for limit in LIMITS),
        ]
        for name, spec in accuracy.outputs.items()
    }
    shaping = {name: facts for name, facts in outputs.items() if any(facts)}
    return digest(shaping, accuracy.rtol, wants_classes(accuracy), accuracy.logits, sorted(accuracy.metrics))[:12]
