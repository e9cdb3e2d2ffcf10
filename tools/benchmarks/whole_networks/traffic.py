"""Counts what the norms and softmaxes of whole networks move, in the PTX interpreter as an H100.

Each figure is over one read and one write. A second read counts even where a cache would serve it. Sectors
are what L2 moves, which is more where two blocks each use half of one. The norms have no scale or shift here,
which would stay in L1. Exits with 1 if the bytes of one miss their goal.
"""

import sys

import numpy as np
import torch
from torch import nn

import tir_conv as tc
from tir_conv import targets
from tir_conv.hardware.device import SECTOR_BYTES
from tir_conv.relax import building
from tir_conv.relax.network.preparing import Options, prepare
from tir_conv.rules.plain.rows.choosing import BLOCKS, MOST_HELD

TARGET, BYTES = "nvidia/nvidia-h100", 2
LONGEST_ROW = max(BLOCKS) * MOST_HELD  # that a block's registers hold
GOALS = {True: 1.1, False: 1.6}  # by whether the row fits


def on_tokens(operator, rows, length):
    layers = nn.Linear(8, length), operator, nn.Linear(length, 8)
    return nn.Sequential(*layers), (rows, 8), rows * length, length


def on_image(groups, batch, channels, side):
    norm = nn.GroupNorm(groups, channels, affine=False)
    layers = nn.Conv2d(8, channels, 1), norm, nn.SiLU(), nn.Conv2d(channels, 8, 1)
    return (
        nn.Sequential(*layers),
        (batch, 8, side, side),
        batch * channels * side**2,
        channels // groups * side**2,
    )


CASES = {
    "ConvNeXt's first layer norm": on_tokens(nn.LayerNorm(96, elementwise_affine=False), 3136, 96),
    "ConvNeXt's last layer norm": on_tokens(nn.LayerNorm(768, elementwise_affine=False), 49, 768),
    "an RMS norm": on_tokens(nn.RMSNorm(1024, elementwise_affine=False), 256, 1024),
    "the U-Net's softmax": on_tokens(nn.Softmax(-1), 4096, 1024),
    "the VAE's softmax": on_tokens(nn.Softmax(-1), 1024, 4096),
    "a softmax over a vocabulary": on_tokens(nn.Softmax(-1), 8, 128000),
    "the U-Net's first group norm": on_image(32, 1, 128, 64),
    "the same at batch 32": on_image(32, 32, 128, 64),
    "the U-Net's middle group norm": on_image(32, 1, 256, 32),
    "the same, at batch 32": on_image(32, 32, 256, 32),
    "the VAE's first group norm": on_image(32, 1, 512, 64),
    "an instance norm": on_image(64, 4, 64, 56),
}


def count(model, shape):
    """The launches of the step between the two layers, the bytes that they move, and those of the sectors."""
    target, device = targets.resolve(TARGET)
    mod = tc.relax.from_torch(torch.export.export(model.eval(), (torch.zeros(shape),)))
    network = prepare(mod, device, Options.checked("float16", "direct", False, None, None))
    kernel = building.compile_network(network, target, None).parts[network.steps[-2].function]
    given = kernel.program.plan.tensors[0]
    _, counted = kernel.interpret(np.random.default_rng(0).normal(size=given.shape).astype(given.dtype))
    sectors = counted.global_load_sectors + counted.global_store_sectors
    return len(kernel.program.plan.launches), counted.global_bytes, sectors * SECTOR_BYTES


def main():
    print(f"{'':<32}{'row':>8}{'launches':>10}{'sectors':>9}{'bytes':>8}{'goal':>7}")
    worst = 0
    for name, (model, shape, elements, row) in CASES.items():
        launches, *moved = count(model, shape)
        (ratio, in_sectors), goal = (
            (each / (2 * elements * BYTES) for each in moved),
            GOALS[row <= LONGEST_ROW],
        )
        figures = f"{row:>8,}{launches:>10}{in_sectors:>8.2f}x{ratio:>7.2f}x{goal:>6}x"
        print(f"{name:<32}{figures}{' MISSED' * (ratio > goal)}", flush=True)
        worst = max(worst, ratio / goal)
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())
