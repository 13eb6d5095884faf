"""A workload in the HTML report: its members' figures, and its course over time."""

from __future__ import annotations

from ..checks.workload import pace, phases
from ..records.workload import WINDOWS, Course, Paced, Series
from .charts import BOTTOM, TOP, Axis, Chart, padded_axis
from .tables import Table

_READINGS = {
    "temperature_c": "Temperature in °C",
    "gpu_mhz": "GPU clock in MHz",
    "watts": "Watts",
    "ram_mb": "Memory in MB",
}


def members_table(course: Course) -> Table:
    table = [["member", "run", "p50 ms", "p99 ms", "max ms", "missed", "frames"]]
    for member in course.members:
        for name, frames in phases(member, course).items():
            times = [f"{ms:.4g}" for ms in (frames.p50_ms, frames.p99_ms, frames.max_ms)]
            missed = str(frames.missed) if member.deadline_ms else "no deadline"
            table.append([pace(member), name, *times, missed, str(frames.count)])
    return table


def _chart(course: Course, title: str, height: int, lines: dict[str, Series], deadline: float | None) -> Chart | None:
    """`lines` are by style. A latency's axis starts at zero and takes in its deadline."""
    values = [value for series in lines.values() for value in series if value is not None]
    if not values:
        return None
    unit, per_second = ("minutes", 1 / 60) if course.seconds > 600 else ("seconds", 1)
    x = Axis(0, course.seconds * per_second)
    y = padded_axis(values, height - BOTTOM, TOP)
    if deadline:
        y = Axis(0, 1.08 * max(*values, deadline), height - BOTTOM, TOP)
    chart = Chart(title, height, unit, x.ticks(), y.ticks())
    for style, series in lines.items():
        points = [(x((i + 0.5) / WINDOWS * x.high), y(value)) for i, value in enumerate(series) if value is not None]
        chart.lines.append((style, points))
        if len(points) == 1:
            chart.dots.append((style, *points[0], ""))
    if deadline:
        chart.level("limit", y(deadline), "deadline")
    if course.throttling:
        chart.upright("change", x(course.throttling.at_s * per_second), "throttling begins")
    return chart


def _latency(course: Course, member: Paced) -> Chart | None:
    title = f"{pace(member)}: latency in ms, the median and in grey the maximum"
    return _chart(course, title, 240, {"old": member.max_ms, "new": member.p50_ms}, member.deadline_ms)


def charts_of(course: Course) -> list[Chart]:
    found = [_latency(course, member) for member in course.members]
    found += [_chart(course, title, 160, {"new": getattr(course, name)}, None) for name, title in _READINGS.items()]
    return [chart for chart in found if chart]
