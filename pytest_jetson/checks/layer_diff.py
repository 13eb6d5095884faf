"""Which layers gained time, matched across renames and fusions. Linear in the number of layers."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Hashable, Sequence

from ..records.layers import UNKNOWN, role
from ..records.measurement import Layer, Measurement

_SEPARATOR = re.compile(r" \+ | \|\| |, |\.\.\.|PWN\(|\{ForeignNode\[|\]\}|^\{|\}$")
_GENERATED = re.compile(r"_myl\d+_\d+$")


@dataclass
class Change:
    """Layers that do the same work before and after."""

    old: list[Layer] = field(default_factory=list)
    new: list[Layer] = field(default_factory=list)
    title: str = ""

    @property
    def old_ms(self) -> float:
        return sum(layer.ms or 0 for layer in self.old)

    @property
    def new_ms(self) -> float:
        return sum(layer.ms or 0 for layer in self.new)

    @property
    def gain_ms(self) -> float:
        return self.new_ms - self.old_ms

    @property
    def name(self) -> str:
        layers = self.new or self.old
        heaviest = max(layers, key=lambda layer: layer.ms or 0)
        return self.title or heaviest.name + (f" and {len(layers) - 1} more" if len(layers) > 1 else "")

    def notes(self) -> list[str]:
        if self.title:
            return []
        if not (self.old and self.new):
            return ["new layer" if self.new else "gone"]
        notes = []
        if len(self.old) != len(self.new):
            notes.append(
                f"newly fused from {len(self.old)} layers" if len(self.old) > len(self.new) else "no longer fused"
            )
        if self.old[0].calls is not None and self.old[0].calls != self.new[0].calls:
            notes.append(f"{self.old[0].calls:.3g} -> {self.new[0].calls or 0:.3g} calls a frame")
        for fact in ("device", "precision", "tactic"):
            before, after = (
                sorted({getattr(x, fact) for x in side} - {None, UNKNOWN}) for side in (self.old, self.new)
            )
            if before and after and before != after:
                notes.append("another tactic" if fact == "tactic" else f"{'+'.join(before)} -> {'+'.join(after)}")
        return notes


def lasting_name(layer: Layer) -> str:
    """Without Myelin's numbers, which follow the layer's place in the engine."""
    return _GENERATED.sub("", layer.name)


def _tokens(layer: Layer) -> set[str]:
    """The ONNX nodes that a layer's name and metadata mention."""
    parts = (part.strip(" )") for part in _SEPARATOR.split(lasting_name(layer)))
    return {part for part in parts if part and not part.startswith(("(Unnamed Layer", "__my"))} | set(layer.nodes)


class _Groups:
    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        while (parent := self._parent.get(item, item)) != item:
            grandparent = self._parent[item] = self._parent.get(parent, parent)
            item = grandparent
        return item

    def join(self, first: Hashable, second: Hashable) -> None:
        self._parent[self.find(first)] = self.find(second)


def _match(old: list[Layer], new: list[Layer]) -> list[Change]:
    groups = _Groups()
    sides = (old, new)
    tokens = [[_tokens(layer) or {lasting_name(layer)} for layer in side] for side in sides]
    counts = [Counter(token for each in side for token in each) for side in tokens]
    for which in (0, 1):
        seen: Counter[str] = Counter()
        for index, each in enumerate(tokens[which]):
            for token in each:
                if token in counts[1 - which]:
                    # A name that recurs as often on both sides is paired in order.
                    seen[token] += counts[0][token] == counts[1][token]
                    groups.join((which, index), ("token", token, seen[token]))
    anchored = [{groups.find((which, i)) for i in range(len(side))} for which, side in enumerate(sides)]
    shared = anchored[0] & anchored[1]
    changes: dict[Hashable, Change] = defaultdict(Change)
    gaps: dict[Hashable, Change] = defaultdict(Change)
    for which, side in enumerate(sides):
        previous: Hashable = None
        waiting: list[Layer] = []
        for index in range(len(side) + 1):
            group = groups.find((which, index))
            if index < len(side) and group not in shared:
                waiting.append(side[index])
                continue
            # Between two layers of one group lie the rest of a subgraph named by its first and last.
            home = changes[group] if group == previous else gaps[previous]
            (home.old, home.new)[which].extend(waiting)
            if index < len(side):
                (changes[group].old, changes[group].new)[which].append(side[index])
            previous = group
            waiting = []
    found = list(changes.values())
    for gap in gaps.values():  # what was renamed is known only by its place
        if len(gap.old) == len(gap.new):
            found += [Change([before], [after]) for before, after in zip(gap.old, gap.new)]
        else:
            found.append(gap)
    return found


def diff_layers(old: Sequence[Layer], new: Sequence[Layer]) -> list[Change]:
    """The greatest gain first. Reformats and copies have no lasting names, so each kind is one change."""
    roles: dict[str, Change] = defaultdict(Change)
    for layer in old:
        roles[role(layer)].old.append(layer)
    for layer in new:
        roles[role(layer)].new.append(layer)
    compute = roles.pop("compute", Change())
    for name, change in roles.items():
        more = len(change.new) - len(change.old)
        plural = "copies" if name == "copy" else "reformats"
        if more <= 0:
            change.title = plural
        else:
            change.title = f"{more} new {name if more == 1 else plural}"
    return sorted([*_match(compute.old, compute.new), *roles.values()], key=lambda change: -change.gain_ms)


def has_profile(measurement: Measurement) -> bool:
    return any(layer.ms for layer in measurement.layers)


def time_by_role(layers: Sequence[Layer]) -> dict[str, float]:
    totals = dict.fromkeys(("compute", "reformat", "copy"), 0.0)
    for layer in layers:
        totals[role(layer)] += layer.ms or 0
    return totals
