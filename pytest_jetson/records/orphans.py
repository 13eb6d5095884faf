"""Baselines that no suite has any more."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Sequence

from ..errors import JetsonError
from ..suite.suite import Suite, file_from, group_name
from .store import RecordKey, Store, module_of


def orphans(store: Store, suites: Sequence[Suite]) -> list[RecordKey]:
    @functools.lru_cache(maxsize=None)
    def names_in_use(suite_name: str, module: str) -> set[str]:
        found: set[str] = set()
        for suite in suites:
            if suite.name == suite_name:
                found.update(variant.id for variant in suite.variants_on(module))
                found.update(map(group_name, suite.document.concurrent))
        return found

    return [key for key in store.record_keys() if key.variant not in names_in_use(key.suite, module_of(key.module))]


def has_baselines(path: Path, root: Path, store: Store, taken: Sequence[str]) -> bool:
    """For a file that is no suite. `taken` are the names of those that are."""
    for module in store.modules():
        for mode in store.modes(module):
            for key in store.one_of_each_suite(module, mode):
                if key.suite in taken:
                    continue
                if key.suite == path.stem:
                    return True
                with contextlib.suppress(JetsonError):
                    found = store.read(key, with_accuracy=False)
                    if found and found.suite_file and found.suite_file == file_from(path, root):
                        return True
    return False
