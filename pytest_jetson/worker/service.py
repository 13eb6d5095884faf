"""The worker's answers. Heavy imports wait until a request needs them."""

from __future__ import annotations

import functools
import glob
import json
import os
import platform
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ContextManager, NoReturn

from . import board, codec, memory, messages, onnx_runtime
from .cache import Cache
from .channel import Channel
from .frames import Arrays, join_batches, read_batches, split_batches, write_frame
from .lock import hold
from .messages import Backend, Job
from .nvml import Nvml
from .protocol import Done, Fault, WorkerError
from .readings import BoardState, Environment, Round, Sensors, Startup
from .sensors import Sampler, idle_load, power_lag_s
from .sysfs import noting_reads, rooted

if TYPE_CHECKING:
    from .pipeline import Infer, Pipeline
    from .trt_backend import TrtBackend
    from .trt_run import TrtEngine


def _cache_root() -> str:
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("PYTEST_JETSON_CACHE") or os.path.join(user, "pytest-jetson")


def _environment() -> Environment:
    """The module is empty where it is unknown."""
    facts = board.facts() if board.is_jetson() else {}
    facts["module"] = facts.get("module") or ""
    return Environment(python=platform.python_version(), **facts)


def _state() -> BoardState | None:
    return BoardState(**board.state()) if board.is_jetson() else None


def _on_board(timed: messages.Timed, state: BoardState | None, load: float | None) -> messages.Timed:
    """With what was read of the board before the engine was loaded."""
    return replace(timed, state=state, round=replace(timed.round, idle_load=load))


def _pythons() -> list[str]:
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    on_path = [shutil.which("python3", path=folder) for folder in folders]
    found = [getattr(sys, "_base_executable", None), *on_path, "/usr/bin/python3"]
    return [python for python in dict.fromkeys(found) if python and python != sys.executable]


