"""Writes a `torch.export` program as TVM imports it, and PyTorch's answer for one input."""

import sys
from pathlib import Path

import numpy as np
import torch
import tvm
from torch import nn

import tir_conv as tc


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU6())
        self.block = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1, groups=16, padding_mode="reflect"),
            nn.GroupNorm(4, 16),
            nn.SiLU(),
            nn.Conv2d(16, 16, 1),
        )
        self.wrapping = nn.Conv2d(16, 16, 3, padding=1, padding_mode="circular")
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(16, 10))

    def forward(self, x):
        x = self.stem(x)
        x = self.wrapping(nn.functional.interpolate(x + self.block(x), size=(7, 9)))
        return self.head(nn.functional.adaptive_avg_pool2d(x[..., 1:], (4, 5)) ** 2)


torch.manual_seed(0)
model, x, folder = Model(), torch.randn(3, 3, 12, 12), Path(sys.argv[1])
model(x)  # which gives the batch norm statistics of its own
model, x = model.to(dtype := getattr(torch, sys.argv[2])), x.to(dtype)
program = torch.export.export(model.eval(), (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
(folder / "mod.json").write_text(tvm.ir.save_json(tc.relax.from_torch(program)))
np.savez(folder / "known.npz", x=x[:2].numpy(), y=model(x[:2]).detach().numpy())
