"""A variant measured here and now. Each step is taken once, when it is first asked for."""

from __future__ import annotations

import functools
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from statistics import median

from ..devices import missing_dla
from ..errors import JetsonError
from ..machines.machine import Machine
from ..records import layers
from ..records.accuracy import Accuracy
from ..records.identity import of_stage
from ..records.interference import interference
from ..records.measurement import Environment, Layer, Measurement, Part, Startup, Timing
from ..records.run import Origin
from ..suite.schema import Override
from ..suite.suite import Suite
from ..worker.messages import Backend, Timed
from ..worker.readings import BoardState
from .engine import EmulatedEngine, Engine
from .engine_alone import EngineAlone
from .graphs import Graphs
from .live_scoring import LiveScoring
from .pipeline_engine import PipelineEngine
from .pipeline_graphs import PipelineGraphs
from .retakes import undisturbed
from .source import Impossible, NoData, Plan, Source, Unavailable
from .tensorrt_engine import TensorRTEngine
from .trtexec_options import ONLY_STRONGLY_TYPED

STARTS = 3
# ONNX Runtime has no CPU kernels for these, and its optimiser makes an invalid graph of fp8 up to 1.23.
ONLY_EMULATED = ("bf16", "tf32", "fp8")


def typical_start(starts: list[Startup]) -> Startup:
    """The medians. Memory goes by the starts that showed the GPU's share, if any did."""
    seeing = [start for start in starts if not start.is_ram_a_floor]
    sizes = [start.ram_mb for start in seeing or starts if start.ram_mb is not None]
    times = [start.load_ms for start in starts if start.load_ms is not None]
    typical = Startup(median(times) if times else None, median(sizes) if sizes else None)
    if not seeing:
        typical.is_ram_a_floor = True
    return typical


