"""From what trtexec left behind to measurements marked imported."""

from __future__ import annotations

import contextlib
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable, Sequence

from ..devices import MODULES
from ..errors import JetsonError
from ..files import open_text, read_text, require, shown
from ..suite.matrix import Variant
from ..worker.readings import distribution, rounded
from . import layers
from .engine_facts import summarise
from .exports import looks_exported, read_export
from .measurement import Build, Environment, Measurement, Round, Timing
from .run import Origin
from .trtexec import TrtexecRun, read_log, without_folders
from .trtexec_arguments import PRECISION_FLAGS
from .trtexec_flags import MODEL_FILE, Effect, basename, canonical, effect_of
from .trtexec_models import model_file, name_models

MAX_EXPORT_MB = 256
_SAME_ENGINE_WITHIN = 1.1
_MOST_ERRORS = 5  # that are told of one run
_LONGEST_LINE = 1 << 18
_EXPORTS = {"trace": "exportTimes", "profile": "exportProfile", "inspected": "exportLayerInfo"}


@dataclass
class Found:
    run: TrtexecRun
    exported: bool


def read_file(path: Path) -> list[Found]:
    if not path.is_file():
        raise JetsonError(f"{shown(path)}: no such file")
    with open_text(require(path), errors="replace") as file:
        exported = looks_exported(file.read(4096))
        file.seek(0)
        lines = iter(lambda: file.readline(_LONGEST_LINE), "")
        runs = list(read_export(read_text(path, MAX_EXPORT_MB)) if exported else read_log(lines))
    if not runs:
        raise JetsonError(
            f"{shown(path)}: holds nothing that trtexec writes; give its console output, or a whole "
            "--exportTimes, --exportProfile or --exportLayerInfo file"
        )
    for run in runs:
        run.file = path.name
    name_models(runs)
    return [Found(run, exported) for run in runs]


def join_exports(found: Sequence[Found]) -> list[TrtexecRun]:
    """Give each export to the run whose command line names it, or to the only run there is."""
    runs = [item.run for item in found if not item.exported]
    logs = list(runs)
    for export in (item.run for item in found if item.exported):
        kind = next(kind for kind in _EXPORTS if getattr(export, kind))
        owners = [run for run in logs if basename(run.options.get(_EXPORTS[kind], "")) == export.file] or logs
        if len(owners) == 1 and not (kind == "trace" and owners[0].trace):
            setattr(owners[0], kind, getattr(export, kind))
            owners[0].file += f", {export.file}"
            owners[0].notes += export.notes
        else:
            runs.append(export)
    return runs


def _major(run: TrtexecRun) -> int:
    return int((run.version or "0").split(".")[0])


def _real(text: str | None) -> float | None:
    match = re.match(r"[0-9]{1,6}(\.[0-9]{1,6})?", text or "")
    return float(match[0]) if match else None


def _batch(run: TrtexecRun) -> int:
    options = run.options
    shapes = options.shapes.get("shapes") or options.shapes.get("optShapes", "")
    firsts = set(re.findall(r":([0-9]{1,7})x", shapes))
    if len(firsts) > 1:
        raise JetsonError("its inputs do not share a batch size")
    return int(_real(options.get("batch")) or _real(next(iter(firsts), None)) or run.figures.get("batch") or 1)


def variant_of(run: TrtexecRun, module: str | None) -> Variant:
    """Raises where the log does not say."""
    options = run.options
    if not any(name in options for name in ("onnx", "deploy", "uff", "model")) or "loadEngine" in options:
        raise JetsonError(
            "it ran a ready-made engine" if "loadEngine" in options else "it has no command line that builds a model"
        )
    if _major(run) >= 11 or "stronglyTyped" in options:
        raise JetsonError("its precision is the model's own, which the log does not show")
    precision = next(
        (flag for flag in PRECISION_FLAGS if flag in options), "fp16" if run.dla_core is not None else None
    )
    if precision is None:
        capability = _real(run.facts.get("Compute Capability")) or (
            MODULES[module].capability if module in MODULES else None
        )
        if capability is None and "noTF32" not in options:
            raise JetsonError("it may have run in fp32 or in TF32")
        precision = "fp32" if "noTF32" in options or (capability or 0) < 8 else "tf32"
    target = "gpu" if run.dla_core is None else f"dla{run.dla_core}"
    sparse = options.get("sparsity", "").lower() in ("enable", "force")
    return Variant(target, "int8" if precision == "best" else precision, "sparse" if sparse else "dense", _batch(run))


