"""An engine's figures against all of the suite's accuracy limits."""

from __future__ import annotations

from typing import Iterator

from ..errors import Key
from ..metrics.limits import has_element_limits, is_judged_by_task, matching_of, wants_classes
from ..records.accuracy import Accuracy, Discrete
from ..records.run import Outcome
from ..suite import schema
from .elements import judge_elements, judge_finiteness, judge_response
from .ids import agreement, is_judged_as_ids, judge_ids
from .labels import judge_agreement, judge_labels
from .limits import accuracy_limits
from .scores import add_drops, judge_scores
from .tasks import judge_custom, judge_detections, judge_masks, matched
from .verdict import Verdict, counted, short, worst_of

# In the order in which their failures are shown. Each yields nothing while its limits hold.
JUDGES = (
    judge_finiteness,
    judge_elements,
    judge_ids,
    judge_labels,
    judge_detections,
    judge_masks,
    judge_scores,
    judge_agreement,
    judge_custom,
    judge_response,
)


def limits_without_figures(accuracy: Accuracy, spec: schema.Accuracy, precision: str) -> Iterator[Key]:
    """The keys that ask for figures that were not taken."""
    with_parts = {part.output for part in accuracy.parts.values()}
    for name, output in spec.outputs.items() if accuracy.has_fp32 else ():
        key = ("accuracy", "outputs", name)
        if (has_element_limits(output) or not is_judged_by_task(spec, name)) and name not in with_parts:
            yield key
        if output.min_agreement is not None and name not in accuracy.ids:
            yield (*key, "min_agreement")
        if output.detections:
            matches = accuracy.detections.get(name)
            if not matches or matches.matched_by not in (None, list(matching_of(output.detections, precision)[:2])):
                yield (*key, "detections")
            elif output.detections.extra and not matches.trailing_error:
                yield (*key, "detections", "extra")
        if output.segmentation and name not in accuracy.masks:
            yield (*key, "segmentation")
    if wants_classes(spec) and not accuracy.classes:
        yield ("accuracy", "logits")
    if spec.min_response and any(part.sample and part.responses is None for part in accuracy.parts.values()):
        yield ("accuracy", "min_response")
    for name in spec.metrics:
        if not accuracy.metrics.get(name):
            yield ("accuracy", "metrics", name)
    for name, rule in spec.score_rules.items():
        if name not in accuracy.scores:
            yield ("accuracy", "scores", name) if name in spec.scores or not rule.max_drop else rule.max_drop.key
    if spec.annotations and not spec.scores and all(score.traits.is_by_label for score in accuracy.scores.values()):
        yield ("accuracy", "annotations")


def _unapplied(key: Key) -> Verdict:
    why = "the output's reference is not whole numbers" if key[-1] == "min_agreement" else "there are no figures for it"
    if key[1] in ("scores", "annotations"):
        why = "it was not taken with these annotations and settings"
    return Verdict(Outcome.UNCHECKED, f"{'.'.join(map(str, key))} cannot be applied: {why}", key)


def _figure(accuracy: Accuracy, spec: schema.Accuracy) -> str:
    as_ids = {name: ids for name, ids in accuracy.ids.items() if is_judged_as_ids(accuracy, spec, name)}
    errors = [error for part in accuracy.parts.values() if part.output not in as_ids for error in part.errors]
    if errors:
        return f"error {max(errors):.2g}"
    shares = [
        *map(matched, accuracy.detections.values()),
        *(min(masks.agreement, default=0) for masks in accuracy.masks.values()),
        *map(agreement, as_ids.values()),
    ]
    return f"{min(shares):.1%} match" if shares else ""


def _advice(accuracy: Accuracy, spec: schema.Accuracy) -> Iterator[str]:
    for title, part in accuracy.parts.items():
        table = f'[accuracy.outputs."{part.output}"]'
        if part.mixed_scales:
            yield (
                f"output {short(title)!r} mixes scales, so errors in its small values go unseen: under "
                f"{table} write detections = {{ format = ... }}, or {part.mixed_scales}"
            )
        elif accuracy.discrete.get(part.output) is Discrete.MIXED and part.output not in spec.outputs:
            yield (
                f"output {short(title)!r} holds ids beside amounts, so a wrong id may go unseen: under {table} "
                "write detections = { format = ... } or atol = 0.5, or cut the ids off with model.outputs"
            )
        is_described = part.output in spec.outputs or part.output in accuracy.discrete
        if part.output in accuracy.ids and part.errors and not is_described:
            yield (
                f"output {short(title)!r} holds whole numbers, and is judged as amounts; if they are ids or counts, "
                f'write min_agreement = "99%" under {table}'
            )


def judge_accuracy(accuracy: Accuracy, spec: schema.Accuracy, precision: str) -> Verdict:
    verdicts = [verdict for judge in JUDGES for verdict in judge(accuracy, spec, precision)]
    verdicts += map(_unapplied, limits_without_figures(accuracy, spec, precision))
    if accuracy.has_fp32 and not (accuracy.parts or accuracy.detections or accuracy.masks):
        verdicts.append(Verdict(Outcome.UNCHECKED, "no output was compared", ("accuracy",)))
    verdict = worst_of(verdicts)
    verdict.headline = verdict.headline or f"within its limits on {counted(accuracy.samples, 'sample')}"
    verdict.figure = _figure(accuracy, spec)
    verdict.limits = accuracy_limits(accuracy, spec, precision)
    verdict.figures = accuracy.figures()
    verdict.advice = list(_advice(accuracy, spec))
    add_drops(verdict, accuracy, spec)
    return verdict
