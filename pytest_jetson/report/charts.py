"""The geometry of the report's charts. The template draws it, and escapes every name.

Across, places are in percent, and down they are in pixels, so that text keeps its size on any screen. Names stand in
a legend, and only numbers stand in a plot.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Sequence

from ..checks.verdict import amount, percent
from ..records.measurement import Measurement, Quantity
from .gauges import OfAQuantity
from .history import Timeline, Track
from .runs import Pair

TOP = 20
BOTTOM = 22
_APART = (7, 14)  # across and down: numbers that are closer would overlap on a phone
_STEP_STYLES = {True: "worse", False: "better", None: "moved"}
_STEP_LEGEND = {"worse": "a step for the worse", "better": "a step for the better", "moved": "a step"}


@dataclass
class Axis:
    low: float
    high: float
    start: float = 0
    end: float = 100

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 2)

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(size for size in (1, 2, 5, 10) if size * unit >= rough)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(count * step), f"{count * step:.5g}") for count in counts]


def padded_axis(values: Sequence[float], start: float = 0, end: float = 100) -> Axis:
    low = min(values)
    high = max(values)
    pad = max((high - low) * 0.08, abs(high) * 0.005, abs(low) * 0.005) or 1
    return Axis(low - pad, high + pad, start, end)


@dataclass
class Chart:
    title: str
    height: int
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[tuple[str, list[tuple[float, float]]]] = field(default_factory=list)  # by style
    dots: list[tuple[str, float, float, str]] = field(default_factory=list)  # style, place and tooltip
    legend: dict[str, str] = field(default_factory=dict)  # by the style of a line or a dot
    notes: list[tuple[float, float, list[str]]] = field(default_factory=list)  # each has its number at that place

    def level(self, style: str, y: float, meaning: str) -> None:
        self.lines.append((style, [(0, y), (100, y)]))
        self.legend[style] = meaning

    def upright(self, style: str, x: float, meaning: str) -> None:
        self.lines.append((style, [(x, TOP - 2), (x, self.height - BOTTOM)]))
        self.legend[style] = meaning

    def note(self, x: float, y: float, text: str) -> None:
        """Those that lie close together share a number."""
        for other_x, other_y, texts in self.notes:
            if abs(x - other_x) < _APART[0] and abs(y - other_y) < _APART[1]:
                texts.append(text)
                return
        self.notes.append((x, y, [text]))


def _limit(quantity: Quantity, baseline: float, tolerance: float) -> tuple[float, str]:
    """Where it would fail, and that in words."""
    sign = -1 if quantity.is_gain else 1
    value = baseline * (1 + sign * tolerance)
    return value, f"the limit of {'-' if quantity.is_gain else '+'}{percent(tolerance)}, at {amount(quantity, value)}"


def _quantiles(measurement: Measurement, quantity: Quantity) -> list[float]:
    """1%, 25%, 50%, 75% and 99%; a summary has only its median."""
    ordered = sorted(value for samples in measurement.series(quantity) for value in samples)
    return [ordered[round(share * (len(ordered) - 1))] for share in (0.01, 0.25, 0.5, 0.75, 0.99)] if ordered else []


def _distribution(pair: Pair, quantity: Quantity, tolerance: float) -> Chart | None:
    named = (("old", "baseline", pair.timed_against), ("new", "this run", pair.measurement))
    sides = [(style, name, side) for style, name, side in named if side and side.series(quantity)]
    if not pair.measurement.series(quantity):
        return None
    marks = [_quantiles(side, quantity) for _, _, side in sides]
    limits = [_limit(quantity, sides[0][2].level(quantity) or 0, tolerance)] if sides[1:] and quantity.better else []
    x = padded_axis([*(value for value, _ in limits), *(value for row in marks for value in row)])
    what = OfAQuantity(quantity, tolerance).axis[1] if quantity.name else "compute time in ms"
    x_label = f"{what}: 1% to 99% of samples, the middle half, and a dot for each round"
    chart = Chart(quantity.name or "Latency", TOP + BOTTOM + 40 * len(sides), x_label, x.ticks(), [])
    for row, ((style, name, side), own) in enumerate(zip(sides, marks)):
        y = TOP + 14 + 40 * row
        chart.y_ticks.append((y, name))
        chart.lines += [(style, [(x(own[0]), y), (x(own[4]), y)]), (f"{style} thick", [(x(own[1]), y), (x(own[3]), y)])]
        middles = [sorted(samples)[len(samples) // 2] for samples in side.series(quantity)]
        chart.dots += [(style, x(each), y + 13, amount(quantity, each)) for each in middles if x.low <= each <= x.high]
    for value, meaning in limits:
        chart.upright("limit", x(value), meaning)
    return chart


def distributions(pair: Pair) -> list[Chart]:
    """Of its latency, or of each of its figures."""
    return list(filter(None, (_distribution(pair, *each) for each in pair.quantities.items())))


def trade_off(points: Sequence[tuple[str, float, float]], measure: str) -> Chart | None:
    """Each variant's accuracy against its median."""
    if len(points) < 2:
        return None
    height = 240
    x = padded_axis([ms for _, ms, _ in points])
    y = padded_axis([value for _, _, value in points], height - BOTTOM, TOP)
    chart = Chart(f"Accuracy against speed: {measure}", height, "median compute time in ms", x.ticks(), y.ticks())
    for name, ms, value in sorted(points, key=lambda point: point[1]):
        chart.dots.append(("new", x(ms), y(value), f"{name}: {ms:.4g} ms, {value:.4g}"))
        chart.note(x(ms), y(value) - 8, name)
    return chart


