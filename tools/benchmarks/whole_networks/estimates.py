"""Estimates eleven whole networks for an H100 in fp16, beside those of version 0.1.

Run `tools/with-torch python tools/benchmarks/whole_networks/estimates.py`. Nothing here is measured.
"""

import argparse
import statistics
import sys

import torch

import tir_conv as tc
from racing import models

BATCHES = (1, 32)
GOALS, MOST_BETWEEN = {1: 1.6, 32: 1.4}, 0.12
# Microseconds at each batch. The models were torchvision's and diffusers' own, which have the same layers.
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


def estimate(name, batch):
    """The speed over the release's, and the share of the time between products."""
    mod = tc.relax.from_torch(torch.export.export(*models.drawn(name, batch)))
    told = tc.explain(mod, "nvidia/nvidia-h100", dtype="float16")
    gain = RELEASE[name][BATCHES.index(batch)] / (micros := told.seconds * 1e6)
    launches, between = sum(each.launches for _, each in told.steps), told.share_between_products
    print(f"{name:<16} {batch:>5} {micros:>9,.0f} {gain:>6.2f}x {launches:>8} {between:>8.0%}", flush=True)
    return gain, between


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(RELEASE)}")
    parser.add_argument("--batch", type=int, choices=BATCHES)
    arguments, is_met = parser.parse_args(), True
    if unknown := set(arguments.names) - set(RELEASE):
        parser.error(f"there is no model {min(unknown)!r}")
    print("model            batch   time, us    gain launches  between")
    for batch in [arguments.batch] if arguments.batch else BATCHES:
        gains, shares = zip(*(estimate(name, batch) for name in arguments.names or RELEASE), strict=True)
        mean, share = statistics.geometric_mean(gains), statistics.median(shares)
        print(f"The geometric mean is {mean:.2f}x, with a goal of {GOALS[batch]}x.")
        print(f"The median share between products is {share:.0%}, with a goal of {MOST_BETWEEN:.0%}.")
        is_met &= mean >= GOALS[batch] and share <= MOST_BETWEEN and min(gains) >= 1
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
