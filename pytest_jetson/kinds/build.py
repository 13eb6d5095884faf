"""The `build` test: the engine builds, and is what was asked for."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, cast

from ..checks.build import judge_build
from ..checks.explain import engine_notes
from ..checks.limits import limits_in
from ..checks.verdict import Verdict, counted, worst_of
from ..measure.source import Source
from ..records.identity import of_stage
from ..records.measurement import Build, Measurement
from ..records.run import Outcome, Reason
from .subject import Subject

if TYPE_CHECKING:
    from ..measure.live import LiveSource


def _with_nvidias_builder(source: Source, verdict: Verdict) -> Verdict:
    if not (source.context.live and source.context.options.builder and source.variant.is_emulated):
        return verdict
    from .builder import judge_for_tensorrt  # it imports numpy, which a replay does without

    trial = judge_for_tensorrt(cast("LiveSource", source))
    if trial.outcome is Outcome.PASSED:
        return replace(verdict, figure=trial.figure)
    return worst_of([verdict, trial])


def _of_an_engine(source: Source, measurement: Measurement, baseline: Build | None) -> Verdict:
    verdict = judge_build(measurement, source.variant, source.settings.build, baseline)
    if baseline:
        verdict.note_changes(engine_notes(baseline, measurement.build))
    return _with_nvidias_builder(source, verdict)


def _of_a_pipeline(source: Source, measurement: Measurement, baseline: Measurement | None) -> Verdict:
    """Each engine by its own suite's limits."""
    before = {(part.stage, part.variant): part.build for part in baseline.parts} if baseline else {}
    built = {part.stage: part for part in measurement.parts}
    verdicts = []
    for name, stage in source.parts():
        part = built[name]
        own = replace(measurement, variant=part.variant, build=part.build, layers=part.layers, options={}, parts=[])
        verdict = _of_an_engine(stage, own, before.get((name, part.variant)))
        if verdict.outcome is not Outcome.PASSED:
            verdict.headline = of_stage(name, verdict.headline)
        verdict.details.insert(0, ("stage", f"{name}: {part.variant}"))
        verdict.advice = [of_stage(name, line) for line in verdict.advice]
        verdict.changes = [of_stage(name, line) for line in verdict.changes]
        verdicts.append(verdict)
    # A drift, which may be accepted, never stands for a failure that may not.
    worst = worst_of(sorted(verdicts, key=lambda verdict: verdict.reason is Reason.DRIFT))
    return replace(
        worst,
        headline=worst.headline or "its stages are built as asked",
        key=("model", "stages"),
        figure=counted(len(verdicts), "engine"),
        details=[detail for each in verdicts for detail in each.details],
        advice=[line for each in verdicts for line in each.advice],
        changes=[line for each in verdicts for line in each.changes],
    )


def judge(subject: Subject) -> Verdict:
    source = subject.source
    measurement = source.build()
    baseline = subject.baseline_to_keep("build")
    if source.stages:
        verdict = _of_a_pipeline(source, measurement, baseline)
    else:
        verdict = _of_an_engine(source, measurement, baseline.build if baseline else None)
    verdict.limits = limits_in(source.settings.build)
    verdict.figures = measurement.build.figures() if measurement.build else {}
    if verdict.failed:
        verdict.details += subject.reproduce()
    return verdict
