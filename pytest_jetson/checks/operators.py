"""Will TensorRT take this graph? From a trial build with TensorRT-RTX, and from what each release added."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Mapping, Sequence

from ..records.run import Outcome, Reason
from ..worker.messages import Tried
from .verdict import Verdict, short

KEY = ("model",)
# TensorRT has these, as plugins of its own or with shapes that depend on the data.
# TensorRT-RTX lacks ScatterElements only with a reduction.
_ONLY_RTX_LACKS = ("NonMaxSuppression", "NonZero", "RoiAlign", "DeformConv", "DFT", "ScatterElements")
_NO_KERNEL = "has no runners"  # the builder's words, which do not name the operator
# From the changelog of onnx/onnx-tensorrt. Where that is silent, the earliest release that can have added it.
_ADDED_IN = {
    (8, 5): ("GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu"),
    (8, 6): "CastLike GroupNormalization Hardmax IsInf LayerNormalization",
    (10, 0): "Gelu Mish",
    (10, 1): "DeformConv",
    (10, 4): "BlackmanWindow HammingWindow HannWindow",
    (10, 5): "STFT",
    (10, 14): "Attention",
    (10, 15): "RMSNormalization RotaryEmbedding TensorScatter",
    (11, 0): "Swish",
    (11, 2): "DFT",
}
_SINCE = {operator: version for version, names in _ADDED_IN.items() for operator in names.split()}
_NEWEST = (11, 4)
_UP_TO_THE_NEWEST_NONE_HAS = (
    "AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im Compress Det "
    "MaxRoiPool MaxUnpool MelWeightMatrix Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement "
    "OptionalHasElement SoftmaxCrossEntropyLoss Unique"
)
_IN_NO_RELEASE = set(_UP_TO_THE_NEWEST_NONE_HAS.split())
# The last opset without the operator. There, exporters write it out in plainer ones.
_WRITTEN_OUT_AT = {
    "Trilu": 13,
    "CastLike": 14,
    "LayerNormalization": 16,
    "GroupNormalization": 17,
    "Mish": 17,
    "Gelu": 19,
    "Attention": 22,
    "RMSNormalization": 22,
    "RotaryEmbedding": 22,
    "Swish": 23,
}


def cure_for_lacking(operators: Sequence[str]) -> str:
    if operators and all(name in _WRITTEN_OUT_AT for name in operators):
        opset = min(_WRITTEN_OUT_AT[name] for name in operators)
        return f"export the model at opset {opset}, where that is written out in plainer operators"
    return "export the model without it, name a plugin library in model.plugins, or cut it off with model.outputs"


def some_release_lacks(operators: Iterable[str]) -> bool:
    return any(name in _SINCE or name in _IN_NO_RELEASE for name in operators)


def _named(names: list[str], first_node: Mapping[str, str]) -> str:
    return ", ".join(f"{name} (node {short(first_node[name], 50)!r})" for name in names)


def judge_trial(tried: Tried, first_node: Mapping[str, str]) -> Verdict:
    """`first_node` has every operator of the graph."""
    if tried.error is None:
        return Verdict(Outcome.PASSED)
    lacking = [name for name in tried.lacking if name not in _ONLY_RTX_LACKS]
    if lacking:
        headline = f"TensorRT has no operator {_named(lacking, first_node)}; {cure_for_lacking(lacking)}"
        return Verdict(Outcome.FAILED, headline, KEY, reason=Reason.NO_ENGINE)
    present = [name for name in _ONLY_RTX_LACKS if name in first_node]
    excused = [name for name in present if name in tried.error or _NO_KERNEL in tried.error]
    if excused:
        headline = f"TensorRT-RTX lacks {_named(excused, first_node)}, which TensorRT has, so only a board can build it"
        return Verdict(Outcome.UNCHECKED, headline, KEY)
    return Verdict(Outcome.FAILED, f"with TensorRT-RTX, {tried.error}", KEY, reason=Reason.NO_ENGINE)


def judge_age(first_node: Mapping[str, str], module: str, tensorrt: str) -> Iterator[Verdict]:
    """Against the TensorRT that a board of that module was recorded with."""
    version = tuple(map(int, re.findall(r"\d+", tensorrt)[:2]))
    if len(version) < 2 or not tensorrt[0].isdigit():  # such as TensorRT-RTX's own
        return
    too_new = [name for name in first_node if _SINCE.get(name, ()) > version]
    absent = [name for name in first_node if name in _IN_NO_RELEASE and version <= _NEWEST]
    lacking = absent + too_new
    if not lacking:
        return
    cure = cure_for_lacking(lacking)
    if not absent:
        needed = ".".join(map(str, max(_SINCE[name] for name in too_new)))
        cure = f"that takes {needed}, so upgrade the board and record it again, or {cure}"
    headline = f"{module} is recorded with TensorRT {tensorrt}, which lacks {_named(lacking, first_node)}; {cure}"
    yield Verdict(Outcome.FAILED, headline, KEY, reason=Reason.NO_ENGINE)
