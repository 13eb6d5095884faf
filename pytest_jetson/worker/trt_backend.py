"""The TensorRT backend: engines, from the cache or the builder."""

from __future__ import annotations

import functools
import hashlib
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from . import board, codec, trt_build
from .cache import Cache
from .channel import die_with_parent
from .cuda import Cuda, Stream, phase
from .digests import digest
from .frames import Arrays
from .messages import Built, Described, Job
from .plans import split_header
from .protocol import Fault, WorkerError
from .sensors import awake_dla_cores, dla_cores_left_awake
from .sysfs import rooted
from .trt_api import RTX, TENSORRT, Api
from .trt_run import TrtEngine

_TRTEXEC_PLACES = ("/usr/src/tensorrt/bin/trtexec", "/opt/tensorrt/bin/trtexec", "/usr/bin/trtexec")


def find_trtexec() -> str | None:
    """In a container the sysroot is the host's, whose trtexec may be of another TensorRT, so that comes last."""
    for place in ("trtexec", *_TRTEXEC_PLACES, *map(rooted, _TRTEXEC_PLACES)):
        program = shutil.which(place)
        if program:
            return program
    return None


class TrtBackend:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.api = Api([TENSORRT] if board.is_jetson() else [TENSORRT, RTX])
        self.cuda = Cuda()

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        return {**self.cuda.facts(), **self.api.facts()}

    @functools.cached_property
    def _stack(self) -> str:
        """All about this machine that can change an engine. An upgrade therefore always rebuilds."""
        return digest(self.facts, board.module(), board.l4t(), board.power_mode())

    def cached(self, job: Job) -> Path | None:
        return self.cache.find("engines", digest(job.key, self._stack))

    def build(self, job: Job, again: bool) -> Path:
        """`again` also ignores our timing cache, which would choose the same kernels. The user's own still applies."""

        def make(folder: Path) -> None:
            since = len(self.api.log)
            began = time.monotonic()
            if job.engine:
                content = Path(job.engine).read_bytes()
                _, plan = split_header(content)
            else:
                content = plan = self._compile(job, folder, again or bool(job.draw))
            seconds = None if job.engine else time.monotonic() - began
            (folder / "engine.plan").write_bytes(plan)
            log = self.api.log[since:]
            engine = TrtEngine(self.api, job, plan, Stream(self.cuda))
            if job.engine:
                log = self.api.log[since:]  # loading it is all that happened
            built = Built(len(plan), engine.working_bytes(), log, engine.inspect(), seconds)
            built.sha256 = hashlib.sha256(content).hexdigest()
            (folder / "facts.json").write_text(json.dumps(codec.encode(built)))

        return self.cache.entry("engines", digest(job.key, self._stack), make, again)

    def describe(self, job: Job) -> Described:
        header, plan = split_header(Path(job.engine or "").read_bytes())
        ends = TrtEngine(self.api, job, plan, Stream(self.cuda)).ends()
        return Described(ends, {name: str(value) for name, value in header.items()})

    def _with_shared_timings(self, job: Job, again: bool) -> trt_build.Built:
        # A timing holds only for the builder settings that it was taken under.
        settings = (job.precision, job.strongly_typed, job.sparse, job.dla_core is not None, job.workspace_mb, job.tf32)
        key = digest(self._stack, settings, job.optimization_level)
        earlier = self.cache.find("timings", key)
        timings = (earlier / "cache").read_bytes() if earlier and not again else b""
        built = self._built(job, timings)
        if built.timing_cache and not (earlier and again):  # the earlier one holds other models' timings too
            content = built.timing_cache
            self.cache.entry("timings", key, lambda new: (new / "cache").write_bytes(content), again=True)
        return built

    def _built(self, job: Job, timings: bytes) -> trt_build.Built:
        with phase("build"):
            return trt_build.build(self.api, job, timings, lambda: Stream(self.cuda))

    def _compile(self, job: Job, folder: Path, again: bool) -> bytes:
        if job.timing_cache is None:
            built = self._with_shared_timings(job, again)
        else:
            built = self._built(job, Path(job.timing_cache).read_bytes() if job.timing_cache else b"")
            if built.timing_cache:
                (folder / "timing.cache").write_bytes(built.timing_cache)
        if built.calibration_cache:
            (folder / "calibration.cache").write_bytes(built.calibration_cache)
        return bytes(built.plan)

    def _plan(self, job: Job) -> Path:
        folder = self.cached(job)
        if not folder:
            raise WorkerError("the engine left the cache, or the board changed, since it was built", Fault.EVICTED)
        return folder / "engine.plan"

    def load(self, job: Job, plan: Path | None = None) -> TrtEngine:
        return TrtEngine(self.api, job, (plan or self._plan(job)).read_bytes(), Stream(self.cuda))

    def woken_cores(self, job: Job, inputs: Arrays) -> list[int] | None:
        """The DLA cores that this engine wakes. One that an earlier job left awake shows nothing."""
        before = dla_cores_left_awake()
        if before is None or job.dla_core in before:
            return None
        engine = self.load(job)
        seen = set()
        engine.feed(inputs)
        for _ in range(5):
            engine.enqueue()
            seen |= awake_dla_cores() or set()
            engine.stream.synchronize()
        return sorted(seen - before) or None

    def trtexec(self, job: Job) -> str:
        """What the board's own trtexec prints for the same engine, which must be static and without plugins."""
        program = find_trtexec()
        if not program:
            raise WorkerError("trtexec is not installed; run: sudo apt install libnvinfer-bin")
        options = ["--noDataTransfers", "--useSpinWait"] if self.api.weakly_typed else ["--noCudaGraph"]
        options += [] if job.dla_core is None else [f"--useDLACore={job.dla_core}"]
        command = [program, f"--loadEngine={self._plan(job)}", "--warmUp=1000", *options]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=die_with_parent
        ).stdout.decode(errors="replace")
