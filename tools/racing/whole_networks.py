"""A whole network of ours beside PyTorch with cuDNN, each under a CUDA graph."""

import functools
import statistics
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

import tir_conv as tc
from racing import cudnn_baseline
from racing.architectures import ARCHITECTURES, Node
from racing.isolation import Outcome, first_line
from racing.manifest import Case
from tir_conv.backends.cuda import driver

GOAL = 1.7
TOLERANCE = 1e-2  # of the relative L2 error against PyTorch in fp32


class InPyTorch:
    """The nodes, channels last. `is_fused` gives cuDNN each bias, residual and ReLU that it takes."""

    def __init__(
        self, nodes: Sequence[Node], device: str, dtype: torch.dtype, is_fused: bool = False
    ) -> None:
        self._nodes, self._is_fused, self.convert = nodes, is_fused, functools.partial(_tensor, device, dtype)
        self._weights = {
            i: list(map(self.convert, each[2:4])) for i, each in enumerate(nodes) if each.bias is not None
        }

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        values = {-1: x}

        def value(i: int) -> torch.Tensor:
            if i not in values:
                values[i] = self._node(i, value)
            return values[i]

        return value(len(self._nodes) - 1)

    def _node(self, i: int, value) -> torch.Tensor:
        node = self._nodes[i]
        if self._is_fused and node.activation == "relu":
            x, weight, bias, *window = self._convolution(i if node.op == "conv" else node.inputs[0], value)
            if node.op == "conv":
                return torch.cudnn_convolution_relu(x, weight, bias, *window)
            return torch.cudnn_convolution_add_relu(x, weight, value(node.inputs[1]), 1, bias, *window)
        x, *others = map(value, node.inputs)
        y = {
            "conv": lambda: functional.conv2d(*self._convolution(i, value)),
            "add": lambda: x.add_(others[0]),
            "max_pool": lambda: functional.max_pool2d(x, 3, 2, 1),
            "mean": lambda: x.mean((2, 3)),
            "dense": lambda: functional.linear(x, *self._weights[i]),
        }[node.op]()
        return getattr(functional, node.activation)(y, inplace=True) if node.activation else y

    def _convolution(self, i: int, value) -> tuple:
        node = self._nodes[i]
        window = [node.stride] * 2, [node.weight.shape[-1] // 2] * 2, [1, 1], 1
        return value(node.inputs[0]), *self._weights[i], *window


def _tensor(device: str, dtype: torch.dtype, array: np.ndarray) -> torch.Tensor:
    tensor = torch.from_numpy(array).to(device, dtype)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def compare(case: Case, kernel: tc.Kernel) -> Outcome:
    """Checks both sides against fp32, and on a real GPU times them. Ours also converts its NCHW input."""
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = False, False
    device, nodes = "cpu" if driver.find_gpu().is_virtual else "cuda", ARCHITECTURES[case["architecture"]]()
    x = np.random.default_rng(0).normal(size=case["shape"]).astype(np.float16)
    exact = InPyTorch(nodes, device, torch.float32)
    expected = exact(exact.convert(x))
    if not (error := error_of(torch.from_numpy(kernel(x)).to(device), expected)) <= TOLERANCE:
        return Outcome("FAILED", f"wrong by {error:.1e} on the {kernel.device}")
    notes = [f"{len(kernel.program.plan.launches)} launches", f"within {error:.1e} of fp32"]
    if device == "cpu":
        return Outcome("right", "; ".join(["rehearsed, with no times", *notes]))
    ours, theirs = statistics.median(kernel.time(x)), _times_of_pytorch(nodes, x, expected, notes)
    if not theirs:
        return Outcome("FAILED", "; ".join(notes))
    times = ", ".join(f"PyTorch {name} {seconds * 1e6:.1f} us" for name, seconds in theirs.items())
    ratio = f"{min(theirs.values()) / ours:.2f}x, and the goal is {GOAL}x"
    return Outcome("right", "; ".join([f"ours {ours * 1e6:.1f} us, {times}: {ratio}, measured", *notes]))


def _times_of_pytorch(nodes: Sequence[Node], x: np.ndarray, expected: torch.Tensor, notes: list[str]) -> dict:
    torch.backends.cudnn.benchmark, times = True, {}
    for name in ("separate", "fused"):
        network = InPyTorch(nodes, "cuda", torch.float16, is_fused=name == "fused")
        form = functools.partial(network, network.convert(x))
        try:
            if not error_of(form(), expected) <= TOLERANCE:
                raise RuntimeError("it computes something else, so its time means nothing")
            times[name] = cudnn_baseline.seconds(form)
        except RuntimeError as error:
            notes.append(f"its {name} form failed ({first_line(error)[:90]})")
    return times


def error_of(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float((found.float() - expected).norm() / expected.norm())
