"""A parsed suite, and the settings that hold for each of its variants."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import JetsonError, Key
from ..files import folder_name
from .extends import Merged, Place, laid_over
from .keys import Table, declarations
from .matrix import OF_A_COMMAND, Variant, expand, holds, selects, wanted
from .paths import beside, with_paths
from .schema import Compare, Concurrent, Document, Override, Relation, Settings, Workload

OVERRIDABLE = tuple(declarations(Settings))


def file_from(path: Path, root: Path) -> str | None:
    """How a measurement names its suite's file; None for one outside the project."""
    try:
        return path.relative_to(root).as_posix()
    except ValueError:
        return None


def slug(relation: Relation) -> str:
    return folder_name(relation.name) if relation.name.isascii() else "-".join(relation.name.split()).strip(".")


def group_name(group: Concurrent | Workload) -> str:
    """What the measurement of several engines has in place of a variant's id."""
    return f"{type(group).__name__.lower()}-{slug(group)}"


@dataclass(eq=False)
class Suite:
    path: Path
    name: str
    merged: Merged
    document: Document
    _unfilled: Suite | None = None  # the one that `on` made it from
    _on_devices: dict[str, Suite] = field(default_factory=dict)
    _settings: dict[tuple[int, ...], Override] = field(default_factory=dict)

    @functools.cached_property
    def variants(self) -> list[Variant]:
        return [OF_A_COMMAND] if self.document.command else expand(self.document.matrix)

    def require_a_model(self) -> None:
        if self.document.command:
            raise JetsonError(f"the suite {self.name} is of a command, which has no engine")

    def on(self, module: str) -> Suite:
        """With `{device}` filled in. That is the suite itself, if no path has it."""
        if self._unfilled:
            return self._unfilled.on(module)
        if module not in self._on_devices:

            def fill(path: str, _: Key = ()) -> str:
                return path.replace("{device}", module)

            self._on_devices[module] = self
            if any("{device}" in file.text for file in self.merged.files):
                raw = with_paths(Table(Document), self.merged.raw, fill)
                portable = {fill(path): fill(other) for path, other in self.merged.portable.items()}
                merged = replace(self.merged, raw=raw, portable=portable)
                self._on_devices[module] = Suite(self.path, self.name, merged, Table(Document).parse(raw, ()), self)
        return self._on_devices[module]

    def with_image(self, input_name: str, image: dict[str, Any]) -> Suite:
        """The same, had it that `image` table for the input."""
        inputs = self.merged.raw["inputs"]
        raw = {**self.merged.raw, "inputs": {**inputs, input_name: {**inputs[input_name], "image": image}}}
        return Suite(self.path, self.name, replace(self.merged, raw=raw), Table(Document).parse(raw, ()))

    @property
    def has_a_model_per_device(self) -> bool:
        unfilled = self._unfilled or self
        model = unfilled.document.model
        return replace(unfilled.on("cpu").document.model, plugins=model.plugins) != model

    def portable(self, path: str, variant: Variant) -> str:
        """A path as it is on a machine that sets none of its variables."""
        for here, anywhere in self.merged.portable.items():
            if path in (here, variant.fill(here)):
                return variant.fill(anywhere)
        return path

    def variants_on(self, module: str) -> list[Variant]:
        if module != "cpu" or self.document.command:
            return self.variants
        return list(dict.fromkeys(variant.but(target="cpu") for variant in self.variants))

    def pairs(self, compare: Compare) -> list[tuple[Variant, Variant]]:
        """Each variant that the comparison selects, with its twin."""
        changes = {axis: values[0] for axis, values in wanted(compare.against).items()}
        known = set(self.variants)
        pairs = [(v, v.but(**changes)) for v in self.variants if selects(compare.variant, v)]
        return [(variant, twin) for variant, twin in pairs if twin != variant and twin in known]

    def file(self, path: str) -> Path:
        return beside(self.path, path)

    def file_from(self, root: Path) -> str | None:
        return file_from(self.path, root)

    def has_test(self, check: str, variant: Variant, module: str) -> bool:
        """Whether an optional test, such as `budget`, exists. Test ids never depend on versions."""
        return getattr(self.document, check) is not None or any(
            getattr(override, check) is not None
            and selects(override.when, variant)
            and holds(type(override.when)(device=override.when.device), module, None, None)
            for override in self.document.override
        )

    def overrides(self, variant: Variant, module: str, mode: str | None, tensorrt: str | None) -> tuple[int, ...]:
        return tuple(
            index
            for index, override in enumerate(self.document.override)
            if selects(override.when, variant) and holds(override.when, module, mode, tensorrt)
        )

    def _raw_override(self, index: int) -> dict[str, Any]:
        tables = self.merged.raw["override"]
        return dict(tables[index] if isinstance(tables, list) else tables)

    def override_sets(self, index: int, table: str) -> set[str]:
        """The keys of that table which the override writes."""
        return set(self._raw_override(index).get(table, {}))

    def settings(self, overrides: tuple[int, ...]) -> Override:
        """The suite's tables with these overrides laid over them."""
        if overrides not in self._settings:
            raw = {name: self.merged.raw[name] for name in OVERRIDABLE if name in self.merged.raw}
            for index in overrides:
                raw = laid_over(raw, self._raw_override(index))
            raw.pop("when", None)
            self._settings[overrides] = Table(Override).parse(raw, ())
        return self._settings[overrides]

    def where(self, key: Key, overrides: tuple[int, ...] = ()) -> Place:
        """The file and the line that set the key, or else those of the nearest table around it."""
        return self.merged.place(key, overrides)
