"""Variants: the points of a matrix, and the selectors that pick among them."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from dataclasses import dataclass, replace
from typing import Any

from ..devices import PRECISIONS, covers
from ..errors import JetsonError
from ..kind_table import COMMAND
from .schema import VERSION, Matrix, Selector, When

MAX_VARIANTS = 5000
AXES = ("target", "precision", "sparsity", "batch")
_ID = re.compile(rf"(gpu|dla[01]|cpu)-({'|'.join(PRECISIONS)})-(dense|sparse)(-[A-Za-z_]\w*\d)*", re.ASCII)
_COMPARE = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "!=": operator.ne}


@dataclass(frozen=True)
class Variant:
    target: str
    precision: str
    sparsity: str
    batch: int = 1
    dims: tuple[tuple[str, int], ...] = ()

    @functools.cached_property
    def id(self) -> str:
        if self.target == COMMAND:
            return COMMAND
        batch = f"-b{self.batch}" if self.batch != 1 else ""
        dims = "".join(f"-{name}{size}" for name, size in self.dims)
        return f"{self.target}-{self.precision}-{self.sparsity}{batch}{dims}"

    @functools.cached_property
    def axes(self) -> dict[str, Any]:
        return {**{axis: getattr(self, axis) for axis in AXES}, **dict(self.dims)}

    @property
    def sizes(self) -> dict[str, int]:
        return {"batch": self.batch, **dict(self.dims)}

    @property
    def is_emulated(self) -> bool:
        """It stands in, on device `cpu`, for the variants of every target."""
        return self.target == "cpu"

    @property
    def sparse(self) -> bool:
        return self.sparsity == "sparse"

    @property
    def dla_core(self) -> int | None:
        return int(self.target[3:]) if self.target.startswith("dla") else None

    def but(self, **axes: Any) -> Variant:
        dims = tuple((name, axes.get(name, size)) for name, size in self.dims)
        return replace(self, dims=dims, **{axis: axes[axis] for axis in AXES if axis in axes})

    def fill(self, path: str) -> str:
        """Replace `{variant}`, `{seq}` and the like in a path."""
        names = {"variant": self.id, **self.axes}
        return re.sub(r"\{(\w+)\}", lambda match: str(names.get(match[1], match[0])), path)


OF_A_COMMAND = Variant(COMMAND, "", "")


def is_variant_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def wanted(selector: Selector) -> dict[str, tuple[Any, ...]]:
    """The axes that a selector names, and the values that it takes on each."""
    axes = {axis: getattr(selector, axis) for axis in AXES if getattr(selector, axis)}
    return {**axes, **selector.dims, **selector.others}


def selects(selector: Selector, variant: Variant) -> bool:
    return all(variant.axes[axis] in values for axis, values in wanted(selector).items())


def holds(when: When, module: str, power_mode: str | None, tensorrt: str | None) -> bool:
    """Whether the machine is one that `when` is for. An unknown fact matches nothing."""
    if when.device and not any(covers(name, module) for name in when.device):
        return False
    if when.power_mode and (power_mode or "").lower() not in when.power_mode:
        return False
    if when.tensorrt is None:
        return True
    version = [int(part) for part in re.findall(r"\d+", tensorrt or "")]
    return bool(version) and _passes(version, when.tensorrt)


def _bounds(test: str) -> list[tuple[str, list[int]]]:
    return [(sign, [int(part) for part in bound.split(".")]) for sign, bound in re.findall(VERSION, test)]


def _passes(version: list[int], test: str) -> bool:
    return all(
        _COMPARE.get(sign, operator.eq)((version + [0] * 4)[: len(bound)], bound) for sign, bound in _bounds(test)
    )


def any_version_passes(test: str) -> bool:
    """If any does, so does the lowest, one of the bounds, or the one after a bound."""
    bounds = [bound for _, bound in _bounds(test)]
    return any(_passes(version, test) for version in ([0], *bounds, *([*b[:-1], b[-1] + 1] for b in bounds)))


def expand(matrix: Matrix) -> list[Variant]:
    names = sorted(matrix.dims)  # so that reordering the file renames no test
    axes = [getattr(matrix, axis) for axis in AXES] + [matrix.dims[name] for name in names]
    axes = [tuple(dict.fromkeys(values)) for values in axes]
    count = math.prod(map(len, axes))
    if count > MAX_VARIANTS:
        raise JetsonError(f"the matrix has {count} variants; the limit is {MAX_VARIANTS}", ("matrix",))
    variants = [
        Variant(target, precision, sparsity, batch, tuple(zip(names, sizes)))
        for target, precision, sparsity, batch, *sizes in itertools.product(*axes)
    ]
    kept = [v for v in variants if not any(selects(selector, v) for selector in matrix.exclude)]
    if not kept:
        raise JetsonError("matrix.exclude leaves no variant", ("matrix", "exclude"))
    return kept
