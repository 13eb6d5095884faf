"""Reading a suite file, and the rules that span several of its keys."""

from __future__ import annotations

import difflib
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..errors import JetsonError, Key, nearest
from ..files import is_safe_name, read_text, shown
from ..kind_table import PER_VARIANT, check_name
from .accuracy_rules import accuracy_problems, problems_without_fp32
from .command_rules import Problems, command_problems, settings_problems
from .deepstream import with_deepstream
from .extends import File, is_shared, laid_over, merge
from .implied import implied_keys
from .keys import Table
from .matrix import AXES, selects, wanted
from .members import member_problems
from .schema import Budget, Document, Selector, Settings
from .stages import pipeline_problems
from .suite import Suite, slug
from .toml import MAX_MB, parse_toml
from .values import dotted

SUFFIX = ".jetson.toml"
_TABLES = {field.name for field in fields(Document)} - {"name", "heavy"}
_OF_AN_ONNX_MODEL = ("sha256", "sparse_path", "dense_layers", "int8_path", "sparse_int8_path", "outputs")


def load(path: Path) -> Suite | None:
    """The suite in a file; None for shared settings, and for a plain `.toml` that holds none of a suite's tables."""
    if is_shared(path):
        return None
    return load_text(path, read_text(path, MAX_MB))


def why_no_suite(path: Path) -> str:
    """What follows the file's name, when `load` gave None."""
    if is_shared(path):
        return "is no suite, since a name that begins with _ is for shared settings"
    return "holds none of a suite's tables"


def _holds_a_suite(path: Path, text: str, raw: dict[str, Any]) -> bool:
    if path.name.lower().endswith(SUFFIX) or any(key.lower() in ("extends", "deepstream") for key in raw):
        return True
    if ".onnx" in text and difflib.get_close_matches("model", raw, cutoff=0.75):  # it is misspelt
        return True
    return any(isinstance(value, (dict, list)) for key, value in raw.items() if key.lower() in _TABLES)


def load_text(path: Path, text: str) -> Suite | None:
    """As if the file held this text."""
    raw = parse_toml(path, text)
    if not _holds_a_suite(path, text, raw):
        return None
    stem = path.name[: -len(SUFFIX)] if path.name.lower().endswith(SUFFIX) else path.stem
    name = raw["name"].strip() if isinstance(raw.get("name"), str) else stem
    merged = with_deepstream(merge(File(path, text, raw), name), name)
    try:
        document = Table(Document).parse(merged.raw, ())
        implied = implied_keys(merged.raw, document)
        if implied:
            merged.raw = laid_over(implied, merged.raw)
            document = Table(Document).parse(merged.raw, ())
        suite = Suite(path, name, merged, document)
        for problem, key in _problems(suite):
            raise JetsonError(problem, key)
    except JetsonError as error:
        place = merged.place(error.key)
        within = "" if place.path == path else f" (as part of {shown(path)})"
        raise JetsonError(f"{place}: {error}{within}") from None
    return suite


def _problems(suite: Suite) -> Problems:
    document = suite.document
    if not is_safe_name(suite.name):
        yield f"name: {suite.name!r} cannot be a folder's name; write one without / \\ : * ? \" < > |", ("name",)
    yield from command_problems(document, suite.merged.raw)
    yield from _xfail_problems(document)
    if not document.command:
        if "model" not in suite.merged.raw:
            yield "model is missing: a [model] table with path, url, factory or engine, or else a [command].", ()
        yield from pipeline_problems(suite)
        yield from _model_problems(document)
    yield from _input_problems(document)
    yield from _axis_problems(suite)
    yield from accuracy_problems(document.accuracy, ("accuracy",))
    if not document.model.has_fp32:
        yield from problems_without_fp32(document.accuracy, ("accuracy",))
        for index, override in enumerate(document.override):
            yield from problems_without_fp32(override.accuracy, ("override", index, "accuracy"))
    yield from _latency_problems(document, ("latency",))
    for index in range(len(document.override)):
        yield from _override_problems(suite, index)
    if document.budget == Budget() and not any(override.budget for override in document.override):
        example = "ram_mb = 6000" if document.command else "median_ms = 2.0"
        yield f"[budget] sets no limit; write one, such as {example}", ("budget",)
    yield from _relation_problems(suite)


