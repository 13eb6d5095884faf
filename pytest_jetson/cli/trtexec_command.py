"""One trtexec command line as a variant and its keys, with the options that a suite has no key for."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, Sequence

from ..devices import QUANTISED
from ..errors import JetsonError
from ..model.messages import ModelFacts
from ..records.trtexec_arguments import PRECISION_FLAGS, PROFILE_SHAPES, Options
from ..records.trtexec_flags import Effect, basename, canonical, effect_of
from .trtexec_precision import precision_of

_HERE = re.compile(r"\$\(pwd\)|`pwd`|\$PWD\b|\$\{PWD\}")
_CONTAINERS = ("docker", "nvidia-docker", "docker-compose", "podman", "nerdctl", "jetson-containers")
_OF_TIMING = "the plugin times every engine in its own way"
_REASONS = {
    "saveEngine": "pytest --jetson-export=DIR writes the engines that passed",
    "loadInputs": "raw files hold no shape or type; save the samples as .npy, and name them as inputs.NAME.data",
    "infStreams": "write a [[concurrent]] table to run engines side by side",
    "idleTime": "write a [[workload]] table to run an engine at a rate",
    "sleepTime": "write a [[workload]] table to run an engine at a rate",
    **dict.fromkeys(("useSpinWait", "noSpinWait", "noDataTransfers", "includeDataTransfers"), _OF_TIMING),
    **dict.fromkeys(("explicitBatch", "maxBatch", "batch"), "it does nothing to an ONNX model"),
}
_BY_EFFECT = {
    Effect.ENGINE: "a suite has no such key, so the engine may differ; build.engine tests one that trtexec built",
    Effect.PACE: _OF_TIMING,
    Effect.METHOD: _OF_TIMING,
    Effect.NONE: "it only prints or saves something",
}


def _split(text: str) -> list[str]:
    """Into words, as a shell would. The script of a `bash -c` is split too."""
    lexer = shlex.shlex(re.sub(r"\\\r?\n|(?<=\s)\d(?=>)", " ", text), posix=True, punctuation_chars="|&;<>")
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise JetsonError(f"--trtexec: {str(error).lower()} in {text!r}") from None
    for index, word in enumerate(words[:-1]):
        if re.fullmatch(r"-[a-z]*c", word) and "trtexec" in words[index + 1]:
            return [*words[:index], *_split(words[index + 1]), ";", *words[index + 2 :]]
    return words


def _words(text: str) -> Iterator[str]:
    """Those after the program's name, and before a pipe or a redirection."""
    words = _split(text)
    if {"run", "exec"}.intersection(words) and any(basename(word) in _CONTAINERS for word in words):
        raise JetsonError(
            "--trtexec: the paths in a container are not this machine's, so give only the part from trtexec on, "
            "with each path as it is outside the container"
        )
    first = next((index for index, word in enumerate(words) if word.startswith("--")), len(words))
    starts = [index for index, word in enumerate(words) if basename(word) in ("trtexec", "trtexec.exe")]
    for index in range(starts[0] + 1 if starts else first, len(words)):
        if not words[index].strip("|&;<>"):
            if any(start > index for start in starts):
                raise JetsonError("--trtexec: found several commands in one; give each a --trtexec of its own")
            return
        yield words[index]


def read_options(text: str) -> Options:
    words = [_HERE.sub(".", word) for word in _words(text)]
    if not words:
        raise JetsonError(f'--trtexec: found no option in {text!r}; write it as "trtexec --onnx=net.onnx --fp16"')
    for index, word in enumerate(words):
        if word.startswith("--"):
            continue
        if index and "=" not in words[index - 1]:
            raise JetsonError(f"--trtexec: found {word!r} after a space; trtexec takes values as --option=value")
        raise JetsonError(f"--trtexec: found {word!r}, which is no option; give the command as you run it")
    return Options.read(words)


def _engine_file(options: Options, name: str) -> str | None:
    return os.path.abspath(os.path.expandvars(options[name])) if name in options else None


