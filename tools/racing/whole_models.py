"""One of the eleven models, fused and unfused, beside PyTorch with cuDNN and beside `torch.compile`."""

import copy
import functools
import itertools
import statistics
from pathlib import Path

import numpy as np
import torch
from torch import nn

from racing import cudnn_baseline, drawn_weights, models
from racing.isolation import Outcome
from racing.manifest import Case
from racing.whole_networks import TOLERANCE, error_of
from tir_conv.backends.cuda import driver

# The kernels of "max-autotune". Its own graphs could not be captured in the one that every side is timed in.
MODE = "max-autotune-no-cudagraphs"


class _Trial:
    """A case's model and inputs, and what they give in fp32. On the virtual GPU, PyTorch has the CPU."""

    def __init__(self, model: str, batch: int, shrink: int) -> None:
        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = False, False
        self.device = "cpu" if driver.find_gpu().is_virtual else "cuda"
        self.model, self.inputs = models.drawn(model, batch, shrink)
        with torch.no_grad():
            self.expected = self.model.to(self.device)(*(each.to(self.device) for each in self.inputs))
        self.model.cpu()

    def check(self, found: torch.Tensor) -> None:
        if not (error := error_of(found.to(self.device), self.expected)) <= TOLERANCE:
            raise RuntimeError(f"wrong by {error:.1e}")

    def seconds(self, call: functools.partial) -> float | None:
        self.check(call())
        return cudnn_baseline.seconds(call) if self.device == "cuda" else None


_trial = functools.lru_cache(maxsize=1)(_Trial)


def time_ours(case: Case, key: str, kernels: Path) -> Outcome:
    """It takes and returns NCHW in fp32, and so converts both."""
    trial = _trial(case["model"], case["batch"], case["shrink"])
    kernel = drawn_weights.load_with(case["kernels"][key]["recipes"], trial.model, kernels / key)
    arrays = [each.numpy() for each in trial.inputs]
    trial.check(torch.from_numpy(np.asarray(kernel(*arrays))))
    seconds = statistics.median(kernel.time(*arrays)) if trial.device == "cuda" else None
    return Outcome("right", f"{len(kernel.program.plan.launches)} launches", seconds)


@torch.no_grad()
def time_pytorch(case: Case, is_compiled: bool) -> Outcome:
    """In fp16 with channels last, and with each batch norm after a convolution folded into that."""
    trial = _trial(case["model"], case["batch"], case["shrink"])
    torch.backends.cudnn.benchmark = True
    model = _folded(copy.deepcopy(trial.model)).to(
        trial.device, torch.float16, memory_format=torch.channels_last
    )
    inputs = [each.to(trial.device, torch.float16) for each in trial.inputs]
    inputs = [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    if is_compiled:
        torch.compiler.reset()
        how = {"mode": MODE} if trial.device == "cuda" else {"backend": "aot_eager"}
        model = torch.compile(model, dynamic=False, fullgraph=True, **how)
    return Outcome("right", f"PyTorch {torch.__version__}", trial.seconds(functools.partial(model, *inputs)))


def _folded(model: nn.Module) -> nn.Module:
    for layers in [each for each in model.modules() if isinstance(each, nn.Sequential)]:
        for i, (conv, norm) in enumerate(list(itertools.pairwise(layers))):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layers[i], layers[i + 1] = nn.utils.fuse_conv_bn_eval(conv, norm), nn.Identity()
    return model
