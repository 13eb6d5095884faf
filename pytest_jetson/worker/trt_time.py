"""Timing TensorRT engines, alone and together."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Callable, Iterator

from . import timing
from .cuda import phase
from .messages import Timed
from .readings import Round, rounded
from .sensors import Sampler, power_lag_s
from .trt_run import TrtEngine

WARM_UP_WINDOWS = 50


def _queries(engine: TrtEngine, graph: bool) -> tuple[Iterator[timing.Query], dict[str, str]]:
    launch = engine.stream.capture(engine.enqueue) if graph and engine.can_be_captured else None
    method = {"tool": "pytest-jetson", "CUDA graph": "on" if launch else "off"}
    method.update({"data transfers": "off", "spin wait": "on"})
    return timing.gpu_queries(engine.stream, launch or engine.enqueue), method


def _copy_ms(engine: TrtEngine, copy: Callable[[], None]) -> float:
    taken = timing.take(timing.gpu_queries(engine.stream, copy), 0)
    engine.stream.synchronize()
    return rounded(median(query.compute_ms for query in taken))


def time_round(engine: TrtEngine, round_s: float, graph: bool) -> Timed:
    """Inputs stay on the device while compute is timed; the copies are timed apart, afterwards."""
    queries, method = _queries(engine, graph)
    sampler = Sampler()
    with phase("warm-up"):
        steady = timing.warm_up(queries, round_s, WARM_UP_WINDOWS, least_s=power_lag_s())
    with phase("timing"), sampler:
        taken = timing.take(queries, round_s)
    engine.stream.synchronize()
    figures = {**timing.summarise(taken), **sampler.summary(), "steady": steady}
    with phase("copies"):
        figures.update(h2d_ms=_copy_ms(engine, engine.upload), d2h_ms=_copy_ms(engine, engine.download))
    figures["latency_ms"] = rounded(figures["h2d_ms"] + figures["median_ms"] + figures["d2h_ms"])
    return Timed(Round(**figures), method)


def time_together(engines: list[TrtEngine], round_s: float, graphs: list[bool]) -> list[Timed]:
    """A thread and a stream each, in one process: separate processes would take turns on the GPU.

    An engine that is ready or finished keeps running, so every sample is taken under the others' load.
    """
    prepared = [_queries(engine, graph) for engine, graph in zip(engines, graphs)]
    warm, done = ([threading.Event() for _ in engines] for _ in range(2))

    def keep_busy(queries: Iterator[timing.Query], until: list[threading.Event]) -> None:
        while not all(event.is_set() for event in until):
            next(queries)

    def run(index: int) -> list[timing.Query]:
        queries = prepared[index][0]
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

    with phase("together"), Sampler() as sampler, ThreadPoolExecutor(len(engines)) as pool:
        series = list(pool.map(run, range(len(engines))))
    throttled = sampler.summary()["throttled"]
    return [
        Timed(Round(**timing.summarise(taken), throttled=throttled), method)
        for taken, (_, method) in zip(series, prepared)
    ]
