"""ResNets as plain lists of nodes, which ONNX and cuDNN's fused calls can each be given.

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
    activation: str = ""  # or "relu"


class _Nodes(list[Node]):
    def __init__(self) -> None:
        self._rng, self._channels = np.random.default_rng(0), {-1: 3}

    def add(self, node: Node) -> int:
        self._channels[len(self)] = (
            self._channels[node.inputs[0]] if node.weight is None else len(node.weight)
        )
        self.append(node)
        return len(self) - 1

    def conv(self, x: int, outputs: int, kernel: int, stride: int = 1, activation: str = "") -> int:
        weight = self._drawn(outputs, self._channels[x], kernel, kernel)
        return self.add(Node("conv", (x,), weight, self._drawn(outputs), stride, activation))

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


ARCHITECTURES = {"resnet18": lambda: resnet(18), "resnet50": lambda: resnet(50)}
