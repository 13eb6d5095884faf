"""The absolute limits. Each key of `[budget]` declares the figure that it bounds."""

from __future__ import annotations

from ..errors import Key
from ..records.interference import interference
from ..records.measurement import Measurement
from ..records.run import Outcome
from ..suite.keys import Affects, Bound, Setting, Stage, settings_in
from ..suite.schema import Budget
from .limits import limits_in
from .verdict import Verdict, worst_of

_ANYTHING = ~Affects(0)


def _limits(budget: Budget) -> list[Setting]:
    return list(settings_in(budget, _ANYTHING, ("budget",)))


def stages(budget: Budget) -> set[Stage]:
    """What its limits need."""
    return {limit.declared.bound.comes_from for limit in _limits(budget) if limit.declared.bound}


def _figure(measurement: Measurement, bound: Bound) -> float | None:
    if bound.comes_from is Stage.TIMING:
        return measurement.typical(bound.figure)
    record = measurement.build if bound.comes_from is Stage.BUILD else measurement.startup
    found: float | None = getattr(record, bound.figure) if record else None
    return found


def only_a_floor(ram_mb: float, key: Key) -> Verdict:
    """For a limit on memory that holds for what was seen, on a machine that hid the GPU's share."""
    headline = (
        f"{key[-1]} cannot be checked: at least {ram_mb:.4g} MB were taken, but the GPU's share did not show in full, "
        "since the driver reused pages that no figure counts or another program freed memory; "
        "budget.memory_mb limits what an engine itself needs"
    )
    return Verdict(Outcome.UNCHECKED, headline, key)


def _judge(measurement: Measurement, limit: Setting) -> Verdict:
    bound = limit.declared.bound
    if bound is None:
        return Verdict(Outcome.UNCHECKED, f"{limit.key[-1]} declares no figure to compare it with", limit.key)
    found = _figure(measurement, bound)
    if found is None:
        why = f" (it needs {bound.needs})" if bound.needs else ""
        mend = "measure it on a board, or limit it to one with [[override]]"
        return Verdict(Outcome.UNCHECKED, f"{bound.figure} is unknown here{why}; {mend}", limit.key)
    holds = found >= limit.value if bound.is_floor else found <= limit.value
    if holds and bound.figure == "ram_mb" and measurement.startup and measurement.startup.is_ram_a_floor:
        if measurement.is_of_a_command:
            hidden = "the GPU's or a container's share did not show"
            return Verdict(Outcome.UNCHECKED, f"ram_mb is at least {found:.4g}, but {hidden}", limit.key)
        return only_a_floor(found, limit.key)
    if holds:
        return Verdict(Outcome.PASSED, details=[(bound.figure, f"{found:.4g} (budget {limit.value:g})")])
    spoilt = interference(measurement.timing)
    if spoilt and bound.comes_from is Stage.TIMING:
        return Verdict(Outcome.UNCHECKED, f"inconclusive: {bound.figure} is {found:.4g}, but {spoilt}", limit.key)
    return Verdict(Outcome.FAILED, f"{bound.figure} is {found:.4g}, beyond its budget of {limit.value:g}", limit.key)


def judge_budget(measurement: Measurement, budget: Budget) -> Verdict:
    verdicts = [_judge(measurement, limit) for limit in _limits(budget)]
    if not verdicts:
        return Verdict(Outcome.SKIPPED, "no budget is set for it here", ("budget",))
    held = [detail for each in verdicts for detail in each.details]
    verdict = worst_of(verdicts)
    verdict.headline = verdict.headline or "within its budget"
    verdict.details += held
    verdict.limits = limits_in(budget)
    return verdict
