"""Whether the GPU or DLA did a command's work, by what the whole board showed meanwhile."""

from __future__ import annotations

from statistics import median

from ..records.measurement import Measurement, Round
from ..records.run import Outcome, Reason
from .program import end_of_output
from .usage import mean_load
from .verdict import Verdict, worst_of

KEY = ("command", "gpu")
_OPT_OUT = "write gpu = false if it is not meant to show"
_SLIGHT = 0.01  # of a run's time. Starting CUDA can take that much, without any work after it
_CLEAR_PEAK = 0.5  # above what something else takes: a desktop's peaks stay below it
_COLLAPSE = 10  # times less than the baseline's, in load and in busy seconds alike
_LEAST_BUSY_S = 0.2  # less work may show in one run and not in the next


def _stands_out(one: Round) -> bool:
    """From the load that there was before the program started."""
    run = one.program
    assert run is not None
    if not one.idle_load:
        return bool(run.peak_gpu_load)
    mean = (run.gpu_s or 0) / run.seconds
    return mean > 2 * one.idle_load + _SLIGHT or (run.peak_gpu_load or 0) > one.idle_load + _CLEAR_PEAK


def _without_evidence(one: Round) -> Verdict:
    run = one.program
    assert run is not None
    if run.peak_gpu_load is None:
        why = "this machine does not show the GPU's load"
    elif one.idle_load and run.peak_gpu_load:
        why = f"its load does not stand out from the {one.idle_load:.1%} that something else takes"
    elif run.held_gpu:
        why = "it opened the GPU, but any work was too slight to show as load"
    else:
        headline = f"it did not use the GPU: the load stayed at 0% for its {run.seconds:.3g} s, and no DLA core woke"
        mend = f"find out why it fell back to the CPU, or {_OPT_OUT}"
        return Verdict(Outcome.FAILED, headline, KEY, [*end_of_output(run), ("to mend", mend)], "on the CPU")
    return Verdict(Outcome.UNCHECKED, f"whether it used the GPU cannot be told: {why}; {_OPT_OUT}", KEY)


def _busy_s(measurement: Measurement) -> list[float]:
    """Of each run, beyond what something else took."""
    rounds = measurement.timing.rounds if measurement.timing else []
    runs = [(one.program, one.idle_load or 0) for one in rounds if one.program]
    return [(run.gpu_s or 0) - idle * run.seconds for run, idle in runs]


def _against(baseline: Measurement, measurement: Measurement) -> Verdict | None:
    """A program that starts CUDA and then works on the CPU shows a little load, like one whose work is light."""
    if all(run.woke_dla for run in baseline.executions) and not any(run.woke_dla for run in measurement.executions):
        return Verdict(Outcome.FAILED, "it no longer uses DLA, as its baseline did", KEY, reason=Reason.DRIFT)
    then = mean_load(baseline)
    now = mean_load(measurement)
    busy_then = median(_busy_s(baseline))
    if then is None or now is None or busy_then < _LEAST_BUSY_S:
        return None
    now = max(now - (measurement.typical("idle_load") or 0), 0)
    if now * _COLLAPSE < then and median(_busy_s(measurement)) * _COLLAPSE < busy_then:
        headline = f"it hardly uses the GPU any more: the load is {now:.1%}, and was {then:.1%} in its baseline"
        return Verdict(Outcome.FAILED, headline, KEY, figure="on the CPU", reason=Reason.DRIFT)
    return None


def judge_gpu_use(measurement: Measurement, baseline: Measurement | None) -> Verdict:
    rounds = [one for one in measurement.timing.rounds if one.program] if measurement.timing else []
    unproven = [one for one in rounds if one.program and not (one.program.woke_dla or _stands_out(one))]
    verdicts = [_without_evidence(one) for one in unproven]
    if len(unproven) < len(rounds) and max(_busy_s(measurement)) < _LEAST_BUSY_S:
        verdicts = []
    fall = _against(baseline, measurement) if baseline and baseline.executions else None
    verdict = worst_of([*sorted(verdicts, key=lambda each: not each.failed)[:1], *filter(None, [fall])])
    if verdict.outcome is not Outcome.PASSED:
        return verdict
    load = mean_load(measurement) or 0
    if any(run.woke_dla for run in measurement.executions):
        verdict.figure = f"DLA, and GPU {load:.0%}"
    else:
        verdict.figure = f"GPU {load:.0%}"
        if load < _SLIGHT:
            verdict.advice.append(f"the GPU's load was only {load:.2%}, which starting CUDA alone can cause")
    return verdict
