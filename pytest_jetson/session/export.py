"""`--jetson-export`: the engines that may be exported, each with a manifest."""

from __future__ import annotations

import functools
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Sequence

from .. import __version__
from ..checks import release
from ..checks.release import Candidate, Demand
from ..errors import UsageError
from ..files import sha256, write_atomically
from ..kind_table import COMMAND
from ..kinds.tests import tests_of
from ..measure.context import Context
from ..records.manifest import Git, Manifest, TestVerdict
from ..records.measurement import Measurement
from ..records.record_files import write_record
from ..records.run import Result
from ..records.store import RecordKey
from ..suite.project import Neighbourhood
from ..suite.suite import Suite
from .export_folder import SUMS, drafted_export


@dataclass
class Export:
    folder: Path
    written: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)  # each with the reason


def check_device(context: Context) -> None:
    if context.options.export and not (context.live and context.device.module != "cpu"):
        why = "device cpu builds none" if context.live else "a replay has none"
        raise UsageError(
            f"--jetson-export needs TensorRT engines, and {why}; run it on the board, or with --jetson-host"
        )


def demands_of(suite: Suite, module: str, neighbourhood: Neighbourhood) -> list[Demand]:
    tests = tests_of(suite, module, functools.partial(neighbourhood.find, suite.path))
    return [Demand(suite.name, test.name(), test.kind.name, [each.id for each in test.is_for]) for test in tests]


def _git(root: Path) -> Git | None:
    def ask(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout.strip()

    try:
        return Git(ask("rev-parse", "HEAD"), bool(ask("status", "--porcelain", "--untracked-files=no")))
    except (OSError, subprocess.CalledProcessError):
        return None


def _checksums(measurement: Measurement) -> dict[str, str]:
    found = {name: value for name, value in measurement.fingerprint.items() if name != "accuracy.samples"}
    accuracy = measurement.accuracy
    if accuracy:
        more = {"data": accuracy.data, "labels": accuracy.labels_file, "annotations": accuracy.annotations_file}
        found.update({name: value for name, value in more.items() if value})
    return found


def _figures(measurement: Measurement, tests: Sequence[Result]) -> dict[str, float]:
    """The measurement's own come last, since a test's may be of an earlier engine, or of several builds."""
    figures = {name: value for test in tests if test.check in release.NEEDED for name, value in test.figures.items()}
    for part in (measurement.build, measurement.accuracy, measurement.of_first_build().timing):
        figures.update(part.figures() if part else {})
    return figures


def _manifest(measurement: Measurement, files: dict[str, str], tests: Sequence[Result], git: Git | None) -> Manifest:
    verdicts = {}
    for test in tests:
        name = test.name if test.suite == measurement.suite else f"{test.suite}::{test.name}"
        verdicts[name] = TestVerdict(test.outcome, test.message)
    return Manifest(
        __version__,
        measurement.suite,
        measurement.variant,
        measurement.taken,
        files[measurement.exported_name],
        files,
        _checksums(measurement),
        measurement.environment,
        git,
        measurement.options,
        measurement.trtexec,
        _figures(measurement, tests),
        verdicts,
    )


def _candidate(context: Context, suite: str, variant: str, key: RecordKey | None) -> Candidate:
    measurement = context.run.read(key) if key else None
    if not (key and measurement):
        return Candidate(suite, variant, None, None, None)
    engine = context.run.staging(suite, variant, measurement.exported_name)
    checksum = sha256(engine) if engine.is_file() else None
    return Candidate(suite, variant, measurement, context.run.kept_baseline(key), checksum)


def _move(staged: Path, folder: Path) -> dict[str, str]:
    """Returns the files' checksums."""
    files = {path.relative_to(staged).as_posix(): sha256(path) for path in sorted(staged.rglob("*")) if path.is_file()}
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(staged / name), folder / name)
    return files


def export(context: Context, demands: Sequence[Demand], results: Sequence[Result]) -> Export:
    """`results` hold no paths of this machine."""
    options = context.options
    assert options.export is not None
    done = Export(options.export)
    keys = {(key.suite, key.variant): key for key in context.run.record_keys()}
    git = _git(options.root)
    sums = {}
    judged = dict.fromkeys((each.suite, each.variant or "") for each in results if each.variant not in (None, COMMAND))
    candidates = [_candidate(context, suite, variant, keys.get((suite, variant))) for suite, variant in judged]
    reasons = release.withheld(candidates, demands, results)
    with drafted_export(options, {result.suite for result in results}) as draft:
        for candidate in candidates:
            suite = candidate.suite
            variant = candidate.variant
            reason = reasons.get((suite, variant))
            if reason or not candidate.measurement:
                done.withheld.append(f"{suite} {variant}: {reason}")
                continue
            files = _move(context.run.staging(suite, variant), draft / suite)
            path = draft / suite / f"{variant}.json"
            tests = release.vouching_for(candidate, demands, results)
            write_record(path, _manifest(candidate.measurement, files, tests, git))
            sums.update({f"{suite}/{name}": checksum for name, checksum in {**files, path.name: sha256(path)}.items()})
            done.written.append(f"{suite} {variant}")
        if sums:
            write_atomically(draft / SUMS, "".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode())
    return done
