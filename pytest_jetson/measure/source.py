"""Where one variant's numbers come from. A source gives data, never a verdict, and raises when it has none to give."""

from __future__ import annotations

import abc
import functools
from dataclasses import dataclass
from typing import Callable, Iterable, Iterator, TypeVar

from ..devices import PRECISIONS, why_not
from ..errors import JetsonError, Key
from ..records.accuracy import Accuracy
from ..records.identity import Identity, of_stage, take_in
from ..records.measurement import Environment, Measurement, Quantity, Timing
from ..records.run import Origin
from ..records.store import RecordKey, mode_folder
from ..suite.matrix import Variant
from ..suite.schema import Override
from ..suite.stages import stage_problems, stages_of
from ..suite.suite import Suite
from .command_identity import command_identity
from .context import Context

S = TypeVar("S", bound="Source")


class NoData(Exception):
    """Nothing went wrong, but the source cannot give what was asked for. `key` is the suite's key that it is about."""

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


class Impossible(NoData):
    """It cannot exist on this device."""


class Unavailable(NoData):
    """It should exist, and is not at hand."""


class Unrecorded(Unavailable):
    """Recording it again would supply it."""


@dataclass(frozen=True)
class Plan:
    """How much timing is wanted. A recording gives what it has."""

    wants_more: Callable[[Timing], bool]  # asked after each round
    tolerance: float


class Source(abc.ABC):
    def __init__(self, context: Context, suite: Suite, variant: Variant, guest_of: Suite | None = None) -> None:
        """A guest only takes part in another suite's test: on that suite's board, and without a record of its own."""
        self.context = context
        self.guest_of = guest_of
        self.suite = suite.on(context.device.module)
        self.variant = variant
        self.prints = context.fingerprints(self.suite)
        self.overrides: tuple[int, ...] = ()  # known once `settings` has been read
        self.remarks: list[str] = []  # for the user, about this session alone
        self._settings: Override | None = None
        self._within: Source = self  # for a stage, the outermost pipeline, whose board it is on

    @functools.cached_property
    def stages(self: S) -> dict[str, S]:
        """Empty unless it is a pipeline."""
        if not self.suite.document.model.pipeline:
            return {}
        find = self.context.finder(self.suite)
        for problem, key in stage_problems(self.suite, find):  # pytest may not have collected its suite
            raise JetsonError(problem, key)
        found = {}
        for name, named in stages_of(self.suite, self.variant, find).items():
            found[name] = type(self)(self.context, named.suite, named.variant, self.guest_of or self.suite)
            found[name]._within = self._within
        return found

    def parts(self: S) -> Iterator[tuple[str, S]]:
        """The stages that are engines, with those of the pipelines among its stages."""
        for name, stage in self.stages.items():
            if stage.stages:
                yield from ((f"{name}/{inner}", part) for inner, part in stage.parts())
            else:
                yield name, stage

    def identity(self, known_names: Iterable[str] = ()) -> Identity:
        """What it would be measured of. `known_names` are those of an earlier fingerprint."""
        if self.suite.document.command:
            return command_identity(self.suite, self.settings)
        identity = self.prints.identity(self.variant, self.settings, known_names)
        for name, stage in self.stages.items():
            start = of_stage(name)
            take_in(
                identity, name, stage.identity([each[len(start) :] for each in known_names if each.startswith(start)])
            )
            identity.options[of_stage(name, "variant")] = stage.variant.id
        return identity

    @property
    @abc.abstractmethod
    def environment(self) -> Environment:
        """The board's facts."""

    @property
    @abc.abstractmethod
    def known(self) -> Measurement | None:
        """What is known so far, without doing any work."""

    @abc.abstractmethod
    def origin(self, is_timed: bool) -> Origin:
        """Of its timing, or of the rest."""

    @abc.abstractmethod
    def admit(self) -> None:
        """Raises unless the variant can be judged here."""

    @abc.abstractmethod
    def build(self) -> Measurement:
        """The measurement, with its `build`."""

    @abc.abstractmethod
    def accuracy(self) -> Accuracy:
        """The figures, by the suite's present rules of scoring."""

    def rescored(self) -> Accuracy:
        """The figures anew, for limits that the known ones cannot serve. They may be of fewer samples."""
        return self.accuracy()

    @abc.abstractmethod
    def timing(self, plan: Plan) -> Measurement:
        """The measurement, with its `timing`."""

    @abc.abstractmethod
    def startup(self) -> Measurement:
        """The measurement, with its `startup`."""

    @property
    def is_stale(self) -> bool:
        """Whether any of what it knows is of something else."""
        return False

    def paths(self) -> dict[str, str]:
        """Where the files that the measurement's trtexec options name lie now."""
        return {}

    @property
    def key(self) -> RecordKey:
        mode = mode_folder(self.environment.power_mode)
        return RecordKey(self.context.device.folder, mode, self.suite.name, self.variant.id)

    @property
    def settings(self) -> Override:
        """The suite's tables, with the overrides that hold for this variant on this board."""
        if self._settings is None:
            if self.suite.document.override:
                found = self._within.environment
                module = self.context.device.module
                self.overrides = self.suite.overrides(self.variant, module, found.power_mode, found.tensorrt)
            try:
                self._settings = self.suite.settings(self.overrides)
            except JetsonError as error:
                raise JetsonError(f"with the overrides that hold here, {error}", error.key) from None
        return self._settings

    @property
    def quantities(self) -> dict[str, Quantity]:
        """A command's figures, as the gate takes them."""
        found = {}
        for name, figure in self.settings.figures.items():
            tolerance = self.settings.latency.tolerance if figure.tolerance is None else figure.tolerance
            found[name] = Quantity(name, figure.unit, figure.better, tolerance)
        return found

    @property
    def must_use_the_gpu(self) -> bool:
        """Of a command."""
        command = self.settings.command
        if command and command.gpu is not None:
            return command.gpu
        return self.context.device.module != "cpu"

    @property
    def judged_as(self) -> str:
        """The precision whose default limits hold. nvinfer leaves TF32 on in its fp32."""
        if self.stages:
            return max((stage.judged_as for stage in self.stages.values()), key=PRECISIONS.index)
        is_rounded = self.settings.build.is_as_nvinfer and not self.variant.is_emulated
        return "tf32" if is_rounded and self.variant.precision == "fp32" else self.variant.precision

    def xfail(self, check: str) -> str | None:
        """Why the test is expected to fail. None too if the board never told which overrides hold."""
        return self._settings.xfail.get(check.lower()) if self._settings else None

    def why_impossible(self, capability: float | None) -> str | None:
        variant = self.variant
        if self.suite.document.command:
            return None
        return why_not(self.context.device.module, variant.target, variant.precision, variant.sparse, capability)
