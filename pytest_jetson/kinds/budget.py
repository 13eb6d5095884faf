"""The `budget` test: absolute limits on time, memory and energy."""

from __future__ import annotations

from ..checks.budget import judge_budget, needs_timing
from ..checks.verdict import Verdict
from ..suite.schema import Budget
from .subject import Subject


def judge(subject: Subject) -> Verdict:
    budget = subject.source.settings.budget or Budget()
    measurement = subject.timed_for_a_limit() if needs_timing(budget) else subject.source.build()
    verdict = judge_budget(measurement, budget)
    if measurement.timing and (needs_timing(budget) or not subject.source.is_stale):
        verdict.figures = measurement.timing.figures()
    return verdict
