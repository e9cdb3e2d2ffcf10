"""Validated descriptions of convolutions, with their PrimFuncs and their NumPy reference."""

from tir_conv.workloads.conv import Conv2d, ConvTranspose2d

__all__ = ["Conv2d", "ConvTranspose2d"]
