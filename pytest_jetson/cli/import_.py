from __future__ import annotations

import argparse
import json
import posixpath
from pathlib import Path
from typing import Any

from ..checks.verdict import counted, ms
from ..devices import DEVICES, MODULES, is_family, why_not
from ..errors import JetsonError, UsageError, nearest
from ..files import is_safe_name, shown
from ..records import importing
from ..records.folders import in_turn
from ..records.measurement import Environment, Measurement
from ..records.run import Origin
from ..records.store import RecordKey, Store, mode_folder, module_folder
from ..records.trtexec import TrtexecRun
from ..records.trtexec_arguments import PRECISION_FLAGS
from ..suite.matrix import is_variant_id
from ..worker import codec


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+")
    parser.add_argument("--suite", metavar="NAME")
    parser.add_argument("--device", metavar="MODULE", type=str.lower, help="such as agx-orin-64gb, or cuda")
    parser.add_argument("--out", metavar="DIR", type=Path, help="a run's folder, or the baselines")
    parser.add_argument("--variant", metavar="ID", help="where the log does not tell it, such as gpu-fp16-dense")
    parser.add_argument("--model", metavar="NAME", help="which model of a log that holds several; default: the suite's")
    parser.add_argument("--power-mode", metavar="NAME", help="trtexec does not print it; default: unknown")
    parser.add_argument("--label", metavar="NAME", help="as with --jetson-label")
    parser.add_argument("--credit", metavar="TEXT", help="whose measurements they are; kept with them")
    parser.add_argument(
        "--note", metavar="TEXT", action="append", default=[], help="kept with them, and shown in replays"
    )
    parser.add_argument("--json", action="store_true", help="print what was read, and store nothing")


def _as_json(run: TrtexecRun) -> dict[str, Any]:
    timed = importing.round_of(run)
    return {
        "file": run.file,
        "command": run.command,
        "tensorrt_version": run.version,
        "version_banner": run.banner,
        "device_name": run.facts.get("Selected Device"),
        "passed": run.passed,
        "error": run.error if not run.passed else None,
        "errors": list(run.errors),
        "precision_flags": [f for f in run.options if f in PRECISION_FLAGS] if run.command else None,
        "precision": run.facts.get("Precision"),
        "sparsity": run.facts.get("Sparsity"),
        "dla_core": run.dla_core,
        "throughput_qps": run.figures.get("qps"),
        "latency_median_ms": run.figures.get("latency median", timed and timed.latency_ms),
        "gpu_compute_median_ms": run.figures.get("compute median", timed and timed.median_ms),
        "samples": timed.count if timed and run.trace else None,
        "layers": codec.encode(run.profile or run.inspected),
    }


def _check(arguments: argparse.Namespace) -> None:
    missing = [f"--{name}" for name in ("suite", "device", "out") if not getattr(arguments, name)]
    if missing:
        raise UsageError(f"import needs {', '.join(missing)}; or --json, to see what the files hold")
    modules = [name for name in DEVICES if name != "cpu" and not is_family(name)]
    if arguments.device not in modules:
        kind = "is a family, and baselines are kept by module" if is_family(arguments.device) else "is unknown"
        raise UsageError(f"--device: {arguments.device!r} {kind}; {nearest(arguments.device, modules)}")
    for name in ("suite", "label"):
        if getattr(arguments, name) is not None and not is_safe_name(getattr(arguments, name)):
            raise UsageError(f"--{name}: {getattr(arguments, name)!r} cannot be a folder's name")
    if arguments.variant and not is_variant_id(arguments.variant):
        raise UsageError(
            f"--variant: found {arguments.variant!r}; write target-precision-sparsity, such as gpu-fp16-dense"
        )


def _of_one_model(runs: list[TrtexecRun], arguments: argparse.Namespace) -> list[TrtexecRun]:
    """A suite has one model. Its variants may each come from a file of their own."""
    names = list(dict.fromkeys(run.model for run in runs if run.model))
    wanted = arguments.model
    if wanted is None:
        by_log: dict[tuple[str, str | None], set[str]] = {}
        for variant, members in importing.by_variant(runs, arguments.device).items():
            for run in members:
                by_log.setdefault((run.file, variant), set()).add(run.model)
        if all(len(models - {""}) < 2 for models in by_log.values()):
            return runs
        if arguments.suite not in names:
            raise UsageError(f"the files hold several models: {', '.join(names)}; choose one, as --model {names[0]}")
        wanted = arguments.suite
    if wanted not in names:
        wanted = posixpath.splitext(wanted)[0]
    if wanted not in names:
        raise UsageError(f"--model: the files hold no {arguments.model!r}; {nearest(wanted, names)}")
    if len(names) > 1:
        print(f"passed over the runs of {', '.join(name for name in names if name != wanted)}")
    return [run for run in runs if run.model == wanted]


