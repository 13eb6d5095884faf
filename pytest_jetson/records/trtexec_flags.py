"""trtexec's options: what each can change, and one spelling for what several versions write differently."""

from __future__ import annotations

import enum
import itertools
import re

from .measurement import Measurement
from .trtexec_arguments import Option, Options

MODEL_FILE = "model file"
MODEL_FLAGS = ("onnx", "deploy", "uff", "model", "loadEngine")


class Effect(enum.Enum):
    ENGINE = enum.auto()  # also any option that is unknown here
    PACE = enum.auto()  # how inferences are launched, so that runs which differ in it are not rounds of one timing
    METHOD = enum.auto()  # the rest of how it is timed
    NONE = enum.auto()  # what is printed or saved


_EFFECTS = {
    Effect.PACE: "idleTime sleepTime exposeDMA threads infStreams useManagedMemory persistentCacheRatio "
    "weightStreamingBudget allocationStrategy useProfile useRuntime",
    Effect.METHOD: "iterations duration warmUp dumpProfile exportProfile separateProfileRun loadInputs device",
    Effect.NONE: "verbose avgRuns percentile saveEngine skipInference profilingVerbosity timingCacheFile tempdir "
    "tempfileControls dumpOutput dumpRefit dumpLayerInfo dumpRawBindingsToFile dumpOptimizationProfile exportTimes "
    "exportOutput exportLayerInfo timeDeserialize timeRefit errorOnTimingCacheMiss saveDebugTensors monitorMemory",
}
_EFFECT_OF = {f"--{name}": effect for effect, names in _EFFECTS.items() for name in names.split()}
_DEFAULTS = {
    "builderOptimizationLevel": ("3",),
    "sparsity": ("disable",),
    "precisionConstraints": ("none",),
    "hardwareCompatibilityLevel": ("none",),
    "profilingVerbosity": ("layer_names_only", "default"),
    "avgTiming": ("8",),
    "infStreams": ("1",),
    "idleTime": ("0",),
    "sleepTime": ("0",),
    "iterations": ("10",),
    "duration": ("3",),
    "warmUp": ("200",),
    "device": ("0",),
    "inputIOFormats": ("fp32:chw", "chw"),
    "outputIOFormats": ("fp32:chw", "chw"),
    "maxAuxStreams": ("-1",),
    "useDLACore": ("-1",),
}
# A timing's `method` holds these, whichever way round a version spells them. The last three do nothing to ONNX.
_TOLD_ELSEWHERE = {
    *("useCudaGraph", "noCudaGraph", "includeDataTransfers", "noDataTransfers", "useSpinWait", "noSpinWait"),
    *(*MODEL_FLAGS, "explicitBatch", "maxBatch", "minTiming"),
}
_FILES = re.compile(
    r"export.*|.*(Plugins|File|Path|Dir)|saveEngine|calib|loadInputs|setPluginsToSerialize|tempdir|refitFromOnnx"
)
_UNORDERED = re.compile(r".*[sS]hapes(Calib)?|preview|tacticSources|layer\w+")
_LATER_DEFAULT = "+fasterDynamicShapes0805"  # a preview of 8.5 that every later version has switched on
_MIB = {"B": 2**-20, "K": 2**-10, "M": 1, "G": 2**10}
# An import without `has_every_option` knows of these alone.
_ALWAYS_KEPT = (
    "--best --fp8 --int8 --bf16 --fp16 --noTF32 --stronglyTyped --sparsity --useDLACore --allowGPUFallback "
    "--memPoolSize --builderOptimizationLevel --tacticSources --precisionConstraints --layerPrecisions --directIO "
    "--inputIOFormats --outputIOFormats --minShapes --optShapes --maxShapes --shapes --batch --maxAuxStreams "
    "--infStreams --useManagedMemory --versionCompatible --hardwareCompatibilityLevel --refit"
)


def effect_of(option: str) -> Effect:
    if option == MODEL_FILE:
        return Effect.NONE
    return _EFFECT_OF.get(option, Effect.ENGINE)


