"""A one-stage detector with the layers of YOLOv8n, as far as its boxes and its scores."""

import functools
import itertools

import torch
from torch import nn

from .blocks import Apply, normed, residual

BINS, CLASSES = 16, 80
LEVELS = (64, 128, 256)  # the channels at strides of 8, 16 and 32

_conv = functools.partial(normed, activation=nn.SiLU)


def _chained(x, layers):
    """The input, and each layer's output in turn."""
    return list(itertools.accumulate(layers, lambda y, layer: layer(y), initial=x))


def _partial_stage(inputs, outputs, count, kind):
    """Half of the channels go through `count` pairs of layers, and every pair's output is kept."""

    def forward(x, widen, join, *pairs):
        kept, worked = widen(x).chunk(2, 1)
        return join(torch.cat([kept, *_chained(worked, pairs)], 1))

    half = outputs // 2
    pairs = [kind(_conv(half, half, 3), _conv(half, half, 3)) for _ in range(count)]
    return Apply(forward, _conv(inputs, outputs), _conv(half * (count + 2), outputs), *pairs)


def _halving(inputs, count):
    return [_conv(inputs, 2 * inputs, 3, 2), _partial_stage(2 * inputs, 2 * inputs, count, residual)]


def _merging(inputs, outputs, resize):
    stage = _partial_stage(inputs, outputs, 1, nn.Sequential)
    return Apply(lambda x, lateral, first, then: then(torch.cat([first(x), lateral], 1)), resize, stage)


def _head(inputs):
    def branch(width):
        return nn.Sequential(_conv(inputs, width, 3), _conv(width, width, 3), nn.Conv2d(width, width, 1))

    return Apply(
        lambda x, *both: torch.cat([each(x) for each in both], 1).flatten(2),
        branch(4 * BINS),
        branch(CLASSES),
    )


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        pyramid = Apply(lambda x, pool: torch.cat(_chained(x, [pool] * 3), 1), nn.MaxPool2d(5, 1, 2))
        stages = [[_conv(3, 16, 3, 2), *_halving(16, 1), *_halving(32, 2)], _halving(64, 2)]
        stages.append([*_halving(128, 1), _conv(256, 128), pyramid, _conv(512, 256)])
        self.backbone = nn.ModuleList(nn.Sequential(*each) for each in stages)
        self.up = nn.ModuleList(_merging(3 * n, n, nn.Upsample(scale_factor=2)) for n in (128, 64))
        self.down = nn.ModuleList(_merging(3 * n, 2 * n, _conv(n, n, 3, 2)) for n in (64, 128))
        self.heads = nn.ModuleList(map(_head, LEVELS))
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)

    def forward(self, image):
        _, fine, middle, coarse = _chained(image, self.backbone)
        middle = self.up[0](coarse, middle)
        fine = self.up[1](middle, fine)
        middle = self.down[0](fine, middle)
        levels = zip(self.heads, (fine, middle, self.down[1](middle, coarse)), strict=True)
        sides, scores = torch.cat([head(x) for head, x in levels], 2).split([4 * BINS, CLASSES], 1)
        chances = sides.unflatten(1, (4, BINS)).transpose(1, 2).softmax(1)
        return torch.cat([self.expectation(chances).flatten(1, 2), scores.sigmoid()], 1)
