"""The kinds of test that a suite becomes, in their order. Each is the module of its name in `kinds/`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """A kind with a test per variant has `judge(subject)` in its module. Any other has `cases(suite, module, find)`."""

    name: str
    per_variant: bool = False
    optional: bool = False  # it exists only where the suite has the table of its name
    needs_hardware: bool = False  # it is marked `jetson_hardware`, and its module has `why_not_replayed(context)`
    is_the_build: bool = False  # only this test may be expected to fail for want of an engine
    is_timed: bool = False  # on device cpu its figures are measured, not emulated
    shows_samples: bool = False  # in pytest-benchmark's table
    in_baseline: bool = False  # an update runs it, whether or not it is selected
    guards_baseline: bool = False  # a measurement that fails it is refused as a baseline
    is_of_the_files: bool = False  # it runs no engine, and every variant depends on it
    has_a_yardstick: bool = False  # it judges one variant, and the other only serves as a measure
    has_record: bool = False  # each has a measurement of its own, named after its kind and its table
    per_figure: bool = False  # it has a test for each figure, whose name `judge` takes too


KINDS = (
    Kind("model", is_of_the_files=True),
    Kind("build", per_variant=True, is_the_build=True, in_baseline=True, guards_baseline=True),
    Kind("accuracy", per_variant=True, in_baseline=True, guards_baseline=True),
    Kind("latency", per_variant=True, needs_hardware=True, is_timed=True, shows_samples=True, in_baseline=True),
    Kind("budget", per_variant=True, optional=True, is_timed=True),
    Kind("search", per_variant=True, optional=True, needs_hardware=True),
    Kind("compare", is_timed=True, has_a_yardstick=True),
    Kind("concurrent", is_timed=True, has_record=True),
    Kind("workload", is_timed=True, has_record=True),
)
COMMAND = "command"  # the one variant of a suite that describes a program, which has these kinds instead
COMMAND_KINDS = (
    Kind("run", per_variant=True, is_timed=True, in_baseline=True, guards_baseline=True),
    Kind("figure", per_variant=True, is_timed=True, in_baseline=True, per_figure=True),
    next(kind for kind in KINDS if kind.name == "budget"),
)
PER_VARIANT = tuple(kind.name for kind in KINDS if kind.per_variant)
WITH_RECORD = tuple(kind.name for kind in KINDS if kind.has_record)


def kinds_of(variant: str) -> tuple[Kind, ...]:
    return COMMAND_KINDS if variant == COMMAND else KINDS


def check_name(kind: str, figure: str | None) -> str:
    """What `xfail` calls one of a variant's tests."""
    return f"{kind}[{figure}]" if figure else kind
