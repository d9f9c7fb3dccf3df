"""The models of vision_models.py in ncnn, as a `--kernel`. It needs `pip install ncnn`.

ncnn is held to f32, and may take Winograd's method. As its own optimiser would, this folds batch
norms into the weights and activations into the convolutions.
"""

import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from vision_models import MODELS

# ncnn's numbers for the activations that a convolution can apply, with their parameters.
ACTIVATIONS = {"relu": {9: 1}, "relu6": {9: 3, -23310: "2,0.0,6.0"}, "sigmoid": {9: 4}}


@dataclass
class Layer:
    kind: str
    inputs: list[str]
    settings: dict[int, Any] = field(default_factory=dict)
    weight: Any = None
    bias: Any = None
    output: str = ""


def weighted(kind: str, x: str, weight: Any, bias: Any, settings: dict[int, Any]) -> Layer:
    bias = np.zeros(len(weight), np.float32) if bias is None else bias
    return Layer(kind, [x], {0: len(weight), **settings}, weight, bias)


def layer_for(node: dict[str, Any], arrays: dict[str, Any]) -> Layer:
    op, (x, *others), given = node["op"], node["inputs"], node["attributes"]
    weight, bias, *_ = [arrays.get(name) for name in others] + [None, None]
    stride, pad = given.get("strides", [1])[0], given.get("pads", [0])[0]
    if op in ("conv", "conv_transpose"):
        settings = {1: weight.shape[-1], 3: stride, 4: pad, 5: 1, 6: weight.size}
        if op == "conv_transpose":
            return weighted("Deconvolution", x, weight.swapaxes(0, 1), bias, settings)
        if given["group"] > 1:
            return weighted("ConvolutionDepthWise", x, weight, bias, settings | {7: given["group"]})
        return weighted("Convolution", x, weight, bias, settings)
    if op == "matmul":
        return weighted("InnerProduct", x, weight, None, {1: 1, 2: weight.size})
    if op == "max_pool":
        return Layer("Pooling", [x], {0: 0, 1: given["kernel_shape"][0], 2: stride, 3: pad, 5: 1})
    if op == "global_average_pool":
        return Layer("Pooling", [x], {0: 1, 4: 1})
    kinds = {"add": "BinaryOp", "concatenate": "Concat", "relu": "ReLU", "reshape": "Flatten"}
    return Layer(kinds[op], node["inputs"])


def layers_for(nodes: list[dict[str, Any]], arrays: dict[str, Any]) -> list[Layer]:
    layers: list[Layer] = [Layer("Input", [], output="x")]
    for node in nodes:
        last, (x, *others) = layers[-1], node["inputs"]
        follows_weights = last.weight is not None and last.output == x
        if node["op"] == "batch_norm":
            mean, variance, gain, bias = (arrays[name] for name in others)
            scale = gain / np.sqrt(variance + 1e-5)
            last.weight = last.weight * scale.reshape(-1, 1, 1, 1)
            last.bias = (last.bias - mean) * scale + bias
        elif follows_weights and node["op"] in ACTIVATIONS:
            last.settings |= ACTIVATIONS[node["op"]]
        elif follows_weights and node["op"] == "add" and others[0] in arrays:
            last.bias = last.bias + arrays[others[0]]
        else:
            layers.append(layer_for(node, arrays))
        layers[-1].output = node["outputs"][0]
    return layers


def parameter_text(layers: list[Layer]) -> str:
    """Each of a tensor's readers gets a name of its own, from a Split."""
    readers = Counter(name for layer in layers for name in layer.inputs)
    taken: Counter[str] = Counter()
    lines, blobs = [], 0
    for layer in layers:
        taken.update(layer.inputs)
        inputs = [f"{name}_{taken[name]}" if readers[name] > 1 else name for name in layer.inputs]
        settings = [f"{key}={value}" for key, value in layer.settings.items()]
        name, count = layer.output, readers[layer.output]
        lines.append([layer.kind, name, len(inputs), 1, *inputs, name, *settings])
        blobs += 1
        if count > 1:
            copies = [f"{name}_{i + 1}" for i in range(count)]
            lines.append(["Split", f"{name}_split", 1, count, name, *copies])
            blobs += count
    magic = [[7767517], [len(lines), blobs]]
    return "".join(" ".join(map(str, line)) + "\n" for line in magic + lines)


def prepare(*inputs: Any) -> tuple[Any, str]:
    model = next(m for m in (build() for build in MODELS.values()) if len(m.inputs) == len(inputs))
    arrays = {each["name"]: array for each, array in zip(model.inputs[1:], inputs[1:], strict=True)}
    layers = layers_for(model.nodes, arrays)
    net = ncnn.Net()
    for kind in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{kind}", False)
    net.opt.num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "param").write_text(parameter_text(layers))
        with Path(folder, "bin").open("wb") as file:
            for layer in layers:
                if layer.weight is not None:
                    file.write(bytes(4))  # The tag of f32.
                    file.write(np.ascontiguousarray(layer.weight, np.float32).tobytes())
                    file.write(layer.bias.astype(np.float32).tobytes())
        if net.load_param(f"{folder}/param") or net.load_model(f"{folder}/bin"):
            raise RuntimeError("ncnn did not load the model")
    return net, layers[-1].output


def kernel(x: Any, *_: Any, state: tuple[Any, str]) -> Any:
    net, output = state
    image = np.array(x[0])
    with net.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(image))
        return np.array(extractor.extract(output)[1])[None]
