"""Which stored measurement is a variant's baseline."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from ..files import shown
from ..suite.matrix import is_variant_id
from .measurement import Measurement
from .record_files import MEND, Damaged
from .run import Origin
from .store import UNKNOWN, RecordKey, Store


def read_own(store: Store, key: RecordKey, with_accuracy: bool = True) -> Measurement | None:
    """Refuses a file that was copied from another variant."""
    found = store.read(key, with_accuracy)
    if found and found.variant != key.variant and is_variant_id(found.variant):
        raise Damaged(f"{shown(store.path(key))}: it is a measurement of {found.variant}; {MEND}")
    return found


def find_baseline(
    store: Store, key: RecordKey, modes: Sequence[str], against: str | None = None, with_accuracy: bool = True
) -> Measurement | None:
    """That of this power mode; else an imported one of unknown mode; else one measured in another mode."""
    order = [against] if against else dict.fromkeys([key.mode, UNKNOWN, *modes])
    for mode in order:
        found = read_own(store, replace(key, mode=mode), with_accuracy) if mode in modes else None
        if not found or found.error:
            continue
        if found.source is not Origin.IMPORTED or against or mode in (key.mode, UNKNOWN):
            return found
    return None
