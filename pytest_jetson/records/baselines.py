"""Which stored measurement is a variant's baseline."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from .measurement import Measurement
from .store import UNKNOWN, RecordKey, Store


def find_baseline(
    store: Store, place: RecordKey, modes: Sequence[str], against: str | None = None
) -> Measurement | None:
    """That of this power mode; else an imported one of unknown mode; else one measured in another mode."""
    order = [against] if against else dict.fromkeys([place.mode, UNKNOWN, *modes])
    for mode in (mode for mode in order if mode in modes):
        found = store.read(place if mode == place.mode else replace(place, mode=mode))
        if found and not found.error and (found.source != "imported" or against or mode in (place.mode, UNKNOWN)):
            return found
    return None
