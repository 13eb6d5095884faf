"""The absolute limits."""

from __future__ import annotations

from ..records.measurement import Measurement
from ..suite.schema import Budget
from .verdict import Verdict, worst_of

_FIGURES = {"median_ms": "median_ms", "p99_ms": "p99_ms", "min_qps": "qps", "energy_mj": "energy_mj"}


def needs_timing(budget: Budget) -> bool:
    return any(getattr(budget, key) is not None for key in _FIGURES)


def judge_budget(measurement: Measurement, budget: Budget) -> Verdict:
    throttled = bool(measurement.timing and measurement.timing.throttled)
    verdicts = []
    details = []
    for key, limit in vars(budget).items():
        if limit is None:
            continue
        found = (
            measurement.typical(_FIGURES[key]) if key in _FIGURES else measurement.build and measurement.build.memory_mb
        )
        name = key.replace("min_", "")
        if not isinstance(found, (int, float)):
            why = " (it needs readable power sensors)" if key == "energy_mj" else ""
            verdicts.append(
                Verdict(
                    "unchecked",
                    f"{name} is unknown here{why}; measure it on a board, or limit it to one with [[override]]",
                    ("budget", key),
                )
            )
        elif found >= limit if key == "min_qps" else found <= limit:
            details.append((name, f"{found:.4g} (budget {limit:g})"))
        elif throttled and key in _FIGURES:
            verdicts.append(
                Verdict(
                    "unchecked",
                    f"inconclusive: {name} is {found:.4g}, but the board was throttled; cool it and run again",
                    ("budget", key),
                )
            )
        else:
            verdicts.append(
                Verdict("failed", f"{name} is {found:.4g}, beyond its budget of {limit:g}", ("budget", key))
            )
    if not verdicts and not details:
        return Verdict("skipped", "no budget is set for it here", ("budget",))
    verdict = worst_of(verdicts)
    verdict.headline = verdict.headline or "within its budget"
    verdict.details += details
    return verdict
