"""The stand-in builder's layers: nodes fused into DLA subgraphs and Myelin blocks, with made-up times."""

import itertools

from simulation import SETTINGS

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# A run of nodes without a convolution goes to Myelin if it holds one of these.
MYELIN = ("MatMul", "LayerNormalization", "ReduceMean", "Gather", "Where", "Erf")
_SPEED = {"Float": 1.0, "Half": 0.5, "BFloat16": 0.6, "Int8": 0.3, "FP8": 0.3}

# A kernel's name gives the types of its tensors, of its operands and of its sum.
_KERNEL_TYPES = {
    "Float": "f32f32_f32f32_f32",
    "TF32": "f32f32_tf32f32_f32",
    "Half": "f16f16_f16f16_f16",
    "BFloat16": "bf16bf16_bf16f32_f32",
    "Int8": "i8i8_i8i32_f32",
    "FP8": "e4m3e4m3_e4m3f32_f32",
}


def make_layer(name, layer_type, nodes, kind, ms, tactic=None):
    """Only some kernels have a name for their tactic."""
    return {"name": name, "type": layer_type, "tactic": tactic, "nodes": nodes, "kind": kind, "ms": ms}


def _foreign_name(nodes):
    ends = dict.fromkeys([nodes[0].name, nodes[-1].name])
    return f"{{ForeignNode[{'...'.join(ends)}]}}"


class Fusion:
    for_myelin = MYELIN

    def __init__(self, version, every_node, kinds, on_dla, sparse, unlucky, allows_tf32):
        self.version, self.kinds, self.on_dla, self.sparse, self.unlucky = version, kinds, on_dla, sparse, unlucky
        self.every_node = every_node  # with those that make no layer of their own
        self.allows_tf32 = allows_tf32

    def kind(self, node):
        return self.kinds.get(node.name, "Float")

    def ms(self, node):
        ms = (0.4 if node.op_type in PRODUCTS else 0.04) * _SPEED[self.kind(node)]
        if node.name in self.on_dla:
            ms *= 2.5
        if node.name in self.sparse:
            ms *= 0.6
        return ms + SETTINGS.get("slow", {}).get(node.name, 0) + self.unlucky

    def tactic(self, node):
        if node.op_type.endswith("Pool"):
            return "sm50_xmma_pooling"
        if node.op_type not in PRODUCTS:
            return None
        kind = "TF32" if self.kind(node) == "Float" and self.allows_tf32 else self.kind(node)
        if node.name in self.sparse:
            return f"sm80_xmma_fprop_sparse_conv_{_KERNEL_TYPES[kind]}"
        method = "fprop_implicit_gemm" if node.op_type.startswith("Conv") else "gemm"
        return f"sm80_xmma_{method}_{_KERNEL_TYPES[kind]}"

    def single(self, node, name, layer_type):
        return make_layer(name, layer_type, [node.name], self.kind(node), self.ms(node), self.tactic(node))

    def whole(self, nodes, layer_type, kind):
        names = [node.name for node in nodes]
        return make_layer(_foreign_name(nodes), layer_type, names, kind, sum(map(self.ms, nodes)))

    def myelin(self, nodes, number):
        """8.x shows one layer with fp32 edges. Later ones list its kernels, and the casts at its ends."""
        if self.version < (10,):
            return [self.whole(nodes, "Myelin", "Float")]
        kernels = []
        for node in nodes:
            name, layer_type = (
                (node.name, "gemm") if node.op_type in PRODUCTS else (f"__myl_{node.op_type[:4]}", "kgen")
            )
            kernels.append(self.single(node, name, layer_type))
        if self.kind(nodes[0]) != "Float":
            kernels.insert(0, make_layer("__myl_Cast", "kgen", [], "Float", 0.001))
        if self.kind(nodes[-1]) != "Float":
            kernels.append(make_layer("__myl_Cast", "kgen", [], self.kind(nodes[-1]), 0.001))
        for index, kernel in enumerate(kernels):
            kernel["name"] += f"_myl{number}_{index}"
        return kernels

    def plain(self, nodes, layers):
        for node in nodes:
            if node.name in SETTINGS.get("fuse", ()) and layers and layers[-1]["type"] != "DLA":
                layers[-1]["nodes"].append(node.name)
                layers[-1]["name"] = " + ".join(layers[-1]["nodes"])
                layers[-1]["ms"] += self.ms(node)
                continue
            layer_type = "CaskConvolution" if node.op_type in PRODUCTS else "PointWiseV2"
            layers.append(self.single(node, node.name, layer_type))

    def region(self, node):
        if node.name in self.on_dla:
            return "dla", self.kind(node)
        return "gpu", node.op_type.startswith("Conv")

    def layers(self, nodes):
        layers = []
        for (device, kind), run in itertools.groupby(nodes, self.region):
            run = list(run)
            if device == "dla":
                layers.append(self.whole(run, "DLA", kind))
            elif any(node.op_type in self.for_myelin for node in run):
                layers += self.myelin(run, len(layers))
            else:
                self.plain(run, layers)
        return layers
