"""What an engine's layers say about it as a whole: its precisions, its sparse kernels, and what runs on DLA."""

from __future__ import annotations

import re
from collections import Counter
from typing import Mapping, Sequence

from .layers import UNKNOWN, role
from .measurement import Build, Layer

# The model's nodes in their order, with the multiply-adds of each convolution or product, and 0 for the others.
Work = Mapping[str, int]

_NO_WORK = ("noop", "constant", "shape_call", "shuffle", "wait", "signal")
_PRODUCT_KINDS = re.compile(r"conv|gemm|matrix|fullyconnected|correlation", re.I)
_MYELIN_KINDS = ("kgen", "gemm", "fusion")
# Myelin names a kernel after its steps, in three letters each on 10.3 and four later.
_ONLY_MOVES = re.compile(r"__myl_(Cast?|Move?|Tran?|Resh?)+_")


def _computes(layer: Layer) -> bool:
    if layer.kind is None or layer.kind.lower() in _NO_WORK:
        return False
    return role(layer) == "compute" and not _ONLY_MOVES.match(layer.name)


def _precisions(layers: Sequence[Layer]) -> dict[str, int]:
    counts = Counter(layer.precision or "other" for layer in layers)
    # Behind fp16 edges there may be int8, so such a block counts as unknown too.
    counts.update(UNKNOWN for layer in layers if layer.kind == "Myelin" and layer.precision in ("fp16", "bf16"))
    return dict(counts)


def _count_blocks(layers: Sequence[Layer]) -> int:
    """The layers on the GPU, as 8.x counts them: one for a Myelin block, and one for each convolution."""
    count = 0
    block = None
    for layer in layers:
        previous = block
        numbered = re.search(r"_myl(\d+)_\d+$", layer.name)
        if layer.kind == "correlation":  # a convolution that Myelin took
            block = None
        elif numbered:
            block = numbered[1]
        elif layer.kind in _MYELIN_KINDS:
            block = previous or "unnumbered"
        else:
            block = None
        if layer.device == "gpu" and (block is None or block != previous):
            count += 1
    return count


def _fused_names(name: str) -> set[str]:
    return {name, *re.split(r" \+ | \|\| |, |PWN\(|\)", name)}


def _nodes_in(layer: Layer, work: Work) -> set[str]:
    """The model's nodes that a layer was made from, as far as its metadata or its name tells."""
    named = {*layer.nodes, *_fused_names(layer.name)} & work.keys()
    span = re.search(r"\{ForeignNode\[(.*)\]\}", layer.name)
    if named or not span:
        return named
    order = list(work)
    ends = [order.index(name) for name in re.split(r"\.\.\.| \+ ", span[1]) if name in work]
    return set(order[min(ends) : max(ends) + 1]) if ends else set()


def _products_in(layer: Layer, work: Work) -> set[str]:
    return {name for name in _nodes_in(layer, work) if work[name]}


def _products_on_dla(compute: Sequence[Layer], build: Build, work: Work) -> set[str] | None:
    """Those that neither the log nor a GPU layer names. None if a GPU layer may hold one without naming it."""
    subgraphs = [layer for layer in compute if layer.device == "dla"]
    if not subgraphs:
        return set()
    fallen = {name for fallback in build.fallbacks for name in _fused_names(fallback.layer)}
    products = {name for name, size in work.items() if size and name not in fallen}
    has_nameless_block = False
    for layer in compute:
        if layer.device == "dla":
            continue
        nodes = _nodes_in(layer, work)
        if not nodes and _PRODUCT_KINDS.search(layer.kind or ""):
            return None
        if not nodes and layer.kind in ("Myelin", *_MYELIN_KINDS):
            has_nameless_block = True
        # A block's name gives its ends alone, and nodes between them may be on DLA. The log names those that are not.
        if not (layer.kind == "Myelin" and not layer.nodes and fallen):
            products -= nodes
    vouched_for = {name for layer in subgraphs for name in _nodes_in(layer, work)}
    if has_nameless_block and not fallen and not products <= vouched_for:
        return None
    return products


