"""The variants that a `[[concurrent]]` or a `[[workload]]` names, in its own suite or in another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Iterator

from ..errors import JetsonError, Key, nearest
from .matrix import Variant
from .suite import Suite

FindSuite = Callable[[str], Suite]  # by its name, in any letter case; raises if there is none


@dataclass(frozen=True)
class Named:
    suite: Suite
    variant: Variant
    is_guest: bool  # it is of another suite than the one that names it

    @property
    def label(self) -> str:
        return f"{self.suite.name}/{self.variant.id}" if self.is_guest else self.variant.id


def names_in(suite: Suite) -> Iterator[tuple[str, Key]]:
    for index, group in enumerate(suite.document.concurrent):
        for name in group.variants:
            yield name, ("concurrent", index, "variants")
    for index, workload in enumerate(suite.document.workload):
        for place, member in enumerate(workload.run):
            yield member.variant, ("workload", index, "run", place, "variant")


def is_own(suite: Suite, name: str) -> bool:
    return "/" not in name or name.rpartition("/")[0] == suite.name.lower()


def variant_in(suite: Suite, name: str) -> Variant:
    suite.require_a_model()
    by_id = {variant.id.lower(): variant for variant in suite.variants}
    wanted = name.rpartition("/")[2]
    if wanted not in by_id:
        where = f" in the suite {suite.name}" if "/" in name else ""
        raise JetsonError(f"no variant {wanted!r}{where}; {nearest(wanted, list(by_id))}")
    return by_id[wanted]


def resolve(suite: Suite, name: str, module: str, find: FindSuite) -> Named:
    home = suite if is_own(suite, name) else find(name.rpartition("/")[0])
    variant = variant_in(home, name)
    return Named(home, variant.but(target="cpu") if module == "cpu" else variant, is_guest=home is not suite)


def member_problems(suite: Suite, find: FindSuite | None = None) -> Iterator[tuple[str, Key]]:
    """Without `find`, the members of other suites are taken on trust."""
    for name, key in names_in(suite):
        try:
            if is_own(suite, name):
                variant_in(suite, name)
            elif find:
                resolve(suite, name, "", find)
        except JetsonError as error:
            yield f"{key[0]}.{key[2]}: {error}", key
