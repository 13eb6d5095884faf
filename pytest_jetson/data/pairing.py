"""Which row of a table of labels is about which file."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Sequence

from ..errors import JetsonError
from ..files import shown
from .matching import comparable

Column = Sequence[str]


def _number(text: str) -> str:
    """A spreadsheet drops the zeros before a number, and may add a decimal point."""
    match = re.fullmatch(r"0*([0-9]+?)(\.0+)?", text)
    return match[1] if match else text


def _names(file: Path) -> list[str]:
    """What a table may call a file, the most exact first."""
    folder = file.parent.name
    names = [f"{folder}/{file.name}", f"{folder}/{file.stem}", file.name, file.stem, _number(file.stem)]
    return list(dict.fromkeys(map(comparable, names)))


def _as_name(cell: str, known: Counter[str]) -> str:
    tail = comparable(cell).split("/")[-2:]
    return next((name for name in ("/".join(tail), tail[-1]) if known[name]), _number(tail[-1]))


def _has_suffix(column: Column) -> bool:
    return Path(column[0]).suffix[1:].isalpha()


def _only_counts(column: Column) -> bool:
    """Whether it numbers the rows, as pandas' index does."""
    numbers = [_number(cell) for cell in column]
    return any(numbers == [str(number) for number in range(start, start + len(column))] for start in (0, 1))


def _rows_by(
    path: Path, lines: Sequence[int], names: Column, labels: Sequence[int], files: list[Path], known: Counter[str]
) -> list[int]:
    table: dict[str, int] = {}
    for row, name in enumerate(names):
        if known[name] > 1 or labels[table.setdefault(name, row)] != labels[row]:
            raise JetsonError(
                f"{shown(path)}:{lines[row]}: {name!r} is ambiguous; name each file once, with its folder"
            )
    rows = []
    for file in files:
        found = [table[name] for name in _names(file) if name in table]
        if not found:
            raise JetsonError(f"{shown(path)} has no label for {shown(file)}")
        rows.append(found[0])
    return rows


def rows_of_files(
    path: Path, lines: Sequence[int], columns: Sequence[Column], labels: Sequence[int], files: list[Path]
) -> list[int] | None:
    """Each file's row, whatever their order; None if no column names the files."""
    known = Counter(name for file in files for name in _names(file))
    # File names are better evidence than bare ids, and ids better than a column that only counts the rows.
    for column in sorted(columns, key=lambda column: (not _has_suffix(column), _only_counts(column))):
        names = [_as_name(cell, known) for cell in column]
        matched = sum(bool(known[name]) for name in set(names))
        if _only_counts(column):
            names_the_files = matched == len(files)
        else:
            names_the_files = _has_suffix(column) or matched > len(files) * 0.7
        if names_the_files:
            return _rows_by(path, lines, names, labels, files, known)
    return None


def _naturally(file: Path) -> list[tuple[int, str]]:
    """Sorts 2.png before 10.png."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"([0-9]{1,18})|([^0-9]+)", str(file))]


def order_doubt(path: Path, files: list[Path], columns: Sequence[Column] = ()) -> str | None:
    """For labels that are paired by their order: why that may not be the one that was meant."""
    paired = f"{shown(path)} is paired with the samples by order"
    mend = "put it in the data's order, or give each sample a file and name that"
    for earlier, later in zip(files, files[1:]):
        if earlier < later and _naturally(earlier) > _naturally(later):
            return f"{paired}, in which {shown(earlier)} comes before {shown(later)}; {mend}"
    for column in columns:
        if len(set(column)) == len(column) > 1 and not _only_counts(column):
            return f"{paired}, since {column[0][:40]!r} and the rest of its column name no file; {mend}"
    return None
