"""Times the eleven models at batch 1 on this machine's Vulkan device, with their fusions and without.

Both are checked against PyTorch, and then called in turn. The four with large images get smaller ones, so
that a CPU driver ends. Exits with 1 if a model is slower when it is fused, by more than the noise.
"""

import argparse
import functools
import statistics
import sys
import timeit

import torch

import tir_conv as tc
from accuracy import relative_error
from racing import contents, models
from tir_conv import targets

SHRINK = {"detector": 2, "upscaler": 4, "unet": 4, "vae_decoder": 8}
TOLERANCE = 1e-2
NOISE = 0.03  # of the ratio, on a quiet machine


def compare(name, rounds):
    """The median, over the rounds, of the unfused time over the fused one."""
    model, inputs = models.drawn(name, 1, SHRINK.get(name, 1))
    mod, arrays = tc.relax.from_torch(torch.export.export(model, inputs)), [each.numpy() for each in inputs]
    kernels = [contents.built_with(each, mod, "vulkan") for each in contents.forms(False).values()]
    expected = model(*inputs).numpy()
    errors = [relative_error(each(*arrays), expected) for each in kernels]
    if not all(each <= TOLERANCE for each in errors):
        sys.exit(f"{name} is wrong: its relative errors, fused and unfused, are {errors}")
    calls = [functools.partial(each, *arrays) for each in kernels]
    times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(rounds)]
    gain = statistics.median(unfused / fused for fused, unfused in times)
    launches = "".join(f"{len(each.program.plan.launches):>10}" for each in kernels)
    medians = "".join(f"{statistics.median(each) * 1e3:>10.0f}" for each in zip(*times, strict=True))
    print(f"{name:<16}{launches}{medians}{gain:>8.2f}x", flush=True)
    return gain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(models.MODELS)}")
    parser.add_argument("--rounds", type=int, default=21)
    options, device = parser.parse_args(), targets.device_of("vulkan")
    if unknown := set(options.names) - set(models.MODELS):
        parser.error(f"there is no model {min(unknown)!r}")
    torch.set_num_threads(1)  # idle ones spin, on the cores that a CPU driver needs
    print(f"Measured on {device.model}{': a CPU driver, so these say nothing of a GPU' * device.is_cpu}.")
    print(f"{'':<16}{'launches':>10}{'unfused':>10}{'ms':>10}{'unfused':>10}{'gain':>9}")
    gains = [compare(name, options.rounds) for name in options.names or models.MODELS]
    print(f"The geometric mean is {statistics.geometric_mean(gains):.2f}x, and the least {min(gains):.2f}x.")
    return int(min(gains) < 1 - NOISE)


if __name__ == "__main__":
    sys.exit(main())
