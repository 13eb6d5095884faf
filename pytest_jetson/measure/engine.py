"""One variant's engine on one machine: building it, running it and timing it."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Callable, TypeVar

from ..errors import JetsonError
from ..files import require, sha256
from ..records import codec, layers
from ..records.buildlog import BuildLog
from ..records.engine_facts import Work, summarise
from ..records.measurement import USERS_ENGINE, Build, Layer, Round
from ..worker.protocol import Arrays, Job, Message, digest, join_batches, rounded
from .child import Child, ChildError
from .fingerprint import QUANTISED
from .graphs import Graphs
from .machine import Machine
from .runner import Runner
from .trtexec_options import ONLY_STRONGLY_TYPED, trtexec_options
from .workshop import Entry

T = TypeVar("T")
MB = 1 << 20


def _megabytes(size: float) -> float:
    return float(f"{size / MB:.4g}")


class Engine:
    """The base class holds what both backends share."""

    default_round_s = 1.0

    def __init__(self, graphs: Graphs, machine: Machine) -> None:
        self.graphs, self.machine = graphs, machine
        self.variant, self.settings, self.progress = graphs.variant, graphs.settings, graphs.workshop.progress
        self.round_s = self.settings.latency.round_s or self.default_round_s
        self.notes: list[str] = []
        self.graph: str | None = None  # these two are known even if the build then fails
        self.trtexec_options: list[str] = []

    def build(self, again: bool) -> tuple[Build, list[Layer]]:
        raise NotImplementedError

    def runner(self) -> Runner:
        raise NotImplementedError

    def time_round(self) -> tuple[Round, Message]:
        """A round in a fresh process, and the worker's reply with its `method` and the board's `state`."""
        raise NotImplementedError

    def profile(self) -> list[Layer]:
        return []

    def paths(self) -> dict[str, str]:
        """Where the files that `trtexec_options` name plainly lie on the worker's machine."""
        return {}

    @functools.cached_property
    def timing_batch(self) -> Arrays:
        return self.graphs.data.batch_of(0)

    def _start(self) -> Child:
        return self.machine.start(self.graphs.log, self.settings.build.timeout_s)

    def _place(self, child: Child, entry: Entry) -> str:
        return self.machine.place(child, entry.graph, *entry.folder.glob("*.data"))

    def _facts(self, route: str, graph: Entry | None) -> Build:
        graphs = self.graphs
        build = Build(route=route)
        if self.variant.sparse and graph:
            build.sparse_pruned = graphs.fp32.facts["sparse"]
        by_us = route in ("converted graph", "emulated") and self.variant.precision in QUANTISED and not graphs.qdq_key
        if by_us or route == "calibrator":
            build.calibration = graphs.calibration_note()
        if by_us and graph:
            build.quantised_layers = graph.facts["precisions"].get(self.variant.precision, 0)
        return build


class CpuEngine(Engine):
    default_round_s = 0.1

    def build(self, again: bool) -> tuple[Build, list[Layer]]:
        emulation = self.graphs.converted("emulation")
        self.graph = self.graphs.given.key

        def loads(_: Path) -> Message:
            with self.runner():
                return {}

        self.graphs.workshop.entry("facts", ("loads", emulation.key), loads, (f"loading {self.graphs.title}", None))
        build = self._facts("emulated", emulation)
        build.precisions = emulation.facts.get("precisions")
        unused = [key for key in ("engine", "calibration_cache") if getattr(self.settings.build, key)]
        self.notes = [f"build.{key} is for TensorRT; this result is of the ONNX model" for key in unused]
        return build, []

    def runner(self) -> Runner:
        return self.graphs.on_cpu(self.graphs.converted("emulation"), emulation=True)

    def time_round(self) -> tuple[Round, Message]:
        graph = self.graphs.converted("timing")
        with self.machine.start(self.graphs.log, self.settings.build.timeout_s, for_onnx_runtime=True) as child:
            job = Job("cpu", self._place(child, graph))
            reply, _ = self.machine.with_batch(
                child, "time", self.timing_batch, job=asdict(job), round_s=self.round_s, graph=False
            )
        return codec.decode(Round, reply["round"]), reply


