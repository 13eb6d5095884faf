"""The requests that a worker answers, each after the class of its reply."""

from dataclasses import dataclass, field
from operator import le
from typing import Any, Dict, List, Optional, Sequence

from .codec import Word
from .protocol import Done, Request
from .readings import BoardState, Environment, Moment, Round, Sensors, Startup


class Backend(Word):
    ONNX_RUNTIME = "onnxruntime"
    TENSORRT = "tensorrt"
    RELAY = "relay"  # a stage whose inputs go back to the host, which has it run elsewhere


@dataclass
class End:
    """An input or an output of an engine."""

    name: str
    is_input: bool
    dtype: str
    shape: List[int]  # with -1 for a dynamic axis
    profile: Optional[List[List[int]]] = None  # min, opt and max of a dynamic input

    def takes(self, shape: Sequence[int]) -> bool:
        if not self.profile:
            return list(shape) == self.shape
        low, _, high = self.profile
        return len(low) == len(shape) and all(map(le, low, shape)) and all(map(le, shape, high))

    @property
    def span(self) -> str:
        """The shapes that it takes, in words."""
        low, _, high = self.profile or [self.shape] * 3
        return str(low) if low == high else f"{low} to {high}"


@dataclass
class Job:
    """One engine: how to get it, and the shapes that it runs at. Paths are on the worker's machine."""

    backend: Backend
    graph: str
    key: str = ""  # stands for the files' content and the options
    precision: str = "fp32"
    strongly_typed: bool = False
    tf32: bool = True  # whether fp32 products may round their inputs; there is one switch for the whole engine
    dla_core: Optional[int] = None
    sparse: bool = False
    shapes: Dict[str, List[int]] = field(default_factory=dict)
    profile: Dict[str, List[List[int]]] = field(default_factory=dict)  # min, opt and max of dynamic inputs
    workspace_mb: Optional[int] = None
    keep_fp32: List[str] = field(default_factory=list)  # node names
    keep_tensors: List[str] = field(default_factory=list)  # their outputs, for layers that the parser renames
    keep_fp16: List[str] = field(default_factory=list)  # likewise, where a calibrator would let them be int8
    keep_fp16_tensors: List[str] = field(default_factory=list)
    keep_on_gpu: List[str] = field(default_factory=list)  # likewise, in a DLA build
    keep_on_gpu_tensors: List[str] = field(default_factory=list)
    obeys: bool = True  # without it, the layers' precisions are only wishes
    int8_alone: bool = False  # what is not int8 is fp32, and not fp16
    optimization_level: Optional[int] = None
    half_io: bool = False  # of a weakly typed network; a strongly typed one has it in its graph
    timing_cache: Optional[str] = None  # the user's own, in place of ours; empty for one that does not exist yet
    calibrator: Optional[str] = None
    calibration: Optional[str] = None  # a file of batches
    calibration_cache: Optional[str] = None
    ranges: Optional[Dict[str, float]] = None  # by tensor, from our own calibration in place of TensorRT's
    engine: Optional[str] = None  # the user's own
    plugins: List[str] = field(default_factory=list)
    draw: Optional[int] = None  # which of several builds of one engine; each picks its kernels without the timing cache
    optimise: bool = True  # ONNX Runtime's optimiser would undo an emulation
    lanes: int = (
        1  # for ONNX Runtime: batches that run side by side, which uses the cores better than threads within one
    )
    plan: Optional[str] = None  # for a start: the engine's file, since looking it up in the cache would start CUDA
    function: Optional[str] = None  # of a pipeline, as "module:function"; `graph` is then the module's file
    import_from: List[str] = field(default_factory=list)  # folders, for that module's own imports
    stages: Dict[str, "Job"] = field(default_factory=dict)
    takes: List[End] = field(default_factory=list)  # as a stage

    @property
    def precision_flags(self) -> List[str]:
        """Of a weakly typed network."""
        if self.precision == "int8":
            return ["int8"] if self.int8_alone else ["int8", "fp16"]
        return ["fp16"] if self.precision == "fp16" else []


@dataclass
class MachineFacts:
    """What is known without loading TensorRT."""

    is_jetson: bool
    has_gpu: bool
    environment: Environment
    power_modes: List[str]
    lock: str
    cache: str
    python: str
    other_pythons: List[str]


@dataclass
class Identify(Request[MachineFacts]):
    pass


@dataclass
class Glance(Request[Sensors]):
    pass


@dataclass
class BoardFiles:
    files: Dict[str, str]  # as Latin-1, which carries any bytes


@dataclass
class ReadBoardFiles(Request[BoardFiles]):
    """Every file that the facts and the sensors come from."""


@dataclass
class Capabilities:
    """What a backend finds when it is loaded."""

    environment: Environment
    has_flags: bool = False  # precisions can be asked for with builder flags, as up to TensorRT 10
    has_strong_types: bool = False
    problem: Optional[str] = None  # why no engine can run here


@dataclass
class Probe(Request[Capabilities]):
    backend: Backend


@dataclass
class Tried:
    lacking: List[str]  # the operators that the parser does not know
    error: Optional[str] = None


