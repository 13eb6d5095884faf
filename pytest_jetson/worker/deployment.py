"""Engines as a program that ships them runs them: from a fresh start, and several at their own rates."""

from __future__ import annotations

import functools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from . import onnx_runtime, pacing
from .frames import Arrays, split_batches
from .memory import Gauge
from .messages import Backend, Job, Pace, RunWorkload, Slice, Start
from .pipeline import Infer, Pipeline, copied
from .protocol import Fault, WorkerError
from .readings import Startup, rounded
from .trt_run import TrtEngine
from .trt_time import launcher

if TYPE_CHECKING:
    from .trt_backend import TrtBackend

LateBackend = Callable[[], "TrtBackend"]  # it must not start before the memory has been read
RunFrame = Callable[[Arrays], object]


def _count_in(gauge: Gauge, engine: TrtEngine) -> None:
    gauge.least_gpu_bytes += engine.plan_bytes + engine.working_bytes()


def timed_pipeline(job: Job, load_engine: Callable[[Job], TrtEngine]) -> Pipeline:
    def load(_: str, stage: Job) -> Infer:
        if stage.backend is Backend.ONNX_RUNTIME:
            return onnx_runtime.OnnxEngine(stage, threads=1).infer
        return functools.partial(load_engine(stage).infer, is_timed=True)

    return Pipeline(job, load)


def _pipeline(job: Job, gauge: Gauge, load_engine: Callable[[Job], TrtEngine]) -> RunFrame:
    def counted(stage: Job) -> TrtEngine:
        engine = load_engine(stage)
        _count_in(gauge, engine)
        return engine

    pipeline = timed_pipeline(job, counted)
    return lambda inputs: pipeline.run(copied(inputs))


def _from_its_file(backend: LateBackend, job: Job) -> TrtEngine:
    plan = Path(job.plan or "")
    if not plan.is_file():
        raise WorkerError("the engine left the cache since it was built", Fault.EVICTED)
    return backend().load(job, plan)


def start(request: Start, inputs: Arrays, backend: LateBackend) -> Startup:
    """The runtime's imports come before the clock starts. CUDA's context comes after."""
    gauge = Gauge()
    job = request.job
    if job.backend is Backend.ONNX_RUNTIME:
        onnx_runtime.load_runtime()
        began = time.perf_counter()
    else:
        cuda = backend().cuda
        began = time.perf_counter()
        gauge.watch_gpu(cuda)
    run_frame: RunFrame
    if job.function:
        run_frame = _pipeline(job, gauge, functools.partial(_from_its_file, backend))
    elif job.backend is Backend.ONNX_RUNTIME:
        run_frame = onnx_runtime.OnnxEngine(job, threads=1).infer
    else:
        engine = _from_its_file(backend, job)
        _count_in(gauge, engine)
        run_frame = functools.partial(engine.run_frame, engine.enqueue)
    run_frame(inputs)
    load_ms = (time.perf_counter() - began) * 1000
    gauge.read_mb()
    return Startup(rounded(load_ms), gauge.peak_mb, gauge.is_blind)


def _loaded(pace: Pace, first: Arrays, gauge: Gauge, backend: LateBackend) -> RunFrame:
    if pace.job.function:
        return _pipeline(pace.job, gauge, lambda stage: backend().load(stage))
    if pace.job.backend is Backend.ONNX_RUNTIME:
        return onnx_runtime.OnnxEngine(pace.job, threads=1).infer  # as in a timing
    engine = backend().load(pace.job)
    _count_in(gauge, engine)
    engine.feed(first)
    launch, _ = launcher(engine, pace.graph)
    return functools.partial(engine.run_frame, launch)


def run_workload(request: RunWorkload, inputs: Arrays, backend: LateBackend, tell: Callable[[Slice], None]) -> None:
    gauge = Gauge()
    if request.members[0].job.backend is Backend.TENSORRT:
        gauge.watch_gpu(backend().cuda)
    members = []
    for pace, joined in zip(request.members, split_batches(inputs)):
        batches = split_batches(joined)
        members.append(pacing.Member(pace, _loaded(pace, batches[0], gauge, backend), batches))
    pacing.run_workload(members, request.seconds, request.alone_s, gauge, tell)
