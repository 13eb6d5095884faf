"""Every key of a suite. The parser and the JSON Schema are both made from these definitions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..devices import DEVICES, PRECISIONS
from .values import Choice, FilePath, Flag, Many, Named, Number, NumberOrText, Percent, Rising, Table, Text, key

TARGETS = ("gpu", "dla0", "dla1")
CHECKS = ("build", "accuracy", "latency", "budget", "search")

PATH = FilePath(wanted="a path in quotes")
AXIS = Text(r"[A-Za-z_][A-Za-z0-9_]{0,23}", 'a size, or the name of an axis such as "batch"')
SIZE = Number(1, 1 << 24, whole=True)
COUNT = Number(0, 1 << 24, whole=True)
ANY_AXIS = Number(-8, 8, whole=True)
POSITIVE = Number(above=True)
REAL = Number(None)
VERSION = r"\s*(>=|<=|==|!=|>|<|=)?\s*([0-9]{1,6}(?:\.[0-9]{1,6})*)\s*"


@dataclass(frozen=True)
class Model:
    path: str | None = key(PATH, "The ONNX file.")
    url: str | None = key(Text(r"https?://\S+", "an http or https address"), "Download it; needs sha256.")
    factory: str | None = key(
        Text(r"[\w.]+:\w+", '"module:function"'), "A function that returns an ONNX model, its bytes or its path."
    )
    sha256: str | None = key(Text("[0-9a-fA-F]{64}", "64 hex digits", lower=True), "The file's checksum.")
    sparse_path: str | None = key(PATH, "A 2:4 model for sparse variants; default: prune by magnitude.")
    dense_layers: tuple[str, ...] = key(Many(Text()), "Node names or op types that sparse variants leave dense.", ())
    int8_path: str | None = key(PATH, "A Q/DQ model for dense int8 variants; default: calibrate.")
    sparse_int8_path: str | None = key(PATH, "A 2:4 Q/DQ model for sparse int8 variants.")
    outputs: tuple[str, ...] = key(Many(Text()), "Cut the graph at these tensors.", ())
    plugins: tuple[str, ...] = key(Many(PATH, empty=True), "TensorRT plugin libraries.", ())
    reference: str | None = key(PATH, "Stored fp32 outputs (.npz), for a model that ONNX Runtime cannot run.")


@dataclass(frozen=True)
class Image:
    resize: str = key(Choice(("letterbox", "crop", "stretch")), "How to fit the input's size.", "stretch")
    crop: float = key(Percent(), "With resize = crop: the share of the short side that is kept.", 1.0)
    scale: float = key(POSITIVE, "Pixels are divided by this.", 255.0)
    mean: tuple[float, ...] = key(Many(REAL), "Subtracted after scaling, per channel.", (0.0,))
    std: tuple[float, ...] = key(Many(POSITIVE), "Divides after the mean, per channel.", (1.0,))
    channels: str | None = key(Choice(("rgb", "bgr", "gray")), "Default: rgb, or gray for one channel.")
    layout: str | None = key(Choice(("nchw", "nhwc")), "Default: read from the input's shape.")


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...] | None = key(
        Many(NumberOrText(SIZE, AXIS), empty=True), 'Sizes, "batch", and names from matrix.dims.'
    )
    range: tuple[float, float] | None = key(Rising(REAL, ("low", "high")), "Bounds of random and searched input.")
    data: tuple[str, ...] = key(Many(PATH), ".npy, .npz, a folder or a glob; the first axis is the sample.", ())
    calibration: tuple[str, ...] = key(Many(PATH), "Samples for int8 and fp8 calibration; default: data.", ())
    image: Image | None = key(Table(Image), "How image files become this input.")


@dataclass(frozen=True)
class Selector:
    target: tuple[str, ...] = key(Many(Choice((*TARGETS, "cpu"))), "Any of these targets.", ())
    precision: tuple[str, ...] = key(Many(Choice(PRECISIONS)), "Any of these precisions.", ())
    sparsity: tuple[str, ...] = key(Many(Choice(("dense", "sparse"))), "Dense or sparse.", ())
    batch: tuple[int, ...] = key(Many(SIZE), "Any of these batch sizes.", ())
    dims: dict[str, tuple[int, ...]] = key(Named(Many(SIZE)), "Sizes of named axes.", dict)
    others: dict[str, Any] = key(Named(Many(NumberOrText(SIZE, Text()))), "Named axes, without dims.", dict)


@dataclass(frozen=True)
class When(Selector):
    device: tuple[str, ...] = key(Many(Choice(DEVICES)), "Any of these modules or families.", ())
    power_mode: tuple[str, ...] = key(Many(Text(lower=True)), "Any of these power modes.", ())
    tensorrt: str | None = key(
        Text(f"{VERSION}(?:,{VERSION})*", 'a version test in quotes, such as ">=11" or ">=8.5, <10"'),
        "A test on TensorRT's version.",
    )


@dataclass(frozen=True)
class Matrix:
    target: tuple[str, ...] = key(Many(Choice(TARGETS)), "Processors.", ("gpu",))
    precision: tuple[str, ...] = key(Many(Choice(PRECISIONS)), "Precisions.", ("fp32", "fp16"))
    sparsity: tuple[str, ...] = key(Many(Choice(("dense", "sparse"))), "Dense or 2:4 weights.", ("dense",))
    batch: tuple[int, ...] = key(Many(SIZE), "Batch sizes.", (1,))
    dims: dict[str, tuple[int, ...]] = key(Named(Many(SIZE), AXIS), "Sizes of other named axes.", dict)
    exclude: tuple[Selector, ...] = key(Many(Table(Selector), empty=True), "Variants to leave out.", ())


@dataclass(frozen=True)
class Build:
    workspace_mb: int | None = key(SIZE, "The builder's workspace; default: TensorRT's.")
    timeout_s: float = key(POSITIVE, "How long a build, or any other one step, may take.", 3600.0)
    profile: dict[str, tuple[int, int, int]] = key(
        Named(Rising(SIZE, ("min", "opt", "max"))), "Axes that stay dynamic in the engine.", dict
    )
    calibrator: str = key(Choice(("entropy", "minmax")), "How int8 ranges are chosen.", "entropy")
    calibration_samples: int = key(SIZE, "At most this many samples calibrate.", 512)
    calibration_cache: str | None = key(PATH, "Your own calibration cache, for TensorRT up to 10.")
    engine: str | None = key(PATH, "Test this engine instead of building one; {variant} is its id.")
    keep_fp32: tuple[str, ...] = key(Many(Text(), empty=True), "Node names or op types that stay fp32.", ())
    min_precision_layers: int | None = key(
        COUNT, "Layers that must run in the variant's precision; default: 1, unless the builder is free to choose."
    )
    max_gpu_layers: int | None = key(COUNT, "DLA targets: compute layers that may fall back.")
    max_dla_subgraphs: int | None = key(SIZE, "DLA targets: pieces that the network may be split into.")
    min_sparse_layers: int | None = key(COUNT, "Sparse variants: sparse kernels really chosen.")


@dataclass(frozen=True)
class Split:
    axis: int = key(ANY_AXIS, "The axis to cut along, counting the batch axis.", required=True)
    others: dict[str, tuple[int, int]] = key(Named(Rising(COUNT, ("start", "end"))), "The parts.", dict)


@dataclass(frozen=True)
class Detections:
    format: str = key(Choice(("yolov8", "yolov5", "boxes")), "yolov8, yolov5 or boxes.", required=True)
    scores: str | None = key(Text(), "Format boxes: the output with the scores, if they are apart.")
    classes: str | None = key(Text(), "Format boxes: the output with the classes, if they are apart.")
    count: str | None = key(Text(), "Format boxes: the output with the number of valid rows.")
    min_score: float = key(Number(0, 1, above=True), "Detections from this score on must be matched.", 0.25)
    min_iou: float = key(Number(0, 1, above=True), "The overlap of two boxes that match.", 0.5)
    score_tolerance: float = key(Number(0, 1), "How far the scores of two boxes that match may differ.", 0.1)
    min_match: float = key(Percent(), "The share of detections that must match, both ways.", 0.95)


@dataclass(frozen=True)
class Segmentation:
    axis: int = key(ANY_AXIS, "The class axis; unused for an output of class ids.", 1)
    threshold: float = key(REAL, "For an output with one channel: foreground lies above this.", 0.5)
    min_agreement: float = key(Percent(), "The share of each sample's pixels that must agree.", 0.98)
    min_iou: float = key(Percent(), "The overlap with fp32 that each class must keep.", 0.75)


@dataclass(frozen=True)
class Limits:
    max_relative_error: float | None = key(Number(), "L2 error over the reference's L2 norm, per sample.")
    min_cosine: float | None = key(Number(-1, 1), "Cosine similarity, per sample.")
    atol: float | None = key(Number(), "Element by element: |error| <= atol + rtol * |reference|.")
    rtol: float | None = key(Number(), "See atol.")


@dataclass(frozen=True)
class Output(Limits):
    split: Split | None = key(Table(Split), "Parts of unlike scale, each judged alone.")
    detections: Detections | None = key(Table(Detections), "Judge this output as detections.")
    segmentation: Segmentation | None = key(Table(Segmentation), "Judge this output as class masks.")


@dataclass(frozen=True)
class Metric:
    min: float | None = key(REAL, "The lowest value that any sample may have.")
    max: float | None = key(REAL, "The highest value that any sample may have.")


@dataclass(frozen=True)
class Accuracy(Limits):
    samples: int | None = key(SIZE, "Use at most this many samples; default: all the data, or 8 random ones.")
    labels: str | None = key(PATH, '.npy, text or CSV, or "folders". Turns on top-1 and top-5.')
    logits: str | None = key(Text(), "The output that holds class scores; default: the first.")
    max_top1_drop: float | None = key(Percent(), "Percentage points below fp32's top-1.")
    min_top1_agreement: float | None = key(Percent(), "Samples on which fp32 names the same class.")
    max_error_growth: float = key(Number(1), "The mean error may be this many times the baseline's.", 3.0)
    outputs: dict[str, Output] = key(Named(Table(Output)), "Limits for one output.", dict)
    metrics: dict[str, Metric] = key(Named(Table(Metric)), "Limits for metrics of your own.", dict)


@dataclass(frozen=True)
class Latency:
    tolerance: float | None = key(Percent(1000), "The slowdown that passes; default 5%, or 40% on cpu.")
    rounds: int = key(Number(2, 100, whole=True), "Rounds in a baseline, and the most that a test takes.", 10)
    round_s: float | None = key(Number(0, 600, above=True), "Timed seconds a round; default 1, or 0.1 on cpu.")
    cuda_graph: bool = key(Flag(), "Time a captured CUDA graph. Never on DLA.", False)


@dataclass(frozen=True)
class Budget:
    median_ms: float | None = key(POSITIVE, "Median compute time, without copies.")
    p99_ms: float | None = key(POSITIVE, "The 99th percentile of compute time.")
    min_qps: float | None = key(POSITIVE, "Inferences (batches) a second.")
    memory_mb: float | None = key(POSITIVE, "The engine's weights, activations and I/O buffers.")
    energy_mj: float | None = key(POSITIVE, "The module's energy for one inference.")


@dataclass(frozen=True)
class Search:
    examples: int = key(Number(1, 1e6, whole=True), "Inputs to try.", 100)
    seed: int = key(COUNT, "The same seed tries the same inputs.", 0)


@dataclass(frozen=True)
class Settings:
    """The tables that an override can change."""

    build: Build = key(Table(Build), "How to build, and what the engine must turn out to be.", Build)
    accuracy: Accuracy = key(Table(Accuracy), "Limits against the fp32 reference.", Accuracy)
    latency: Latency = key(Table(Latency), "Timing, and its limit against the baseline.", Latency)
    budget: Budget | None = key(Table(Budget), "Absolute limits.")
    search: Search | None = key(Table(Search), "Look for inputs that break the accuracy limits.")


@dataclass(frozen=True)
class Override(Settings):
    when: When = key(Table(When), "The variants, devices, power modes and versions that it is for.", When)
    skip: str | None = key(Text(), "Skip these variants, for this reason.")
    xfail: dict[str, str] = key(Named(Text(), Choice(CHECKS)), "Tests that must fail, with the reason.", dict)


@dataclass(frozen=True)
class Relation:
    name: str = key(
        Text(r"[^\x00-\x1f\x7f/\\:*?\x22<>|]{1,48}", "up to 48 characters that a file name may hold"),
        "a name, which is part of its test id.",
        required=True,
    )
    device: tuple[str, ...] = key(Many(Choice(DEVICES)), "Only on these modules or families.", ())


@dataclass(frozen=True)
class Compare(Relation):
    variant: Selector = key(Table(Selector), "The variants to judge.", Selector)
    against: Selector = key(Table(Selector), "The axes on which each one's twin differs.", required=True)
    min_speedup: float | None = key(POSITIVE, "The twin's time per sample over the variant's.")
    max_energy_ratio: float | None = key(POSITIVE, "The variant's energy per sample over the twin's.")


@dataclass(frozen=True)
class Concurrent(Relation):
    variants: tuple[str, ...] = key(Many(Text(lower=True)), "The ids of the variants.", required=True)
    min_scaling: float | None = key(POSITIVE, "Total throughput over that of the fastest one alone.")
    max_slowdown: float | None = key(Percent(10000), "Of each one's latency against running alone.")


@dataclass(frozen=True)
class Document(Settings):
    name: str | None = key(Text(), "The suite's key in baselines; default: the file's stem.")
    heavy: bool = key(Flag(), "Measure it only when it is named, or with --jetson-heavy.", False)
    model: Model = key(Table(Model), "a [model] table with path, url or factory.", required=True)
    inputs: dict[str, Input] = key(Named(Table(Input)), "A table per input.", dict)
    matrix: Matrix = key(Table(Matrix), "The variants.", Matrix)
    override: tuple[Override, ...] = key(Many(Table(Override), True), "Other settings for some variants.", ())
    compare: tuple[Compare, ...] = key(Many(Table(Compare), True), "Ratios between variants.", ())
    concurrent: tuple[Concurrent, ...] = key(Many(Table(Concurrent), True), "Engines running at once.", ())


def json_schema() -> dict[str, Any]:
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "pytest-jetson suite"}
    return {**head, **Table(Document).schema()}