@dataclass
class TryToBuild(Request[Tried]):
    """With TensorRT-RTX, which needs no GPU for that. The engine is thrown away."""

    job: Job
    operators: List[str]


@dataclass
class Upload:
    folder: Optional[str]  # None until it is whole


@dataclass
class Find(Request[Upload]):
    key: str


@dataclass
class Put(Request[Upload]):
    """One piece of one file. The last piece of the last file makes the upload appear."""

    key: str
    name: str
    last: bool
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Keep(Request[Done]):
    """Hold a batch, so that it crosses the network once."""

    key: str
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Built:
    plan_bytes: int
    working_bytes: int
    log: List[str]
    layers: Optional[str] = None  # the inspector's JSON
    seconds: Optional[float] = None
    folder: str = ""  # of its cache entry
    fresh: bool = False
    sha256: Optional[str] = None  # of the engine's file


@dataclass
class Build(Request[Built]):
    job: Job
    again: bool
    limit_gb: float


@dataclass
class Described:
    ends: List[End]
    metadata: Dict[str, str]  # Ultralytics' header, with its values as an ONNX export of theirs has them


@dataclass
class Describe(Request[Described]):
    """The user's own engine, whose job has no shapes yet."""

    job: Job


@dataclass
class Piece:
    is_there: bool
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Fetch(Request[Piece]):
    """Part of a file in an engine's cache entry. Past its end, the piece is empty."""

    entry: str
    name: str
    offset: int
    size: int


@dataclass
class Load(Request[Done]):
    job: Job


@dataclass
class Outputs:
    arrays: Dict[str, Any] = field(default_factory=dict)
    uncalled: List[str] = field(default_factory=list)  # the stages that a pipeline has not called since it was loaded


@dataclass
class Relayed:
    """The inputs of a stage, sent ahead of the reply. The host answers with `Outputs`."""

    stage: str
    arrays: Dict[str, Any] = field(default_factory=dict)


# The requests with `batch` and `arrays` take their inputs as arrays, or as the key of a batch that was kept.


@dataclass
class Infer(Request[Outputs]):
    batch: Optional[str] = None
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class InferEach(Request[Outputs]):
    """Several joined batches, side by side on the CPU."""

    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class LayerTime:
    name: str
    ms: float
    calls: Optional[float] = None  # of a pipeline's stage, in a frame


@dataclass
class Timed:
    round: Round
    method: Dict[str, str]
    state: Optional[BoardState] = None
    profile: List[LayerTime] = field(default_factory=list)
    libraries: Dict[str, str] = field(default_factory=dict)  # that a program loaded, with their versions


@dataclass
class Time(Request[Timed]):
    """A pipeline's arrays are several batches, joined."""

    job: Job
    round_s: float
    graph: bool
    with_profile: bool = False
    batch: Optional[str] = None
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class TimedTogether:
    alone: List[Timed]
    together: List[Timed]


@dataclass
class TimeTogether(Request[TimedTogether]):
    """A round of each engine alone, then of all at once."""

    jobs: List[Job]
    round_s: float
    graphs: List[bool]
    batch: Optional[str] = None
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Start(Request[Startup]):
    """The first request to its process."""

    job: Job
    batch: Optional[str] = None
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Neighbours:
    taken_share: Optional[float]
    state: Optional[BoardState] = None


@dataclass
class Watch(Request[Neighbours]):
    """How much of the GPU other processes take. It has a process of its own, since the probe takes memory."""


@dataclass
class Pace:
    """One member of a workload."""

    job: Job
    graph: bool = False
    rate_hz: Optional[float] = None  # None: flat out
    deadline_ms: Optional[float] = None


@dataclass
class Slice:
    """What a workload did since the last one. `arrays` has the frames that ended, by the member's place."""

    moment: Moment
    is_alone: bool
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class RunWorkload(Request[Done]):
    """Slices come before its reply. Its arrays are joined twice: by member, and within that by batch."""

    members: List[Pace]
    seconds: float
    alone_s: float
    batch: Optional[str] = None
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Woken:
    cores: Optional[List[int]]


@dataclass
class Wake(Request[Woken]):
    """Which DLA cores an engine wakes."""

    job: Job
    batch: Optional[str] = None
    arrays: Dict[str, Any] = field(default_factory=dict)


@dataclass
class Printed:
    text: str


@dataclass
class Trtexec(Request[Printed]):
    job: Job


@dataclass
class Search:
    """Where a figure is in a program's output."""

    json: Optional[str] = None
    pattern: Optional[str] = None


@dataclass
class RunProgram(Request[Timed]):
    """Its output comes before the reply, as `Printed`."""

    arguments: List[str]
    cwd: str
    timeout_s: float
    seconds: Optional[float] = None  # after which it is stopped, and has not failed
    watches_gpu: bool = False
    figures: Dict[str, Search] = field(default_factory=dict)
    expect: List[str] = field(default_factory=list)
    forbid: List[str] = field(default_factory=list)
    hidden: Dict[str, str] = field(default_factory=dict)  # variables' values, each with the name that replaces it
