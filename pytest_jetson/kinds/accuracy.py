"""The `accuracy` test: the outputs are within their limits, and have not drifted from the baseline's."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..checks.accuracy import judge_accuracy, limits_without_figures
from ..checks.drift import judge_drift
from ..checks.verdict import Verdict
from ..measure.recorded import RECORD
from ..measure.source import Unrecorded
from ..records.accuracy import Accuracy
from ..records.measurement import Measurement
from ..records.run import Outcome, Reason
from .subject import Subject


def _figures(subject: Subject) -> Accuracy:
    source = subject.source
    accuracy = source.accuracy()
    if any(limits_without_figures(accuracy, source.settings.accuracy)):
        with contextlib.suppress(Unrecorded):  # the limits that do have figures can still fail
            return source.rescored()
    return accuracy


def _with_drift(subject: Subject, measurement: Measurement, verdict: Verdict) -> Verdict:
    baseline = subject.baseline_to_keep
    if verdict.failed or not baseline:
        return verdict
    drift = judge_drift(measurement, baseline, subject.source.settings.accuracy, subject.variant.precision)
    if drift.failed or (drift.outcome is Outcome.UNCHECKED and verdict.outcome is Outcome.PASSED):
        verdict = replace(drift, figure=verdict.figure, figures=verdict.figures, advice=verdict.advice + drift.advice)
    else:
        verdict.advice += drift.advice
    return verdict


def _explain(subject: Subject, accuracy: Accuracy, verdict: Verdict) -> None:
    live = subject.live
    if live and not accuracy.fault and verdict.sample is not None and not live.xfail("accuracy"):
        from .fault import explain_in_data  # it imports numpy, which a replay does without

        accuracy.fault = [subject.context.scrub(line) for line in explain_in_data(live, verdict)]
    verdict.details += [("fault", line) for line in accuracy.fault]
    if live:
        verdict.details += subject.reproduce()[:1]


def judge(subject: Subject) -> Verdict:
    source = subject.source
    precision = subject.variant.precision
    accuracy = _figures(subject)
    known = source.known
    assert known is not None and known.accuracy is not None
    verdict = judge_accuracy(accuracy, source.settings.accuracy, precision)
    verdict = _with_drift(subject, replace(known, accuracy=accuracy), verdict)
    if not verdict.failed and accuracy.samples < known.accuracy.samples:
        headline = f"the outputs are scored by other rules now, and only {accuracy.samples} samples were kept; {RECORD}"
        return Verdict(Outcome.UNCHECKED, headline, ("accuracy",), reason=Reason.NO_RECORDING)
    calibration = known.build.calibration if known.build else None
    if calibration:
        verdict.advice.append(f"{precision} was {calibration}")
    if accuracy.random_input:
        verdict.advice.append("accuracy was checked on random input; real data (inputs.NAME.data) says more")
    verdict.advice += accuracy.notes + source.remarks
    if verdict.failed:
        if calibration:
            verdict.details.append((precision, calibration))
        _explain(subject, accuracy, verdict)
    return verdict
