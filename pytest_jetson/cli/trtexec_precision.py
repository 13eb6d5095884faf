"""The precision that a trtexec command really builds. A flag only permits one; the model may decide otherwise."""

from __future__ import annotations

from ..devices import QUANTISED
from ..model.messages import ModelFacts
from ..records.trtexec_arguments import PRECISION_FLAGS, Options


def _why_idle(flag: str, options: Options, facts: ModelFacts | None) -> str | None:
    if "stronglyTyped" in options:
        return "trtexec takes no precision flag with --stronglyTyped"
    if not facts:
        return None
    if flag == "fp8" and facts.quantised != "fp8":
        return "it quantises nothing in a model without fp8 Q/DQ nodes"
    if flag == "int8" and facts.has_qdq and facts.quantised != "int8":
        return "TensorRT follows the model's Q/DQ nodes, which quantise no activation to int8"
    return None


def _chosen(flags: list[str], options: Options, facts: ModelFacts | None, on_dla: bool) -> str:
    if facts and facts.quantised:
        return facts.quantised
    if flags:
        return flags[0]
    if facts and "stronglyTyped" in options and facts.exported_as in ("fp16", "bf16"):
        return facts.exported_as
    if on_dla:
        return "fp16"  # trtexec turns it on for DLA
    return "fp32" if "noTF32" in options else "tf32"


def _differences(precision: str, flags: list[str], options: Options, facts: ModelFacts | None) -> dict[str, str]:
    """Between the engine that trtexec builds and the variant's."""
    left = {}
    is_quantised = precision in QUANTISED
    for flag in flags:
        if flag != precision and not (flag == "fp16" and is_quantised):
            left[f"--{flag}"] = f"a variant has one precision, and this one's is {precision}"
    if "noTF32" in options and precision != "fp32":
        left["--noTF32"] = f"the {precision} variant lets wide layers use TF32, unless build.keep_fp32 names a product"
    if "calib" in options and (precision != "int8" or (facts and facts.quantised)):
        left["--calib"] = "trtexec calibrates only with --int8, and only a model without Q/DQ nodes"
    if is_quantised and "fp16" not in flags and not (facts and facts.exported_as == "fp16"):
        left[f"--{precision} without --fp16"] = f"an {precision} variant runs its other layers in fp16, not in fp32"
    if precision == "bf16" and flags:
        left["--bf16"] = "the flag leaves convolutions in TF32, and a bf16 variant converts them too"
    if facts and facts.quantised and precision not in flags and "stronglyTyped" not in options:
        left[f"the lack of --{precision}"] = f"the model's Q/DQ nodes make the variant {precision} all the same"
    if facts and not facts.quantised and precision == "int8" and "calib" not in options:
        left["--int8 without --calib"] = "trtexec makes up the ranges, and an int8 variant is calibrated on its data"
    return left


def precision_of(options: Options, facts: ModelFacts | None, on_dla: bool) -> tuple[str, dict[str, str]]:
    """With the options that it does not carry over, each with the reason."""
    if "loadEngine" in options:
        facts = None  # the model is only the reference
    asked = set(options)
    if "best" in options:
        asked = asked - {"best"} | {"int8", "fp16"}
    flags = []
    left = {}
    for flag in (flag for flag in PRECISION_FLAGS if flag in asked):
        reason = _why_idle(flag, options, facts)
        if reason:
            left[f"--{flag}" if flag in options else "--best"] = reason
        else:
            flags.append(flag)
    precision = _chosen(flags, options, facts, on_dla)
    left.update(_differences(precision, flags, options, facts))
    if "loadEngine" in options:
        if not flags:
            guess = f"the command does not show it, and {precision} is a guess; correct matrix.precision"
            left["the precision of --loadEngine"] = guess
    elif not facts and "stronglyTyped" in options:
        left["--stronglyTyped"] = "the precision is the model's own, which was not at hand; check matrix.precision"
    elif not facts and precision == "fp8":
        left["--fp8"] = "it needs fp8 Q/DQ nodes, and the model was not at hand; check matrix.precision"
    return precision, left
