"""Each output's per-sample figures against its element limits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Iterator, Sequence

from ..errors import Key
from ..metrics.limits import DEFAULT_ERROR, is_judged_by_task, limits_of, table_of
from ..records.accuracy import Accuracy, Part
from ..records.run import Outcome, Reason
from ..suite import schema
from .ids import is_judged_as_ids
from .verdict import Details, Verdict, percent, percent_below, rounded_up, short

NOT_BLANK = 1e-2  # how far an output may be from a reference that is all but zero
# Of the precision's default limit. A reference that varies less may be flat to a healthy engine too.
_VISIBLE_VARIATION = 0.1
_NEAR_TIES = 2  # ids that may differ by bad luck, even if they are all that varies
DEFAULT_RESPONSE = 0.5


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


def judge_finiteness(accuracy: Accuracy, spec: schema.Accuracy, precision: str) -> Iterator[Verdict]:
    for title, part in accuracy.parts.items():
        if part.broken:
            samples = sorted(map(int, part.broken))
            headline = f"output {short(title)!r}, {accuracy.name(samples[0])}, {part.broken[str(samples[0])]}"
            details = _failing(accuracy, samples)
            yield Verdict(Outcome.FAILED, headline, ("accuracy",), details, reason=Reason.ONE_SAMPLE, sample=samples[0])


@dataclass
class _Breach:
    """The samples of a part that break one limit, by their positions in it."""

    limit: str
    positions: list[int]
    worst: int
    found: str
    passing: str


def _breaches(part: Part, limits: schema.Limits) -> Iterator[_Breach]:
    if limits.max_relative_error is not None:
        over = {i: e for i, e in enumerate(part.error) if e is not None and e > limits.max_relative_error}
        if over:
            worst = max(over, key=over.__getitem__)
            found = f"has a relative error of {over[worst]:.3g} (limit {limits.max_relative_error:g})"
            yield _Breach("max_relative_error", list(over), worst, found, rounded_up(over[worst]))
    if limits.min_cosine is not None:
        under = {i: cosine for i, cosine in enumerate(part.cosine) if cosine is not None and cosine < limits.min_cosine}
        if under:
            worst = min(under, key=under.__getitem__)
            found = f"has a cosine of {under[worst]:.7g} (limit {limits.min_cosine:.9g})"
            passing = max(1 - float(rounded_up(1 - under[worst])), -1)
            yield _Breach("min_cosine", list(under), worst, found, f"{passing:.12g}")
    needed = {i: math.inf if atol is None else atol for i, atol in enumerate(part.atol)}
    if _has_tolerances(limits):
        over = {i: atol for i, atol in needed.items() if atol > (limits.atol or 0)}
        found = f"is not within atol {limits.atol or 0:g} and rtol {limits.rtol or 0:g}"
    elif limits.max_relative_error is not None or limits.min_cosine is not None:
        over = {i: atol for i, atol in needed.items() if part.error[i] is None and atol > NOT_BLANK}
        found = "is far from zero, where the reference is all but zero"
    else:
        return
    if over:
        worst = max(over, key=over.__getitem__)
        yield _Breach("atol", list(over), worst, found, rounded_up(min(over[worst], 1e300)))


def _has_tolerances(limits: schema.Limits) -> bool:
    return limits.atol is not None or limits.rtol is not None


def _failure(accuracy: Accuracy, title: str, breach: _Breach, own: schema.Output) -> Verdict:
    part = accuracy.parts[title]
    at = breach.worst
    sample = part.sample[at]
    wrong = f"{part.wrong[at]:.1%} of its elements"
    if str(sample) in part.patterns:
        wrong += f": {part.patterns[str(sample)]}"
    details = [
        *_failing(accuracy, [part.sample[position] for position in breach.positions]),
        ("worst", f"element {_element(part.worst[at], part.shape)} is {part.got[at]}, expected {part.expected[at]}"),
        ("wrong", wrong),
        ("passes at", f"{breach.limit} = {breach.passing}"),
    ]
    key: Key = ("accuracy", breach.limit)
    if getattr(own, breach.limit) is not None:
        key = ("accuracy", "outputs", part.output, breach.limit)
    headline = f"output {short(title)!r}, {accuracy.name(sample)}, {breach.found}"
    return Verdict(Outcome.FAILED, headline, key, details, reason=Reason.ONE_SAMPLE, sample=sample)


def judge_elements(accuracy: Accuracy, spec: schema.Accuracy, precision: str) -> Iterator[Verdict]:
    for title, part in accuracy.parts.items():
        as_ids = is_judged_as_ids(accuracy, spec, part.output)
        limits = limits_of(spec, part.output, None if as_ids else DEFAULT_ERROR[precision])
        for breach in _breaches(part, limits):
            yield _failure(accuracy, title, breach, table_of(spec, part.output))
        has_limits = as_ids or limits.max_relative_error is not None or limits.min_cosine is not None
        if part.error and not part.errors and has_limits and not _has_tolerances(limits):
            mend = "give the input real data" if accuracy.random_input else "set atol, or give data that excites it"
            headline = f"the reference of output {short(title)!r} is all but zero, so a relative error means nothing"
            yield Verdict(Outcome.UNCHECKED, f"{headline}; {mend}", ("inputs",))


def _least_variation(accuracy: Accuracy, spec: schema.Accuracy, name: str, precision: str) -> float:
    """How much the reference must vary for the output's response to be judged."""
    if is_judged_by_task(spec, name):
        return math.inf
    if is_judged_as_ids(accuracy, spec, name):
        return 0 if sum(accuracy.ids[name].differing) > _NEAR_TIES else math.inf
    if spec.min_response is not None:
        return 0
    return _VISIBLE_VARIATION * DEFAULT_ERROR[precision]


def judge_response(accuracy: Accuracy, spec: schema.Accuracy, precision: str) -> Iterator[Verdict]:
    """Fails an output that follows too little of the reference's change, if that is beyond doubt."""
    least = DEFAULT_RESPONSE if spec.min_response is None else spec.min_response
    for title, part in accuracy.parts.items():
        visible = _least_variation(accuracy, spec, part.output, precision)
        too_low = [r.share for r in part.responses or () if r.variation >= visible and r.share + r.margin < 1]
        followed = max(min(too_low, default=1), 0)
        if followed < least:
            headline = (
                f"output {short(title)!r} ignores its input: it follows {followed:.0%} of fp32's change "
                f"between samples (min_response {percent(least)})"
            )
            details = [("passes at", f"min_response = {percent_below(followed)}")]
            yield Verdict(Outcome.FAILED, headline, ("accuracy", "min_response"), details, sample=part.sample[-1])