class Service:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.cache = Cache(_cache_root())
        self._engine: onnx_runtime.OnnxEngine | TrtEngine | Pipeline | None = None
        self._upload: Path | None = None

    @functools.cached_property
    def _backend(self) -> TrtBackend:
        try:
            from .trt_backend import TrtBackend
        except ImportError as error:
            problem = f"numpy does not load: {error}; run: sudo apt install python3-numpy"
            raise WorkerError(problem, Fault.NO_RUNTIME) from None
        return TrtBackend(self.cache)

    def _hardware(self, shared: bool = False) -> ContextManager[int]:
        """Builds and timings have the board alone. Inference for accuracy only stays out of their way."""
        return hold(board.lock_path(), shared, self.channel.tell_waiting)

    def identify(self, request: messages.Identify) -> messages.MachineFacts:
        has_gpu = any(glob.glob(glob.escape(rooted("/dev")) + name) for name in ("/nvidia[0-9]*", "/dxg"))
        environment = _environment()
        if has_gpu and not board.is_jetson():
            environment.gpu = Nvml().name()
        return messages.MachineFacts(
            is_jetson=board.is_jetson(),
            has_gpu=has_gpu,
            environment=environment,
            power_modes=list(board.power_modes().values()),
            lock=board.lock_path(),
            cache=str(self.cache.root),
            python=sys.executable,
            other_pythons=_pythons(),
        )

    def glance(self, request: messages.Glance) -> Sensors:
        # It takes no lock: another session's load is what it is meant to see.
        return Sampler().glance()

    def read_board_files(self, request: messages.ReadBoardFiles) -> messages.BoardFiles:
        with noting_reads() as files:
            board.facts()
            Sampler().glance()
            power_lag_s()
            memory.system()
        return messages.BoardFiles({path: content.decode("latin-1") for path, content in files.items()})

    def probe(self, request: messages.Probe) -> messages.Capabilities:
        if request.backend is Backend.ONNX_RUNTIME:
            return messages.Capabilities(onnx_runtime.environment())
        with self._hardware(shared=True):
            environment = replace(_environment(), **self._backend.facts)
        if not board.is_jetson():
            environment.module = "cuda"
            environment.power_mode = environment.gpu
        elif not environment.module:
            environment.module = board.FAMILY_BY_CAPABILITY.get(environment.compute_capability or 0, "")
        api = self._backend.api
        return messages.Capabilities(environment, api.weakly_typed, api.has_strong_types)

    def find(self, request: messages.Find) -> messages.Upload:
        folder = self.cache.find("blobs", request.key)
        return messages.Upload(str(folder) if folder else None)

    def put(self, request: messages.Put) -> messages.Upload:
        with self.cache.writing():
            self._upload = self._upload or self.cache.partial("blobs", request.key)
            with (self._upload / os.path.basename(request.name)).open("ab") as file:
                file.write(request.arrays["piece"].data)
            if not request.last:
                return messages.Upload(None)
            folder = self.cache.publish(self._upload, request.key, replace=False)
        self._upload = None
        return messages.Upload(str(folder))

    def keep(self, request: messages.Keep) -> Done:
        def make(folder: Path) -> None:
            with (folder / "batch").open("wb") as file:
                write_frame(file, {}, request.arrays)

        self.cache.entry("blobs", request.key, make)
        return Done()

    def _inputs(self, key: str | None, arrays: Arrays) -> Arrays:
        if not key:
            return arrays
        folder = self.cache.find("blobs", key)
        if not folder:
            raise WorkerError("the batch is not on the board", Fault.NO_BATCH)
        return next(read_batches(folder / "batch"))

    def build(self, request: messages.Build) -> messages.Built:
        with self._hardware():
            cached = None if request.again else self._backend.cached(request.job)
            folder = cached or self._backend.build(request.job, request.again)
            built = codec.decode(messages.Built, json.loads((folder / "facts.json").read_text()))
            if not cached:
                self.cache.trim(("engines", "timings"), request.limit_gb * 1e9, keep=folder)
                self.cache.trim(("blobs",), request.limit_gb * 1e9, spare_s=3600)
        return replace(built, fresh=not cached, folder=str(folder))

    def describe(self, request: messages.Describe) -> messages.Described:
        with self._hardware(shared=True):
            return self._backend.describe(request.job)

    def try_to_build(self, request: messages.TryToBuild) -> messages.Tried:
        from .trt_trial import try_to_build

        with self._hardware(shared=True):
            return try_to_build(request)

    def fetch(self, request: messages.Fetch) -> messages.Piece:
        import numpy as np

        folder = self.cache.find("engines", os.path.basename(request.entry))
        if not folder:
            raise WorkerError("the engine left the cache since it was built", Fault.EVICTED)
        path = folder / os.path.basename(request.name)
        if not path.is_file():
            return messages.Piece(False)
        with path.open("rb") as file:
            file.seek(request.offset)
            return messages.Piece(True, {"piece": np.frombuffer(file.read(request.size), np.uint8)})

    def _single(self, job: Job) -> onnx_runtime.OnnxEngine | TrtEngine:
        if job.backend is Backend.ONNX_RUNTIME:
            return onnx_runtime.OnnxEngine(job)
        return self._backend.load(job)

    def _pipeline(self, job: Job) -> Pipeline:
        from .pipeline import Pipeline

        def load(name: str, stage: Job) -> Infer:
            if stage.backend is Backend.RELAY:
                return lambda inputs: self.channel.ask(messages.Relayed(name, inputs), messages.Outputs).arrays
            return self._single(stage).infer

        return Pipeline(job, load)

    def load(self, request: messages.Load) -> Done:
        with self._hardware(shared=True):
            self._engine = self._pipeline(request.job) if request.job.function else self._single(request.job)
        return Done()

    def infer(self, request: messages.Infer) -> messages.Outputs:
        assert self._engine is not None
        with self._hardware(shared=True):
            outputs = self._engine.infer(self._inputs(request.batch, request.arrays))
        return messages.Outputs(outputs, getattr(self._engine, "uncalled", []))

    def infer_each(self, request: messages.InferEach) -> messages.Outputs:
        from concurrent.futures import ThreadPoolExecutor

        assert isinstance(self._engine, onnx_runtime.OnnxEngine)
        batches = split_batches(request.arrays)
        with self._hardware(shared=True), ThreadPoolExecutor(len(batches)) as pool:
            return messages.Outputs(join_batches(list(pool.map(self._engine.infer, batches))))

    def _ready(self, job: Job, inputs: Arrays) -> TrtEngine:
        engine = self._backend.load(job)
        engine.feed(inputs)
        return engine

    def _time_pipeline(self, job: Job, frames: list[Arrays], round_s: float) -> messages.Timed:
        from .deployment import timed_pipeline
        from .pipeline_time import time_round

        def loaded() -> Pipeline:
            return timed_pipeline(job, lambda stage: self._backend.load(stage))

        if job.backend is Backend.ONNX_RUNTIME:
            return time_round(loaded(), frames, round_s, None)
        state = _state()
        load = idle_load()
        return _on_board(time_round(loaded(), frames, round_s, self._backend.cuda), state, load)

    def time(self, request: messages.Time) -> messages.Timed:
        inputs = self._inputs(request.batch, request.arrays)
        with self._hardware():
            if request.job.function:
                return self._time_pipeline(request.job, split_batches(inputs), request.round_s)
            if request.job.backend is Backend.ONNX_RUNTIME:
                return onnx_runtime.time_round(request.job, inputs, request.round_s)
            from .trt_time import time_round

            state = _state()
            load = idle_load()
            engine = self._ready(request.job, inputs)
            timed = time_round(engine, request.round_s, request.graph, request.with_profile)
        return _on_board(timed, state, load)

    def time_together(self, request: messages.TimeTogether) -> messages.TimedTogether:
        from .trt_time import time_round, time_together

        batches = split_batches(self._inputs(request.batch, request.arrays))
        with self._hardware():
            state = _state()
            load = idle_load()
            engines = [self._ready(job, inputs) for job, inputs in zip(request.jobs, batches)]
            alone = [time_round(engine, request.round_s, graph) for engine, graph in zip(engines, request.graphs)]
            alone = [_on_board(timed, state, load) for timed in alone]
            return messages.TimedTogether(alone, time_together(engines, request.round_s, request.graphs))

    def start(self, request: messages.Start) -> Startup:
        from . import deployment

        inputs = self._inputs(request.batch, request.arrays)
        with self._hardware():
            return deployment.start(request, inputs, lambda: self._backend)

    def watch(self, request: messages.Watch) -> messages.Neighbours:
        from .gpu_probe import GpuProbe

        with self._hardware():
            found = Round(idle_load=idle_load())
            probe = GpuProbe(self._backend.cuda, round_s=1)
            probe.watch()
            found.lost_share = probe.lost_share
            return messages.Neighbours(found.taken_share, _state())

    def run_workload(self, request: messages.RunWorkload) -> Done:
        from . import deployment

        inputs = self._inputs(request.batch, request.arrays)
        with self._hardware():
            deployment.run_workload(request, inputs, lambda: self._backend, self.channel.tell)
        return Done()

    def run_program(self, request: messages.RunProgram) -> messages.Timed:
        from .program import run_program

        with self._hardware() as lock:
            state = _state() if request.watches_gpu else None
            return replace(run_program(request, lock, self.channel.tell), state=state)

    def wake(self, request: messages.Wake) -> messages.Woken:
        inputs = self._inputs(request.batch, request.arrays)
        with self._hardware():
            return messages.Woken(self._backend.woken_cores(request.job, inputs))

    def trtexec(self, request: messages.Trtexec) -> messages.Printed:
        with self._hardware():
            return messages.Printed(self._backend.trtexec(request.job))


def main() -> NoReturn:
    service = Service(Channel())
    service.channel.serve(
        {
            messages.Identify: service.identify,
            messages.Glance: service.glance,
            messages.ReadBoardFiles: service.read_board_files,
            messages.Probe: service.probe,
            messages.Find: service.find,
            messages.Put: service.put,
            messages.Keep: service.keep,
            messages.Build: service.build,
            messages.Describe: service.describe,
            messages.TryToBuild: service.try_to_build,
            messages.Fetch: service.fetch,
            messages.Load: service.load,
            messages.Infer: service.infer,
            messages.InferEach: service.infer_each,
            messages.Time: service.time,
            messages.TimeTogether: service.time_together,
            messages.Start: service.start,
            messages.Watch: service.watch,
            messages.RunWorkload: service.run_workload,
            messages.RunProgram: service.run_program,
            messages.Wake: service.wake,
            messages.Trtexec: service.trtexec,
        }
    )
    os._exit(0)  # TensorRT and ONNX Runtime can both crash while they unload
