"""Networks that make images: a short ESRGAN, a small diffusion U-Net, and a VAE's decoder."""

import torch
from torch import nn
from torch.nn import functional

from .blocks import Apply, growing, residual

GROUPS, TIME = 32, 512


def _conv(inputs, outputs, stride=1):
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


def upscaler():
    def dense():
        inner = [nn.Sequential(_conv(width, 32), nn.LeakyReLU(0.2)) for width in range(64, 192, 32)]
        return Apply(lambda x, last, *own: x + 0.2 * last(growing([x], own)), _conv(192, 64), *inner)

    def doubling():
        return nn.Sequential(_conv(64, 256), nn.PixelShuffle(2), nn.PReLU(64))

    return nn.Sequential(_conv(3, 64), *(dense() for _ in range(6)), doubling(), doubling(), _conv(64, 3))


def _preactivated(inputs, outputs):
    return nn.Sequential(nn.GroupNorm(GROUPS, inputs), nn.SiLU(), _conv(inputs, outputs))


def _shortcut(inputs, outputs):
    return nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)


def _attention(width, head):
    def forward(x, norm, out, *projections):
        tokens = norm(x.flatten(2)).transpose(1, 2)
        q, k, v = (each(tokens).unflatten(2, (-1, head)).transpose(1, 2) for each in projections)
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return out(mixed).transpose(1, 2).reshape(x.shape) + x

    return Apply(forward, nn.GroupNorm(GROUPS, width), *(nn.Linear(width, width) for _ in range(4)))


def _upsampling(width):
    return nn.Sequential(nn.Upsample(scale_factor=2), _conv(width, width))


def _timed(inputs, outputs, then=None):
    """A residual block that is told the step of the diffusion."""

    def forward(x, time, first, shift, second, short, last):
        y = first(x) + shift(functional.silu(time))[:, :, None, None]
        return last(short(x) + second(y))

    layers = _preactivated(inputs, outputs), nn.Linear(TIME, outputs), _preactivated(outputs, outputs)
    return Apply(forward, *layers, _shortcut(inputs, outputs), then or nn.Identity())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("frequencies", 10000 ** -(torch.arange(64) / 64))
        self.embedding = nn.Sequential(nn.Linear(128, TIME), nn.SiLU(), nn.Linear(TIME, TIME))
        self.first, self.halving, self.last = _conv(3, 128), _conv(128, 128, 2), _preactivated(128, 3)
        self.down = nn.ModuleList([_timed(128, 128), _timed(128, 256, _attention(256, 64))])
        self.middle = nn.ModuleList([_timed(256, 256, _attention(256, 64)), _timed(256, 256)])
        doubling = nn.Sequential(_attention(256, 64), _upsampling(256))
        coarse = _timed(512, 256, _attention(256, 64)), _timed(384, 256, doubling)
        self.up = nn.ModuleList([*coarse, _timed(384, 128), _timed(256, 128)])

    def forward(self, image, step):
        angles = step[:, None] * self.frequencies
        time = self.embedding(torch.cat([angles.cos(), angles.sin()], 1))
        skips = [self.first(image)]
        skips.append(self.down[0](skips[-1], time))
        skips.append(self.halving(skips[-1]))
        skips.append(x := self.down[1](skips[-1], time))
        for block in self.middle:
            x = block(x, time)
        for block in self.up:
            x = block(torch.cat([x, skips.pop()], 1), time)
        return self.last(x)


def vae_decoder():
    def block(inputs, outputs):
        return residual(
            _preactivated(inputs, outputs),
            _preactivated(outputs, outputs),
            shortcut=_shortcut(inputs, outputs),
        )

    layers = [nn.Conv2d(4, 4, 1), _conv(4, 512), block(512, 512), _attention(512, 512), block(512, 512)]
    for inputs, width in ((512, 512), (512, 256), (256, 128)):
        layers += [block(inputs, width), block(width, width), *[_upsampling(width)] * (width > 128)]
    return nn.Sequential(*layers, _preactivated(128, 3))
