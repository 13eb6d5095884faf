"""The requests that a worker answers. Heavy imports wait until a request needs them."""

from __future__ import annotations

import functools
import glob
import json
import os
import platform
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, ContextManager, NoReturn

from . import board, cpu
from .cache import Cache
from .lock import hold
from .protocol import Arrays, Channel, Job, Message, WorkerError, join_batches, read_batches, split_batches, write_frame
from .sensors import Sampler, power_lag_s
from .sysfs import noting_reads, rooted

if TYPE_CHECKING:
    from .trt_backend import Backend
    from .trt_run import TrtEngine


def _cache_root() -> str:
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("PYTEST_JETSON_CACHE") or os.path.join(user, "pytest-jetson")


class Service:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.cache = Cache(_cache_root())
        self._engine: cpu.CpuEngine | TrtEngine | None = None
        self._upload: Path | None = None

    @functools.cached_property
    def _backend(self) -> Backend:
        try:
            from .trt_backend import Backend
        except ImportError as error:
            raise WorkerError(f"numpy does not load: {error}; run: sudo apt install python3-numpy", "absent") from None
        return Backend(self.cache)

    def _hardware(self, shared: bool = False) -> ContextManager[None]:
        """Builds and timings have the board alone. Inference for accuracy only stays out of their way."""
        return hold(board.lock_path(), shared, self.channel.tell)

    def identify(self) -> Message:
        jetson = board.is_jetson()
        return {
            "jetson": jetson,
            "gpu": any(glob.glob(glob.escape(rooted("/dev")) + name) for name in ("/nvidia[0-9]*", "/dxg")),
            "environment": {**(board.facts() if jetson else {}), "python": platform.python_version()},
            "lock": board.lock_path(),
            "cache": str(self.cache.root),
            "pythons": [getattr(sys, "_base_executable", None), *_on_path("python3"), "/usr/bin/python3"],
            "python": sys.executable,
        }

    def glance(self) -> Message:
        """The sensors. It takes no lock: another session's load is what it is meant to see."""
        return Sampler().glance()

    def board_files(self) -> Message:
        """Every file that the facts and the sensors come from, as Latin-1, which carries any bytes."""
        with noting_reads() as files:
            board.facts()
            Sampler().glance()
            power_lag_s()
        return {"files": {path: content.decode("latin-1") for path, content in files.items()}}

    def probe(self, backend: str) -> Message:
        if backend == "cpu":
            return {"environment": cpu.facts(), "offers": {}}
        with self._hardware(shared=True):
            facts = self._backend.facts
        if not board.is_jetson():
            facts = {**facts, "module": "cuda", "power_mode": facts["gpu"]}
        elif not board.module():
            facts = {**facts, "module": board.FAMILY_BY_CAPABILITY.get(facts["compute_capability"])}
        return {"environment": facts, "offers": self._backend.api.offers()}

    def find(self, key: str) -> Message:
        folder = self.cache.find("blobs", key)
        return {"folder": str(folder) if folder else None}

    def put(self, key: str, name: str, last: bool, arrays: Arrays) -> Message:
        """One piece of one file. The last piece of the last file makes the entry appear."""
        self._upload = self._upload or self.cache.partial("blobs", key)
        with (self._upload / os.path.basename(name)).open("ab") as file:
            file.write(arrays["piece"].data)
        if last:
            self.cache.publish(self._upload, key, replace=False)
            self._upload = None
        return self.find(key)

    def build(self, job: Message, again: bool, limit_gb: float) -> Message:
        task = Job(**job)
        with self._hardware():
            folder = None if again else self._backend.cached(task)
            fresh = folder is None
            folder = folder or self._backend.build(task, again)
            facts = json.loads((folder / "facts.json").read_text())
            if fresh:
                self.cache.trim(("engines", "timings"), limit_gb * 1e9, keep=folder)
                self.cache.trim(("blobs",), limit_gb * 1e9, spare_s=3600)
        return {**facts, "fresh": fresh, "folder": str(folder)}

    def load(self, job: Message) -> None:
        task = Job(**job)
        with self._hardware(shared=True):
            self._engine = cpu.CpuEngine(task) if task.backend == "cpu" else self._backend.load(task)

    def keep(self, key: str, arrays: Arrays) -> None:
        """Hold a batch, so that it crosses the network once."""

        def make(folder: Path) -> None:
            with (folder / "batch").open("wb") as file:
                write_frame(file, {}, arrays)

        self.cache.entry("blobs", key, make)

    def _batch(self, key: str | None, arrays: Arrays | None) -> Arrays:
        if not key:
            return arrays or {}
        folder = self.cache.find("blobs", key)
        if not folder:
            raise WorkerError("the batch is not on the board", "missing")
        return next(read_batches(folder / "batch"))

    def infer(self, batch: str | None = None, arrays: Arrays | None = None) -> tuple[Message, Arrays]:
        assert self._engine is not None
        with self._hardware(shared=True):
            return {}, self._engine.infer(self._batch(batch, arrays))

    def infer_each(self, arrays: Arrays) -> tuple[Message, Arrays]:
        from concurrent.futures import ThreadPoolExecutor

        assert isinstance(self._engine, cpu.CpuEngine)
        batches = split_batches(arrays)
        with self._hardware(shared=True), ThreadPoolExecutor(len(batches)) as pool:
            return {}, join_batches(list(pool.map(self._engine.infer, batches)))

    def _ready(self, job: Job, inputs: Arrays) -> TrtEngine:
        engine = self._backend.load(job)
        engine.feed(inputs)
        return engine

    def time(
        self, job: Message, round_s: float, graph: bool, batch: str | None = None, arrays: Arrays | None = None
    ) -> Message:
        task, inputs = Job(**job), self._batch(batch, arrays)
        with self._hardware():
            if task.backend == "cpu":
                return cpu.time_round(task, inputs, round_s)
            from .trt_time import time_round

            state = board.state() if board.is_jetson() else {}
            return {**time_round(self._ready(task, inputs), round_s, graph), "state": state}

    def together(
        self,
        jobs: list[Message],
        round_s: float,
        graphs: list[bool],
        batch: str | None = None,
        arrays: Arrays | None = None,
    ) -> Message:
        from .trt_time import time_round, time_together

        batches = split_batches(self._batch(batch, arrays))
        with self._hardware():
            engines = [self._ready(Job(**job), inputs) for job, inputs in zip(jobs, batches)]
            alone = [time_round(engine, round_s, graph) for engine, graph in zip(engines, graphs)]
            return {"alone": alone, "together": time_together(engines, round_s, graphs)}

    def profile(self, job: Message, batch: str | None = None, arrays: Arrays | None = None) -> Message:
        from . import timing
        from .cuda import phase

        inputs = self._batch(batch, arrays)
        with self._hardware(), phase("profile"):
            engine = self._ready(Job(**job), inputs)
            timing.warm_up(timing.gpu_queries(engine.stream, engine.enqueue), 1.0, 25)
            engine.stream.synchronize()
            return {"rows": engine.profile()}

    def wake(self, job: Message, batch: str | None = None, arrays: Arrays | None = None) -> Message:
        inputs = self._batch(batch, arrays)
        with self._hardware():
            return {"cores": self._backend.woken_cores(Job(**job), inputs)}

    def trtexec(self, job: Message) -> Message:
        with self._hardware():
            return {"log": self._backend.trtexec(Job(**job))}


def _on_path(program: str) -> list[str | None]:
    return [shutil.which(program, path=folder) for folder in os.get_exec_path() if os.path.isabs(folder)]


def main() -> NoReturn:
    service = Service(Channel())
    handlers: dict[str, Any] = {name: getattr(service, name) for name in vars(Service) if name[0] != "_"}
    service.channel.serve(handlers)
    os._exit(0)  # TensorRT and ONNX Runtime can both crash while they unload
