"""Timing TensorRT engines, alone and together."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any, Callable, Iterator

from . import timing
from .cuda import phase
from .gpu_probe import GpuProbe
from .held import held_times
from .kernels import our_kernels
from .messages import LayerTime, Timed
from .protocol import WorkerError
from .readings import KEPT_SIDE_SAMPLES, Round, quantiles, rounded
from .sensors import Sampler, power_lag_s
from .trt_run import TrtEngine

WARM_UP_WINDOWS = 50
HELD_SHARE = 0.25  # of `round_s`


def launcher(engine: TrtEngine, graph: bool) -> tuple[Callable[[], None], dict[str, str]]:
    """What enqueues one inference, and the method of a timing with it."""
    launch = engine.stream.capture(engine.enqueue) if graph and engine.can_be_captured else None
    method = {"tool": "pytest-jetson", "CUDA graph": "on" if launch else "off"}
    method.update({"data transfers": "off", "spin wait": "on"})
    return launch or engine.enqueue, method


def _copy_ms(engine: TrtEngine, copy: Callable[[], None]) -> float:
    taken = timing.take(timing.gpu_queries(engine.stream, copy), 0)
    engine.stream.synchronize()
    return rounded(taken.median_ms)


def _held(engine: TrtEngine, launch: Callable[[], None], enqueue_ms: float, round_s: float) -> dict[str, Any]:
    if engine.waits_on_host:
        return {"waits_on_host": True}
    kernels = our_kernels(engine.stream.cuda)
    if not kernels:
        return {}
    try:
        times = held_times(kernels, engine.stream, launch, enqueue_ms, HELD_SHARE * round_s)
    except WorkerError as error:  # the engine has just run without our kernel
        print(f"no held timing: {error}", file=sys.stderr)
        return {}
    if not times:
        return {"waits_on_host": True}
    kept = quantiles(times, KEPT_SIDE_SAMPLES)
    return {"waits_on_host": False, "held_ms": rounded(median(kept)), "held_samples": kept}


def time_round(engine: TrtEngine, round_s: float, graph: bool, with_profile: bool = False) -> Timed:
    """Inputs stay on the device while compute is timed; the copies are timed apart, afterwards."""
    launch, method = launcher(engine, graph)
    queries = timing.gpu_queries(engine.stream, launch)
    sampler = Sampler()
    probe = GpuProbe(engine.stream.cuda, round_s)
    with phase("probe"):
        engine.stream.synchronize()
        probe.watch()
    with phase("warm-up"):
        steady = timing.warm_up(queries, round_s, WARM_UP_WINDOWS, least_s=power_lag_s())
    with phase("timing"), sampler:
        taken = timing.take(queries, round_s)
    engine.stream.synchronize()
    figures = {**timing.summarise(taken), **sampler.summary(), "steady": steady}
    with phase("bandwidth"):  # at once, while the memory's clock is still as the engine had it
        figures["bandwidth_gbs"] = probe.bandwidth_gbs()
    with phase("held"):
        figures.update(_held(engine, launch, figures["enqueue_ms"], round_s))
    profile = []
    if with_profile:
        with phase("profile"):
            profile = [LayerTime(name, rounded(ms)) for name, ms in engine.profile()]
    with phase("probe"):
        probe.watch()
        figures.update(lost_share=probe.lost_share, sm_mhz=probe.sm_mhz)
    with phase("copies"):
        figures.update(h2d_ms=_copy_ms(engine, engine.upload), d2h_ms=_copy_ms(engine, engine.download))
    figures["latency_ms"] = rounded(figures["h2d_ms"] + figures["median_ms"] + figures["d2h_ms"])
    return Timed(Round(**figures), method, profile=profile)


def time_together(engines: list[TrtEngine], round_s: float, graphs: list[bool]) -> list[Timed]:
    """A thread and a stream each, in one process: separate processes would take turns on the GPU.

    An engine that is ready or finished keeps running, so every sample is taken under the others' load.
    """
    prepared = [launcher(engine, graph) for engine, graph in zip(engines, graphs)]
    warm, done = ([threading.Event() for _ in engines] for _ in range(2))

    def keep_busy(queries: Iterator[timing.Query], until: list[threading.Event]) -> None:
        while not all(event.is_set() for event in until):
            next(queries)

    def run(index: int) -> timing.Taken:
        queries = timing.gpu_queries(engines[index].stream, prepared[index][0])
        try:
            timing.warm_up(queries, round_s, WARM_UP_WINDOWS)
            warm[index].set()
            keep_busy(queries, warm)
            taken = timing.take(queries, round_s)
        finally:
            warm[index].set()
            done[index].set()
        keep_busy(queries, done)
        engines[index].stream.synchronize()
        return taken

    probe = GpuProbe(engines[0].stream.cuda, round_s)
    probe.watch()
    with phase("together"), Sampler() as sampler, ThreadPoolExecutor(len(engines)) as pool:
        series = list(pool.map(run, range(len(engines))))
    probe.watch()
    throttled = sampler.summary()["throttled"]
    return [
        Timed(Round(**timing.summarise(taken), throttled=throttled, lost_share=probe.lost_share), method)
        for taken, (_, method) in zip(series, prepared)
    ]
