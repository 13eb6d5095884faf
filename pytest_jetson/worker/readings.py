"""What a worker reads from its machine. None always means unknown.

`Environment`, `Round`, `Execution` and `Startup` are stored as they are: a field may be added with a default, and
never renamed or removed.
"""

from dataclasses import dataclass, field
from statistics import median
from typing import Any, Dict, List, Optional

KEPT_SAMPLES = 101
KEPT_SIDE_SAMPLES = 9  # of the held and the enqueue times: enough for their quartiles
CLOCK_TICK_MS = 1e-6
BETWEEN = "the code between the stages"  # its row in a pipeline's profile


@dataclass
class Environment:
    module: str
    power_mode: Optional[str] = None  # on cpu and cuda, the processor's model
    board: Optional[str] = None  # a hash that tells two boards of one module apart
    l4t: Optional[str] = None
    jetpack: Optional[str] = None
    cuda: Optional[str] = None
    tensorrt: Optional[str] = None
    onnxruntime: Optional[str] = None
    python: Optional[str] = None
    gpu: Optional[str] = None
    compute_capability: Optional[float] = None
    sm_count: Optional[int] = None
    dla_cores: Optional[int] = None
    clocks_locked: Optional[bool] = None
    clock_caps_mhz: Dict[str, int] = field(default_factory=dict)


@dataclass
class BoardState:
    """The part of an environment that can change while a session runs."""

    power_mode: Optional[str]
    clocks_locked: Optional[bool]
    clock_caps_mhz: Dict[str, int]


@dataclass
class Execution:
    """One run of a user's program."""

    seconds: float = 0
    status: Optional[int] = None  # negative for a signal, and None if we stopped it
    timed_out: bool = False
    figures: Dict[str, List[float]] = field(default_factory=dict)  # the samples of each
    counts: Dict[str, int] = field(default_factory=dict)  # how many there were
    missing: Dict[str, str] = field(default_factory=dict)  # the figures that it did not give, with the reason
    unmet: List[str] = field(default_factory=list)  # the patterns that were expected in vain
    forbidden: Dict[str, str] = field(default_factory=dict)  # those that matched, each with its line
    tail: str = ""  # the end of the output, if something was wrong with it
    gpu_s: Optional[float] = None  # the whole board's load, summed over the run
    peak_gpu_load: Optional[float] = None
    held_gpu: bool = False  # something opened or woke the GPU, or took its memory
    woke_dla: bool = False
    ram_mb: Optional[float] = None
    is_ram_a_floor: bool = False

    @property
    def is_broken(self) -> bool:
        return bool(self.status or self.timed_out or self.unmet or self.forbidden)


@dataclass
class Round:
    """Times are compute times in milliseconds, unless named otherwise. A summary has no samples."""

    median_ms: Optional[float] = None
    p99_ms: Optional[float] = None
    count: Optional[int] = None
    qps: Optional[float] = None
    latency_ms: Optional[float] = None  # with the copies
    enqueue_ms: Optional[float] = None
    h2d_ms: Optional[float] = None
    d2h_ms: Optional[float] = None
    steady: Optional[bool] = None
    gpu_mhz: Optional[float] = None
    temperature_c: Optional[float] = None
    throttled: Optional[bool] = None
    overcurrent_events: Optional[int] = None
    watts: Optional[float] = None
    rail_watts: Dict[str, float] = field(default_factory=dict)
    samples: List[float] = field(default_factory=list)
    enqueue_samples: List[float] = field(default_factory=list)
    held_ms: Optional[float] = None  # the GPU's time without the host
    held_samples: List[float] = field(default_factory=list)
    waits_on_host: Optional[bool] = None  # then it has no held time
    lost_share: Optional[float] = None  # of the GPU's time, to other processes, by the probe
    idle_load: Optional[float] = None  # the board's own figure before we began, as a share of the GPU at full clock
    sm_mhz: Optional[float] = None  # by the probe; `gpu_mhz` is what the board says
    bandwidth_gbs: Optional[float] = None
    build: Optional[int] = None  # which one, from 1, if the rounds are spread over several
    program: Optional[Execution] = None  # of a command, whose sensors' figures are the highest of the run

    @property
    def taken_share(self) -> Optional[float]:
        """How much of the GPU something else took."""
        return max((share for share in (self.lost_share, self.idle_load) if share is not None), default=None)

    @property
    def energy_mj(self) -> Optional[float]:
        return self.watts * 1000 / self.qps if self.watts and self.qps else None


@dataclass
class Startup:
    """Of a fresh process, from the engine's file to its first result. Of a command, it has only the memory."""

    load_ms: Optional[float] = None
    ram_mb: Optional[float] = None  # the most that the process and the GPU held
    is_ram_a_floor: Optional[bool] = None  # the board did not show the GPU's share, so it may have been more


@dataclass
class Moment:
    """The board at one time in a workload."""

    at_s: float
    gpu_mhz: Optional[float] = None
    temperature_c: Optional[float] = None
    throttled: Optional[bool] = None
    watts: Optional[float] = None
    ram_mb: Optional[float] = None
    peak_ram_mb: Optional[float] = None  # so far, which includes the loading
    is_ram_a_floor: Optional[bool] = None


@dataclass
class Sensors:
    """A board that we leave idle. Loads are shares of 1."""

    gpu_mhz: Optional[int]
    temperature_c: Optional[float]
    throttled: Optional[bool]
    watts: Optional[float]
    rail_watts: Dict[str, float]
    gpu_load: Optional[float]
    cpu_load: Optional[float]
    cpus_online: List[int]
    cpus_present: List[int]
    temperatures_c: Dict[str, float]
    throttling: List[str]
    overcurrent_events: Optional[int]
    awake_dla_cores: Optional[List[int]]
    has_power_monitor: bool


def rounded(value: float) -> float:
    return float(f"{value:.6g}")


def at_even_ranks(samples: List[float], most: int) -> List[float]:
    ordered = sorted(samples)
    count = min(len(ordered), most)
    return [ordered[round(rank * (len(ordered) - 1) / max(count - 1, 1))] for rank in range(count)]


def quantiles(times: List[float], most: int) -> List[float]:
    """As a round keeps them."""
    return [rounded(max(each, CLOCK_TICK_MS)) for each in at_even_ranks(times, most)]


def distribution(samples: List[float]) -> Dict[str, Any]:
    """What a round keeps of its compute times."""
    kept = quantiles(samples, KEPT_SAMPLES)
    p99 = max(sorted(samples)[-1 - len(samples) // 100], CLOCK_TICK_MS)
    return {"median_ms": rounded(median(kept)), "p99_ms": rounded(p99), "count": len(samples), "samples": kept}