def is_of_the_engine(name: str) -> bool:
    """Whether an option, without "--", holds for every later run of the engine that it built."""
    if name in MODEL_FLAGS:
        return True
    is_of_the_run = name in _TOLD_ELSEWHERE or name == "shapes"
    return not is_of_the_run and effect_of(f"--{name}") is Effect.ENGINE


def basename(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _pool(text: str, major: int) -> str:
    """In MiB. From 10 on, the last letter alone is the unit, so "2048MiB" is 2048 bytes; before, there is none."""
    match = re.fullmatch(r"(\w+):([0-9]{1,15}(?:\.[0-9]{0,9})?)([A-Za-z]*)", text.strip())
    if not match:
        return text
    unit = _MIB.get(match[3][-1:].upper(), 1) if major >= 10 or not major else 1
    return f"{match[1]}:{float(match[2]) * unit:.10g}"


def _spelt(name: str, value: str, major: int) -> str:
    if _FILES.fullmatch(name):
        return "given"
    if name == "memPoolSize":
        return ",".join(sorted(_pool(pool, major) for pool in value.split(",")))
    if name == "tacticSources":
        value = value.upper()
    if _UNORDERED.fullmatch(name):
        return ",".join(sorted(re.sub("[\"']", "", value).split(",")))
    if value.startswith(("/", "~")):
        return basename(value)  # what is stored holds no paths
    if re.fullmatch(r"[0-9]{1,9}\.0*", value):
        return value.partition(".")[0]
    return value or "on"


def _as_stored(options: Options, name: str) -> str:
    """The values of a list are joined by ";". The first is not repeated at once."""
    if not options.may_repeat(name):
        return options[name]
    first, *rest = options.every(name)
    return ";".join([first, *itertools.dropwhile(lambda value: value == first, rest)])


def _from_stored(stored: dict[str, str]) -> Options:
    """Earlier releases joined the values of any repeated option."""
    options = Options.read(f"{name}={value}" for name, value in stored.items() if name != MODEL_FILE)
    given = []
    for name, value in options.items():
        if not (options.may_repeat(name) or _UNORDERED.fullmatch(name)):  # a layer's name may hold ";"
            value = value.rpartition(";")[2]
        given.append(Option(name, value))
    return Options(given)


def canonical(options: Options, version: str | None) -> dict[str, str]:
    """By their newest names, with "--". Defaults are left out, and so are the names of files."""
    major = int((version or "0").split(".")[0])
    given = {name: _as_stored(options, name) for name in options if name not in _TOLD_ELSEWHERE}
    if "workspace" in given:
        given["memPoolSize"] = ",".join(filter(None, [f"workspace:{given.pop('workspace')}", given.get("memPoolSize")]))
    if given.pop("best", None) is not None:
        given.update(int8="", fp16="")
    if given.pop("heuristic", None) is not None:
        given.setdefault("builderOptimizationLevel", "2")
    if given.get("useDLACore", "-1") == "-1":
        given.pop("allowGPUFallback", None)
    if major >= 11:  # these two are always on there
        given.pop("stronglyTyped", None)
        given.pop("separateProfileRun", None)
    spelt = {name: _spelt(name, value, major) for name, value in given.items()}
    return {f"--{name}": value for name, value in spelt.items() if value not in _DEFAULTS.get(name, ())}


def comparable_options(old: Measurement, new: Measurement) -> tuple[dict[str, str], dict[str, str]]:
    """The options of two imports, as far as both know them."""

    def known(side: Measurement) -> dict[str, str]:
        found = canonical(_from_stored(side.options), side.environment.tensorrt)
        if MODEL_FILE in side.options:
            found = {MODEL_FILE: side.options[MODEL_FILE], **found}
        if old.environment.tensorrt != new.environment.tensorrt and found.get("--preview") == _LATER_DEFAULT:
            found = {name: value for name, value in found.items() if name != "--preview"}
        if not (old.has_every_option and new.has_every_option):
            found = {name: value for name, value in found.items() if name in _ALWAYS_KEPT.split()}
        return found

    if not (old.options and new.options):
        return {}, {}  # a log without its command line
    return known(old), known(new)
