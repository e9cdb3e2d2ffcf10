"""Whole networks as plain lists of nodes, which ONNX, PyTorch and ncnn can each be given.

Batch norms are folded in. Weights are drawn, and repeat after a few thousand, so that they pack small.
"""

import math
from typing import NamedTuple

import numpy as np

PERIOD = 4093  # a prime, so that no two rows of a weight start alike
CLASSES = 1000


class Node(NamedTuple):
    """Its inputs are earlier nodes, by their place in the list. -1 is the image."""

    op: str  # "conv", "add", "max_pool", "mean" or "dense"
    inputs: tuple[int, ...]
    weight: np.ndarray | None = None  # OIHW, or OI
    bias: np.ndarray | None = None
    stride: int = 1
    groups: int = 1
    activation: str = ""  # "relu" or "relu6"


class _Nodes(list[Node]):
    def __init__(self) -> None:
        self._rng, self._channels = np.random.default_rng(0), {-1: 3}

    def add(self, node: Node) -> int:
        self._channels[len(self)] = (
            self._channels[node.inputs[0]] if node.weight is None else len(node.weight)
        )
        self.append(node)
        return len(self) - 1

    def conv(
        self, x: int, outputs: int, kernel: int, stride: int = 1, activation: str = "", groups: int = 1
    ) -> int:
        weight = self._drawn(outputs, self._channels[x] // groups, kernel, kernel)
        return self.add(Node("conv", (x,), weight, self._drawn(outputs), stride, groups, activation))

    def classify(self, x: int) -> list[Node]:
        weight = self._drawn(CLASSES, self._channels[x])
        self.add(Node("dense", (self.add(Node("mean", (x,))),), weight, self._drawn(CLASSES)))
        return list(self)

    def _drawn(self, *shape: int) -> np.ndarray:
        scale = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        return np.resize(self._rng.normal(0, scale, PERIOD).astype(np.float16), shape)


def resnet(depth: int) -> list[Node]:
    """ResNet-18, or ResNet-50 with its strides in the 3x3 layers."""
    net, channels = _Nodes(), 64
    x = net.add(Node("max_pool", (net.conv(-1, 64, 7, 2, "relu"),)))
    for stage, blocks in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
        width = 64 << stage
        outputs = width if depth == 18 else 4 * width
        for stride in (2 if stage else 1, *[1] * (blocks - 1)):
            y = net.conv(x if depth == 18 else net.conv(x, width, 1, 1, "relu"), width, 3, stride, "relu")
            y = net.conv(y, outputs, 3 if depth == 18 else 1)
            shortcut = x if (stride, channels) == (1, outputs) else net.conv(x, outputs, 1, stride)
            x, channels = net.add(Node("add", (y, shortcut), activation="relu")), outputs
    return net.classify(x)


def mobilenet_v2() -> list[Node]:
    net, channels = _Nodes(), 32
    x = net.conv(-1, 32, 3, 2, "relu6")
    stages = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    for outputs, blocks, first_stride in stages:
        for stride in (first_stride, *[1] * (blocks - 1)):
            wide = channels if outputs == 16 else 6 * channels
            y = net.conv(
                x if wide == channels else net.conv(x, wide, 1, 1, "relu6"), wide, 3, stride, "relu6", wide
            )
            y = net.conv(y, outputs, 1)
            x, channels = net.add(Node("add", (y, x))) if (stride, channels) == (1, outputs) else y, outputs
    return net.classify(net.conv(x, 1280, 1, 1, "relu6"))


ARCHITECTURES = {"resnet18": lambda: resnet(18), "resnet50": lambda: resnet(50), "mobilenet_v2": mobilenet_v2}
