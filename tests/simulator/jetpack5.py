"""Layers as TensorRT 8.5 fuses and names them. 8.4 is taken to do the same."""

import collections

from fusion import MYELIN, Fusion, make_layer
from simulation import SETTINGS

_BINARY = ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min")
_UNARY = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Sqrt", "Exp", "Clip", "Neg")
_REFORMAT_MS = 0.001


def _layer_type(op_type, kind):
    if op_type == "Gemm" and kind != "Int8":
        return "CaskGemmConvolution"
    if op_type in ("Conv", "ConvTranspose", "Gemm"):
        return "CaskConvolution"
    if op_type.endswith("Pool"):
        return "CaskPooling"
    if op_type.startswith("Reduce"):
        return "Reduce"
    if op_type in _BINARY:
        return "ElementWise"
    return "PointWiseV2"


def _reformat(name, source, target):
    return {**make_layer(name, "Reformat", [], source, _REFORMAT_MS), "output_kind": target}


class JetPack5Fusion(Fusion):
    for_myelin = tuple(op_type for op_type in MYELIN if op_type != "ReduceMean")

    def layers(self, nodes):
        self.makers = {name: node for node in self.every_node for name in node.output}
        self.readers = collections.Counter(name for node in self.every_node for name in node.input)
        self.by_name = {node.name: node for node in nodes}
        return self.with_reformats(self.with_reshapes(super().layers(nodes)))

    def maker(self, tensor, op_type):
        node = self.makers.get(tensor)
        return node if node is not None and node.op_type == op_type else None

    def quantiser(self, tensor):
        """The Q node of the Q/DQ pair that makes this tensor."""
        dequantiser = self.maker(tensor, "DequantizeLinear")
        return dequantiser and self.maker(dequantiser.input[0], "QuantizeLinear")

    def fused_name(self, layer, node):
        """None if the node does not join that layer, which is the one before it."""
        if layer["type"] in ("DLA", "Myelin"):
            return None
        if node.name in SETTINGS.get("fuse", ()):
            return f"{layer['name']} + {node.name}"
        last = self.by_name[layer["nodes"][-1]]
        is_only_reader = last.output[0] in node.input and self.readers[last.output[0]] == 1
        is_kept_wide = self.kind(node) == "Float" and layer["kind"] != "Float"
        if not is_only_reader or is_kept_wide:
            return None
        if layer["type"] == "CaskConvolution" and node.op_type in ("Add", "Relu") and last.op_type != "Relu":
            return f"{layer['name']} + {node.name}"
        if last.op_type in _UNARY + _BINARY and node.op_type in _UNARY + _BINARY and "Cask" not in layer["type"]:
            return f"PWN({layer['name']}, {node.name})"
        return None

    def own_name(self, node):
        if node.op_type in _UNARY:
            return f"PWN({node.name})"
        quantiser = self.quantiser(node.input[1]) if node.op_type in ("Conv", "Gemm") else None
        return f"{quantiser.input[0]} + {quantiser.name} + {node.name}" if quantiser else node.name

    def plain(self, nodes, layers):
        for node in nodes:
            name = self.fused_name(layers[-1], node) if layers else None
            if not name:
                layers.append(self.single(node, self.own_name(node), _layer_type(node.op_type, self.kind(node))))
                continue
            last = layers[-1]
            last.update(name=name, nodes=[*last["nodes"], node.name], ms=last["ms"] + self.ms(node))
            if name.startswith("PWN("):
                last["type"] = "PointWiseV2"

    def with_reshapes(self, layers):
        """A Gemm runs as a convolution, between two reshapes that take no time."""
        for layer in layers:
            node = self.by_name[layer["nodes"][0]]
            if node.op_type != "Gemm" or "Cask" not in layer["type"]:
                yield layer
                continue
            flatten = self.maker(node.input[0], "Flatten")
            before = f"{flatten.name} + reshape_before_{node.name}" if flatten else f"reshape_before_{node.name}"
            yield make_layer(before, "NoOp", [], layer["kind"], 0)
            yield layer
            yield make_layer(f"reshape_after_{node.name}", "NoOp", [], layer["kind"], 0)

    def with_reformats(self, layers):
        """Wherever the precision changes on the GPU. In a Q/DQ model, a Q node names the reformat that it becomes."""
        found = []
        kind = "Float"
        for layer in layers:
            is_beside_dla = layer["type"] == "DLA" or (found and found[-1]["type"] == "DLA")
            if layer["kind"] != kind and not is_beside_dla:
                inputs = self.by_name[layer["nodes"][0]].input if layer["nodes"] else ()
                quantiser = self.quantiser(inputs[0]) if inputs else None
                name = quantiser.name if quantiser else f"Reformatting CopyNode for Input Tensor 0 to {layer['name']}"
                found.append(_reformat(name, kind, layer["kind"]))
            found.append(layer)
            kind = layer["kind"]
        if kind != "Float" and found[-1]["type"] != "DLA":
            found.append(_reformat(f"Reformatting CopyNode for Output Tensor 0 to {found[-1]['name']}", kind, "Float"))
        return found