def _run_ticks(labels: Sequence[str], x: Axis) -> list[tuple[float, str]]:
    """Three fit a phone. A date that all share is left out, as is a year."""
    shown = [label[11:] for label in labels]
    if len({label[:10] for label in labels}) > 1 or not all(shown):
        shown = [label[5:] if len(label) > 10 and label[4] == "-" else label for label in labels]
    places = sorted({round(share * (len(labels) - 1)) for share in (0, 0.5, 1)})
    return [(x(place), shown[place] if len(shown[place]) <= 12 else f"…{shown[place][-11:]}") for place in places]


def timeline(history: Timeline, track: Track) -> Chart:
    gauge = track.gauge
    factor, title = gauge.axis
    known = [(night, value) for night, value in enumerate(track.values) if value is not None]
    levels = {}
    if track.baseline is not None:
        levels["old"] = (track.baseline, f"the baseline, {gauge.text(track.baseline)}")
        if isinstance(gauge, OfAQuantity) and gauge.quantity.better:
            levels["limit"] = _limit(gauge.quantity, track.baseline, gauge.tolerance)
    height = 200
    x = Axis(-0.5, len(history.nights) - 0.5)
    values = [value for _, value in known] + [value for value, _ in levels.values()]
    y = padded_axis([value * factor for value in values], height - BOTTOM, TOP)
    span = f"runs from {history.labels[0]} to {history.labels[-1]}"
    chart = Chart(title, height, span, _run_ticks(history.labels, x), y.ticks())
    for style, (value, meaning) in levels.items():
        chart.level(style, y(value * factor), meaning)
    chart.lines.append(("new", [(x(night), y(value * factor)) for night, value in known]))
    steps = {step.night: _STEP_STYLES[gauge.is_worse(step.old, step.new)] for step in track.steps}
    chart.legend.update({style: _STEP_LEGEND[style] for style in steps.values()})
    for night, value in sorted(known, key=lambda each: each[0] in steps):
        tooltip = f"{history.labels[night]}: {gauge.text(value)}"
        chart.dots.append((steps.get(night, "new small"), x(night), y(value * factor), tooltip))
    for night, label in enumerate(history.labels):
        changes = history.changes_on(night)
        if changes:
            chart.upright("change", x(night - 0.5), "something changed, as its number says")
            chart.note(x(night - 0.5), TOP - 6, f"{label}: {', '.join(changes)}")
    return chart
