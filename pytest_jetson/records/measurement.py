"""All that was observed of one variant. None always means unknown.

These classes are the stored format: a field may be added with a default, and never renamed or removed.
They spell their types with `typing`, because Python 3.8 must evaluate them to read a file.
"""

from dataclasses import dataclass, field
from statistics import median
from typing import Dict, List, Optional

from ..worker.codec import Word
from ..worker.readings import Environment as Environment
from ..worker.readings import Round as Round


class Route(Word):
    """How a build obtained its precision."""

    FLAGS = "flags"
    CALIBRATOR = "calibrator"
    CALIBRATION_CACHE = "calibration cache"
    QDQ_MODEL = "Q/DQ model"
    CONVERTED = "converted graph"
    EMULATED = "emulated"
    USERS_ENGINE = "the user's engine"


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


@dataclass
class Part:
    """An output, or a `split` part of one, against the reference. Each list has an entry per sample."""

    output: str
    shape: List[int]
    sample: List[int] = field(default_factory=list)
    error: List[Optional[float]] = field(default_factory=list)  # None: not finite, or the reference is blank
    cosine: List[Optional[float]] = field(default_factory=list)
    atol: List[Optional[float]] = field(default_factory=list)  # the smallest that passes with the suite's rtol
    wrong: List[float] = field(default_factory=list)  # the share of wrong elements
    worst: List[int] = field(default_factory=list)  # the flat index of the worst element
    got: List[Optional[float]] = field(default_factory=list)
    expected: List[Optional[float]] = field(default_factory=list)
    broken: Dict[str, str] = field(default_factory=dict)  # by sample: what fails whatever the limits
    patterns: Dict[str, str] = field(default_factory=dict)  # by sample: where the wrong elements lie
    mixed_scales: Optional[str] = None


@dataclass
class Classes:
    """Per sample. A rank is the number of classes that scored above the label."""

    agrees: List[int] = field(default_factory=list)
    rank: List[int] = field(default_factory=list)
    reference_rank: List[int] = field(default_factory=list)
    unpruned_rank: List[int] = field(default_factory=list)
    unpruned_agrees: List[int] = field(default_factory=list)  # the pruned reference with the unpruned one


@dataclass
class Matches:
    """Per sample: the reference's detections and those missed, the engine's and those unmatched."""

    expected: List[int] = field(default_factory=list)
    missed: List[int] = field(default_factory=list)
    found: List[int] = field(default_factory=list)
    extra: List[int] = field(default_factory=list)


@dataclass
class Masks:
    agreement: List[float] = field(default_factory=list)  # per sample
    intersection: Dict[str, int] = field(default_factory=dict)  # pixels per class, over all samples
    union: Dict[str, int] = field(default_factory=dict)


@dataclass
class Accuracy:
    scoring: str  # a digest of the settings that shaped these figures, apart from their limits
    samples: int = 0
    total: int = 0  # in the whole data set, over which the samples are spread evenly
    batch: int = 1
    random_input: bool = False
    parts: Dict[str, Part] = field(default_factory=dict)
    classes: Optional[Classes] = None
    detections: Dict[str, Matches] = field(default_factory=dict)
    masks: Dict[str, Masks] = field(default_factory=dict)
    metrics: Dict[str, List[Optional[float]]] = field(default_factory=dict)
    labels: Optional[str] = None  # a digest
    tensors: Optional[str] = None  # the checksum of the .npz beside the measurement
    fault: List[str] = field(default_factory=list)  # what the emulation says of a failure

    def in_data(self, sample: int) -> int:
        """A sample's number in the user's data."""
        return sample * max(self.total, self.samples) // max(self.samples, 1)


@dataclass
class Timing:
    method: Dict[str, str] = field(default_factory=dict)
    tolerance: Optional[float] = None
    rounds: List[Round] = field(default_factory=list)

    def typical(self, figure: str) -> Optional[float]:
        """The median, over the rounds, of one of a round's figures."""
        values = [getattr(one, figure) for one in self.rounds]
        known = [value for value in values if value is not None]
        return float(median(known)) if known else None

    @property
    def series(self) -> List[List[float]]:
        """The rounds as the gate takes them: a summary stands in with its median alone."""
        return [one.samples or [one.median_ms] for one in self.rounds if one.median_ms]

    @property
    def throttled(self) -> bool:
        return any(one.throttled for one in self.rounds)


@dataclass
class Member:
    """One engine of a concurrent group."""

    variant: str
    fingerprint: Dict[str, str] = field(default_factory=dict)
    options: Dict[str, str] = field(default_factory=dict)
    alone: Timing = field(default_factory=Timing)
    together: Timing = field(default_factory=Timing)


@dataclass
class Measurement:
    suite: str
    variant: str
    source: str  # "measured" or "imported"
    environment: Environment
    taken: Optional[str] = None
    origin: List[str] = field(default_factory=list)  # imported: the files, and a credit
    notes: List[str] = field(default_factory=list)
    fingerprint: Dict[str, str] = field(default_factory=dict)  # checksums of the model and the inputs
    options: Dict[str, str] = field(default_factory=dict)  # build options
    graph: Optional[str] = None  # the cache entry of the ONNX graph that the builder was given
    trtexec: List[str] = field(default_factory=list)  # the options that build the same engine
    error: Optional[str] = None  # why measuring stopped
    verdicts: Dict[str, str] = field(default_factory=dict)  # of build and accuracy, for `accept`
    build: Optional[Build] = None
    accuracy: Optional[Accuracy] = None
    timing: Optional[Timing] = None
    layers: List[Layer] = field(default_factory=list)
    members: List[Member] = field(default_factory=list)

    def typical(self, figure: str) -> Optional[float]:
        return self.timing.typical(figure) if self.timing else None


@dataclass
class Result:
    """The outcome of one test."""

    test: str
    suite: str
    check: str
    variant: Optional[str]
    outcome: str  # passed, failed, xfailed, unchecked, skipped or error
    source: Optional[str] = None  # measured, emulated, replayed or imported
    message: str = ""
    figure: str = ""  # a few words for a table
    figures: Dict[str, float] = field(default_factory=dict)
    advice: List[str] = field(default_factory=list)


@dataclass
class Run:
    started: Optional[str] = None
    header: List[str] = field(default_factory=list)
    results: List[Result] = field(default_factory=list)