def round_of(run: TrtexecRun) -> Round | None:
    figures = run.figures
    found = Round(
        median_ms=figures.get("compute median"),
        p99_ms=figures.get("compute p99"),
        count=int(figures["queries"]) if "queries" in figures else None,
        # With an implicit batch, trtexec counts images.
        qps=rounded(figures["qps"] / (_real(run.options.get("batch")) or 1)) if "qps" in figures else None,
        latency_ms=figures.get("latency median"),
        enqueue_ms=figures.get("enqueue median"),
        h2d_ms=figures.get("h2d median"),
        d2h_ms=figures.get("d2h median"),
    )
    if run.trace:
        warm_up = _real(run.options.get("warmUp", "200")) or 0  # up to 8.4 the export holds the warm-up too
        trace = [query for query in run.trace if query.get("startComputeMs", warm_up) >= warm_up] or run.trace
        for name, value in distribution([query["computeMs"] for query in trace]).items():
            setattr(found, name, value)
        for name, key in (("latency_ms", "latencyMs"), ("h2d_ms", "h2dMs"), ("d2h_ms", "d2hMs")):
            values = [query[key] for query in trace if key in query]
            setattr(found, name, rounded(median(values)) if values else None)
    return found if found.median_ms or found.latency_ms or found.qps else None


def _method(run: TrtexecRun) -> dict[str, str]:
    """TensorRT 11 flipped all three defaults."""
    method = {"tool": "trtexec"}
    options = run.options
    flipped = _major(run) >= 11
    for name, fact, switched_on, switched_off, usual in (
        ("CUDA graph", "CUDA Graph", "useCudaGraph", "noCudaGraph", flipped and run.dla_core is None),
        ("data transfers", "Data transfers", "includeDataTransfers", "noDataTransfers", not flipped),
        ("spin wait", "Spin-wait", "useSpinWait", "noSpinWait", flipped),
    ):
        if fact in run.facts:
            method[name] = "on" if run.facts[fact].startswith("Enabled") else "off"
        elif run.command:
            method[name] = "on" if (usual or switched_on in options) and switched_off not in options else "off"
    return method


def _environment(run: TrtexecRun, module: str, power_mode: str | None) -> Environment:
    gpu = run.facts.get("Selected Device")
    count = _real(run.facts.get("SMs"))
    # On a Jetson this "memory" clock follows the GPU's cap in the power mode.
    clock = (
        _real(run.facts.get("Application Memory Clock Rate"))
        if re.search("Orin|Xavier|Tegra|Thor", gpu or "")
        else None
    )
    return Environment(
        module,
        power_mode,
        tensorrt=run.version,
        gpu=gpu,
        compute_capability=_real(run.facts.get("Compute Capability")),
        sm_count=int(count) if count else None,
        clock_caps_mhz={"application": round(clock * 1000)} if clock else {},
    )


def flags_of(run: TrtexecRun, *effects: Effect) -> dict[str, str]:
    found = canonical(run.options, run.version)
    return {name: value for name, value in found.items() if effect_of(name) in effects}


def _options(run: TrtexecRun) -> dict[str, str]:
    model = model_file(run)
    return {**({MODEL_FILE: basename(model)} if model else {}), **canonical(run.options, run.version)}


def _build_flags(run: TrtexecRun) -> dict[str, str]:
    """Without the shapes that it ran at, which a run that only builds has no need of."""
    if not run.command:
        return {}
    model = {} if "loadEngine" in run.options else {MODEL_FILE: run.model}
    return {**model, **{name: value for name, value in flags_of(run, Effect.ENGINE).items() if name != "--shapes"}}


def _launching(run: TrtexecRun) -> dict[str, str]:
    shapes = {name: value for name, value in flags_of(run, Effect.ENGINE).items() if name == "--shapes"}
    return {**_method(run), **flags_of(run, Effect.PACE), **shapes}


def _has_failed(run: TrtexecRun) -> bool:
    if run.passed is None:
        return not (round_of(run) or run.profile or run.inspected)
    return not run.passed


def _why_failed(run: TrtexecRun) -> str:
    reason = run.error or next(iter(run.errors), None)
    if reason:
        return without_folders(reason)
    return "trtexec failed, and the log holds no error" if run.passed is False else "the log ends before any result"


def _untold(run: TrtexecRun, told: int) -> list[str]:
    if len(run.errors) <= told:
        return []
    return [f"{run.file}: that run logged {len(run.errors)} errors in all; pytest-jetson import --json lists them"]


def error_notes(run: TrtexecRun) -> list[str]:
    """For a run whose failure is not the measurement's own, or that went on after its errors."""
    if _has_failed(run):
        return [f"{run.file}: a run failed, and is left out: {_why_failed(run)}", *_untold(run, 1)]
    told = [f"{run.file}: a run logged an error, and went on: {without_folders(error)}" for error in run.errors]
    return told[:_MOST_ERRORS] + _untold(run, _MOST_ERRORS)


def _good(runs: Sequence[TrtexecRun]) -> list[TrtexecRun]:
    good = [run for run in runs if not _has_failed(run)]
    is_only_built = not any(round_of(run) or run.profile for run in good)
    if is_only_built and any(run.built_with and _has_failed(run) for run in runs):
        return []  # the engine was built, and never ran
    return good


def _notes(run: TrtexecRun) -> list[str]:
    notes = list(run.notes)
    options = run.options
    if run.command and run.passed is None:
        notes.append("the log is cut off")
    if "fp8" in options and "stronglyTyped" not in options:
        notes.append("--fp8 quantises nothing by itself: the engine is fp8 only if the model has fp8 Q/DQ nodes")
    if options.get("sparsity") == "force":
        notes.append("--sparsity=force overwrote the weights: the timing is valid, the outputs were not")
    return notes


