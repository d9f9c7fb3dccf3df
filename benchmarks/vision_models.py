#!/usr/bin/env python3
"""Prints a suite of whole vision models at batch 1, with seeded weights.

The shapes are those of ResNet-18, ResNet-50 and MobileNetV2 as torchvision has them, and of a U-Net
with padded convolutions, batch norms and 32 channels at the top.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Image:
    name: str
    channels: int


class Model:
    def __init__(self, side: int) -> None:
        self.inputs: list[dict[str, Any]] = [{"name": "x", "shape": [1, 3, side, side]}]
        self.nodes: list[dict[str, Any]] = []
        self.x = Image("x", 3)

    def weight(self, shape: list[int], **recipe: Any) -> str:
        name = f"w{len(self.inputs)}"
        self.inputs.append({"name": name, "shape": shape, "constant": True, **recipe})
        return name

    def op(self, op: str, x: Image, *others: Any, channels: int = 0, **attributes: Any) -> Image:
        name = f"{op}{len(self.nodes)}"
        node = {"op": op, "inputs": [x.name, *others], "outputs": [name]}
        self.nodes.append(node | {"attributes": attributes})
        return Image(name, channels or x.channels)

    def conv(self, x: Image, channels: int, taps: int, stride: int = 1, group: int = 1) -> Image:
        shape = [channels, x.channels // group, taps, taps]
        w = self.weight(shape, scale=math.sqrt(2 / math.prod(shape[1:])))
        geometry = {"strides": [stride] * 2, "pads": [taps // 2] * 4, "group": group}
        return self.op("conv", x, w, channels=channels, **geometry)

    def normed(self, x: Image, gain: float = 1) -> Image:
        mean, bias = (self.weight([x.channels], scale=0.1) for _ in range(2))
        variance = self.weight([x.channels], dist="uniform", offset=0.8, scale=0.4)
        weight = self.weight([x.channels], dist="uniform", offset=0.8 * gain, scale=0.4 * gain)
        return self.op("batch_norm", x, mean, variance, weight, bias)

    def layer(self, x: Image, channels: int, taps: int, stride: int = 1) -> Image:
        return self.op("relu", self.normed(self.conv(x, channels, taps, stride)))

    def classify(self, x: Image) -> None:
        features = self.op("reshape", self.op("global_average_pool", x), shape=[1, x.channels])
        w = self.weight([1000, x.channels], scale=x.channels**-0.5)
        self.op("add", self.op("matmul", features, w, transpose_b=True), self.weight([1000]))


def resnet(depths: list[int], *, bottleneck: bool) -> Model:
    m = Model(224)
    x = m.op("max_pool", m.layer(m.x, 64, 7, 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for stride in [2 if stage else 1] + [1] * (depth - 1):
            if bottleneck:
                y = m.conv(m.layer(m.layer(x, width, 1), width, 3, stride), 4 * width, 1)
            else:
                y = m.conv(m.layer(x, width, 3, stride), width, 3)
            y = m.normed(y, gain=0.3)
            if stride > 1 or x.channels != y.channels:
                x = m.normed(m.conv(x, y.channels, 1, stride))
            x = m.op("relu", m.op("add", y, x.name))
    m.classify(x)
    return m


def mobilenet_v2() -> Model:
    m = Model(224)

    def clipped(x: Image) -> Image:
        return m.op("relu6", m.normed(x))

    x = clipped(m.conv(m.x, 32, 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for channels, depth, first_stride in stages:
        for stride in [first_stride] + [1] * (depth - 1):
            y = x if channels == 16 else clipped(m.conv(x, 6 * x.channels, 1))
            y = clipped(m.conv(y, y.channels, 3, stride, group=y.channels))
            y = m.normed(m.conv(y, channels, 1), gain=0.5)
            x = m.op("add", y, x.name) if stride == 1 and x.channels == channels else y
    m.classify(clipped(m.conv(x, 1280, 1)))
    return m


def unet() -> Model:
    m = Model(256)

    def twice(x: Image, channels: int) -> Image:
        return m.layer(m.layer(x, channels, 3), channels, 3)

    skips = [twice(m.x, 32)]
    for _ in range(4):
        pooled = m.op("max_pool", skips[-1], kernel_shape=[2, 2], strides=[2, 2])
        skips.append(twice(pooled, 2 * pooled.channels))
    x = skips.pop()
    for skip in reversed(skips):
        w = m.weight([x.channels, skip.channels, 2, 2], scale=x.channels**-0.5)
        bias = m.weight([skip.channels], scale=0.1)
        up = m.op("conv_transpose", x, w, bias, channels=skip.channels, strides=[2, 2])
        x = twice(m.op("concatenate", up, skip.name, channels=x.channels, axis=1), skip.channels)
    m.op("sigmoid", m.conv(x, 1, 1))
    return m


MODELS: dict[str, Callable[[], Model]] = {
    "resnet-18": lambda: resnet([2, 2, 2, 2], bottleneck=False),
    "resnet-50": lambda: resnet([3, 4, 6, 3], bottleneck=True),
    "mobilenet-v2": mobilenet_v2,
    "u-net": unet,
}


def main() -> None:
    models = {name: build() for name, build in MODELS.items()}
    graphs = {name: {"inputs": m.inputs, "nodes": m.nodes} for name, m in models.items()}
    cases = [{"graph": name} for name in graphs]
    print(json.dumps({"kingpost_suite": 1, "name": "vision", "graphs": graphs, "cases": cases}))


if __name__ == "__main__":
    main()
