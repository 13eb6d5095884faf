from __future__ import annotations

import argparse
import io
import shlex
import zipfile
from pathlib import Path

from ..checks.build import fallback_reasons
from ..errors import JetsonError
from ..files import is_safe_name, sha256, shown, write_atomically
from ..machines.workspace import cache_root
from ..records.measurement import Measurement
from ..records.run import Result
from ..records.store import RecordKey, Store
from ..worker import codec
from . import common


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", metavar="RUN", type=Path)
    parser.add_argument("--suite", metavar="NAME", help="only this suite")
    parser.add_argument("--variant", metavar="ID", help="default: the variants that failed, or all if none did")
    parser.add_argument(
        "--with-model", action="store_true", help="also pack the ONNX graph that was built, weights and all"
    )
    parser.add_argument("--out", "-o", type=Path, default=Path("jetson-bundle.zip"), metavar="FILE")


def _summary(measurement: Measurement, failures: list[str]) -> str:
    build = measurement.build
    command = shlex.join(["trtexec", *measurement.trtexec]) if measurement.trtexec else None
    sections = {
        "Problem": failures or ([measurement.error] if measurement.error else []),
        "Environment": [f"{name}: {value}" for name, value in codec.encode(measurement.environment).items()],
        "Checksums": [f"{name}: {value}" for name, value in measurement.fingerprint.items()],
        "Build options": [f"{name}: {value}" for name, value in measurement.options.items()],
        "Fallback from DLA": fallback_reasons(build, 20) if build else [],
        "Commands": [command, f"nsys profile -t cuda,nvtx {command}"] if command else [],
        "Profile, in ms": [f"{layer.ms:10.4f}  {layer.name}" for layer in measurement.layers if layer.ms is not None],
    }
    head = f"{measurement.suite} {measurement.variant} ({measurement.source})\n"
    return "\n".join(
        [head, *(f"{title}\n" + "".join(f"  {line}\n" for line in text) for title, text in sections.items() if text)]
    )


def _model_files(measurement: Measurement) -> list[Path]:
    if measurement.parts or measurement.is_of_a_command:
        return []  # a pipeline's graphs are those of its stages' own suites
    key = measurement.graph or ""
    folder = cache_root() / "models" / key
    if not is_safe_name(key) or not folder.is_dir():
        raise JetsonError(
            f"the graph of {measurement.variant} is not in this machine's cache; run its build test here first"
        )
    return sorted(folder.glob("model.*"))


def _pack(
    archive: zipfile.ZipFile, store: Store, key: RecordKey, measurement: Measurement, failures: list[str], model: bool
) -> None:
    folder = f"{key.suite}/{key.variant}"
    summary = _summary(measurement, failures)
    archive.write(store.path(key), f"{folder}/measurement.json")
    log = store.root / "logs" / f"{key.suite}.{key.variant}.log"
    if log.is_file() and not log.is_symlink():
        archive.writestr(f"{folder}/build.log", log.read_text(errors="replace").replace(str(Path.home()) + "/", "~/"))
    for path in _model_files(measurement) if model else ():
        archive.write(path, f"{folder}/{path.name}")
        summary += f"\n{path.name}: sha256 {sha256(path)}\n"
    archive.writestr(f"{folder}/summary.txt", summary)


def _is_asked_for(result: Result, arguments: argparse.Namespace) -> bool:
    """A test of a suite's files bears on each of its variants."""
    if not result.records:
        return arguments.suite in (None, result.suite)
    return any(arguments.suite in (None, suite) and arguments.variant in (None, name) for suite, name in result.records)


def run(arguments: argparse.Namespace) -> int:
    store = common.open_run(arguments.run_folder)
    judged = store.read_run()
    red = [result for result in judged.results if result.is_red and _is_asked_for(result, arguments)]
    failing = {record for result in red for record in result.records}

    def is_chosen(key: RecordKey) -> bool:
        if failing and not arguments.variant:
            return (key.suite, key.variant) in failing
        return arguments.suite in (None, key.suite) and arguments.variant in (None, key.variant)

    chosen = [(key, measurement) for key, measurement in store.measurements() if is_chosen(key)]
    problems = [*(f"{result.test}: {result.message}" for result in red), *judged.problems]
    if not chosen and not (red or (problems and not (arguments.suite or arguments.variant))):
        raise JetsonError("the run holds no such measurement")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        if problems:
            archive.writestr("failures.txt", "\n\n".join(problems) + "\n")
        for key, measurement in chosen:
            failures = [f"{each.check}: {each.message}" for each in red if (key.suite, key.variant) in each.records]
            _pack(archive, store, key, measurement, failures, arguments.with_model and not measurement.members)
    write_atomically(arguments.out, content.getvalue())
    held = (
        "with the model" if arguments.with_model else "without the model (--with-model adds it); layer names are in it"
    )
    packed = [f"{key.suite} {key.variant}" for key, _ in chosen] or ["the failures alone"]
    print(f"{shown(arguments.out)}: {', '.join(packed)}, {held}")
    return 0
