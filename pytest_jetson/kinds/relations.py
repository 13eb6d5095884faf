"""What the tests over several variants share."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Callable, Sequence

from ..checks.limits import limits_in
from ..checks.verdict import Verdict
from ..devices import covers
from ..errors import Key
from ..measure.group import Group
from ..measure.recorded_group import RecordedGroup
from ..records.run import Outcome, Reason
from ..suite.members import Named
from ..suite.schema import Concurrent, Relation, Workload
from ..suite.suite import Suite, group_name, slug
from .subject import Case, Subject, Subjects


def _of_subject(subject: Subject, obstacle: Verdict) -> Verdict:
    """Its keys are of its own suite's file."""
    reason = Reason.BROKEN if obstacle.reason is Reason.NO_ENGINE else obstacle.reason
    if subject.source.guest_of:
        headline = f"{subject.suite.name}/{subject.variant.id}: {obstacle.headline}"
        return replace(obstacle, headline=headline, reason=reason, key=())
    return replace(obstacle, headline=f"{subject.variant.id}: {obstacle.headline}", reason=reason)


def first_obstacle(
    relation: Relation, subjects: Sequence[Subject], step: Callable[[Subject], object]
) -> Verdict | None:
    """Take the step for each variant. Returns the verdict of the first that cannot take part."""
    module = subjects[0].context.device.module
    if relation.device and not any(covers(name, module) for name in relation.device):
        return Verdict(Outcome.SKIPPED, f"it is for {', '.join(relation.device)}")
    for subject in subjects:  # nothing is built until all can run
        subject.is_ours = True
        obstacle = subject.obstacle_to(lambda: None)
        if obstacle:
            return _of_subject(subject, subject.saved(obstacle))
    for subject in subjects:
        obstacle = subject.obstacle_to(functools.partial(step, subject))
        verdict = subject.saved(obstacle) if obstacle else subject.save()
        if verdict:
            return _of_subject(subject, verdict)
    return None


def _prepare(subject: Subject) -> None:
    if subject.live:
        subject.live.build_to_time()


def group_case(
    suite: Suite, spec: Concurrent | Workload, key: Key, members: Sequence[Named], judge: Callable[[Group], Verdict]
) -> Case:
    """The test of engines that run at once. `key` is that of its table."""

    def run(subjects: Subjects) -> Verdict:
        each = [subjects.named(member, by=suite) for member in members]
        obstacle = first_obstacle(spec, each, _prepare)
        if obstacle:
            return replace(obstacle, key=obstacle.key or key)
        kind: type[Group] = RecordedGroup
        if subjects.context.live:
            from ..measure.live_group import LiveGroup  # it imports numpy, which a replay does without

            kind = LiveGroup
        group = kind(suite, group_name(spec), [subject.source for subject in each], [m.label for m in members])
        verdict = each[0].attempt(lambda: judge(group), spoils=False)
        return replace(verdict, key=(*key, *verdict.key), limits=limits_in(spec))

    own = list(dict.fromkeys(member.variant for member in members if not member.is_guest))
    return Case(slug(spec), run, own, guests=[member for member in members if member.is_guest])
