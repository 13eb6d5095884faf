"""A session's results, as `run.json` stores them. A field may be added with a default, and never renamed or removed."""

from dataclasses import dataclass, field
from typing import Dict, List, Optional, Tuple

from ..kind_table import COMMAND, WITH_RECORD
from ..worker.codec import Word
from .scores import RELEASED, Traits, released_traits

REPLAY_OF = "replay of"  # in the first line of a replay's header, by which stored runs are told apart
UNFINISHED = "the session has not finished"


class Outcome(Word):
    """A check gives one of the first four."""

    PASSED = "passed"
    FAILED = "failed"
    UNCHECKED = "unchecked"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    ERROR = "error"


class Origin(Word):
    """Where a result's numbers came from."""

    MEASURED = "measured"
    EMULATED = "emulated"
    REPLAYED = "replayed"
    IMPORTED = "imported"


class Reason(Word):
    """The sorts of verdict on which something else acts."""

    ONE_SAMPLE = "one sample"  # an accuracy failure that a single input shows
    DRIFT = "drift"
    SLOWER = "slower"
    FASTER = "faster"
    NOT_COMPARABLE = "not comparable"
    NO_BASELINE = "no baseline"
    NO_RECORDING = "no recording"  # none, a stale one, or one that lacks what the test needs
    NEW_BASELINE = "new baseline"  # it was measured, and not judged
    NO_ENGINE = "no engine"  # the builder refused a variant that has never built
    BROKEN = "broken"  # something went wrong on the way to the check
    DISK = "disk"
    INTERRUPTED = "interrupted"  # it kept what it had measured, and the session ends after it
    ENDED = "ended"  # an earlier test of the variant could not go on
    HEAVY = "heavy"  # its suite is measured only when it is asked for


def engine_name(suite: str, variant: str) -> str:
    return f"{suite}/{variant}"


@dataclass
class Result:
    """The outcome of one test."""

    test: str
    suite: str
    check: str
    variant: Optional[str]
    outcome: Outcome
    source: Optional[Origin] = None
    message: str = ""
    figure: str = ""  # a few words for a table
    figures: Dict[str, float] = field(default_factory=dict)
    advice: List[str] = field(default_factory=list)
    verdict: Optional[Outcome] = None  # the check's own, before xfail and strict
    reason: Optional[Reason] = None
    stale: bool = False  # some of the variant's recording is of something else
    new_model: Dict[str, str] = field(default_factory=dict)  # by heading: the baseline's model beside a changed one
    changes: List[str] = field(default_factory=list)  # the lines of `advice` that tell of a change since the baseline
    board: Optional[str] = None  # "module/mode", in a run of several
    engines: Dict[str, str] = field(default_factory=dict)  # that took part, with their checksums, or "" if unknown
    scores: Dict[str, Traits] = field(default_factory=dict)  # those of `figures` that tables show, the main one first
    limits: List[str] = field(default_factory=list)  # that it was held to

    def __post_init__(self) -> None:
        """Releases up to 0.3 stored the figures alone, with a margin for each score that had a limit."""
        if not self.scores and self.variant != COMMAND:
            names = [name for name in self.figures if name in RELEASED or f"reference_{name}" in self.figures]
            found = {name: released_traits(name) for name in names}
            self.scores = {
                name: traits
                for name, traits in sorted(found.items(), key=lambda item: not item[1].is_share)
                if not traits.is_detail or f"margin_{name}" in self.figures
            }

    @property
    def name(self) -> str:
        """Without its file."""
        return self.test.partition("::")[2]

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def own_record(self) -> Optional[str]:
        """What stands for the variant in the name of a measurement of several engines, if it is of that kind."""
        if self.check not in WITH_RECORD:
            return None
        label = self.name[len(self.check) + 1 : -1]
        return f"{self.check}-{label.rpartition('/')[2]}"

    @property
    def records(self) -> List[Tuple[str, str]]:
        """The suite and the name of each measurement that it rests on."""
        found = [(self.suite, name) for name in (self.own_record, self.variant) if name]
        found += [(suite, variant) for suite, _, variant in (name.partition("/") for name in self.engines)]
        return list(dict.fromkeys(found))

    @property
    def is_red(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.ERROR)

    @property
    def is_unchecked(self) -> bool:
        return Outcome.UNCHECKED in (self.outcome, self.verdict)


@dataclass
class Scope:
    """Which tests a session was asked to run."""

    paths: List[str]  # from the rootdir
    filters: List[str] = field(default_factory=list)  # such as -k and --ignore, with their values
    has_gaps: bool = False  # it left out tests that those select, as --lf and -x do
    files: List[str] = field(default_factory=list)  # those that gave its results and its problems
    left_out: List[str] = field(default_factory=list)  # tests of those files that exist, and were not selected


@dataclass
class Run:
    started: Optional[str] = None
    header: List[str] = field(default_factory=list)
    results: List[Result] = field(default_factory=list)
    problems: List[str] = field(default_factory=list)  # why the session failed, apart from its results
    notes: List[str] = field(default_factory=list)
    against: Optional[str] = None  # the power mode of --jetson-against
    board: Optional[str] = None  # "module/mode", in a run of one
    commit: Optional[str] = None  # of the user's project
    scope: Optional[Scope] = None
    holds_baselines: Optional[bool] = None  # its folder has a copy of each baseline that it was judged against

    @property
    def is_replay(self) -> bool:
        return any(f"{REPLAY_OF} " in line for line in self.header[:1])
