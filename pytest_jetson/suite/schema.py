"""Every key of a suite. The parser, the JSON Schema, staleness and budgets are all made from these definitions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..devices import DEVICES, PRECISIONS, QUANTISED
from .accuracy_schema import Accuracy as Accuracy
from .accuracy_schema import Detections as Detections
from .accuracy_schema import Limits as Limits
from .accuracy_schema import Metric as Metric
from .accuracy_schema import Nms as Nms
from .accuracy_schema import Output as Output
from .accuracy_schema import ScoreLimits as ScoreLimits
from .accuracy_schema import Segmentation as Segmentation
from .accuracy_schema import Split as Split
from .command_schema import FIGURE_NAME, Command, Figure
from .keys import Affects, Bound, Stage, Table, key, table
from .values import (
    COUNT,
    FUNCTION,
    PATH,
    POSITIVE,
    REAL,
    SIZE,
    Choice,
    Flag,
    Many,
    Named,
    Number,
    NumberOrText,
    Percent,
    Rising,
    Text,
)

TARGETS = ("gpu", "dla0", "dla1")
FIRST_INPUT = "(first)"  # the name of the table that a DeepStream config gives an input which the suite does not name
DATA_YAMLS = (".yaml", ".yml")
CALIBRATORS = ("entropy", "minmax", "percentile")
NARROWER_THAN_FP32 = tuple(name for name in PRECISIONS if name != "fp32")
WITH_HALF_IO = tuple(name for name in NARROWER_THAN_FP32 if name != "tf32")  # fp16 I/O needs the builder's fp16 flag

AXIS = Text(r"[A-Za-z_][A-Za-z0-9_]{0,23}", 'a size, or the name of an axis such as "batch"')
VERSION = r"\s*(>=|<=|==|!=|>|<|=)?\s*([0-9]{1,6}(?:\.[0-9]{1,6})*)\s*"


@dataclass(frozen=True)
class Model:
    path: str | None = key(PATH, "The ONNX file.", affects=Affects.ENGINE)
    url: str | None = key(
        Text(r"https?://\S+", "an http or https address"), "Download it; needs sha256.", affects=Affects.ENGINE
    )
    factory: str | None = key(
        FUNCTION,
        "A function that returns an ONNX model, its bytes or its path.",
        affects=Affects.ENGINE,
    )
    engine: str | None = key(PATH, "A TensorRT engine of your own, which needs no ONNX file.", affects=Affects.ENGINE)
    pipeline: str | None = key(FUNCTION, "A function of the inputs and the stages.", affects=Affects.ENGINE)
    stages: tuple[str, ...] = key(
        Many(Text()), 'A pipeline\'s suites, each as "suite" or "suite/variant".', (), affects=Affects.ENGINE
    )
    sha256: str | None = key(
        Text("[0-9a-fA-F]{64}", "64 hex digits", lower=True), "The file's checksum.", affects=Affects.ENGINE
    )
    sparse_path: str | None = key(
        PATH, "A 2:4 model for sparse variants; default: prune by magnitude.", affects=Affects.ENGINE
    )
    dense_layers: tuple[str, ...] = key(
        Many(Text()),
        "Node names or op types that sparse variants leave dense.",
        (),
        affects=Affects.ENGINE,
        only={"sparsity": ["sparse"]},
    )
    int8_path: str | None = key(
        PATH, "A Q/DQ model for dense int8 variants; default: calibrate.", affects=Affects.ENGINE
    )
    sparse_int8_path: str | None = key(PATH, "A 2:4 Q/DQ model for sparse int8 variants.", affects=Affects.ENGINE)
    outputs: tuple[str, ...] = key(Many(Text()), "Cut the graph at these tensors.", (), affects=Affects.ENGINE)
    plugins: tuple[str, ...] = key(Many(PATH, empty=True), "TensorRT plugin libraries.", (), affects=Affects.ENGINE)
    reference: str | None = key(
        PATH, "Stored fp32 outputs (.npz), for a model that ONNX Runtime cannot run.", affects=Affects.SCORES
    )

    @property
    def is_an_engine_alone(self) -> bool:
        return bool(self.engine) and not (self.path or self.url or self.factory)

    @property
    def runs_on_the_host(self) -> bool:
        """Whether it is one graph, which ONNX Runtime can run."""
        return not (self.reference or self.is_an_engine_alone or self.pipeline)

    @property
    def has_fp32(self) -> bool:
        """Whether there are fp32 outputs to judge an engine against."""
        return bool(self.reference) or not self.is_an_engine_alone


@dataclass(frozen=True)
class Image:
    resize: str = key(
        Choice(("letterbox", "crop", "stretch")), "How to fit the input's size.", "stretch", affects=Affects.SCORES
    )
    crop: float = key(
        Percent(), "With resize = crop: the share of the short side that is kept.", 1.0, affects=Affects.SCORES
    )
    pad: str = key(
        Choice(("centre", "corner"), spellings={"center": "centre"}),
        "With resize = letterbox: where the picture lies. A corner is the top left one.",
        "centre",
        affects=Affects.SCORES,
    )
    fill: tuple[float, ...] = key(
        Many(Number(0, 255)), "With resize = letterbox: the padding, per channel.", (114.0,), affects=Affects.SCORES
    )
    filter: str = key(
        Choice(("pillow", "opencv", "nearest")),
        "Pillow's bilinear filter, OpenCV's INTER_LINEAR, or the nearest pixel.",
        "pillow",
        affects=Affects.SCORES,
    )
    rounding: str = key(
        Choice(("nearest", "nvinfer")),
        "Of sizes. nvinfer drops an odd last row or column, and rounds a letterbox's short side down.",
        "nearest",
        affects=Affects.SCORES,
    )
    scale: float = key(POSITIVE, "Pixels are divided by this.", 255.0, affects=Affects.SCORES)
    mean: tuple[float, ...] = key(Many(REAL), "Subtracted after scaling, per channel.", (0.0,), affects=Affects.SCORES)
    std: tuple[float, ...] = key(Many(POSITIVE), "Divides after the mean, per channel.", (1.0,), affects=Affects.SCORES)
    channels: str | None = key(
        Choice(("rgb", "bgr", "gray")), "Default: rgb, or gray for one channel.", affects=Affects.SCORES
    )
    layout: str | None = key(Choice(("nchw", "nhwc")), "Default: read from the input's shape.", affects=Affects.SCORES)


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...] | None = key(
        Many(NumberOrText(SIZE, AXIS), empty=True),
        'Sizes, "batch", and names from matrix.dims.',
        affects=Affects.ENGINE,
    )
    range: tuple[float, float] | None = key(
        Rising(REAL, ("low", "high")), "Bounds of random and searched input.", affects=Affects.SCORES
    )
    data: tuple[str, ...] = key(
        Many(PATH),
        ".npy, .npz, images, a video, a bag, a list of images, a data.yaml, a folder or a glob.",
        (),
        affects=Affects.SCORES,
    )
    topic: str | None = key(Text(), "Of a bag that has images on several.", affects=Affects.SCORES)
    calibration: tuple[str, ...] = key(
        Many(PATH),
        "Samples for int8 and fp8 calibration; default: data.",
        (),
        affects=Affects.ENGINE,
        only={"precision": QUANTISED},
    )
    loader: str | None = key(FUNCTION, "In place of data: a function that yields samples.", affects=Affects.SCORES)
    calibration_loader: str | None = key(
        FUNCTION, "Likewise, in place of calibration.", affects=Affects.ENGINE, only={"precision": QUANTISED}
    )
    from_: str | None = key(
        Text(),
        "A state: it is that output of the step before, and zeros at the start of a file.",
        affects=Affects.SCORES,
    )
    image: Image | None = table(Table(Image), "How image files become this input.")

    @property
    def has_data(self) -> bool:
        return bool(self.data or self.loader)

    @property
    def has_calibration(self) -> bool:
        return bool(self.calibration or self.calibration_loader)


@dataclass(frozen=True)
class Selector:
    target: tuple[str, ...] = key(Many(Choice((*TARGETS, "cpu"))), "Any of these targets.", (), affects=Affects.VERDICT)
    precision: tuple[str, ...] = key(Many(Choice(PRECISIONS)), "Any of these precisions.", (), affects=Affects.VERDICT)
    sparsity: tuple[str, ...] = key(Many(Choice(("dense", "sparse"))), "Dense or sparse.", (), affects=Affects.VERDICT)
    batch: tuple[int, ...] = key(Many(SIZE), "Any of these batch sizes.", (), affects=Affects.VERDICT)
    dims: dict[str, tuple[int, ...]] = key(Named(Many(SIZE)), "Sizes of named axes.", dict, affects=Affects.VERDICT)
    others: dict[str, Any] = key(
        Named(Many(NumberOrText(SIZE, Text()))), "Named axes, without dims.", dict, affects=Affects.VERDICT
    )


@dataclass(frozen=True)
class When(Selector):
    device: tuple[str, ...] = key(
        Many(Choice(DEVICES)), "Any of these modules or families.", (), affects=Affects.VERDICT
    )
    power_mode: tuple[str, ...] = key(Many(Text(lower=True)), "Any of these power modes.", (), affects=Affects.VERDICT)
    tensorrt: str | None = key(
        Text(f"{VERSION}(?:,{VERSION})*", 'a version test in quotes, such as ">=11" or ">=8.5, <10"'),
        "A test on TensorRT's version.",
        affects=Affects.VERDICT,
    )


@dataclass(frozen=True)
class Matrix:
    target: tuple[str, ...] = key(Many(Choice(TARGETS)), "Processors.", ("gpu",), affects=Affects.VERDICT)
    precision: tuple[str, ...] = key(Many(Choice(PRECISIONS)), "Precisions.", ("fp32", "fp16"), affects=Affects.VERDICT)
    sparsity: tuple[str, ...] = key(
        Many(Choice(("dense", "sparse"))), "Dense or 2:4 weights.", ("dense",), affects=Affects.VERDICT
    )
    batch: tuple[int, ...] = key(Many(SIZE), "Batch sizes.", (1,), affects=Affects.VERDICT)
    dims: dict[str, tuple[int, ...]] = key(
        Named(Many(SIZE), AXIS), "Sizes of other named axes.", dict, affects=Affects.VERDICT
    )
    exclude: tuple[Selector, ...] = table(Many(Table(Selector), empty=True), "Variants to leave out.", ())


@dataclass(frozen=True)
class Build:
    workspace_mb: int | None = key(SIZE, "The builder's workspace; default: TensorRT's.", affects=Affects.ENGINE)
    timeout_s: float = key(
        POSITIVE, "How long a build, or any other one step, may take.", 3600.0, affects=Affects.VERDICT
    )
    profile: dict[str, tuple[int, int, int]] = key(
        Named(Rising(COUNT, ("min", "opt", "max"))),
        "Axes that stay dynamic in the engine.",
        dict,
        affects=Affects.ENGINE,
    )
    calibrator: str = key(
        Choice(CALIBRATORS),
        "How int8 ranges are chosen.",
        "entropy",
        affects=Affects.ENGINE,
        only={"precision": QUANTISED},
    )
    calibration_samples: int = key(
        SIZE, "At most this many samples calibrate.", 512, affects=Affects.ENGINE, only={"precision": QUANTISED}
    )
    calibration_cache: str | None = key(
        PATH,
        "Your own calibration cache, for TensorRT up to 10.",
        affects=Affects.ENGINE,
        only={"precision": QUANTISED},
    )
    engine: str | None = key(
        PATH, "Test this engine instead of building one; {variant} is its id.", affects=Affects.ENGINE
    )
    keep_fp32: tuple[str, ...] = key(
        Many(Text(), empty=True),
        "Node names or op types that stay fp32.",
        (),
        affects=Affects.ENGINE,
        only={"precision": NARROWER_THAN_FP32},
    )
    keep_fp16: tuple[str, ...] = key(
        Many(Text(), empty=True),
        "Node names or op types that int8 and fp8 variants run in fp16.",
        (),
        affects=Affects.ENGINE,
        only={"precision": QUANTISED},
    )
    keep_on_gpu: tuple[str, ...] = key(
        Many(Text(), empty=True),
        "Node names or op types that DLA variants run on the GPU.",
        (),
        affects=Affects.ENGINE,
        only={"target": ["dla0", "dla1"]},
    )
    flags: str = key(
        Choice(("default", "nvinfer", "nvinfer-best")),
        "Set the builder's flags as DeepStream's nvinfer does; nvinfer-best lets int8 fall back to fp16.",
        "default",
        affects=Affects.ENGINE,
    )
    int8_route: str = key(
        Choice(("calibrator", "qdq")),
        "On the GPU, TensorRT 8 and 10 calibrate by themselves, or build the Q/DQ graph that is emulated.",
        "calibrator",
        affects=Affects.ENGINE,
        only={"precision": ["int8"], "target": ["gpu"]},
    )
    optimization_level: int | None = key(
        Number(0, 5, whole=True), "How long the builder searches; default: TensorRT's, 3.", affects=Affects.ENGINE
    )
    io: str = key(
        Choice(("fp32", "fp16")),
        "The type of the engine's float inputs and outputs.",
        "fp32",
        affects=Affects.ENGINE,
        only={"precision": WITH_HALF_IO},
    )
    timing_cache: str | None = key(
        PATH, "Your own timing cache, which pins the kernels; it is written if it is absent.", affects=Affects.ENGINE
    )
    min_precision_layers: int | None = key(
        COUNT,
        "Layers that must run in the variant's precision; default: 1, unless the builder is free to choose.",
        affects=Affects.VERDICT,
    )
    max_gpu_layers: int | None = key(COUNT, "DLA targets: compute layers that may fall back.", affects=Affects.VERDICT)
    max_dla_subgraphs: int | None = key(
        SIZE, "DLA targets: pieces that the network may be split into.", affects=Affects.VERDICT
    )
    min_sparse_layers: int | None = key(
        COUNT, "Sparse variants: sparse kernels really chosen.", affects=Affects.VERDICT
    )

    @property
    def is_as_nvinfer(self) -> bool:
        return self.flags != "default"


@dataclass(frozen=True)
class Latency:
    tolerance: float | None = key(
        Percent(1000), "The slowdown that passes; default 5%, or 40% on cpu.", affects=Affects.VERDICT
    )
    tail_tolerance: float | None = key(
        Percent(1000), "The rise of the p99 that passes; by default it is not gated.", affects=Affects.VERDICT
    )
    builds: int = key(
        Number(1, 100, whole=True),
        "Spread the rounds over this many builds, made without the timing cache.",
        1,
        affects=Affects.TIMING,
        only={"target": ["gpu", "dla0", "dla1"]},
    )
    rounds: int = key(
        Number(2, 100, whole=True), "Rounds in a baseline, and the most that a test takes.", 10, affects=Affects.VERDICT
    )
    round_s: float | None = key(
        Number(0, 600, above=True), "Timed seconds a round; default 1, or 0.1 on cpu.", affects=Affects.VERDICT
    )
    cuda_graph: bool = key(
        Flag(), "Time a captured CUDA graph. Never on DLA.", False, affects=Affects.TIMING, only={"target": ["gpu"]}
    )


@dataclass(frozen=True)
class Budget:
    median_ms: float | None = key(
        POSITIVE,
        "Median compute time, without copies.",
        affects=Affects.VERDICT,
        bound=Bound("median_ms", Stage.TIMING),
    )
    p99_ms: float | None = key(
        POSITIVE, "The 99th percentile of compute time.", affects=Affects.VERDICT, bound=Bound("p99_ms", Stage.TIMING)
    )
    min_qps: float | None = key(
        POSITIVE,
        "Inferences (batches) a second.",
        affects=Affects.VERDICT,
        bound=Bound("qps", Stage.TIMING, is_floor=True),
    )
    memory_mb: float | None = key(
        POSITIVE,
        "The engine's weights, activations and I/O buffers.",
        affects=Affects.VERDICT,
        bound=Bound("memory_mb", Stage.BUILD),
    )
    energy_mj: float | None = key(
        POSITIVE,
        "The module's energy for one inference.",
        affects=Affects.VERDICT,
        bound=Bound("energy_mj", Stage.TIMING, needs="readable power sensors"),
    )
    latency_ms: float | None = key(
        POSITIVE,
        "Median time with the copies in and out.",
        affects=Affects.VERDICT,
        bound=Bound("latency_ms", Stage.TIMING),
    )
    watts: float | None = key(
        POSITIVE,
        "The module's draw while the engine runs flat out.",
        affects=Affects.VERDICT,
        bound=Bound("watts", Stage.TIMING, needs="readable power sensors"),
    )
    load_ms: float | None = key(
        POSITIVE,
        "From the engine's file to the first result, in a fresh process.",
        affects=Affects.VERDICT,
        bound=Bound("load_ms", Stage.STARTUP),
    )
    ram_mb: float | None = key(
        POSITIVE,
        "What that process and the GPU hold at the peak.",
        affects=Affects.VERDICT,
        bound=Bound("ram_mb", Stage.STARTUP, needs="a readable /proc/meminfo"),
    )


@dataclass(frozen=True)
class Search:
    examples: int = key(Number(1, 1e6, whole=True), "Inputs to try.", 100, affects=Affects.VERDICT)
    seed: int = key(COUNT, "The same seed tries the same inputs.", 0, affects=Affects.VERDICT)


@dataclass(frozen=True)
class Settings:
    """The tables that an override can change."""

    build: Build = table(Table(Build), "How to build, and what the engine must turn out to be.", Build)
    accuracy: Accuracy = table(Table(Accuracy), "Limits against the fp32 reference.", Accuracy)
    latency: Latency = table(Table(Latency), "Timing, and its limit against the baseline.", Latency)
    budget: Budget | None = table(Table(Budget), "Absolute limits.")
    search: Search | None = table(Table(Search), "Look for inputs that break the accuracy limits.")
    command: Command | None = table(Table(Command), "A program to test, in place of a model.")
    figures: dict[str, Figure] = table(Named(Table(Figure), FIGURE_NAME), "The numbers that it prints.", dict)


@dataclass(frozen=True)
class Override(Settings):
    when: When = table(Table(When), "The variants, devices, power modes and versions that it is for.", When)
    skip: str | None = key(Text(), "Skip these variants, for this reason.", affects=Affects.VERDICT)
    xfail: dict[str, str] = key(
        Named(Text(), Text(lower=True)), "Tests that must fail, with the reason.", dict, affects=Affects.VERDICT
    )


@dataclass(frozen=True)
class Relation:
    name: str = key(
        Text(r"[^\x00-\x1f\x7f/\\:*?\x22<>|]{1,48}", "up to 48 characters that a file name may hold"),
        "a name, which is part of its test id.",
        required=True,
        affects=Affects.VERDICT,
    )
    device: tuple[str, ...] = key(
        Many(Choice(DEVICES)), "Only on these modules or families.", (), affects=Affects.VERDICT
    )


@dataclass(frozen=True)
class Compare(Relation):
    variant: Selector = table(Table(Selector), "The variants to judge.", Selector)
    against: Selector = table(Table(Selector), "The axes on which each one's twin differs.", required=True)
    min_speedup: float | None = key(POSITIVE, "The twin's time per sample over the variant's.", affects=Affects.VERDICT)
    max_energy_ratio: float | None = key(
        POSITIVE, "The variant's energy per sample over the twin's.", affects=Affects.VERDICT
    )


@dataclass(frozen=True)
class Concurrent(Relation):
    variants: tuple[str, ...] = key(
        Many(Text(lower=True)),
        "The ids of the variants; suite/id for another suite's.",
        required=True,
        affects=Affects.VERDICT,
    )
    min_scaling: float | None = key(
        POSITIVE, "Total throughput over that of the fastest one alone.", affects=Affects.VERDICT
    )
    max_slowdown: float | None = key(
        Percent(10000), "Of each one's latency against running alone.", affects=Affects.VERDICT
    )


@dataclass(frozen=True)
class Member:
    variant: str = key(
        Text(lower=True),
        "the id of a variant, or suite/id for another suite's.",
        required=True,
        affects=Affects.VERDICT,
    )
    rate_hz: float | None = key(
        Number(0, 100_000, above=True), "Frames a second; without it, flat out.", affects=Affects.VERDICT
    )
    deadline_ms: float | None = key(
        POSITIVE, "From when a frame is due to its result; default: the period.", affects=Affects.VERDICT
    )

    @property
    def deadline(self) -> float | None:
        if self.deadline_ms is None and self.rate_hz:
            return 1000 / self.rate_hz
        return self.deadline_ms


@dataclass(frozen=True)
class Workload(Relation):
    """Its recording holds its members, rates and length itself, so these keys spoil no variant's."""

    run: tuple[Member, ...] = table(Many(Table(Member)), "a list of members, each with a variant.", required=True)
    seconds: float = key(Number(0.1, 7 * 24 * 3600), "How long they run together.", 60.0, affects=Affects.VERDICT)
    max_missed: float = key(
        Percent(), "The share of each member's frames that may miss their deadline.", 0.001, affects=Affects.VERDICT
    )
    max_slowdown: float | None = key(
        Percent(10000), "Of each member's latency in the last tenth, against the first.", affects=Affects.VERDICT
    )
    max_temperature_c: float | None = key(POSITIVE, "Of the hottest zone, at any time.", affects=Affects.VERDICT)
    max_watts: float | None = key(POSITIVE, "The module's highest draw.", affects=Affects.VERDICT)
    max_ram_mb: float | None = key(POSITIVE, "What the process and the GPU hold at the peak.", affects=Affects.VERDICT)


