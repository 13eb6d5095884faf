"""The graphs and data that one variant needs, each made once and cached by its content."""

from __future__ import annotations

import contextlib
import functools
import itertools
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from ..data import signature
from ..data.arrays import ArrayFile
from ..data.dataset import Dataset
from ..errors import JetsonError
from ..files import shown
from ..suite.matrix import Variant
from ..suite.schema import Settings
from ..worker.protocol import Arrays, Job, Message, read_batches, usable_cores, write_frame
from .child import ChildError
from .fingerprint import QUANTISED, Fingerprints, source_keys
from .machine import Machine
from .runner import Runner
from .sources import Source, Sources
from .workshop import Entry

_MOST_LANES = 2  # each holds a batch's activations, and a board has little memory


class Graphs:
    def __init__(
        self, sources: Sources, prints: Fingerprints, variant: Variant, settings: Settings, host: Machine, log: Path
    ) -> None:
        self.sources, self.suite, self.workshop = sources, sources.suite, sources.workshop
        self.variant, self.settings, self._prints, self._host, self.log = variant, settings, prints, host, log
        self._own, self._declared_qdq = source_keys(self.suite, variant)
        self.pruned_here = variant.sparse and self._own != "sparse_path"
        self.title = f"{self.suite.name} {variant.id}"

    @property
    def source(self) -> Source:
        return self.sources.get(self._own)

    @property
    def qdq_key(self) -> str | None:
        """The `[model]` key of the user's Q/DQ model for this variant. It may be the very model."""
        if self._declared_qdq:
            return self._declared_qdq
        if self.source.facts["quantised"] == self.variant.precision and not self.pruned_here:
            return self._own
        return None

    @functools.cached_property
    def ports(self) -> list[signature.Port]:
        return signature.ports(self.source.facts["inputs"], self.suite.document, self.variant)

    @functools.cached_property
    def data(self) -> Dataset:
        return Dataset(self.suite, self.variant, self.ports, "data", self.settings.accuracy.samples)

    @functools.cached_property
    def calibration_data(self) -> Dataset:
        return Dataset(self.suite, self.variant, self.ports, "calibration", self.settings.build.calibration_samples)

    @property
    def dynamic(self) -> dict[str, tuple[int, int, int]]:
        """DLA takes static shapes alone."""
        return self.settings.build.profile if self.variant.dla_core is None else {}

    def _base(self, source: Source, prune: bool, keep_qdq: bool = False) -> Entry:
        model = self.suite.document.model
        if source.refusal and not self.settings.build.engine:
            raise source.refusal
        if prune and not source.facts["sparse"]:
            raise JetsonError(
                "the model has no Conv, MatMul or Gemm weights that 2:4 applies to", ("matrix", "sparsity")
            )
        shapes = {p.name: [a if a in self.dynamic else size for a, size in zip(p.axes, p.shape)] for p in self.ports}
        names = [item["name"] for item in source.facts["inputs"]]
        if sorted(names) != sorted(shapes):
            raise JetsonError(
                f"{shown(source.path)} takes {names}, but the fp32 model takes {list(shapes)}", ("model",)
            )
        request = {"outputs": model.outputs, "shapes": shapes, "prune": prune, "dense_layers": model.dense_layers}
        request["strip"] = source.facts["has_qdq"] and not keep_qdq and not source.refusal
        return self.workshop.entry(
            "models",
            (source.key, request),
            lambda folder: self.workshop.call("base", None, path=str(source.path), folder=str(folder), **request),
            (f"preparing {self.title}", "conversions"),
        )

    @functools.cached_property
    def fp32(self) -> Entry:
        """Cut, without Q/DQ, with its shapes pinned, and pruned if the variant is sparse."""
        return self._base(self.source, self.pruned_here)

    @functools.cached_property
    def given(self) -> Entry:
        """The graph that conversions start from: the user's Q/DQ model, or else the fp32 one."""
        if not self.qdq_key:
            return self.fp32
        source = self.sources.get(self.qdq_key)
        source.check_is_qdq_of(self.source)
        return self._base(source, False, keep_qdq=True)

    def kept(self, graph: Entry, more: Sequence[str] = ()) -> Message:
        """The nodes that `keep_fp32` names, and their outputs."""
        patterns = [*self.settings.build.keep_fp32, *more]
        if not patterns:
            return {"nodes": [], "tensors": []}
        return self.workshop.entry(
            "facts",
            (graph.key, patterns),
            lambda _: self.workshop.call("select", path=str(graph.graph), patterns=patterns),
            (f"reading {self.title}", None),
        ).facts

    def _data_key(self, data: Dataset, purpose: str) -> object:
        return (
            self._prints.inputs(self.variant, purpose),
            purpose,
            data.count,
            [(p.name, p.dtype, p.shape) for p in self.ports],
        )

    def calibration_batches(self) -> Path:
        data = self.calibration_data

        def make(folder: Path) -> Message:
            with (folder / "batches").open("wb") as file:
                for batch, _ in data.batches():
                    write_frame(file, {}, batch)
                    self.workshop.progress.tick()
            return {}

        step = (f"reading the calibration data of {self.title}", None)
        return self.workshop.entry("batches", self._data_key(data, "calibration"), make, step).folder / "batches"

    def calibration_note(self) -> str:
        data = self.calibration_data
        own = any(port.spec.calibration for port in self.ports)
        origin = "random input" if data.is_random else "calibration data" if own else "the test data"
        return f"calibrated after training, without retraining, on {data.count} samples of {origin}"

    def _ranges(self) -> Entry:
        # Entropy calibration is made for int8's even steps; fp8's are not even.
        method = self.settings.build.calibrator if self.variant.precision == "int8" else "minmax"
        request = {"method": method, "for_dla": self.variant.dla_core is not None}

        def make(folder: Path) -> Message:
            files = {"path": self.fp32.graph, "batches": self.calibration_batches(), "folder": folder}
            with self._in_onnx_runtime():
                return self.workshop.call("calibrate", None, **{k: str(path) for k, path in files.items()}, **request)

        key = (self.fp32.key, self._data_key(self.calibration_data, "calibration"), request)
        return self.workshop.entry("ranges", key, make, (f"calibrating {self.title}", "calibrations"))

    def converted(self, purpose: str, more_kept: Sequence[str] = ()) -> Entry:
        """`purpose` is "engine", "emulation" or "timing"."""
        precision = self.variant.precision
        if precision == "fp32" or (precision == "tf32" and purpose != "emulation"):
            return self.fp32
        if (precision, purpose) == ("fp16", "timing"):
            purpose = "engine"
        ranges = self._ranges() if precision in QUANTISED and not self.qdq_key else None
        request = {"precision": precision, "keep": self.kept(self.given, more_kept)["nodes"], "purpose": purpose}
        request["for_dla"] = ranges is not None and self.variant.dla_core is not None
        files = {"path": str(self.given.graph), "ranges": ranges and ranges.facts["ranges"]}
        return self.workshop.entry(
            "models",
            (self.given.key, ranges and ranges.key, request),
            lambda folder: self.workshop.call("convert", None, folder=str(folder), **files, **request),
            (f"converting {self.title}", "conversions"),
        )

    @contextlib.contextmanager
    def _in_onnx_runtime(self) -> Iterator[None]:
        """Where ONNX Runtime stumbles on a plugin, its own message names no cure."""
        try:
            yield
        except ChildError as error:
            advice = self.source.plugin_advice
            if advice and str(error).startswith("ONNX Runtime cannot load"):
                raise JetsonError(f"ONNX Runtime cannot load the model: {advice}", ("model",)) from None
            raise

    def on_cpu(self, graph: Entry, emulation: bool = False) -> Runner:
        """Run a graph on the host. ONNX Runtime's optimiser would undo rounding and Q/DQ."""
        optimise = not (self.source.facts["has_qdq"] or (emulation and self.variant.precision != "fp32"))
        child = self._host.start(self.log, self.settings.build.timeout_s, for_onnx_runtime=True)
        job = Job("cpu", str(graph.graph), optimise=optimise, lanes=min(usable_cores(), _MOST_LANES))
        with self._in_onnx_runtime():
            return Runner(self._host, child, job)

    def references(self, unpruned: bool = False) -> Iterator[Arrays]:
        """The fp32 outputs of each batch of the data."""
        if self.suite.document.model.reference:
            return self._stored_references()
        graph = self._base(self.source, False) if unpruned else self.fp32

        def make(folder: Path) -> Message:
            with self.on_cpu(graph) as runner, (folder / "batches").open("wb") as file:
                for index, (outputs, _) in enumerate(runner.infer_all(self.data.batches())):
                    write_frame(file, {}, outputs)
                    self.workshop.progress.tick(f"{index * self.variant.batch} of {self.data.count} samples")
            return {}

        step = (f"computing the reference of {self.title}", "references")
        entry = self.workshop.entry("references", (graph.key, self._data_key(self.data, "data")), make, step)
        return read_batches(entry.folder / "batches")

    def _stored_references(self) -> Iterator[Arrays]:
        path, key = (
            self.suite.file(self.variant.fill(self.suite.document.model.reference or "")),
            ("model", "reference"),
        )
        outputs = self.source.facts["outputs"]
        files = {output["name"]: ArrayFile(path, output["name"]) for output in outputs}
        for name, file in files.items():
            if file.shape[:1] != (self.data.total,):
                raise JetsonError(f"{shown(path)}: {name!r} is {list(file.shape)}, for {self.data.total} samples", key)
        chosen = set(self.data.chosen)
        rows = (row for index, row in enumerate(zip(*(f.rows() for f in files.values()))) if index in chosen)
        # A row that already has the output's rank brings its own batch axis, or the output has none.
        whole = {o["name"] for o in outputs if o["shape"] and len(o["shape"]) < len(files[o["name"]].shape)}
        while group := list(itertools.islice(rows, self.variant.batch)):
            group += group[-1:] * (self.variant.batch - len(group))
            yield {n: np.concatenate(part) if n in whole else np.stack(part) for n, part in zip(files, zip(*group))}