def _xfail_problems(document: Document) -> Problems:
    tests = list(PER_VARIANT)
    if document.command:
        tests = ["run", *(check_name("figure", name) for name in document.figures), "budget"]
    for index, override in enumerate(document.override):
        for name in override.xfail:
            if name not in [test.lower() for test in tests]:
                key = ("override", index, "xfail", name)
                yield f"{dotted(key)}: unknown value {name!r}; {nearest(name, tests)}", key


def _merged_problems(suite: Suite, overrides: tuple[int, ...]) -> Problems:
    scope = ("override", overrides[-1])
    try:
        settings = suite.settings(overrides)
    except JetsonError as error:
        yield str(error), (*scope, *error.key)
    else:
        yield from accuracy_problems(settings.accuracy, (*scope, "accuracy"))
        yield from _latency_problems(settings, (*scope, "latency"))
        yield from settings_problems(settings, scope)


def _override_problems(suite: Suite, index: int) -> Problems:
    """An override must make whole tables with the suite's, or else with the overrides before it."""
    alone = list(_merged_problems(suite, (index,)))
    if not alone:
        return
    overrides = suite.document.override[: index + 1]
    variants = [v for v in (*suite.variants, *suite.variants_on("cpu")) if selects(overrides[-1].when, v)]
    on_targets = [variant for variant in variants if not variant.is_emulated] or variants
    if not variants:
        yield from alone
    for chain in {tuple(i for i, each in enumerate(overrides) if selects(each.when, v)) for v in on_targets}:
        yield from _merged_problems(suite, chain)


def _model_problems(document: Document) -> Problems:
    model = document.model
    sources = [name for name in ("path", "url", "factory") if getattr(model, name)]
    if len(sources) > 1 or not (sources or model.engine or model.pipeline):
        found = " and ".join(sources) or "none, and no engine or pipeline"
        yield f"[model] needs exactly one of path, url and factory; found {found}", ("model", *sources[1:2])
    if model.engine and document.build.engine != model.engine:
        yield "model.engine and build.engine name two engines; write one of the two", ("build", "engine")
    if model.is_an_engine_alone:
        for name in _OF_AN_ONNX_MODEL:
            if getattr(model, name):
                yield f"model.{name} is for an ONNX model, and [model] has only an engine; remove it", ("model", name)
    if model.url and not model.sha256:
        yield "model.url needs model.sha256, the checksum of the file", ("model", "url")
    if model.factory and model.sha256:
        yield "model.sha256 is for path and url, not for a factory", ("model", "sha256")
    if model.sparse_int8_path and not model.sparse_path:
        yield "model.sparse_int8_path needs sparse_path as its reference", ("model", "sparse_int8_path")


def _input_problems(document: Document) -> Problems:
    for name, spec in document.inputs.items():
        for files, loader in (("data", "loader"), ("calibration", "calibration_loader")):
            if getattr(spec, files) and getattr(spec, loader):
                yield f"inputs.{name} has both {files} and {loader}; write one of the two", ("inputs", name, loader)
        if spec.from_ and (spec.has_data or spec.has_calibration):
            problem = f"inputs.{name} comes from the output {spec.from_!r}, so it takes no samples of its own"
            yield f"{problem}; remove from, or the samples", ("inputs", name, "from")