class LiveSource(Source):
    _environment: Environment | None = None
    _measurement: Measurement | None = None
    kept_outputs: bytes | None = None  # of the first batches, for whoever stores the measurement

    @property
    def machine(self) -> Machine:
        return self.context.assignment.machine_for((self.guest_of or self.suite).name)

    @property
    def environment(self) -> Environment:
        if self._environment is None:
            self._environment = self.context.environment(self.machine)
        return self._environment

    @property
    def has_answered(self) -> bool:
        """Whether its board has been reached."""
        return self._environment is not None

    @property
    def log(self) -> Path:
        return self.context.run.root / "logs" / f"{self.suite.name}.{self.variant.id}.log"

    @functools.cached_property
    def graphs(self) -> Graphs:
        files = self.context.model_files(self.suite)
        if self.suite.document.model.is_an_engine_alone:
            return EngineAlone(files, self.prints, self.variant, self.settings, self.machine, self.log)
        host = self.context.host
        if self.stages:
            stages = {name: stage.graphs for name, stage in self.stages.items()}
            return PipelineGraphs(files, self.prints, self.variant, self.settings, host, self.log, stages)
        return Graphs(files, self.prints, self.variant, self.settings, host, self.log)

    @functools.cached_property
    def engine(self) -> Engine:
        if isinstance(self.graphs, PipelineGraphs):
            return PipelineEngine(self.graphs, self.machine, {name: each.engine for name, each in self.stages.items()})
        if self.variant.is_emulated:
            return EmulatedEngine(self.graphs, self.machine)
        return TensorRTEngine(self.graphs, self.machine)

    @property
    def known(self) -> Measurement | None:
        return self._measurement

    def with_settings(self, settings: Override) -> LiveSource:
        """The same variant under other settings, of which nothing is measured yet."""
        other = LiveSource(self.context, self.suite, self.variant, self.guest_of)
        other._settings = settings
        return other

    def in_suite(self, suite: Suite) -> LiveSource:
        """The same variant of a changed suite."""
        return LiveSource(self.context, suite, self.variant, self.guest_of)

    def blank(self, suite: Suite, name: str) -> Measurement:
        taken = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        blank = Measurement(suite.name, name, Origin.MEASURED, self.environment, taken)
        blank.suite_file = suite.file_from(self.context.options.root)
        return blank

    @property
    def measurement(self) -> Measurement:
        if self._measurement is None:
            identity = self.identity()
            self._measurement = replace(
                self.blank(self.suite, self.variant.id),
                fingerprint=identity.fingerprint,
                options=identity.options,
                declared=identity.declared,
                parts=[Part(name, part.suite.name, part.variant.id) for name, part in self.parts()],
            )
        return self._measurement

    def origin(self, is_timed: bool) -> Origin:
        return Origin.EMULATED if self.variant.is_emulated and not is_timed else Origin.MEASURED

    def paths(self) -> dict[str, str]:
        return self.engine.paths()

    def admit(self) -> None:
        """What this silicon or software cannot run is impossible. DLA that should be there, and is not, is not."""
        for name, stage in self.stages.items():
            try:
                stage.admit()
            except NoData as error:
                raise type(error)(of_stage(name, str(error)), ("model", "stages")) from None
        variant = self.variant
        environment = self.environment
        impossible = self.why_impossible(environment.compute_capability)
        if impossible:
            raise Impossible(impossible, ("matrix",))
        if variant.is_emulated:
            model = self.suite.document.model
            if model.is_an_engine_alone:
                raise Impossible("only TensorRT runs an engine, and the suite has no ONNX model", ("model", "engine"))
            if model.plugins or (model.reference and self.graphs.model.facts.plugins):
                if self.context.options.builder:
                    raise Unavailable("neither ONNX Runtime nor TensorRT-RTX has TensorRT's plugins", ("model",))
                raise Impossible("ONNX Runtime cannot run TensorRT plugins", ("matrix",))
            return
        offered = environment.dla_cores or 0
        if variant.dla_core is not None and variant.dla_core >= offered:
            missing = missing_dla(environment.module, environment.tensorrt, offered)
            raise Unavailable(f"{missing}; pytest-jetson doctor says how to mend it", ("matrix", "target"))
        if (
            variant.precision in ONLY_STRONGLY_TYPED
            and not self.machine.capabilities(Backend.TENSORRT).has_strong_types
        ):
            raise Impossible(f"TensorRT {environment.tensorrt} has no {variant.precision}", ("matrix",))

    def _build(self, again: bool) -> None:
        measurement = self.measurement
        measurement.build = None
        measurement.fingerprint.update(self.graphs.model.externals)
        if self.graphs.qdq_key:
            measurement.fingerprint.update(self.graphs.files.get(self.graphs.qdq_key).externals)
        try:
            build, measurement.layers = self.engine.build(again)
        finally:
            measurement.graph = self.engine.graph
            measurement.trtexec = self.engine.trtexec_options
        measurement.parts = self.engine.parts
        for each in (build, *(part.build for part in measurement.parts if part.build)):
            each.warnings = [self.context.scrub(warning) for warning in each.warnings]
            each.errors = [self.context.scrub(error) for error in each.errors]
        build.model_mb = self.graphs.model.megabytes
        measurement.build = build
        measurement.notes = list(self.engine.notes)

    def build(self) -> Measurement:
        if not self.measurement.build:
            self._build(self.context.options.rebuild and not self.guest_of)  # its own tests may have judged it
        return self.measurement

    @property
    def can_rebuild(self) -> bool:
        return not (self.variant.is_emulated or self.settings.build.engine or self.stages)

    def rebuild(self) -> None:
        """Build it anew without the caches, and forget what was measured of the engine before."""
        self.measurement.timing = None
        self.measurement.accuracy = None
        self.measurement.startup = None
        self.measurement.verdicts.clear()
        self._build(again=True)

    def forget_timing(self) -> None:
        self.measurement.timing = None

    @functools.cached_property
    def scoring(self) -> LiveScoring:
        return LiveScoring(self, self.engine)

    def accuracy(self) -> Accuracy:
        measurement = self.build()
        if measurement.accuracy:
            return measurement.accuracy
        if self.graphs.pruned_here and self.suite.document.model.reference:
            problem = "model.reference holds the dense model's outputs, which say nothing of a pruned one"
            raise Unavailable(
                f"{problem}; give sparse_path and a reference for each {{sparsity}}", ("model", "reference")
            )
        measurement.accuracy = self.scoring.accuracy()
        self.kept_outputs = self.scoring.kept_outputs
        self.remarks = self.scoring.remarks
        return measurement.accuracy

    @property
    def can_be_timed(self) -> bool:
        if self.stages:
            return all(stage.can_be_timed for stage in self.stages.values())
        return not self.variant.is_emulated or self.variant.precision not in ONLY_EMULATED

    def follow(self, state: BoardState | None) -> bool:
        """Take in the board's state during a round. True if it has changed, so that earlier rounds no longer count."""
        environment = self.environment
        if state is None:
            return False
        if state.power_mode != environment.power_mode:
            self.machine.forget()
            change = f"from {environment.power_mode} to {state.power_mode}"
            raise JetsonError(f"the power mode changed {change} during the session")
        if (state.clocks_locked, state.clock_caps_mhz) == (environment.clocks_locked, environment.clock_caps_mhz):
            return False
        environment.clocks_locked = state.clocks_locked
        environment.clock_caps_mhz = state.clock_caps_mhz
        return True

    def _take_round(self, index: int) -> Timed:
        return self.engine.time_round(index)

    def _is_enough(self, timing: Timing, plan: Plan) -> bool:
        return len(timing.rounds) >= self.engine.builds and not plan.wants_more(timing)

    @property
    def _timing_step(self) -> str:
        return f"timing {self.graphs.title}"

    def _add_round(self, timing: Timing) -> None:
        take = functools.partial(self._take_round, len(timing.rounds))
        timed, dropped = undisturbed(take, lambda taken: [taken.round], self.context.progress)
        if self.follow(timed.state) and timing.rounds:
            timing.rounds.clear()
            self._add_round(timing)  # a first round anew, since the layers' times are of the state before
            return
        timing.method = timed.method
        timing.retaken += dropped
        timing.rounds.append(timed.round)
        if timed.profile:
            rows = [Layer(row.name, row.ms, calls=row.calls) for row in timed.profile]
            self.measurement.layers = layers.rebook_dla_wait(layers.with_times(self.measurement.layers, rows))

    def build_to_time(self) -> Measurement:
        measurement = self.build()
        if not self.can_be_timed:
            raise Impossible(f"{self.judged_as} is only emulated on cpu, so it is not timed")
        return measurement

    def timing(self, plan: Plan) -> Measurement:
        measurement = self.build_to_time()
        latency = self.settings.latency
        timing = measurement.timing or Timing(tolerance=plan.tolerance, tail_tolerance=latency.tail_tolerance)
        with self.context.progress.step(self._timing_step):
            for _ in range(3 * latency.rounds):  # bounded, should the board's state keep changing
                if interference(timing) or self._is_enough(timing, plan):
                    break
                self._add_round(timing)
                measurement.timing = timing
                self.context.progress.tick(f"round {len(timing.rounds)} is done")
        return measurement

    def startup(self) -> Measurement:
        measurement = self.build_to_time()
        if not measurement.startup:
            self.context.workspace.dismiss()
            with self.context.progress.step(f"starting {self.graphs.title}"):
                starts = [self.engine.startup() for _ in range(STARTS)]
            measurement.startup = typical_start(starts)
        return measurement