@dataclass(frozen=True)
class Document(Settings):
    extends: tuple[str, ...] = key(
        Many(PATH, empty=True), "Files of shared settings; later ones win.", (), affects=Affects.VERDICT
    )
    deepstream: str | None = key(
        PATH, "An nvinfer config, which gives the model, its variant and its input.", affects=Affects.VERDICT
    )
    name: str | None = key(Text(), "The suite's key in baselines; default: the file's stem.", affects=Affects.VERDICT)
    heavy: bool = key(
        Flag(), "Measure it only when it is named, or with --jetson-heavy.", False, affects=Affects.VERDICT
    )
    model: Model = table(Table(Model), "The model, by its path, url, factory, engine or pipeline.", Model)
    inputs: dict[str, Input] = table(Named(Table(Input)), "A table per input.", dict)
    matrix: Matrix = table(Table(Matrix), "The variants.", Matrix)
    override: tuple[Override, ...] = table(Many(Table(Override), True), "Other settings for some variants.", ())
    compare: tuple[Compare, ...] = table(Many(Table(Compare), True), "Ratios between variants.", ())
    concurrent: tuple[Concurrent, ...] = table(Many(Table(Concurrent), True), "Engines running at once.", ())
    workload: tuple[Workload, ...] = table(Many(Table(Workload), True), "Engines at their own rates.", ())


def _without_required(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_required(item) for item in schema]
    if isinstance(schema, dict):
        return {name: _without_required(item) for name, item in schema.items() if name != "required"}
    return schema


def json_schema() -> dict[str, Any]:
    schema = Table(Document).schema()
    schema["properties"]["override"] = _without_required(schema["properties"]["override"])
    schema["if"] = {"anyOf": [{"required": [name]} for name in ("command", "extends", "deepstream")]}
    schema["else"] = {"required": ["model"]}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "pytest-jetson suite", **schema}
