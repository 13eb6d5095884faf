"""All that was observed of one variant. None always means unknown.

These classes are the stored format: a field may be added with a default, and never renamed or removed.
They spell their types with `typing`, because Python 3.8 must evaluate them to read a file.
"""

from dataclasses import dataclass, field, replace
from statistics import median
from typing import Dict, List, Optional

from ..kind_table import COMMAND
from ..worker.codec import Word
from ..worker.protocol import Fault
from ..worker.readings import Environment as Environment
from ..worker.readings import Execution as Execution
from ..worker.readings import Round as Round
from ..worker.readings import Startup as Startup
from .accuracy import Accuracy
from .run import Origin
from .scores import HIGHER, LOWER
from .workload import Course


class Route(Word):
    """How a build obtained its precision."""

    FLAGS = "flags"
    CALIBRATOR = "calibrator"
    CALIBRATION_CACHE = "calibration cache"
    QDQ_MODEL = "Q/DQ model"
    CONVERTED = "converted graph"
    EMULATED = "emulated"
    USERS_ENGINE = "the user's engine"


class Standing(Word):
    """How a measurement came out of one of its tests, which decides whether it may become a baseline."""

    PASSED = "passed"
    FAILED = "failed"
    UNCHECKED = "unchecked"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    DRIFTED = "drifted"  # it failed only against the baseline that it would replace
    DONE = "done"  # of the timing, which has no verdict of its own


VERSIONS = {"tensorrt": "TensorRT", "l4t": "L4T", "jetpack": "JetPack", "cuda": "CUDA", "onnxruntime": "ONNX Runtime"}
TIMING = "timing"  # its name in `Measurement.verdicts`
_FIGURES = ("median_ms", "p99_ms", "latency_ms", "held_ms", "enqueue_ms", "qps", "watts", "energy_mj")
_OF_A_BUILD = ("engine_mb", "memory_mb", "dla_share", "dla_subgraphs", "gpu_layers", "sparse_eligible", "sparse_chosen")
FLAG_ROUTES = (Route.FLAGS, Route.CALIBRATOR, Route.CALIBRATION_CACHE)  # the builder may keep any layer wider


@dataclass
class Layer:
    name: str
    ms: Optional[float] = None
    kind: Optional[str] = None
    precision: Optional[str] = None
    device: Optional[str] = None
    tactic: Optional[str] = None
    nodes: List[str] = field(default_factory=list)  # the ONNX nodes that it was made from
    calls: Optional[float] = None  # in a frame, where it stands for a pipeline's stage


@dataclass
class Fallback:
    layer: str
    kind: Optional[str] = None
    reason: Optional[str] = None


@dataclass
class Build:
    route: Optional[Route] = None
    seconds: Optional[float] = None
    engine_mb: Optional[float] = None
    memory_mb: Optional[float] = None
    model_mb: Optional[float] = None  # of the ONNX model
    engine_sha256: Optional[str] = None
    precisions: Optional[Dict[str, int]] = None  # compute layers in each, and in "unknown"
    product_precisions: Optional[Dict[str, int]] = None  # of convolutions and products; in a DLA build, of DLA's
    quantised_layers: Optional[int] = None  # in the graph that we converted
    products: Optional[int] = None  # the model's convolutions and products
    dla_products: Optional[int] = None
    dla_share: Optional[float] = None  # of the model's multiply-adds
    dla_precision_shares: Dict[str, float] = field(default_factory=dict)  # of DLA's multiply-adds
    dla_layers: Optional[int] = None
    dla_subgraphs: Optional[int] = None
    gpu_layers: Optional[int] = None  # compute layers on the GPU, in a DLA build
    dla_cores_woken: Optional[List[int]] = None
    fallbacks: List[Fallback] = field(default_factory=list)
    sparse_pruned: Optional[int] = None
    sparse_eligible: Optional[int] = None
    sparse_chosen: Optional[int] = None
    calibration: Optional[str] = None
    warnings: List[str] = field(default_factory=list)
    errors: List[str] = field(default_factory=list)  # those that the builder logged and got over

    def figures(self) -> Dict[str, float]:
        """Those that are known, by the names of their JUnit properties."""
        found = {name: getattr(self, name) for name in _OF_A_BUILD}
        return {name: value for name, value in found.items() if value is not None}


@dataclass(frozen=True)
class Quantity:
    """What a gate compares: a time, or a figure that a program prints."""

    name: str = ""  # of the figure
    unit: str = ""
    better: Optional[str] = None  # without it, nothing is compared
    tolerance: Optional[float] = None

    @property
    def is_gain(self) -> bool:
        return self.better == HIGHER


TIME = Quantity(unit="ms", better=LOWER)


