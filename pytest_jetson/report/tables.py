"""The tables that every kind of report shows, as rows of text."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, List, Sequence

from ..kind_table import PER_VARIANT
from ..records.measurement import Result

Table = List[List[str]]
WORDS = {
    "passed": "ok",
    "failed": "FAILED",
    "error": "ERROR",
    "xfailed": "xfail",
    "unchecked": "unchecked",
    "skipped": "skipped",
}
SOURCES = ("measured", "emulated", "replayed", "imported")


def by_suite(results: Iterable[Result]) -> dict[str, list[Result]]:
    suites: dict[str, list[Result]] = {}
    for result in results:
        suites.setdefault(result.suite, []).append(result)
    return suites


def word(result: Result) -> str:
    return WORDS.get(result.outcome, result.outcome)


def cell(result: Result | None) -> str:
    return f"{word(result)} {result.figure}".strip() if result else ""


def grid(results: Sequence[Result]) -> tuple[list[str], dict[str, dict[str, Result]], list[Result]]:
    """The checks that are columns, each variant's results, and the results that fit no cell."""
    rows: dict[str, dict[str, Result]] = {}
    others = []
    for result in results:
        if result.check in PER_VARIANT and result.variant:
            rows.setdefault(result.variant, {})[result.check] = result
        else:
            others.append(result)
    return [check for check in PER_VARIANT if any(check in row for row in rows.values())], rows, others


def matrix(results: Sequence[Result]) -> Table:
    checks, rows, _ = grid(results)
    return (
        [["variant", *checks], *([variant, *(cell(row.get(c)) for c in checks)] for variant, row in rows.items())]
        if rows
        else []
    )


def classes(results: Sequence[Result]) -> tuple[Table, list[str]]:
    """Top-1 and top-5 for each variant, and the lines that say how to read them."""
    rows = [(r.variant or "", r.figures) for r in results if r.check == "accuracy" and "agreement" in r.figures]
    if not rows:
        return [], []
    labelled, pruned = (any(name in figures for _, figures in rows) for name in ("top1", "unpruned_agreement"))
    table = [["variant", *["top-1", "vs fp32", "top-5", "vs fp32"] * labelled, "agrees", *["pruning"] * pruned]]
    for variant, figures in rows:
        row = [variant]
        for name in ("top1", "top5") if labelled else ():
            known = name in figures and f"reference_{name}" in figures
            row += (
                [f"{figures[name]:.1%}", f"{100 * (figures[name] - figures[f'reference_{name}']):+.1f}"]
                if known
                else ["", ""]
            )
        row.append(f"{figures['agreement']:.1%}")
        if "unpruned_top1" in figures and "reference_top1" in figures:
            row.append(f"{100 * (figures['reference_top1'] - figures['unpruned_top1']):+.1f}")
        elif pruned:
            row.append(f"{figures['unpruned_agreement']:.1%} agree" if "unpruned_agreement" in figures else "")
        table.append(row)
    count = f"{max(figures.get('samples', 0) for _, figures in rows):.0f}"
    legend = [
        f"top-1, top-5: how often, in {count} samples, the true class is the best guess, or among the best five"
        * labelled,
        "vs fp32: points gained or lost against the same weights in fp32" * labelled,
        "agrees: how often the best guess is the same as in fp32",
        "pruning: what 2:4 pruning itself did to top-1, in fp32 and without retraining; not the engine's error"
        * pruned,
    ]
    return table, [line for line in legend if line]


def counts(results: Sequence[Result]) -> str:
    """A test counts under its source only if it was judged."""
    tally = Counter(r.outcome if r.outcome in ("unchecked", "skipped", "error") else r.source for r in results)
    names = [*SOURCES, "unchecked", "skipped", *["error"] * bool(tally["error"])]
    return ", ".join(f"{tally[name]} {name}" for name in names)


def checked(results: Sequence[Result]) -> bool:
    return any(r.source and r.outcome in ("passed", "failed", "xfailed") for r in results)


def verdict(results: Sequence[Result]) -> str:
    tally = Counter(result.outcome for result in results)
    unchecked = f", {tally['unchecked']} unchecked" if tally["unchecked"] else ""
    if tally["failed"] or tally["error"]:
        return f"FAILED: {tally['failed'] + tally['error']} of {len(results)} tests{unchecked}"
    if not checked(results):
        return "NOTHING CHECKED: no engine was judged"
    return f"{'PASSED IN PART' if unchecked else 'PASSED'}: {tally['passed']} of {len(results)} tests{unchecked}"


def remarks(results: Sequence[Result]) -> list[str]:
    """Why tests were not judged, and advice; each text once, with whom it is about."""
    found: dict[str, list[str]] = {}
    for result in results:
        first = result.message.partition("\n")[0]
        reasons = {"unchecked": [first], "skipped": [f"skipped: {first}"]}.get(result.outcome, [])
        for text in reasons + [f"note: {line}" for line in result.advice]:
            found.setdefault(text, []).append(result.test.partition("::")[2])
    return [f"{text} [{tests[0] if len(tests) == 1 else f'{len(tests)} tests'}]" for text, tests in found.items()]
