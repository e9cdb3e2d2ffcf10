"""Estimates eleven whole networks for an H100 in fp16: as they are built, and layer by layer.

Run `tools/with-torch python tools/benchmarks/whole_networks/estimates.py`. Nothing here is measured. Both
forms have the same cost model, with its weights that are not in L2. Traffic is counted: the bytes of each
tensor, once for each launch that reads or writes it.
"""

import argparse
import statistics
import sys
from dataclasses import replace

import torch

import tir_conv as tc
from racing import models
from tir_conv.relax import explaining
from tir_conv.relax.network.choices import Fusion
from tir_conv.relax.network.preparing import Options

BATCHES = (1, 32)
ACROSS_LAUNCHES = (Fusion.CONVERSIONS, Fusion.CHAINS, Fusion.EARLY, Fusion.BRANCHES)
# Of the gain from those. No other model may be slower.
GOALS = {"resnet50": 1.1, "mobilenet_v2": 1.35, "efficientnet_b0": 1.15, "convnext_tiny": 1.15}
RELEASE_GOALS, MOST_BETWEEN = {1: 1.6, 32: 1.4}, 0.12
# Version 0.1's microseconds at each batch, by its own model, which had warm caches and free activations.
# The models were torchvision's and diffusers' own, which have the same layers.
RELEASE = {
    "resnet50": (176, 918),
    "densenet121": (438, 2084),
    "shufflenet_v2": (137, 328),
    "mobilenet_v2": (96, 401),
    "mobilenet_v3": (267, 393),
    "efficientnet_b0": (451, 679),
    "convnext_tiny": (417, 2005),
    "detector": (212, 1992),
    "upscaler": (377, 9478),
    "unet": (659, 7281),
    "vae_decoder": (1754, 43722),
}


def explained(mod, fusions):
    options = replace(Options.checked("float16", "direct", False, None, None), fusions=fusions)
    return explaining.explain(mod, "nvidia/nvidia-h100", None, options)


def estimate(name, batch):
    """Whether it meets its goal, its speed over the release's, and the share of time between products."""
    mod = tc.relax.from_torch(torch.export.export(*models.drawn(name, batch)))
    whole, apart = (explained(mod, [x for x in Fusion if x not in off]) for off in ((), ACROSS_LAUNCHES))
    gain, goal = apart.seconds / whole.seconds, GOALS.get(name, 1)
    over_release = RELEASE[name][BATCHES.index(batch)] / (whole.seconds * 1e6)
    moved = (f"{sum(x.bytes for _, x in each.steps) / 1e6:>9,.0f}" for each in (apart, whole))
    times = f"{apart.seconds * 1e6:>9,.0f} {whole.seconds * 1e6:>9,.0f} {gain:>6.2f}x"
    rest = f"{over_release:>7.2f}x {whole.share_between_products:>8.0%}{f'  misses {goal}x' * (gain < goal)}"
    print(f"{name:<16} {batch:>5} {times}", *moved, rest, flush=True)
    return gain >= goal, over_release, whole.share_between_products


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(RELEASE)}")
    parser.add_argument("--batch", type=int, choices=BATCHES)
    arguments, is_met = parser.parse_args(), True
    if unknown := set(arguments.names) - set(RELEASE):
        parser.error(f"there is no model {min(unknown)!r}")
    print("model            batch apart, us whole, us    gain apart, MB whole, MB  release  between")
    for batch in [arguments.batch] if arguments.batch else BATCHES:
        met, gains, shares = zip(*(estimate(name, batch) for name in arguments.names or RELEASE), strict=True)
        mean, share = statistics.geometric_mean(gains), statistics.median(shares)
        print(f"The geometric mean over the release is {mean:.2f}x, with a goal of {RELEASE_GOALS[batch]}x.")
        print(f"The median share between products is {share:.0%}, with a goal of {MOST_BETWEEN:.0%}.")
        is_met &= all(met) and mean >= RELEASE_GOALS[batch] and share <= MOST_BETWEEN and min(gains) >= 1
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
