"""The `concurrent` tests: several engines running at once."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Iterator, Sequence

from ..checks.relations import judge_concurrent
from ..checks.verdict import Verdict
from ..records.run import Outcome
from ..suite.matrix import Variant
from ..suite.suite import Suite, group_name, slug
from .relations import first_obstacle
from .subject import Case, Subject, Subjects


def _prepare(subject: Subject) -> None:
    if subject.live:
        subject.source.build()


def _judge(suite: Suite, index: int, variants: Sequence[Variant], subjects: Subjects) -> Verdict:
    if not variants:
        return Verdict(Outcome.SKIPPED, "device cpu has one target")
    spec = suite.document.concurrent[index]
    first, *others = members = [subjects.of(suite, variant) for variant in variants]

    def together() -> Verdict:
        measurement = first.source.timing_with([other.source for other in others], group_name(spec))
        if first.live:
            subjects.context.run.write(replace(first.source.key, variant=measurement.variant), measurement)
        verdict = judge_concurrent(spec, measurement.members, [variant.batch for variant in variants])
        return replace(verdict, key=("concurrent", index, *verdict.key))

    return first_obstacle(spec, members, _prepare) or first.attempt(together, spoils=False)


def cases(suite: Suite, module: str) -> Iterator[Case]:
    for index, spec in enumerate(suite.document.concurrent):
        by_id = {variant.id.lower(): variant for variant in suite.variants}
        variants = [] if module == "cpu" else [by_id[name] for name in spec.variants]
        yield Case(slug(spec), functools.partial(_judge, suite, index, variants), variants)
