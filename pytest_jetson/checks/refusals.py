"""What to do when TensorRT's parser or builder refuses a model, going by its own words."""

from __future__ import annotations

import re

from .operators import cure_for_lacking

_NO_KERNEL = r"Could not find any implementation for node "
_MORE_WORKSPACE = "raise build.workspace_mb, or free the board's memory"
# The first that fits is given.
_INT8_CURES = {
    r"checkLinks::218": (
        "TensorRT 10.3 fails so when it calibrates some YOLO heads (NVIDIA/TensorRT#4797); write "
        'build.int8_route = "qdq", give a Q/DQ model as model.int8_path, cut the head off with model.outputs, '
        "or use TensorRT 10.7"
    ),
}
_CURES = {
    r"cuBLAS(Lt)? error \d+ querying": (
        "TensorRT 8 needs cuBLAS for a transformer's layers, whatever its tactic sources; install that of its CUDA"
    ),
    _NO_KERNEL + r"\{ForeignNode\[.*(_(In|Out)putLayer|No conv tactic found)": (
        "the builder has no kernel for a convolution inside an If or a Loop; export the model with the convolution "
        "ahead of the If, or with its condition fixed"
    ),
    _NO_KERNEL: f"{_MORE_WORKSPACE}; if the node is quantised, name it in build.keep_fp16",
    r"OutOfMemory|out of memory\)": "lower build.workspace_mb or the batch size, or free the board's memory",
}


def cure_for(error: str, precision: str) -> str | None:
    """None for a refusal that we have not seen."""
    if re.search("Plugin not found|No importer registered", error):
        return cure_for_lacking(re.findall(r"(?:operator |for op: |node \d+ \()(\w+)", error)[:1])
    cures = {**_INT8_CURES, **_CURES} if precision == "int8" else _CURES
    return next((cure for pattern, cure in cures.items() if re.search(pattern, error)), None)