def joined(lines: Sequence[Options]) -> list[Options]:
    """A command that loads the engine which another one saves becomes one with it."""
    saving = [options for options in lines if "saveEngine" in options and "loadEngine" not in options]
    builds = {_engine_file(options, "saveEngine"): options for options in saving}
    loaded = {_engine_file(options, "loadEngine") for options in lines if "loadEngine" in options}
    found = []
    for options in lines:
        build = builds.get(_engine_file(options, "loadEngine"))
        if build:
            found.append(options.only(lambda name: name != "timingCacheFile").after(build))
        elif not any(options is builds.get(file) for file in loaded):
            found.append(options)
    return found


def _shapes(option: str, text: str) -> dict[str, list[int]]:
    found = {}
    for item in text.split(","):
        name, _, sizes = item.rpartition(":")
        if not name or not re.fullmatch(r"[1-9]\d{0,6}(x[1-9]\d{0,6})*", sizes):
            raise JetsonError(f"--trtexec: --{option}: found {item!r}; write it as input:1x3x224x224")
        found[name.strip("'\"")] = [int(size) for size in sizes.split("x")]
    return found


@dataclass
class Command:
    target: str = "gpu"
    precision: str = "fp32"
    sparsity: str = "dense"
    keys: dict[str, Any] = field(default_factory=dict)  # such as "build.io"
    shapes: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # by option, and then by input
    left: dict[str, str] = field(default_factory=dict)  # the options that are not carried over, each with the reason


