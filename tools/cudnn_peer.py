"""cuDNN's time for a layer, through PyTorch, taken as ours is: with events around a CUDA graph."""

import statistics
from collections.abc import Callable, Sequence

import numpy as np
import torch

import tir_conv as tc
from tir_conv.runtime import timing


def version() -> str:
    return f"cuDNN {torch.backends.cudnn.version()} in PyTorch {torch.__version__}"


def seconds(conv: tc.Conv2d, inputs: Sequence[np.ndarray], expected: np.ndarray) -> float:
    """The faster of its fused and its separate form, where there is an epilogue."""
    torch.backends.cudnn.benchmark = True
    x, w, *bias = (torch.from_numpy(each).cuda() for each in inputs)
    x, w = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)  # NHWC and OHWI in memory are `channels_last`
    window = (conv.stride, conv.padding[:2], conv.dilation, conv.groups)
    forms = [lambda: torch.nn.functional.conv2d(x, w, None, *window)]
    if bias:
        forms = [
            lambda: torch.cudnn_convolution_relu(x, w, bias[0], *window),
            lambda: torch.nn.functional.conv2d(x, w, bias[0], *window).relu_(),
        ]
    return min(_time(form, expected) for form in forms)


def _time(form: Callable[[], torch.Tensor], expected: np.ndarray) -> float:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        y = [form() for _ in range(3)][-1]  # the first call chooses the algorithm
    torch.cuda.synchronize()
    wanted = torch.from_numpy(expected).cuda().float()
    if not (y.permute(0, 2, 3, 1).float() - wanted).norm() < 1e-2 * wanted.norm():
        raise RuntimeError("cuDNN computes something else, so its time means nothing")
    count = timing.runs_per_sample(_replays(form, 1)[-1])
    return statistics.median(_replays(form, count)[1:])


def _replays(form: Callable[[], torch.Tensor], count: int) -> list[float]:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(count):
            form()
    start, end, times = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True), []
    for _ in range(timing.SAMPLES + 1):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / count)
    return times
