"""The verdicts on a command's runs, and on a figure's own limits."""

from __future__ import annotations

import signal
from statistics import median

from ..records.interference import interference
from ..records.measurement import Execution, Measurement, Quantity
from ..records.run import Outcome, Reason
from ..suite.command_schema import Figure
from .verdict import Details, Verdict, amount, counted, short

_LAST_LINES = 12
_STALL = 3  # times fewer samples than the baseline's
_LEAST_SAMPLES = 8


def end_of_output(run: Execution) -> Details:
    shown = [short(line, 200) for line in run.tail.splitlines() if line.strip()][-_LAST_LINES:]
    return [("output", line) for line in shown or ["(none)"]]


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _breakage(run: Execution) -> tuple[str, str]:
    """What went wrong, and the key of `[command]` that it is about."""
    if run.timed_out:
        mend = "raise timeout_s, or write seconds for a program that never ends"
        return f"timed out, and was ended after {run.seconds:.3g} s; {mend}", "timeout_s"
    if run.status and run.status < 0:
        hint = " (often: out of memory)" if run.status == -signal.SIGKILL else ""
        return f"was killed by {_signal_name(-run.status)}{hint}", "run"
    if run.status:
        return f"exited with status {run.status}", "run"
    for pattern, line in run.forbidden.items():
        return f"printed what '{pattern}' forbids: {short(line.strip(), 160)}", "forbid"
    return f"printed nothing that matches '{run.unmet[0]}'", "expect"


def _in_round(number: int) -> str:
    return f" in round {number}" if number > 1 else ""


def first_breakage(measurement: Measurement) -> Verdict | None:
    for number, run in enumerate(measurement.executions, 1):
        if run.is_broken:
            what, key = _breakage(run)
            headline = f"the program{_in_round(number)} {what}"
            return Verdict(Outcome.FAILED, headline, ("command", key), end_of_output(run))
    return None


def _rate(measurement: Measurement, name: str) -> float:
    """Samples of a figure in a second."""
    return median(run.counts.get(name, 0) / run.seconds for run in measurement.executions)


def stall(baseline: Measurement, measurement: Measurement) -> Verdict | None:
    """A program that never ends has no status to tell that it did its work, and its few figures may look well."""
    if not baseline.executions or any(run.status is not None for run in baseline.executions):
        return None
    key = ("command", "seconds")
    for run in (run for run in measurement.executions if run.status is not None):
        headline = f"the program ended after {run.seconds:.3g} s, while its baseline ran until it was stopped"
        return Verdict(Outcome.FAILED, headline, key, end_of_output(run), reason=Reason.DRIFT)
    for name, count in measurement.executions[0].counts.items():
        expected = _rate(baseline, name) * measurement.executions[0].seconds
        if expected >= _LEAST_SAMPLES and _rate(measurement, name) * _STALL < _rate(baseline, name):
            headline = (
                f"the program stalls: it gave {counted(count, 'sample')} of {name}, and its baseline {expected:.0f}"
            )
            return Verdict(Outcome.FAILED, headline, key, reason=Reason.DRIFT)
    return None


def first_absence(measurement: Measurement, name: str, figure: Figure) -> Verdict | None:
    for number, run in enumerate(measurement.executions, 1):
        if not run.figures.get(name):
            headline = f"no value{_in_round(number)}: {run.missing.get(name, 'it was not recorded')}"
            key = ("figures", name, "json" if figure.json else "pattern")
            return Verdict(Outcome.FAILED, headline, key, end_of_output(run))
    return None


def judge_limits(measurement: Measurement, quantity: Quantity, figure: Figure) -> Verdict:
    """For a figure that every round has."""
    level = measurement.level(quantity)
    assert level is not None
    shown = amount(quantity, level)
    limits = {name: limit for name, limit in (("min", figure.min), ("max", figure.max)) if limit is not None}
    for name, limit in limits.items():
        is_beyond = level < limit if name == "min" else level > limit
        if not is_beyond:
            continue
        key = ("figures", quantity.name, name)
        headline = f"{shown} is {'below' if name == 'min' else 'above'} its {name} of {limit:g}"
        spoilt = interference(measurement.timing)
        if spoilt:
            return Verdict(Outcome.UNCHECKED, f"inconclusive: {headline}, but {spoilt}", key, figure=shown)
        return Verdict(Outcome.FAILED, headline, key, figure=shown)
    within = " and ".join(f"{name} of {limit:g}" for name, limit in limits.items())
    return Verdict(Outcome.PASSED, f"{shown} is within its {within}", figure=shown)