def _same(runs: Sequence[TrtexecRun], what: str, fact: Callable[[TrtexecRun], object]) -> None:
    def told(run: TrtexecRun) -> str:
        found = fact(run)
        return ", ".join(f"{name} {value}" for name, value in found.items()) if isinstance(found, dict) else str(found)

    known = [run for run in runs if fact(run)]
    for run in known:
        if fact(run) != fact(known[0]):
            raise JetsonError(
                f"{known[0].file} and {run.file} are the same variant, but differ in {what} ({told(known[0])}, "
                f"against {told(run)}), so they are not rounds of one measurement; import them apart"
            )


def _refuse_other_engines(timed: Sequence[tuple[TrtexecRun, Round]]) -> None:
    """An engine's file name says nothing by itself. With a time that is far off too, it is another engine."""
    medians = [(one.median_ms, run) for run, one in timed if one.median_ms]
    for (ms, run), (other_ms, other) in itertools.permutations(medians, 2):
        if run.model != other.model and ms > _SAME_ENGINE_WITHIN * other_ms:
            raise JetsonError(
                f"{run.file} ran {run.model} in {ms:g} ms, and {other.file} ran {other.model} in {other_ms:g} ms, "
                "so they are not rounds of one measurement; import them apart"
            )


def _first(runs: Sequence[TrtexecRun], figure: str) -> float | None:
    return next((run.figures[figure] for run in runs if figure in run.figures), None)


def measurement_of(
    runs: Sequence[TrtexecRun], suite: str, variant: str, module: str, power_mode: str | None
) -> Measurement:
    """Several runs of one variant are its rounds. A run that failed counts only if all did."""
    good = _good(runs)
    _same(good, "TensorRT version", lambda run: run.version)
    _same(good, "model or build options", _build_flags)
    _same(good, "GPU", lambda run: run.facts.get("Selected Device"))
    _same(
        good,
        "the board's state",
        lambda run: {k: run.facts[k] for k in ("SMs", "Application Memory Clock Rate") if k in run.facts},
    )
    timed = [(run, found) for run in good for found in [round_of(run)] if found]
    _same([run for run, _ in timed], "timing method", lambda run: run.command and _launching(run))
    _refuse_other_engines(timed)
    failed = [run for run in runs if _has_failed(run)]
    main = max(
        good or failed, key=lambda run: (bool(run.command and round_of(run)), len(run.facts) + bool(run.command))
    )
    measurement = Measurement(
        suite, variant, Origin.IMPORTED, _environment(main, module, power_mode), options=_options(main)
    )
    measurement.has_every_option = bool(main.command)
    measurement.origin = list(dict.fromkeys(run.file for run in good or runs))
    notes = [note for run in good or runs for note in _notes(run)]
    for run in runs:
        notes += _untold(run, 1) if run is main and not good else error_notes(run)
    measurement.notes = list(dict.fromkeys(notes))
    if not good:
        measurement.error = _why_failed(main)
        return measurement
    on_dla = variant.startswith("dla") or main.dla_core is not None
    measurement.build = build = Build(seconds=_first(good, "build_s"), engine_mb=_first(good, "engine_mb"))
    max(good, key=lambda run: run.log.richness).log.apply(build, on_dla)
    build.warnings = []  # trtexec's are about its own run, and may hold paths
    inspected = next((run.inspected for run in good if run.inspected), [])
    summarise(inspected, build, on_dla, work={})
    as_booked = layers.with_times(inspected, next((run.profile for run in good if run.profile), []))
    measurement.layers = layers.rebook_dla_wait(as_booked)
    if measurement.layers != as_booked:
        measurement.notes.append(
            "TensorRT 8.4 and older book the wait for DLA on the copy that follows it; it was moved to the subgraph"
        )
    if timed:
        measurement.timing = Timing(_method(timed[0][0]), rounds=[found for _, found in timed])
    return measurement


def by_variant(runs: Sequence[TrtexecRun], module: str | None) -> dict[str | None, list[TrtexecRun]]:
    """None holds the runs that do not tell their variant."""
    groups: dict[str | None, list[TrtexecRun]] = {}
    for run in runs:
        name = None
        with contextlib.suppress(JetsonError):
            name = variant_of(run, module).id
        groups.setdefault(name, []).append(run)
    return groups


def alike(runs: Sequence[TrtexecRun]) -> list[list[TrtexecRun]]:
    """The runs of one variant, in sets that are rounds of one measurement. One that only builds joins its model's."""
    sets: dict[tuple[object, object], list[TrtexecRun]] = {}
    for run in sorted(runs, key=lambda run: (round_of(run) is None, not _has_failed(run))):
        engine = (run.model, *sorted(_build_flags(run).items()))
        if round_of(run) or _has_failed(run):
            key: tuple[object, object] = (engine, tuple(sorted(_launching(run).items())))
        else:
            key = next((key for key in sets if key[0] == engine), (engine, ()))
        sets.setdefault(key, []).append(run)
    return list(sets.values())