def product_precisions(layers: Sequence[Layer], on_dla: bool, work: Work) -> dict[str, int] | None:
    """The precisions of the layers that hold convolutions or products; in a DLA build, of DLA's subgraphs alone."""
    compute = [layer for layer in layers if _computes(layer)]
    if on_dla:
        chosen = [layer for layer in compute if layer.device == "dla"]
    else:
        chosen = [
            layer
            for layer in compute
            if layer.kind == "Myelin" or _PRODUCT_KINDS.search(layer.kind or "") or _products_in(layer, work)
        ]
    return _precisions(chosen) or None


def _dla_precisions(subgraphs: Sequence[Layer], products: set[str], work: Work) -> dict[str, str]:
    """By product: the precision of its subgraph."""
    precisions = {layer.precision or UNKNOWN for layer in subgraphs}
    elsewhere = precisions.pop() if len(precisions) == 1 else UNKNOWN
    found = dict.fromkeys(products, elsewhere)
    for layer in subgraphs:
        found.update(dict.fromkeys(_nodes_in(layer, work) & products, layer.precision or UNKNOWN))
    return found


def _place(compute: Sequence[Layer], build: Build, work: Work) -> None:
    subgraphs = [layer for layer in compute if layer.device == "dla"]
    # 8.x logs the subgraphs that it built. 10.x logs candidates, which DLA's compiler may still turn down.
    if not subgraphs and build.dla_subgraphs:
        return
    build.dla_subgraphs = len(subgraphs)
    build.gpu_layers = _count_blocks(compute)
    build.dla_layers = (build.dla_layers or len(subgraphs)) if subgraphs else 0
    products = _products_on_dla(compute, build, work) if any(work.values()) else None
    if products is None:
        return
    on_dla = sum(work[name] for name in products)
    build.dla_products = len(products)
    build.dla_share = on_dla / sum(work.values())
    precisions = _dla_precisions(subgraphs, products, work)
    build.product_precisions = dict(sorted(Counter(precisions.values()).items())) or None
    for precision in build.product_precisions or ():
        alike = sum(work[name] for name in products if precisions[name] == precision)
        build.dla_precision_shares[precision] = round(alike / on_dla, 6)


def name_tf32(layers: Sequence[Layer], build: Build) -> None:
    """A TF32 kernel reads fp32 tensors, so only its name tells. Measurements of earlier releases call it fp32."""
    rounding = [layer for layer in layers if layer.precision == "fp32" and "tf32" in (layer.tactic or "")]
    for layer in rounding:
        layer.precision = "tf32"
        for counts in (build.precisions, build.product_precisions):
            if counts and counts.get("fp32"):
                counts["tf32"] = counts.get("tf32", 0) + 1
                counts["fp32"] -= 1
                if not counts["fp32"]:
                    del counts["fp32"]


def summarise(layers: Sequence[Layer], build: Build, on_dla: bool, work: Work) -> None:
    """Add to the log's facts, or correct them. `work` is empty where the model is not at hand."""
    if work:
        build.products = sum(size > 0 for size in work.values())
    if any(layer.kind for layer in layers):
        compute = [layer for layer in layers if _computes(layer)]
        build.precisions = _precisions(compute)
        build.product_precisions = product_precisions(layers, on_dla, work)
        name_tf32(layers, build)
        sparse = sum(bool(re.search("sparse|sptensor", layer.tactic or "")) for layer in compute)
        if sparse > (build.sparse_chosen or 0):
            build.sparse_chosen = sparse
        if on_dla:
            _place(compute, build, work)
    if on_dla and build.dla_layers != 0 and build.sparse_chosen == 0:
        build.sparse_chosen = None  # nothing shows which kernels DLA chose
