"""Times four whole networks beside ncnn, on this machine's Vulkan device.

Both sides store fp16, sum in fp32 and keep their weights on the device. Both are checked against PyTorch,
then called in turn, from a NumPy array to a NumPy array. ncnn's time is the better of those with and without
Winograd. Needs `tools/with-torch`, the `benchmark` extra, and `pip install --no-deps pnnx`, which keeps
PyTorch out of the environment. Exits with 1 if the geometric mean misses its target.
"""

import argparse
import functools
import statistics
import sys

import torch

import tir_conv as tc
from accuracy import relative_error
from benchmarks.against_ncnn import interleaved
from benchmarks.baselines import ncnn_baseline
from racing import models
from tir_conv import targets

GOAL, TOLERANCE = 1.7, 1e-2
NETWORKS = {"resnet18": 1, "mobilenet_v2": 1, "efficientnet_b0": 1, "detector": 2}  # what divides the sides


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithm", default="fastest", help="ours")
    parser.add_argument(
        "--rounds", type=int, default=9, help="calls of each side, of which the median counts"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)  # idle ones spin, on the cores that a CPU driver needs
    device = targets.device_of("vulkan")
    label = "a CPU driver's, NOT a GPU's" if device.is_cpu else "a GPU's"
    print(f"Measured on {device.model}: these times are {label}.")
    print(f"{'network':<16}{'ours, ms':>10}{'ncnn, ms':>10}{'with Winograd':>15}{'speed-up':>10}")
    mean = statistics.geometric_mean(compare(name, options) for name in NETWORKS)
    print(f"geometric mean {mean:.2f}x, against a target of {GOAL}x{'' if mean >= GOAL else ': MISSED'}")
    return int(mean < GOAL)


def compare(name: str, options: argparse.Namespace) -> float:
    model, (image,) = models.drawn(name, 1, NETWORKS[name])
    mod, x, expected = (
        tc.relax.from_torch(torch.export.export(model, (image,))),
        image.numpy(),
        model(image).numpy(),
    )
    kernel = tc.relax.build(mod, "vulkan", dtype="float16", algorithm=options.algorithm)
    files = ncnn_baseline.converted(model, image)
    theirs = (
        ncnn_baseline.Ncnn(*files, kernel.device, use_winograd_convolution=each) for each in (False, True)
    )
    calls = [functools.partial(kernel, x), *(functools.partial(each, x[0]) for each in theirs)]
    errors = [relative_error(call().reshape(expected.shape), expected) for call in calls]
    if not all(each <= TOLERANCE for each in errors):
        sys.exit(f"{name} is wrong: our relative error and ncnn's two are {errors}")
    ours, direct, winograd = interleaved(calls, options.rounds)
    ratio = min(direct, winograd) / ours
    print(
        f"{name:<16}{ours * 1e3:>10.1f}{direct * 1e3:>10.1f}{winograd * 1e3:>15.1f}{ratio:>9.2f}x", flush=True
    )
    return ratio


if __name__ == "__main__":
    sys.exit(main())
