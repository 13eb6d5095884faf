"""What was observed of a workload. Its size does not depend on how long that ran. None always means unknown.

These classes are the stored format: a field may be added with a default, and never renamed or removed.
"""

from dataclasses import dataclass, field
from typing import List, Optional

WINDOWS = 100  # equal spans of the planned time, each a point of every series
Series = List[Optional[float]]


@dataclass
class Frames:
    """A frame's latency runs from when it was due to its result on the host."""

    count: int
    missed: int  # 0 for a member without a deadline
    p50_ms: float
    p99_ms: float
    max_ms: float
    late_p99_ms: float  # from when it was due to when it began
    unfinished: int = 0  # they were still queued at the end; each counts with the time that it had waited by then
    typical_ms: float = 0  # the mean without the fastest and the slowest tenth
    missed_s: float = 0  # the sum of the missed frames' latencies


@dataclass
class Paced:
    """One member."""

    label: str
    rate_hz: Optional[float] = None  # None: flat out
    deadline_ms: Optional[float] = None
    alone: Optional[Frames] = None
    together: Optional[Frames] = None
    first_tenth: Optional[Frames] = None
    last_tenth: Optional[Frames] = None
    p50_ms: Series = field(default_factory=list)
    max_ms: Series = field(default_factory=list)


@dataclass
class Throttling:
    at_s: float
    temperature_c: Optional[float] = None


@dataclass
class Course:
    """The series are of the members together."""

    seconds: float  # as planned
    ran_s: float
    is_whole: bool
    members: List[Paced]
    throttling: Optional[Throttling] = None  # its beginning
    taken_share: Optional[float] = None  # of the GPU, by other processes, just before or after
    peak_temperature_c: Optional[float] = None
    peak_watts: Optional[float] = None
    peak_ram_mb: Optional[float] = None
    is_ram_a_floor: Optional[bool] = None  # the board did not show the GPU's share, so it may have been more
    gpu_mhz: Series = field(default_factory=list)
    temperature_c: Series = field(default_factory=list)
    watts: Series = field(default_factory=list)
    ram_mb: Series = field(default_factory=list)

    def window_of(self, at_s: float) -> int:
        return min(int(at_s / self.seconds * WINDOWS), WINDOWS - 1)
