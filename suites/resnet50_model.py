"""ResNet-50 as ONNX, assembled from timm's resnet50.a1_in1k weights (Ross Wightman, Apache-2.0) without PyTorch."""

import hashlib
import json
import os
import shutil
import urllib.request
from pathlib import Path

import numpy as np
import platformdirs
from onnx import TensorProto, helper, numpy_helper

URL = "https://huggingface.co/timm/resnet50.a1_in1k/resolve/main/model.safetensors"
SHA256 = "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"


def download(url, sha256):
    """The file's content. It is fetched once, and then kept in the plugin's cache."""
    folder = Path(os.environ.get("PYTEST_JETSON_CACHE") or platformdirs.user_cache_dir("pytest-jetson"), "examples")
    path = folder / f"{sha256}{Path(url).suffix}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        try:
            with urllib.request.urlopen(url, timeout=300) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
            if hashlib.sha256(partial.read_bytes()).hexdigest() != sha256:
                raise ValueError(f"{url} does not have the checksum {sha256}")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path.read_bytes()


def read_safetensors(content):
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: np.frombuffer(content, "<f4", int(np.prod(entry["shape"])), start + entry["data_offsets"][0]).reshape(
            entry["shape"]
        )
        for name, entry in json.loads(content[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def resnet50():
    """Its weights are about 100 MB."""
    return resnet(read_safetensors(download(URL, SHA256)), blocks=(3, 4, 6, 3))


def resnet(weights, blocks):
    """From timm's weights of any depth. `blocks` has the number of residual blocks in each of the four stages."""
    nodes, constants = [], []

    def add(op, name, inputs, **attributes):
        for index, item in enumerate(inputs):
            if isinstance(item, np.ndarray):
                inputs[index] = f"{name}.{'weight' if index == 1 else 'bias'}"
                constants.append(numpy_helper.from_array(item, inputs[index]))
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x, name, norm, stride=1):
        """With its batch normalisation folded in, as PyTorch's exporter does."""
        kernel = weights[f"{name}.weight"]
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + np.float32(1e-5))
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        size = kernel.shape[-1]
        geometry = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return add("Conv", name, [x, kernel * gain[:, None, None, None], bias], **geometry)

    x = add("Relu", "act1", [conv("input", "conv1", "bn1", 2)])
    x = add("MaxPool", "maxpool", [x], kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage, count in enumerate(blocks, 1):
        for index in range(count):
            block, stride = f"layer{stage}.{index}", 2 if stage > 1 and not index else 1
            strides = (1, stride, 1) if f"{block}.conv3.weight" in weights else (stride, 1)
            y = x
            for step, own_stride in enumerate(strides, 1):
                y = conv(y, f"{block}.conv{step}", f"{block}.bn{step}", own_stride)
                if step < len(strides):
                    y = add("Relu", f"{block}.act{step}", [y])
            if f"{block}.downsample.0.weight" in weights:
                x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = add("Relu", f"{block}.act{len(strides)}", [add("Add", f"{block}.add", [y, x])])
    x = add("Flatten", "flatten", [add("GlobalAveragePool", "pool", [x])])
    add("Gemm", "logits", [x, weights["fc.weight"], weights["fc.bias"]], transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
