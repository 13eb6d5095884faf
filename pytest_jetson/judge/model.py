"""The `model` test: the files load, and fit the suite."""

from __future__ import annotations

from typing import Iterator

from ..checks.verdict import Details, Verdict, short
from ..data.paths import Use
from ..errors import JetsonError
from ..files import lfs_oid, require, sha256, shown
from ..suite.matrix import selects
from ..suite.suite import Suite
from .bench import Bench

_FILES = ("path", "sparse_path", "int8_path", "sparse_int8_path")


def _absent(bench: Bench, suite: Suite) -> str | None:
    """What a replay does not have at hand. It neither downloads nor runs a factory."""
    model = suite.document.model
    if model.factory:
        return "a replay does not run the factory"
    if model.url and not bench.workspace.cache.find("downloads", model.sha256 or ""):
        return "a replay does not download the model"
    for path in (suite.file(getattr(model, key)) for key in _FILES if getattr(model, key)):
        if not path.is_file() or lfs_oid(path):
            return f"{shown(path)} is {'a Git LFS pointer' if path.is_file() else 'absent'}; a replay does without it"
    if not all(bench.fingerprints(suite).inputs(variant, Use.DATA) for variant in suite.variants):
        return "its data is absent, so the replay cannot tell whether the recordings are of that data"
    return None


def _fit_inputs(bench: Bench, suite: Suite) -> Iterator[str]:
    """Raises what does not fit, and yields what fits but looks like a mistake."""
    from ..checks.scoring import check_names
    from ..data import signature
    from ..data.dataset import Dataset
    from ..data.labels import read_labels
    from ..measure.fingerprint import model_keys

    prints = bench.fingerprints(suite)
    seen = set()
    for variant in suite.variants:
        own, quantised = model_keys(suite, variant)
        if quantised:
            bench.sources(suite).get(quantised).check_is_qdq_of(bench.sources(suite).get(own))
        case = (own, variant.batch, variant.dims, prints.inputs(variant, Use.DATA))
        if case not in seen:
            seen.add(case)
            facts = bench.sources(suite).get(own).facts
            ports = signature.ports(facts.inputs, suite.document, variant)
            check_names(suite.document.accuracy, [output.name for output in facts.outputs])
            for purpose in Use if bench.live else ():
                data = Dataset(suite, variant, ports, purpose, None)
                labels = suite.document.accuracy.labels
                yield from data.doubts()
                if labels and purpose is Use.DATA:
                    read_labels(suite, variant, labels, data.total, data.count, None)


def _judge(bench: Bench, suite: Suite) -> Verdict:
    model = suite.document.model
    details = []
    failures = []
    notes: list[str] = []
    for key in (key for key in ("url", "factory", *_FILES) if getattr(model, key)):
        source = bench.sources(suite).get(key)
        notes += source.notes
        if source.refusal and not any(table.build.engine for table in (suite.document, *suite.document.override)):
            failures.append(Verdict("failed", str(source.refusal), source.refusal.key))
        if source.plugin_advice and not model.reference:
            notes.append(source.plugin_advice)
        layers: dict[str, bool] = source.facts.sparse
        dense = [name for name, sparse in layers.items() if not sparse]
        size = source.path.stat().st_size
        sparsity = f"{len(layers) - len(dense)} of {len(layers)} eligible layers are 2:4"
        details.append((key, f"{size:,} bytes, sha256 {sha256(source.path)}; {sparsity}"))
        if key.startswith("sparse"):
            listing: Details = [("dense", short(name)) for name in dense] + [
                ("2:4", short(n)) for n in layers if layers[n]
            ]
            details += listing[:12] + [("", f"and {len(listing) - 12} more")] * (len(listing) > 12)
            if dense or not layers:
                mend = "prune along the input channels, or list layers that are meant to be dense in model.dense_layers"
                failures.append(
                    Verdict("failed", f"{getattr(model, key)} is not 2:4: {sparsity}; {mend}", ("model", key))
                )
    if model.sparse_path:
        details.append(
            ("note", "a zero takes as much room as any other value, so a sparse file is no smaller than a dense one")
        )
    for plugin in model.plugins if bench.live and bench.device.module != "cpu" else ():
        require(suite.file(plugin))
    doubts = list(dict.fromkeys([*notes, *_fit_inputs(bench, suite)]))
    for index, override in enumerate(suite.document.override):
        if not any(selects(override.when, v) for v in (*suite.variants, *suite.variants_on("cpu"))):
            doubts.append(f"the override at {suite.where(('override', index))} matches no variant of the matrix")
    verdict = failures[0] if failures else Verdict("passed", "the model loads, and fits the suite")
    verdict.details = details
    verdict.advice = doubts
    return verdict


def judge_model(bench: Bench, suite: Suite) -> Verdict:
    absent = None if bench.live else _absent(bench, suite)
    if absent:
        return Verdict("skipped", absent, ("model",))
    try:
        return _judge(bench, suite)
    except JetsonError as error:
        return Verdict("failed", str(error), error.key or ("model",))
