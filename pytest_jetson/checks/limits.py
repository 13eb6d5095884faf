"""The limits that a test was held to, as a suite would write them, for a report to show beside a pass."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Collection

from ..metrics.limits import DEFAULT_ERROR, limits_of, mask_floors
from ..records.accuracy import Accuracy
from ..suite import schema
from ..suite.keys import declarations
from ..suite.values import Percent, Percentage
from .ids import is_judged_as_ids
from .verdict import percent

_OF_A_LIMIT = ("min", "max", "atol", "rtol")  # how their keys begin


def limits_in(table: Any, apart_from: Collection[str] = ()) -> list[str]:
    """Of one of a suite's tables, without those within it."""
    found = []
    for name, declared in declarations(type(table)).items():
        if name in apart_from:
            continue
        value = getattr(table, name)
        if isinstance(value, (int, float)) and (declared.bound or name.startswith(_OF_A_LIMIT)):
            is_share = isinstance(declared.kind, Percent) or isinstance(value, Percentage)
            found.append(f"{name} {percent(value) if is_share else format(value, 'g')}")
    return found


def accuracy_limits(accuracy: Accuracy, spec: schema.Accuracy, precision: str) -> list[str]:
    """With the defaults that held."""
    found = []
    for name in dict.fromkeys(part.output for part in accuracy.parts.values()):
        is_ids = is_judged_as_ids(accuracy, spec, name)
        found += limits_in(limits_of(spec, name, None if is_ids else DEFAULT_ERROR[precision]))
    for output in spec.outputs.values():
        if output.min_agreement is not None:
            found.append(f"min_agreement {percent(output.min_agreement)}")
        if output.detections and accuracy.detections:
            found.append(f"min_match {percent(output.detections.min_match)}")
        if output.segmentation and accuracy.masks:
            agreement, iou = mask_floors(output.segmentation, precision)
            found += limits_in(replace(output.segmentation, min_agreement=agreement, min_iou=iou))
    # Those of the outputs are listed above, and the error's growth is judged only where there is a baseline.
    found += limits_in(spec, apart_from=(*declarations(schema.Limits), "max_error_growth"))
    for name, table in (*spec.scores.items(), *spec.metrics.items()):
        found += [f"{name} {limit}" for limit in limits_in(table)]
    return list(dict.fromkeys(found))
