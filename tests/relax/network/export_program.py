"""Writes a `torch.export` program as TVM imports it, and PyTorch's answer for one input."""

import sys
from pathlib import Path

import numpy as np
import torch
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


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
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(16, 10))

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.block(x))


torch.manual_seed(0)
model, x, folder = Model(), torch.randn(3, 3, 12, 12), Path(sys.argv[1])
model(x)  # which gives the batch norm statistics of its own
program = torch.export.export(model.eval(), (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
(folder / "mod.json").write_text(tvm.ir.save_json(from_exported_program(program)))
np.savez(folder / "known.npz", x=x[:2].numpy(), y=model(x[:2]).detach().numpy())
