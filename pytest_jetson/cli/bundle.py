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
from ..records.run import Outcome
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


def run(arguments: argparse.Namespace) -> int:
    store = common.open_run(arguments.run_folder)
    failures: dict[tuple[str, str | None], list[str]] = {}
    for result in store.read_run().results:
        if result.outcome is Outcome.FAILED:
            failures.setdefault((result.suite, result.variant), []).append(f"{result.check}: {result.message}")
    chosen = [
        (p, m)
        for p, m in store.measurements()
        if arguments.suite in (None, p.suite) and arguments.variant in (None, p.variant)
    ]
    chosen = [(key, m) for key, m in chosen if (key.suite, key.variant) in failures] or chosen
    if not chosen:
        raise JetsonError("the run holds no such measurement")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for key, measurement in chosen:
            _pack(archive, store, key, measurement, failures.get((key.suite, key.variant), []), arguments.with_model)
    write_atomically(arguments.out, content.getvalue())
    held = (
        "with the model" if arguments.with_model else "without the model (--with-model adds it); layer names are in it"
    )
    print(f"{shown(arguments.out)}: {', '.join(f'{p.suite} {p.variant}' for p, _ in chosen)}, {held}")
    return 0
