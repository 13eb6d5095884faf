"""The stand-in builder's layers: nodes fused into DLA subgraphs and Myelin blocks, with made-up times."""

import itertools

from simulation import SETTINGS

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# A run of nodes without a convolution goes to Myelin if it holds one of these.
MYELIN = ("MatMul", "LayerNormalization", "ReduceMean", "Gather", "Where", "Erf")
_SPEED = {"Float": 1.0, "Half": 0.5, "BFloat16": 0.6, "Int8": 0.3, "FP8": 0.3}


def _layer(name, layer_type, nodes, kind, ms, sparse=False):
    tactic = "sm80_xmma_fprop_sparse_conv" if sparse else f"sm80_xmma_{kind.lower()}"
    return {"name": name, "type": layer_type, "tactic": tactic, "nodes": nodes, "kind": kind, "ms": ms}


def _foreign_name(nodes):
    ends = dict.fromkeys([nodes[0].name, nodes[-1].name])
    return f"{{ForeignNode[{'...'.join(ends)}]}}"


class Fusion:
    def __init__(self, version, kinds, on_dla, sparse, unlucky):
        self.version, self.kinds, self.on_dla, self.sparse, self.unlucky = version, kinds, on_dla, sparse, unlucky

    def kind(self, node):
        return self.kinds.get(node.name, "Float")

    def ms(self, node):
        ms = (0.4 if node.op_type in PRODUCTS else 0.04) * _SPEED[self.kind(node)]
        if node.name in self.on_dla:
            ms *= 2.5
        if node.name in self.sparse:
            ms *= 0.6
        return ms + SETTINGS.get("slow", {}).get(node.name, 0) + self.unlucky

    def whole(self, nodes, layer_type, kind):
        names = [node.name for node in nodes]
        return _layer(_foreign_name(nodes), layer_type, names, kind, sum(map(self.ms, nodes)))

    def myelin(self, nodes, number):
        """8.x shows one layer with fp32 edges. Later ones list its kernels, and the casts at its ends."""
        if self.version < (10,):
            return [self.whole(nodes, "Myelin", "Float")]
        kernels = []
        for node in nodes:
            name, layer_type = (
                (node.name, "gemm") if node.op_type in PRODUCTS else (f"__myl_{node.op_type[:4]}", "kgen")
            )
            kernels.append(
                _layer(name, layer_type, [node.name], self.kind(node), self.ms(node), node.name in self.sparse)
            )
        if self.kind(nodes[0]) != "Float":
            kernels.insert(0, _layer("__myl_Cast", "kgen", [], "Float", 0.001))
        if self.kind(nodes[-1]) != "Float":
            kernels.append(_layer("__myl_Cast", "kgen", [], self.kind(nodes[-1]), 0.001))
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
            layers.append(
                _layer(node.name, layer_type, [node.name], self.kind(node), self.ms(node), node.name in self.sparse)
            )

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
            elif any(node.op_type in MYELIN for node in run):
                layers += self.myelin(run, len(layers))
            else:
                self.plain(run, layers)
        return layers
