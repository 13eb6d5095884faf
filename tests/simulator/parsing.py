"""The stand-in parser's insides: what each generation refuses, in the words of real logs."""

import onnx
from onnx import numpy_helper

_SINCE = {
    "GridSample": (8, 5),
    "Mod": (8, 5),
    "NonZero": (8, 5),
    "RoiAlign": (8, 5),
    "Trilu": (8, 5),
    "GroupNormalization": (8, 6),
    "IsInf": (8, 6),
    "LayerNormalization": (8, 6),
    "Hardmax": (10,),
    # 8.5 lacks these. The release that brought each is a guess.
    "CastLike": (8, 6),
    "DeformConv": (10,),
    "Gelu": (10,),
    "Mish": (10,),
    "DFT": (11,),
    "STFT": (11,),
}
_NEVER = (
    *("Compress", "Det", "MaxUnpool", "Unique"),
    *("DynamicQuantizeLinear", "ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"),
)
_UNLISTED_ON_8_5 = ("NonMaxSuppression", "NonZero", "RoiAlign")  # it parses them, but `supports_operator` says no
_NO_PLUGIN = 'creator && "Plugin not found, are the plugin name, version, and namespace correct?"'


def _has_importer(kind, version):
    is_sequence = "Sequence" in kind and kind != "ReverseSequence"
    is_known = onnx.defs.has(kind) or kind in _SINCE  # an old onnx lacks the newest
    return is_known and kind not in _NEVER and not is_sequence and version >= _SINCE.get(kind, ())


def is_listed(kind, version):
    return _has_importer(kind, version) and not (version[:2] == (8, 5) and kind in _UNLISTED_ON_8_5)


def _refusal(node, weights, version):
    kind = node.op_type
    if not _has_importer(kind, version):
        return "importFallbackPluginImporter", _NO_PLUGIN
    if kind not in ("QuantizeLinear", "DequantizeLinear") or len(node.input) < 3:
        return None
    zero = weights.get(node.input[2])
    if zero is None or zero.data_type not in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8):
        return None
    if numpy_helper.to_array(zero).any() or (zero.data_type == onnx.TensorProto.UINT8 and version < (10,)):
        return (
            "QuantDequantLinearHelper",
            'shiftIsAllZeros(zeroPoint) && "TensorRT only supports symmetric quantization"',
        )
    return None


def _log_refusal(log, index, node, function, assertion):
    if assertion == _NO_PLUGIN:
        log(3, f"No importer registered for op: {node.op_type}. Attempting to import as plugin.")
        log(3, f"Searching for plugin: {node.op_type}, plugin_version: 1, plugin_namespace: ")
    log(1, f'ModelImporter.cpp:726: While parsing node number {index} [{node.op_type} -> "{node.output[0]}"]:')
    log(1, "ModelImporter.cpp:727: --- Begin node ---")
    log(1, f"ModelImporter.cpp:728: {node}")
    log(1, "ModelImporter.cpp:729: --- End node ---")
    source = f"builtin_op_importers.cpp:5428 In function {function}"
    log(1, f"ModelImporter.cpp:732: ERROR: {source}:\n[8] Assertion failed: {assertion}")


def errors(model, version, log):
    """The parser stops at the first node that it refuses. Before 10, only the log names that node's operator."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for index, node in enumerate(model.graph.node):
        refusal = _refusal(node, weights, version)
        if refusal:
            _log_refusal(log, index, node, *refusal)
            named = f" with name: {node.name} and operator: {node.op_type}" if version >= (10,) else ""
            return [f"In node {index}{named} ({refusal[0]}): UNSUPPORTED_NODE: Assertion failed: {refusal[1]}"]
    return []


def layers(model, version):
    """Each layer's name, node, inputs and outputs. Up to 10.1, a node's first steps have no names."""
    for index, node in enumerate(model.graph.node):
        inputs = list(node.input)
        if node.op_type in ("ReduceL2", "ReduceSumSquare") and version < (10, 2):
            name = f"(Unnamed Layer* {index}) [ElementWise]"
            yield name, node, inputs[:1], [f"{name}_output"]
            inputs[0] = f"{name}_output"
        yield node.name, node, inputs, list(node.output)