def _axis_problems(suite: Suite) -> Problems:
    document = suite.document
    dims = document.matrix.dims
    sized = ["batch", *dims]
    for name in dims:
        if name in (*AXES, "b", "check", "suite", "variant", "device", "power_mode", "tensorrt", "dims"):
            yield f"matrix.dims.{name}: that name is taken; choose another", ("matrix", "dims", name)
    for name, spec in document.inputs.items():
        for position, size in enumerate(spec.shape or ()):
            key: Key = ("inputs", name, "shape")
            if isinstance(size, str) and size not in sized:
                yield f"{dotted(key)}: axis {size!r} has no matrix.dims.{size}; {nearest(size, sized)}", key
            if size == "batch" and position:
                yield f'{dotted(key)}: "batch" must be the first axis', key
    selectors: list[tuple[Selector, Key]] = [
        *((s, ("matrix", "exclude", i)) for i, s in enumerate(document.matrix.exclude)),
        *((o.when, ("override", i, "when")) for i, o in enumerate(document.override)),
        *((c.variant, ("compare", i, "variant")) for i, c in enumerate(document.compare)),
        *((c.against, ("compare", i, "against")) for i, c in enumerate(document.compare)),
    ]
    for selector, key in selectors:
        valid = [field.name for field in fields(selector) if field.name not in ("dims", "others")]
        for name, values in {**selector.dims, **selector.others}.items():
            if name not in dims:
                yield f"unknown key {name!r} in {dotted(key)}; {nearest(name, [*valid, *dims])}", (*key, name)
            if not all(isinstance(value, int) for value in values):
                yield f"{dotted(key)}.{name}: write sizes without quotes", (*key, name)
    variants = suite.variants
    for index, override in [(None, None), *enumerate(document.override)]:
        for name, (low, _, high) in (override or document).build.profile.items():
            key = (*(() if index is None else ("override", index)), "build", "profile", name)
            if name not in sized:
                yield f"build.profile: unknown axis {name!r}; {nearest(name, sized)}", key
            for variant in variants:
                if not low <= variant.sizes[name] <= high and (not override or selects(override.when, variant)):
                    yield f"build.profile.{name} runs from {low} to {high}, which leaves out {variant.id}", key


def _latency_problems(settings: Settings, key: Key) -> Problems:
    latency = settings.latency
    if latency.builds > 1 and settings.build.timing_cache:
        yield (
            "latency.builds picks kernels anew, and build.timing_cache pins them; write one of the two",
            (*key, "builds"),
        )
    if latency.builds > latency.rounds:
        problem = f"latency.builds is {latency.builds}, but {latency.rounds} rounds cannot time that many"
        yield f"{problem}; write rounds = {latency.builds} or more", (*key, "builds")


def _relation_problems(suite: Suite) -> Problems:
    document = suite.document
    for table in ("compare", "concurrent", "workload"):
        names = [slug(relation).lower() for relation in getattr(document, table)]
        for index, name in enumerate(names):
            if name in names[:index]:
                yield f"two [[{table}]] tables are named {name!r}", (table, index, "name")
    for index, compare in enumerate(document.compare):
        key: Key = ("compare", index)
        if compare.min_speedup is None and compare.max_energy_ratio is None:
            yield "[[compare]] sets no limit; write min_speedup or max_energy_ratio", key
        if any(len(values) > 1 for values in wanted(compare.against).values()):
            yield "compare.against takes one value for each axis", (*key, "against")
        if not suite.pairs(compare):
            yield f"[[compare]] {compare.name!r} matches no pair of variants in the matrix", key
    for index, group in enumerate(document.concurrent):
        key = ("concurrent", index)
        if group.min_scaling is None and group.max_slowdown is None:
            yield "[[concurrent]] sets no limit; write min_scaling or max_slowdown", key
        if not 2 <= len(group.variants) <= 8:
            yield "concurrent.variants takes 2 to 8 variants", (*key, "variants")
    for index, workload in enumerate(document.workload):
        key = ("workload", index)
        if not 1 <= len(workload.run) <= 8:
            yield "workload.run takes 1 to 8 members", (*key, "run")
        limits = (workload.max_slowdown, workload.max_temperature_c, workload.max_watts, workload.max_ram_mb)
        if all(limit is None for limit in (*limits, *(member.deadline for member in workload.run))):
            yield "[[workload]] sets no limit; give a member a rate_hz or a deadline_ms, or write max_slowdown", key
    yield from member_problems(suite)
