"""The `compare` tests: a ratio between a variant and its twin."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Iterator

from ..checks.limits import limits_in
from ..checks.relations import judge_compare
from ..checks.verdict import Verdict
from ..records.run import Outcome
from ..suite.matrix import Variant
from ..suite.members import FindSuite
from ..suite.suite import Suite, slug
from .relations import first_obstacle
from .subject import Case, Subject, Subjects


def _judge(suite: Suite, index: int, variant: Variant, twin: Variant, subjects: Subjects) -> Verdict:
    if variant == twin:
        return Verdict(Outcome.SKIPPED, "device cpu has one target")
    spec = suite.document.compare[index]
    ours = subjects.of(suite, variant)
    theirs = subjects.of(suite, twin)
    obstacle = first_obstacle(spec, [ours, theirs], Subject.timed_for_a_limit)
    if obstacle:
        return obstacle
    verdict = judge_compare(spec, variant, ours.timed_for_a_limit(), twin, theirs.timed_for_a_limit())
    return replace(verdict, key=("compare", index, *verdict.key), limits=limits_in(spec))


def cases(suite: Suite, module: str, find: FindSuite) -> Iterator[Case]:
    for index, spec in enumerate(suite.document.compare):
        pairs = suite.pairs(spec)
        if module == "cpu":
            pairs = list(dict.fromkeys((one.but(target="cpu"), twin.but(target="cpu")) for one, twin in pairs))
        for variant, twin in pairs:
            judge = functools.partial(_judge, suite, index, variant, twin)
            yield Case(f"{slug(spec)}-{variant.id}", judge, (variant, twin), about=variant)
