"""Which annotation is about which sample, by the names of their files."""

from __future__ import annotations

import itertools
import unicodedata
from pathlib import PurePosixPath
from typing import Sequence

from ..errors import JetsonError


def comparable(name: str) -> str:
    """Windows writes backslashes, and macOS writes accents as separate characters."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(comparable(name))


def _stems(path: PurePosixPath) -> list[str]:
    """A name may come with or without its suffix, and may hold dots."""
    return list(dict.fromkeys([path.name, path.stem]))


def _likeness(first: PurePosixPath, second: PurePosixPath) -> tuple[int, bool]:
    """How many folders they share from the inside out, and whether their suffixes agree too."""
    pairs = zip(reversed(first.parent.parts), reversed(second.parent.parts))
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))), first.name == second.name


def partners(samples: Sequence[str], annotated: Sequence[str]) -> list[int | None]:
    """For each sample, the place of its annotation. The two may lie in different folders, and differ in suffix."""
    theirs = list(map(_path, annotated))
    by_stem: dict[str, list[int]] = {}
    for place, path in enumerate(theirs):
        by_stem.setdefault(path.stem, []).append(place)
    claims: dict[int, list[tuple[tuple[int, bool], int]]] = {}
    for index, path in enumerate(map(_path, samples)):
        candidates = next((by_stem[stem] for stem in _stems(path) if stem in by_stem), [])
        ranked = sorted(((_likeness(path, theirs[place]), place) for place in candidates), reverse=True)
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            if all(len(theirs[place].parts) > 1 for _, place in ranked) and len(path.parts) > 1 and not ranked[0][0][0]:
                continue  # they are all of other folders
            both = f"{annotated[ranked[1][1]]} and {annotated[ranked[0][1]]}"
            raise JetsonError(f"both {both} could be about {samples[index]}; name each file once, with its folder")
        if ranked:
            claims.setdefault(ranked[0][1], []).append((ranked[0][0], index))
    found: list[int | None] = [None] * len(samples)
    for place, rivals in claims.items():
        best = [index for likeness, index in rivals if likeness == max(rivals)[0]]
        if len({samples[index] for index in best}) > 1:
            both = f"{samples[best[0]]} and {samples[best[-1]]}"
            raise JetsonError(f"{annotated[place]} could be about both {both}; name it with its folder")
        for index in best:
            found[index] = place
    return found
