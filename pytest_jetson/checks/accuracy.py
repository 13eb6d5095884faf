"""Per-sample figures against the suite's limits: finiteness first."""

from __future__ import annotations

import math
from statistics import fmean
from typing import Iterator, Sequence

from ..errors import Key
from ..records.measurement import Accuracy, Part
from ..suite import schema
from .limits import DEFAULT_ERROR, limits_of
from .tasks import judge_tasks, task_figure
from .verdict import Details, Verdict, counted, rounded_up, short, worst_of

# Rebuilds choose other kernels, and may move layers between precisions. Below this share of the
# precision's default limit, growth is that and no more.
DRIFT_FLOOR = 0.2


def _element(flat: int, shape: Sequence[int]) -> list[int]:
    index = []
    for size in reversed(shape[1:]):
        flat, rest = divmod(flat, max(size, 1))
        index.append(rest)
    return [flat, *reversed(index)]


def _failing(accuracy: Accuracy, samples: list[int]) -> Details:
    listed = ", ".join(str(accuracy.in_data(sample)) for sample in samples[:8]) + (", ..." if len(samples) > 8 else "")
    details = [("samples", f"{len(samples)} of {accuracy.samples} fail: {listed}")]
    slots = sorted({sample % accuracy.batch for sample in samples})
    in_those = sum(sample % accuracy.batch in slots for sample in range(accuracy.samples))
    if len(slots) < min(accuracy.batch, accuracy.samples) and len(samples) == in_those > 1:
        details.append(("slots", f"every sample in batch slots {slots} fails, and none in the others"))
    return details


def _judge_part(accuracy: Accuracy, title: str, part: Part, spec: schema.Accuracy, precision: str) -> Iterator[Verdict]:
    limits = limits_of(spec, part.output, precision)
    own = spec.outputs.get(part.output, schema.Output())

    def key(limit: str) -> Key:
        return ("accuracy", "outputs", part.output, limit) if getattr(own, limit) is not None else ("accuracy", limit)

    def failure(limit: str, position: int, positions: list[int], found: str, passing: str) -> Verdict:
        sample = part.sample[position]
        pattern = part.patterns.get(str(sample))
        details = [
            *_failing(accuracy, [part.sample[other] for other in positions]),
            (
                "worst",
                (
                    f"element {_element(part.worst[position], part.shape)} is {part.got[position]}, "
                    f"expected {part.expected[position]}"
                ),
            ),
            ("wrong", f"{part.wrong[position]:.1%} of its elements" + (f": {pattern}" if pattern else "")),
            ("passes at", f"{limit} = {passing}"),
        ]
        headline = f"output {short(title)!r}, sample {accuracy.in_data(sample)}, {found}"
        return Verdict("failed", headline, key(limit), details, kind="elements", sample=sample)

    if limits.max_relative_error is not None:
        over = [i for i, error in enumerate(part.error) if error is not None and error > limits.max_relative_error]
        if over:
            worst = max(over, key=lambda i: part.error[i] or 0)
            error = part.error[worst] or 0
            found = f"has a relative error of {error:.3g} (limit {limits.max_relative_error:g})"
            yield failure("max_relative_error", worst, over, found, rounded_up(error))
    if limits.min_cosine is not None:
        under = [i for i, cosine in enumerate(part.cosine) if cosine is not None and cosine < limits.min_cosine]
        if under:
            worst = min(under, key=lambda i: part.cosine[i] or 0)
            cosine = part.cosine[worst] or 0
            found = f"has a cosine of {cosine:.7g} (limit {limits.min_cosine:.9g})"
            yield failure("min_cosine", worst, under, found, f"{max(1 - float(rounded_up(1 - cosine)), -1):.12g}")
    if limits.atol is not None or limits.rtol is not None:
        needed = [math.inf if atol is None else atol for atol in part.atol]
        over = [i for i, atol in enumerate(needed) if atol > (limits.atol or 0)]
        if over:
            worst = max(over, key=needed.__getitem__)
            found = f"is not within atol {limits.atol or 0:g} and rtol {limits.rtol or 0:g}"
            yield failure("atol", worst, over, found, rounded_up(min(needed[worst], 1e300)))
    elif part.error and all(error is None for error in part.error):
        mend = "give the input real data" if accuracy.random_input else "set atol, or give data that excites it"
        headline = (
            f"the reference of output {short(title)!r} is all but zero, so a relative error means nothing; {mend}"
        )
        yield Verdict("unchecked", headline, ("inputs",))


def _errors(part: Part) -> list[float]:
    return [error for error in part.error if error is not None]


def _judge_drift(accuracy: Accuracy, baseline: Accuracy, growth: float, precision: str) -> Iterator[Verdict]:
    for title, part in accuracy.parts.items():
        now = _errors(part)
        before = _errors(baseline.parts[title]) if title in baseline.parts else []
        if now and before and fmean(now) > max(growth * fmean(before), DRIFT_FLOOR * DEFAULT_ERROR[precision]):
            headline = (
                f"the mean error of output {short(title)!r} has grown from {fmean(before):.2g} to {fmean(now):.2g}"
            )
            details = (
                [("passes at", f"max_error_growth = {rounded_up(fmean(now) / fmean(before))}")] if any(before) else []
            )
            key = ("accuracy", "max_error_growth")
            yield Verdict("failed", f"{headline} (max_error_growth {growth:g})", key, details, kind="drift")


def judge_accuracy(
    accuracy: Accuracy, spec: schema.Accuracy, precision: str, baseline: Accuracy | None = None
) -> Verdict:
    """`baseline` must be of the same model and data, if it is given."""
    verdicts = []
    for title, part in accuracy.parts.items():
        if part.broken:
            samples = sorted(map(int, part.broken))
            headline = f"output {short(title)!r}, sample {accuracy.in_data(samples[0])}, {part.broken[str(samples[0])]}"
            verdicts.append(
                Verdict(
                    "failed", headline, ("accuracy",), _failing(accuracy, samples), kind="elements", sample=samples[0]
                )
            )
    for title, part in accuracy.parts.items():
        verdicts += _judge_part(accuracy, title, part, spec, precision)
    verdicts += judge_tasks(accuracy, spec)
    if baseline:
        verdicts += _judge_drift(accuracy, baseline, spec.max_error_growth, precision)
    if not (accuracy.parts or accuracy.detections or accuracy.masks):
        verdicts.append(Verdict("unchecked", "no output was compared", ("accuracy",)))
    verdict = worst_of(verdicts)
    errors = [max(found) for found in map(_errors, accuracy.parts.values()) if found]
    verdict.figure = f"error {max(errors):.2g}" if errors else task_figure(accuracy)
    verdict.headline = verdict.headline or f"within its limits on {counted(accuracy.samples, 'sample')}"
    verdict.advice = [
        f"output {short(title)!r} mixes scales, so errors in its small values go unseen: under "
        f'[accuracy.outputs."{part.output}"] write detections = {{ format = ... }}, or {part.mixed_scales}'
        for title, part in accuracy.parts.items()
        if part.mixed_scales
    ]
    return verdict
