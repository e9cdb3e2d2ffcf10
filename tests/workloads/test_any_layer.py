"""Layers of every rank, padding mode and epilogue, compiled and compared with the reference."""

import numpy as np
import pytest

import tir_conv as tc
from support import A100, H100, check, check_kernel, is_accelerated, small

SAME = {"in_channels": 16, "out_channels": 16, "kernel": 3, "padding": 1, "bias": True}
RANKS = {
    "1d": tc.Conv1d(batch="n", length=37, dilation=2, layout="NCW", padding_mode="reflect", **SAME),
    "3d": tc.Conv3d(batch=1, depth=3, height=4, width=5, scale=True, activation="prelu", **SAME),
    "1d transposed": tc.ConvTranspose1d(batch=2, length=9, stride=4, output_padding=1, **SAME),
    "3d transposed": tc.ConvTranspose3d(batch=1, depth=2, height=3, width=3, stride=(1, 2, 2), **SAME),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", RANKS)
def test_each_rank_takes_the_matrix_or_texture_units(name, target):
    kernel = tc.compile(tc.schedule(RANKS[name].prim_func(), target), target)
    assert is_accelerated(kernel, check_kernel(kernel, RANKS[name], batch=2))


def test_three_axes_take_tma():
    conv = tc.Conv3d(batch=1, depth=3, height=4, width=5, **SAME | {"in_channels": 32, "out_channels": 32})
    sch = tc.schedule(conv.prim_func(), H100, tiling="wgmma_m64n32k16_f16_f32 block=64x32x32 warp=64x32")
    assert check(conv, H100, sch).tma_load_bytes


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_of_any_mode_is_one_launch_of_wide_asynchronous_copies(mode):
    conv = small(in_channels=32, padding=(1, 2, 0, 1), padding_mode=mode)
    kernel = tc.compile(tc.schedule(conv.prim_func(), A100), A100)
    loads = [
        op for op in check_kernel(kernel, conv).instructions if op.startswith(("ld.global", "cp.async.c"))
    ]
    assert len(kernel.program.plan.launches) == 1
    assert {op.split(".")[2] for op in loads} == {"cg", "commit_group"}  # only 16 bytes may be `cg`


@pytest.mark.parametrize("activation", ["clip", "gelu_tanh", "tanh", "hardswish", "leaky_relu"])
def test_activation_keeps_a_nan_and_takes_a_huge_sum(activation):
    clip = (-1.5, 2) if activation == "clip" else None
    conv = small(height=2, kernel=1, padding=0, dtype="float32", activation=activation, clip=clip)
    x, w = conv.random_inputs()
    x[0, 0, :2, 0] = np.nan, 1e15
    y, _ = tc.compile(tc.schedule(conv.prim_func(), A100), A100).interpret(x, w)
    np.testing.assert_allclose(y, conv.reference(x, w), 1e-5, 1e-6)
    assert np.isnan(y).sum() == conv.out_channels
