"""The `budget` test: absolute limits on time, memory, energy and start-up."""

from __future__ import annotations

import contextlib

from ..checks.budget import judge_budget, stages
from ..checks.stage_shares import tell_shares
from ..checks.verdict import Verdict
from ..measure.source import Unrecorded
from ..suite.keys import Stage
from ..suite.schema import Budget
from .run import circumstances, spoilt_by
from .subject import Subject


def judge(subject: Subject) -> Verdict:
    budget = subject.source.settings.budget or Budget()
    source = subject.source
    needed = stages(budget)
    is_a_command = bool(source.settings.command)
    measurement = subject.timed_for_a_limit() if Stage.TIMING in needed or is_a_command else source.build()
    spoilt = spoilt_by(subject, measurement) if is_a_command else None
    if spoilt:
        return spoilt
    if Stage.STARTUP in needed:
        with contextlib.suppress(Unrecorded):  # its limits are then unchecked, and the others can still fail
            measurement = source.startup()
    measurement = measurement.of_first_build()
    verdict = judge_budget(measurement, budget)
    if verdict.failed and is_a_command:
        verdict.details += circumstances(subject, measurement)
    if measurement.timing and (Stage.TIMING in needed or not source.is_stale):
        verdict.figures = measurement.timing.figures()
        tell_shares(verdict, measurement)
    if measurement.startup:
        figures = {"load_ms": measurement.startup.load_ms, "ram_mb": measurement.startup.ram_mb}
        verdict.figures.update({name: value for name, value in figures.items() if value is not None})
    return verdict