def _groups(runs: list[TrtexecRun], arguments: argparse.Namespace) -> dict[str, list[TrtexecRun]]:
    groups = importing.by_variant(runs, arguments.device)
    told = {name: members for name, members in groups.items() if name}
    if arguments.variant:
        if len(told) > 1:
            raise UsageError(f"--variant names one variant, but the files hold {', '.join(told)}")
        return {arguments.variant: runs}
    for run in groups.get(None, ()):
        try:
            importing.variant_of(run, arguments.device)
        except JetsonError as error:
            if told and run.passed is False:
                print(f"{run.file}: passed over a failed run of unknown variant")
                continue
            raise UsageError(
                f"{run.file}: the variant is unknown, since {error}; name it, as --variant gpu-fp16-dense"
            ) from None
    for name, members in told.items():
        variant = importing.variant_of(members[0], arguments.device)
        reason = why_not(arguments.device, variant.target, variant.precision, variant.sparse, None)
        if reason and any(run.passed for run in members):
            raise UsageError(
                f"{members[0].file} asked for {name}, but {reason}; check --device, "
                f"or say what really ran with --variant"
            )
    return told


def _tell_of_the_rest(runs: list[TrtexecRun], groups: dict[str, list[TrtexecRun]]) -> None:
    """No measurement keeps the errors of a run that was passed over."""
    taken = {id(run) for members in groups.values() for run in members}
    for run in runs:
        if id(run) not in taken:
            for note in importing.error_notes(run):
                print(f"warning: {note} ({run.model or 'no model'})")


def _mismatch(found: Environment) -> list[str]:
    if found.module not in MODULES or found.compute_capability in (None, MODULES[found.module].capability):
        return []
    return [f"these figures are filed under {found.module}, but their log is from another GPU: {found.gpu}"]


def _describe(measurement: Measurement) -> str:
    if measurement.error:
        return f"failed: {measurement.error}"
    rounds = measurement.timing.rounds if measurement.timing else []
    median = measurement.typical("median_ms")
    parts = [ms(median) if median else "no compute time", counted(len(rounds), "round")]
    parts += [
        "with samples" if any(one.samples for one in rounds) else "summary only",
        counted(len(measurement.layers), "layer"),
    ]
    return ", ".join(parts)


def _check_is_free(store: Store, key: RecordKey, measurement: Measurement) -> None:
    """An import replaces only a failure, or an import of some of the same files."""
    old = store.read(key)
    if not old or old.error:
        return
    if old.source is Origin.IMPORTED and set(old.origin) <= set(measurement.origin) and not measurement.error:
        return
    held = "a measurement"
    if old.origin:
        held = f"an import of {', '.join(old.origin)}; name those files too, to keep them as rounds"
    raise JetsonError(f"{shown(store.path(key))} already holds {held}. To replace it, delete it first")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.json:
        _check(arguments)
    found = [item for path in dict.fromkeys(arguments.files) for item in importing.read_file(path)]
    if arguments.json:
        print(json.dumps([_as_json(item.run) for item in found], indent=1))
        return 0
    store = Store(arguments.out)
    planned = []
    # nvpmodel's names are all in upper case.
    mode = (
        arguments.power_mode.upper() if arguments.power_mode and arguments.device in MODULES else arguments.power_mode
    )
    every_run = importing.join_exports(found)
    groups = _groups(_of_one_model(every_run, arguments), arguments)
    _tell_of_the_rest(every_run, groups)
    for variant, runs in groups.items():
        measurement = importing.measurement_of(runs, arguments.suite, variant, arguments.device, mode)
        if arguments.device == "cuda" and not arguments.power_mode:
            measurement.environment.power_mode = measurement.environment.gpu
        measurement.origin += [arguments.credit] if arguments.credit else []
        measurement.notes += arguments.note + _mismatch(measurement.environment)
        module = module_folder(arguments.device, arguments.label)
        key = RecordKey(module, mode_folder(measurement.environment.power_mode), arguments.suite, variant)
        planned.append((key, measurement))
    with in_turn(store.root):
        for key, measurement in planned:
            _check_is_free(store, key, measurement)
        for key, measurement in planned:
            store.write(key, measurement)
    for key, measurement in planned:
        print(f"{shown(store.path(key))}: {_describe(measurement)}")
        for note in measurement.notes:
            if note not in arguments.note:
                print(f"  warning: {note}")
        if "-tf32-" in key.variant and not arguments.variant:
            print("  TF32 is on unless --noTF32 is given, so this is the variant tf32, not fp32")
    return 0
