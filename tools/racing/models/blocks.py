"""The pieces that several architectures share."""

import torch
from torch import nn


def normed(inputs, outputs, kernel=1, stride=1, groups=1, activation=nn.ReLU):
    """A convolution, a batch norm and an activation."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class Apply(nn.Module):
    """A function of the input and of some modules."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*inputs, *self.parts)


def residual(*layers, shortcut=None):
    return Apply(lambda x, long, short: long(x) + short(x), nn.Sequential(*layers), shortcut or nn.Identity())


def growing(parts, layers):
    """The parts, and what each layer makes of all that came before it, joined along the channels."""
    for layer in layers:
        parts = [*parts, layer(torch.cat(parts, 1))]
    return torch.cat(parts, 1)