class TensorRTEngine(Engine):
    backend = "tensorrt"
    job: Job
    inspected: str | None = None  # the inspector's JSON, as TensorRT wrote it
    _folder = "."  # of its cache entry, on the worker's machine

    @property
    def _is_strongly_typed(self) -> bool:
        return self.variant.precision in ONLY_STRONGLY_TYPED or not self.machine.survey(self.backend).offers["flags"]

    def _route(self) -> tuple[str, Entry | None]:
        """How this TensorRT's users get this precision, and the graph that they give it."""
        graphs, build, precision = self.graphs, self.settings.build, self.variant.precision
        flags = self.machine.survey(self.backend).offers["flags"]
        if build.engine:
            return USERS_ENGINE, None
        if precision == "int8" and build.calibration_cache:
            if not flags:
                raise JetsonError(
                    "this TensorRT has no calibrators, so it cannot use build.calibration_cache; move the key "
                    'into an [[override]] with when = { tensorrt = "<11" }',
                    ("build", "calibration_cache"),
                )
            return "calibration cache", graphs.fp32
        if precision in ("fp32", "tf32"):
            return "flags", graphs.fp32
        if self._is_strongly_typed:
            return "Q/DQ model" if graphs.qdq_key else "converted graph", graphs.converted("engine")
        if precision != "int8":
            return "flags", graphs.fp32
        if graphs.qdq_key and self.variant.dla_core is None:
            return "Q/DQ model", graphs.given
        if graphs.qdq_key:
            self.notes = [f"DLA takes no Q/DQ before TensorRT 11, so those of model.{graphs.qdq_key} were not used"]
        return "calibrator", graphs.fp32

    def _job(self, route: str, graph: Entry | None) -> tuple[Job, dict[str, Path], list[Path]]:
        """The job, and the files that it still needs paths for."""
        graphs, variant, build = self.graphs, self.variant, self.settings.build
        strongly_typed = self._is_strongly_typed
        kept: Message = {}
        if graph and not strongly_typed and variant.precision != "fp32":
            kept = graphs.kept(graph, graph.facts["kept_by_exporter"])
        job = Job(
            self.backend,
            graph.key if graph else "",
            precision=variant.precision,
            strongly_typed=strongly_typed,
            dla_core=variant.dla_core,
            sparse=variant.sparse,
            shapes={port.name: list(port.shape) for port in graphs.ports},
            profile={
                port.name: [
                    [
                        graphs.dynamic[str(a)][which] if a in graphs.dynamic else size
                        for a, size in zip(port.axes, port.shape)
                    ]
                    for which in range(3)
                ]
                for port in graphs.ports
                if graphs.dynamic.keys() & set(port.axes)
            },
            workspace_mb=build.workspace_mb,
            keep_fp32=kept.get("nodes", []),
            keep_tensors=kept.get("tensors", []),
        )
        files: dict[str, Path] = {}
        if route in ("calibrator", "calibration cache"):
            job.calibrator = build.calibrator if variant.dla_core is None else "entropy"  # the one that DLA takes
            if route == "calibrator":
                files["calibration"] = graphs.calibration_batches()
        for key in {"calibration cache": ["calibration_cache"], USERS_ENGINE: ["engine"]}.get(route, []):
            files[key] = self._file(getattr(build, key), "build", key)
        plugins = [self._file(path, "model", "plugins") for path in graphs.suite.document.model.plugins]
        # One dynamic engine serves every shape in its profile, unless it was calibrated at one of them.
        options = asdict(replace(job, shapes={}) if job.profile and not job.calibrator else job)
        job.key = digest(options, {key: sha256(path) for key, path in files.items()}, [sha256(p) for p in plugins])
        return job, files, plugins

    def _file(self, path: str, *key: str) -> Path:
        try:
            return require(self.graphs.suite.file(self.variant.fill(path)))
        except JetsonError as error:
            raise JetsonError(str(error), key) from None

    def build(self, again: bool) -> tuple[Build, list[Layer]]:
        route, graph = self._route()
        job, files, plugins = self._job(route, graph)
        self.graphs.workshop.dismiss()  # on a board, the builder needs its memory
        with self._start() as child:
            placed: dict[str, Any] = {key: self.machine.place(child, path) for key, path in files.items()}
            placed["plugins"] = [self.machine.place(child, path) for path in plugins]
            self.job = replace(job, graph=self._place(child, graph) if graph else "", **placed)
            self.graph = graph.key if graph else None
            version = self.machine.survey(self.backend).environment.tensorrt
            self.trtexec_options = trtexec_options(self.job, version or "")
            with self.progress.step(f"building {self.graphs.title}"):
                limit_gb = self.graphs.workshop.cache_gb
                reply = child.call("build", job=asdict(self.job), again=again, limit_gb=limit_gb)
        self._folder = reply["folder"]
        self.inspected = reply["layers"]
        if reply["fresh"]:
            self.progress.work["builds"] += 1
        else:
            with self.graphs.log.open("a") as log:
                log.writelines(f"{line}\n" for line in ["The log of the cached engine's build:", *reply["log"]])
        build = self._facts(route, graph)
        return build, self._read(reply, build)

    def _work(self, build: Build) -> Work:
        """Of the graph whose node names the engine's layers carry."""
        if build.route == USERS_ENGINE and self.variant.dla_core is None:
            return {}  # not worth preparing a graph for
        graph = self.graphs.given if build.route == "Q/DQ model" else self.graphs.fp32
        return dict(graph.facts["work"])

    def _read(self, reply: Message, build: Build) -> list[Layer]:
        on_dla = self.variant.dla_core is not None
        build.seconds = reply["seconds"] and round(reply["seconds"], 1)
        build.engine_mb = _megabytes(reply["plan_bytes"])
        build.memory_mb = _megabytes(reply["plan_bytes"] + reply["working_bytes"])
        log, found = BuildLog(), []
        for line in reply["log"]:
            log.feed(line[1], re.sub(r"^\[.\] \[TRT\] ", "", line))
        log.apply(build, on_dla)
        with contextlib.suppress(ValueError):
            found = layers.from_inspector(json.loads(reply["layers"] or "", strict=False))
        summarise(found, build, on_dla, self._work(build))
        if on_dla and build.dla_layers != 0:
            build.dla_cores_woken = self._ask("wake")["cores"]
        return found

    def _retried(self, attempt: Callable[[], T]) -> T:
        """Another session may have trimmed the cache since the build."""
        try:
            return attempt()
        except ChildError as error:
            if error.kind != "evicted":
                raise
        self.build(again=False)
        return attempt()

    def _ask(self, op: str, **request: Any) -> Message:
        with self._start() as child:
            return self.machine.with_batch(child, op, self.timing_batch, job=asdict(self.job), **request)[0]

    def runner(self) -> Runner:
        return self._retried(lambda: Runner(self.machine, self._start(), self.job))

    @property
    def uses_graph(self) -> bool:
        return self.settings.latency.cuda_graph and self.variant.dla_core is None

    def time_round(self) -> tuple[Round, Message]:
        reply = self._retried(lambda: self._ask("time", round_s=self.round_s, graph=self.uses_graph))
        return codec.decode(Round, reply["round"]), reply

    def profile(self) -> list[Layer]:
        rows = self._retried(lambda: self._ask("profile"))["rows"]
        return [Layer(name, rounded(ms)) for name, ms in rows]

    def paths(self) -> dict[str, str]:
        cached = {name: f"{self._folder}/{name}" for name in ("calibration.cache", "engine.plan")}
        return {**cached, **{Path(path).name: path for path in (self.job.graph, *self.job.plugins)}}

    def trtexec(self) -> str:
        with self._start() as child:
            return str(child.call("trtexec", job=asdict(self.job))["log"])

    def time_with(self, others: list[TensorRTEngine]) -> Message:
        """A round of each engine alone, then of all at once."""
        engines = [self, *others]
        batch = join_batches([engine.timing_batch for engine in engines])
        request = {"jobs": [asdict(e.job) for e in engines], "graphs": [e.uses_graph for e in engines]}
        with self._start() as child:
            return self.machine.with_batch(child, "together", batch, round_s=self.round_s, **request)[0]
