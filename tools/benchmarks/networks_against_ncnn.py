"""Times whole ResNet-18 and MobileNetV2 beside ncnn, on this machine's Vulkan device.

Both sides store fp16, sum in fp32 and keep their weights on the device. Both are checked against onnxruntime,
then called in turn, from a NumPy array to a NumPy array. ncnn's time is the better of those with and without
Winograd. Needs the `benchmark` extra. Exits with 1 if the geometric mean misses its target.
"""

import argparse
import functools
import statistics
import sys

import numpy as np
import onnxruntime

import onnx_networks
import tir_conv as tc
from accuracy import relative_error
from benchmarks.against_ncnn import GOAL, interleaved
from benchmarks.baselines import ncnn_baseline
from racing.architectures import ARCHITECTURES
from tir_conv import targets

TOLERANCE = 1e-2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", type=int, default=224)
    parser.add_argument("--algorithm", default="fastest", help="ours")
    parser.add_argument(
        "--rounds", type=int, default=9, help="calls of each side, of which the median counts"
    )
    options = parser.parse_args()
    device = targets.device_of("vulkan")
    label = "a CPU driver's, NOT a GPU's" if device.is_cpu else "a GPU's"
    print(f"Measured on {device.model}: these times are {label}.")
    print(f"{'network':<14}{'ours, ms':>10}{'ncnn, ms':>10}{'with Winograd':>15}{'speed-up':>10}")
    mean = statistics.geometric_mean(compare(name, options) for name in ("resnet18", "mobilenet_v2"))
    print(f"geometric mean {mean:.2f}x, against a target of {GOAL}x{'' if mean >= GOAL else ': MISSED'}")
    return int(mean < GOAL)


def compare(name: str, options: argparse.Namespace) -> float:
    nodes, shape = ARCHITECTURES[name](), [1, 3, options.pixels, options.pixels]
    model, x = (
        onnx_networks.of_nodes(nodes, shape, "float32"),
        np.random.default_rng(0).normal(size=shape).astype("f"),
    )
    kernel = tc.relax.build(tc.relax.from_onnx(model), "vulkan", dtype="float16", algorithm=options.algorithm)
    theirs = (ncnn_baseline.of_network(nodes, options.pixels, kernel.device, each) for each in (False, True))
    calls = [functools.partial(kernel, x), *(functools.partial(each, x[0]) for each in theirs)]
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    errors = [relative_error(call().reshape(expected.shape), expected) for call in calls]
    if not all(each <= TOLERANCE for each in errors):
        sys.exit(f"{name} is wrong: our relative error and ncnn's two are {errors}")
    ours, direct, winograd = interleaved(calls, options.rounds)
    ratio = min(direct, winograd) / ours
    print(
        f"{name:<14}{ours * 1e3:>10.1f}{direct * 1e3:>10.1f}{winograd * 1e3:>15.1f}{ratio:>9.2f}x", flush=True
    )
    return ratio


if __name__ == "__main__":
    sys.exit(main())