@dataclass
class Timing:
    method: Dict[str, str] = field(default_factory=dict)
    tolerance: Optional[float] = None
    rounds: List[Round] = field(default_factory=list)
    tail_tolerance: Optional[float] = None
    retaken: int = 0  # rounds that another process disturbed, and that are not among these

    def typical(self, figure: str) -> Optional[float]:
        """The median, over the rounds, of one of a round's figures."""
        values = [getattr(one, figure) for one in self.rounds]
        known = [value for value in values if value is not None]
        return float(median(known)) if known else None

    def figures(self) -> Dict[str, float]:
        """Those that are known, by the names of their JUnit properties."""
        found = {name: self.typical(name) for name in _FIGURES}
        return {name: value for name, value in found.items() if value is not None}

    @property
    def series(self) -> List[List[float]]:
        """The rounds as the gate takes them: a summary stands in with its median alone."""
        return [one.samples or [one.median_ms] for one in self.rounds if one.median_ms]


@dataclass
class Member:
    """One engine of a concurrent group or a workload. In a workload it has no timing."""

    variant: str  # after its suite's name and a slash, if that is another
    fingerprint: Dict[str, str] = field(default_factory=dict)
    options: Dict[str, str] = field(default_factory=dict)
    declared: Optional[Dict[str, str]] = None
    alone: Timing = field(default_factory=Timing)
    together: Timing = field(default_factory=Timing)


@dataclass
class Part:
    """An engine of a pipeline. Those of a pipeline within it have both stages' names, with a slash between."""

    stage: str
    suite: str
    variant: str
    build: Optional[Build] = None
    layers: List[Layer] = field(default_factory=list)


def listing(parts: List[Part]) -> bytes:
    """What stands for a pipeline's engine: its engines in an export, as sha256sum checks them."""
    lines = [f"{part.build.engine_sha256}  ../{part.suite}/{part.variant}.engine\n" for part in parts if part.build]
    return "".join(lines).encode()


@dataclass
class Measurement:
    suite: str
    variant: str
    source: Origin  # measured or imported
    environment: Environment
    taken: Optional[str] = None
    origin: List[str] = field(default_factory=list)  # imported: the files, and a credit
    notes: List[str] = field(default_factory=list)
    fingerprint: Dict[str, str] = field(default_factory=dict)  # checksums of the model and the inputs
    options: Dict[str, str] = field(default_factory=dict)  # build options
    has_every_option: bool = False  # imported: `options` holds the whole command line, not only a few of its options
    declared: Optional[Dict[str, str]] = None  # how the suite described its files and its timing
    suite_file: Optional[str] = None  # from pytest's rootdir
    graph: Optional[str] = None  # the cache entry of the ONNX graph that the builder was given
    trtexec: List[str] = field(default_factory=list)  # the options that build the same engine
    error: Optional[str] = None  # why measuring stopped
    fault: Optional[Fault] = None  # what kind of error that was, if a child's
    verdicts: Dict[str, Standing] = field(default_factory=dict)
    build: Optional[Build] = None
    accuracy: Optional[Accuracy] = None
    timing: Optional[Timing] = None
    layers: List[Layer] = field(default_factory=list)
    members: List[Member] = field(default_factory=list)
    parts: List[Part] = field(default_factory=list)
    startup: Optional[Startup] = None  # the medians of several
    workload: Optional[Course] = None
    quantities: List[Quantity] = field(default_factory=list)  # a command's figures
    libraries: Dict[str, str] = field(default_factory=dict)  # that its processes loaded, with their versions
    regressions: List[str] = field(default_factory=list)  # in a run: what accepting it would accept
    unasked: List[str] = field(default_factory=list)  # in an update's run: tests that it fails, and nobody selected

    @property
    def exported_name(self) -> str:
        """Of the file that its `engine_sha256` is of."""
        return f"{self.variant}.stages" if self.parts else f"{self.variant}.engine"

    def typical(self, figure: str) -> Optional[float]:
        return self.timing.typical(figure) if self.timing else None

    @property
    def is_of_a_command(self) -> bool:
        return self.variant == COMMAND

    @property
    def executions(self) -> List[Execution]:
        return [one.program for one in self.timing.rounds if one.program] if self.timing else []

    def series(self, quantity: Quantity) -> List[List[float]]:
        """The samples of each round that has any."""
        if quantity.name:
            return [each.figures[quantity.name] for each in self.executions if each.figures.get(quantity.name)]
        return self.timing.series if self.timing else []

    def level(self, quantity: Quantity) -> Optional[float]:
        """The median of the rounds' medians."""
        if not quantity.name:
            return self.typical("median_ms")
        series = self.series(quantity)
        return float(median(map(median, series))) if series else None

    @property
    def is_spread_over_builds(self) -> bool:
        return bool(self.timing and any(one.build for one in self.timing.rounds))

    def of_first_build(self) -> "Measurement":
        """Where the rounds were spread over builds, with those alone of the engine that every other test is of."""
        if not (self.timing and self.is_spread_over_builds):
            return self
        return replace(self, timing=replace(self.timing, rounds=[one for one in self.timing.rounds if one.build == 1]))