class _Reader:
    """Each option is taken out as it is carried over, so that none can go unnamed."""

    def __init__(self, options: Options, facts: ModelFacts | None, locate: Callable[[str], str]) -> None:
        self._given = options
        self._unread = set(self._given) - {"onnx"}
        self._facts = facts
        self._locate = locate
        self.command = Command()

    def _take(self, name: str) -> str | None:
        self._unread.discard(name)
        return self._given.get(name)

    def _has(self, name: str) -> bool:
        return self._take(name) is not None

    def _leave(self, name: str, reason: str) -> None:
        self.command.left.update({str(option): reason for option in self._given.given if option.name == name})

    def _target(self) -> None:
        core = self._take("useDLACore") or "-1"
        may_fall_back = self._has("allowGPUFallback")
        if core not in ("-1", "0", "1"):
            raise JetsonError(f"--trtexec: --useDLACore: found {core!r}; write 0 or 1")
        if core != "-1":
            self.command.target = f"dla{core}"
            if not may_fall_back:
                self.command.keys["build.max_gpu_layers"] = 0

    def _precision(self) -> None:
        self._unread -= {*PRECISION_FLAGS, "stronglyTyped", "noTF32"}
        self.command.precision, left = precision_of(self._given, self._facts, self.command.target != "gpu")
        self.command.left.update(left)

    def _sparsity(self) -> None:
        mode = (self._take("sparsity") or "disable").lower()
        layers = self._facts.sparse if self._facts else None
        if mode == "force" or (mode == "enable" and layers and any(layers.values())):
            self.command.sparsity = "sparse"
        elif mode == "enable" and layers is None:
            self._leave(
                "sparsity", 'if the model has 2:4 weights, name it as sparse_path too, with sparsity = "sparse"'
            )
        elif mode != "disable":
            self._leave("sparsity", "it does nothing to a model without 2:4 weights")
        dense = [name for name, is_sparse in (layers or {}).items() if not is_sparse]
        if self.command.sparsity == "sparse" and mode == "enable" and dense:
            self.command.keys["model.dense_layers"] = dense  # or they would be pruned

    def _files(self) -> None:
        keys = self.command.keys
        for name, key in (
            ("loadEngine", "engine"),
            ("calib", "calibration_cache"),
            ("timingCacheFile", "timing_cache"),
        ):
            path = self._take(name)
            if path:
                keys[f"build.{key}"] = self._locate(path)
        if self._has("staticPlugins"):
            keys["model.plugins"] = [
                self._locate(p) for value in self._given.every("staticPlugins") for p in value.split(",")
            ]

    def _builder(self) -> None:
        keys = self.command.keys
        sizes = {name: self._given[name] for name in ("workspace", "memPoolSize") if self._has(name)}
        if "workspace" in sizes and "workspace:" in sizes.get("memPoolSize", ""):
            del sizes["workspace"]
            self._leave("workspace", "--memPoolSize sets the workspace too")
        in_mb = Options.read(f"--{name}={size.replace('MiB', 'M')}" for name, size in sizes.items())
        pools = canonical(in_mb, None).get("--memPoolSize", "")
        workspace = re.search(r"(?:^|,)workspace:([\d.]+)(?:,|$)", pools)
        if workspace and float(workspace[1]) >= 1:
            keys["build.workspace_mb"] = int(float(workspace[1]))
            lost = list(sizes)[-1:] if "," in pools else []
        else:
            lost = list(sizes)
        for name in lost:
            self._leave(name, "only a workspace of 1 MB or more has a key")
        level = self._take("builderOptimizationLevel")
        if level in list("012345"):
            keys["build.optimization_level"] = int(level or 0)
        elif level is not None:
            self._leave("builderOptimizationLevel", "write a level from 0 to 5")
        is_captured = self._has("useCudaGraph")
        if not self._has("noCudaGraph") and is_captured:
            keys["latency.cuda_graph"] = True

    def _io(self) -> None:
        names = [name for name in ("inputIOFormats", "outputIOFormats") if self._has(name)]
        formats = {name: set(self._given[name].split(",")) for name in names}
        if list(formats.values()) == [{"fp16:chw"}] * 2 and self.command.precision not in ("fp32", "tf32"):
            self.command.keys["build.io"] = "fp16"
            return
        for name in (name for name in names if formats[name] != {"fp32:chw"}):
            self._leave(name, 'build.io = "fp16" covers only fp16:chw, for inputs and outputs together')

    def _listed(self, name: str) -> list[str]:
        """trtexec drops the single quotes that guard a name with a colon."""
        return [item for item in self._given.get(name, "").replace("'", "").split(",") if item]

    def _layers(self) -> None:
        is_obeyed = (self._take("precisionConstraints") or "none") != "none"
        if not self._has("layerPrecisions"):
            return
        pairs = [item.rpartition(":") for item in self._listed("layerPrecisions")]
        kept = {kind: [name for name, _, own in pairs if own == kind and name != "*"] for kind in ("fp32", "fp16")}
        if self.command.precision not in QUANTISED:
            del kept["fp16"]
        if not is_obeyed:
            self._leave("layerPrecisions", "trtexec ignores it without --precisionConstraints")
            return
        self.command.keys.update({f"build.keep_{kind}": names for kind, names in kept.items() if names})
        if sum(map(len, kept.values())) < sum(own != self.command.precision for _, _, own in pairs):
            self._leave("layerPrecisions", "only named layers in fp32, or in fp16 beside int8, are carried over")
        typed = set(self._listed("layerOutputTypes"))
        if typed <= {f"{name}:fp32" for name in kept["fp32"]}:
            self._take("layerOutputTypes")

    def read(self) -> Command:
        for step in (self._target, self._precision, self._sparsity, self._files, self._builder, self._io, self._layers):
            step()
        self.command.shapes = {name: _shapes(name, text) for name, text in self._given.shapes.items()}
        self._unread -= {"shapes", "profile", "useProfile", *PROFILE_SHAPES}
        if len(self._given.every("profile")) > 1:
            self.command.left["--profile"] = "only the profile that the command runs with is carried over"
        for name in (name for name in self._given if name in self._unread):
            self._leave(name, _REASONS.get(name) or _BY_EFFECT[effect_of(f"--{name}")])
        for option in self._given.repeats:
            self.command.left[str(option)] = "trtexec refuses a command that gives this option twice; the last was read"
        return self.command


def read_command(options: Options, facts: ModelFacts | None, locate: Callable[[str], str]) -> Command:
    """`facts` are the model's, if it is at hand. `locate` gives a path as the suite must write it."""
    return _Reader(options, facts, locate).read()
