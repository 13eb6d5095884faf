"""The `run` test: a command's program ends well, prints what it should, and really uses the GPU."""

from __future__ import annotations

from dataclasses import replace

from ..checks.explain import explain
from ..checks.gpu_use import KEY, judge_gpu_use
from ..checks.outcome import standing
from ..checks.program import first_breakage, stall
from ..checks.usage import mean_load, usage_details
from ..checks.verdict import Details, Verdict
from ..measure.source import Plan
from ..records.measurement import Measurement
from ..records.run import Outcome, Reason
from .subject import Subject


def circumstances(subject: Subject, measurement: Measurement) -> Details:
    """For a failure: what has changed since the baseline, and what the program took of the board."""
    baseline = subject.baseline
    details = explain(baseline, measurement) if baseline else usage_details(None, measurement)
    if measurement.libraries and not baseline:
        details.append(("loaded", ", ".join(f"{name} {version}" for name, version in measurement.libraries.items())))
    return details + subject.log_details()


def _of_the_gpu(subject: Subject, measurement: Measurement) -> Verdict:
    if not subject.source.must_use_the_gpu:
        return Verdict(Outcome.PASSED)
    if subject.context.device.module == "cpu":
        return Verdict(Outcome.UNCHECKED, "it must use the GPU, and device cpu watches none", KEY)
    return judge_gpu_use(measurement, subject.baseline_to_keep("run"))


def _is_stopped(subject: Subject) -> bool:
    command = subject.source.settings.command
    return bool(command and command.seconds)


def _of_its_length(subject: Subject, measurement: Measurement) -> Verdict | None:
    baseline = subject.baseline_to_keep("run")
    return stall(baseline, measurement) if baseline and _is_stopped(subject) else None


def _judged(subject: Subject, measurement: Measurement) -> Verdict:
    """Of every round so far. After a failure, no other test of the command has anything to judge."""
    verdict = first_breakage(measurement) or _of_its_length(subject, measurement) or _of_the_gpu(subject, measurement)
    if verdict.failed:
        verdict.details += circumstances(subject, measurement)
        subject.ended = f"it failed in an earlier test: {verdict.headline[:120]}"
    return verdict


def spoilt_by(subject: Subject, measurement: Measurement) -> Verdict | None:
    """For a later test, whose own rounds may go wrong, or that was selected without this one."""
    verdict = _judged(subject, measurement)
    if not verdict.failed:
        return None
    if subject.live:
        measurement.verdicts["run"] = standing(verdict, subject.source.xfail("run"))
    return replace(verdict, reason=Reason.BROKEN)


def judge(subject: Subject) -> Verdict:
    measurement = subject.source.timing(Plan(lambda timing: False, subject.tolerance))
    verdict = _judged(subject, measurement)
    first = measurement.executions[0]
    if verdict.outcome is Outcome.PASSED:
        verdict.headline = "the program ran until it was stopped" if first.status is None else "the program ended well"
        verdict.details += usage_details(None, measurement)
        if first.status is not None and _is_stopped(subject):
            verdict.advice.append(
                f"the program ended by itself after {first.seconds:.3g} s, before its seconds were over"
            )
        verdict.figure = ", ".join(filter(None, [f"{first.seconds:.3g} s", verdict.figure]))
    known = {"seconds": first.seconds, "gpu_load": mean_load(measurement)}
    verdict.figures = {name: value for name, value in known.items() if value is not None}
    return verdict
