"""What the tests over several variants share."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Callable, Sequence

from ..checks.verdict import Verdict
from ..devices import covers
from ..records.run import Outcome, Reason
from ..suite.schema import Relation
from .subject import Subject


def first_obstacle(
    relation: Relation, subjects: Sequence[Subject], step: Callable[[Subject], object]
) -> Verdict | None:
    """Take the step for each variant. Returns the verdict of the first that cannot take part."""
    module = subjects[0].context.device.module
    if relation.device and not any(covers(name, module) for name in relation.device):
        return Verdict(Outcome.SKIPPED, f"it is for {', '.join(relation.device)}")
    steps: list[Callable[[Subject], object]] = [lambda _: None, step]  # nothing is built until all can run
    for each in steps:
        for subject in subjects:
            subject.is_ours = True
            obstacle = subject.obstacle_to(functools.partial(each, subject))
            verdict = subject.saved(obstacle) if obstacle else subject.save()
            if verdict:
                reason = Reason.BROKEN if verdict.reason is Reason.NO_ENGINE else verdict.reason
                return replace(verdict, headline=f"{subject.variant.id}: {verdict.headline}", reason=reason)
    return None
