"""Times our kernels beside ncnn's fp16 convolution, on this machine's Vulkan device.

Both sides are checked, then called in turn. A time is the wall time of a whole call, from a NumPy array to
a NumPy array. ncnn keeps its weights on the device, and we send ours each time. Needs the `benchmark`
extra. Exits with 1 if the geometric mean misses its target.
"""

import argparse
import dataclasses
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

import numpy as np
from tvm.s_tir import meta_schedule as ms

import layers
import tir_conv as tc
from benchmarks.baselines import ncnn_baseline
from tir_conv import targets

GOAL = 1.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--accumulator", choices=("float32", "float16"), default="float32", help="of both sides"
    )
    parser.add_argument("--layout", choices=("NHWC", "NCHW"), default="NHWC", help="ours; ncnn packs its own")
    parser.add_argument("--trials", type=int, default=16, help="for each layer; 0 takes the model's pick")
    parser.add_argument(
        "--rounds", type=int, default=21, help="calls of each side, of which the median counts"
    )
    parser.add_argument(
        "--work-dir", help="keeps the tuning records, so that a later run can pass --trials 0"
    )
    options = parser.parse_args()
    logging.disable(logging.INFO)
    device = targets.device_of("vulkan")
    if not device.matrices:
        parser.error(f"{device.model} has no cooperative matrix")
    label = "a CPU driver's, NOT a GPU's" if device.is_cpu else "a GPU's"
    print(f"Measured on {device.model}: these times are {label}. The accumulator is {options.accumulator}.")
    print(f"{'layer':<28}{'ours, ms':>10}{'ncnn, ms':>10}{'speed-up':>10}  tiling")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for network, found in layers.samples(accumulator=options.accumulator, layout=options.layout).items():
            own = [compare(*each, options.work_dir or scratch, options) for each in found.items()]
            print(f"{network} layers: {statistics.geometric_mean(own):.2f}x")
            ratios += own
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}x, against a target of {GOAL}x{'' if mean >= GOAL else ': MISSED'}")
    return int(mean < GOAL)


def compare(name: str, conv: tc.Conv2d, work_dir: str, options: argparse.Namespace) -> float:
    func, target = conv.prim_func(), tc.target("vulkan")
    if options.trials:
        tuning = tc.tune_options(target, work_dir, measure=True)
        ms.tune_tir(func, target, max_trials_global=options.trials, num_trials_per_iter=8, seed=1, **tuning)
    database = tc.open_database(work_dir) if options.trials or options.work_dir else None
    kernel = tc.compile(tc.schedule(func, target, database), target)
    ours, theirs = interleaved(checked_calls(conv, kernel), options.rounds)
    tiling = tc.explain(func, target, database).blocks[0].tiling
    print(f"{name:<28}{ours * 1e3:>10.2f}{theirs * 1e3:>10.2f}{theirs / ours:>9.2f}x  {tiling}", flush=True)
    return theirs / ours


def checked_calls(conv: tc.Conv2d, kernel: tc.Kernel) -> list[Callable[[], object]]:
    """Ours and ncnn's, once each has given the right answer."""
    x, w = conv.random_inputs()
    np.testing.assert_array_equal(kernel(x, w), conv.reference(x, w).astype(conv.out_dtype))
    planar = dataclasses.replace(conv, layout="NCHW", weight_layout="OIHW")
    images, weight = planar.random_inputs()
    baseline, image = ncnn_baseline.of_layer(planar, weight, kernel.device), images[0].astype(np.float32)
    np.testing.assert_allclose(baseline(image), planar.reference(images, weight)[0], rtol=1e-3)
    return [lambda: kernel(x, w), lambda: baseline(image)]


def interleaved(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The median seconds of each. They take turns, so that a change in the machine's load hits both."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, seconds, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return list(map(statistics.median, seconds))


if __name__ == "__main__":
    sys.exit(main())
