"""The one reader of trtexec's options, for a command that a user gives and for the one in a log."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, Mapping, NamedTuple

PROFILE_SHAPES = ("minShapes", "optShapes", "maxShapes")
PRECISION_FLAGS = ("best", "fp8", "int8", "bf16", "fp16")  # the narrowest first
_NEWER_NAMES = {
    "vc": "versionCompatible",
    "pi": "pluginInstanceNorm",
    "ni": "nativeInstanceNorm",
    "streams": "infStreams",
    "buildOnly": "skipInference",
    "nvtxMode": "profilingVerbosity",
    "plugins": "staticPlugins",
    "weightless": "stripWeights",
}
_LISTS = ("staticPlugins", "dynamicPlugins", "setPluginsToSerialize", "output", "uffInput", "profile")
_OF_THE_BUILDER = (
    *(*PRECISION_FLAGS, *PROFILE_SHAPES, "profile", "noTF32", "stronglyTyped", "sparsity", "calib"),
    *("workspace", "memPoolSize", "builderOptimizationLevel", "layerPrecisions"),
)


class Option(NamedTuple):
    spelling: str  # without "--"
    value: str  # a switch has ""

    @property
    def name(self) -> str:
        return _NEWER_NAMES.get(self.spelling, self.spelling)

    def __str__(self) -> str:
        return f"--{self.spelling}={self.value}" if self.value else f"--{self.spelling}"


class Options(Mapping[str, str]):
    """The value of each option, by its newest name. The newest spelling overrides an older one, wherever it stands."""

    def __init__(self, given: Iterable[Option] = ()) -> None:
        self.given = list(given)
        self._values = {option.name: option.value for option in self.given}
        self._values.update(option for option in self.given if option.spelling == option.name)

    @classmethod
    def read(cls, words: Iterable[str]) -> Options:
        """From the words that trtexec was given, each of which begins with "--"."""
        given = []
        for word in words:
            spelling, _, value = word[2:].partition("=")
            if value[:1] == value[-1:]:
                value = value.strip("\"'")
            given.append(Option(spelling, value))
        return cls(given)

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def every(self, name: str) -> list[str]:
        return [option.value for option in self.given if option.name == name]

    def may_repeat(self, name: str) -> bool:
        return name in _LISTS or (name in PROFILE_SHAPES and "profile" in self)

    @property
    def repeats(self) -> list[Option]:
        """Those that are given again, for which trtexec refuses the command. The last is taken for what was meant."""
        last = {option.spelling: index for index, option in enumerate(self.given)}
        earlier = [option for index, option in enumerate(self.given) if index != last[option.spelling]]
        return [option for option in earlier if not self.may_repeat(option.name)]

    @property
    def shapes(self) -> dict[str, str]:
        """--shapes, and those of the profile that it runs with."""
        found = {}
        profile = in_use = self.get("useProfile", "0")
        for option in self.given:
            if option.name == "profile":
                profile = option.value
            elif option.name == "shapes" or (option.name in PROFILE_SHAPES and profile == in_use):
                found[option.name] = option.value
        for bound in ("maxShapes", "minShapes"):  # trtexec's stand-ins for a missing optimum
            if bound in found:
                found.setdefault("optShapes", found[bound])
        return found

    def only(self, is_wanted: Callable[[str], bool]) -> Options:
        return Options(option for option in self.given if is_wanted(option.name))

    def after(self, build: Options) -> Options:
        """As one command with that which built the engine. When trtexec loads one, it ignores the builder's options."""
        own = self.only(lambda name: name != "loadEngine" and name not in _OF_THE_BUILDER)
        kept = build.only(lambda name: name not in own or name in _LISTS)
        return Options(kept.given + own.given)
