"""`wgmma`'s epilogue by `stmatrix` and TMA."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from tvm import te, topi

import tir_conv as tc
from checks import drawn_chains
from support import H100, SMALL_HOPPER, check_kernel, problem_of, small
from tir_conv import testing
from tir_conv.testing.schedules import with_any_knobs

TILING = "wgmma_m64n32k16_f16_f32 block=128x32x16 warp=64x32 tma_store=1"
FUSED = {"bias": True, "residual": True, "activation": "relu"}


def test_persistent_blocks_reuse_their_memory_over_ragged_tiles():
    conv = small(batch=7, out_channels=56, **FUSED)
    kernel = tc.compile(
        tc.schedule(conv.prim_func(), SMALL_HOPPER, tiling=f"{TILING} stages=8"), SMALL_HOPPER
    )
    check_kernel(kernel, conv)
    assert "stmatrix" in kernel.ptx
    assert "st.global" not in kernel.ptx


def test_search_is_offered_it_and_the_pick_is_not():
    func = small(
        batch=32, height=56, width=56, in_channels=64, out_channels=256, kernel=1, padding=0
    ).prim_func()
    assert any("tma_store=1" in each.tiling for each in tc.candidates(func, H100))
    assert "tma_store" not in tc.explain(func, H100).blocks[0].tiling


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"out_dtype": "float32"}, "only outputs of 16 bits"),
        ({"out_channels": 20, "weight_layout": "OHWI"}, "a multiple of 16 bytes"),
        ({"groups": 2, "in_channels": 32, "out_channels": 32}, "no groups or phases"),
    ],
)
def test_output_that_is_no_matrix_of_halves_is_refused(changes, message):
    with pytest.raises(tc.ScheduleError, match=message):
        tc.schedule(small(**changes).prim_func(), H100, tiling=TILING)


@pytest.mark.long
@hypothesis.seed(0)
@hypothesis.settings(max_examples=80, derandomize=False, phases=[hypothesis.Phase.generate])
@hypothesis.given(st.data())
def test_drawn_layers_with_drawn_tilings(data):
    choices = {
        "batch": [1, 3, 9, "n"],
        "height": [3, 9, 14],
        "out_channels": [8, 24, 48, 96, 136, 264],
        "in_channels": [16, 40, 64],
        "kernel": [1, 3],
        "stride": [1, 2],
        "dtype": ["float16", "bfloat16"],
        "bias": [False, True],
        "residual": [False, True],
        "activation": [None, "relu", "silu", "prelu"],
    }
    conv = small(**{name: data.draw(st.sampled_from(each), name) for name, each in choices.items()})
    (ranking,) = problem_of(conv.prim_func(), SMALL_HOPPER, 64).convolutions
    hypothesis.assume(offered := [each for each in ranking.offer("implicit GEMM").tilings if each.tma_store])
    tiling = str(data.draw(with_any_knobs(ranking, offered)))
    kernel = tc.compile(tc.schedule(conv.prim_func(), SMALL_HOPPER, tiling=tiling), SMALL_HOPPER)
    check_kernel(kernel, conv, batch=2)


def test_kernels_of_one_function_may_have_shared_memory_of_different_types():
    func, tiles = drawn_chains.mlp().prim_func(), "wgmma_m64n16k16_f16_f32 block=64x16x16 warp=64x16"
    testing.check(func, tc.schedule(func, H100, tiling=f"{tiles} tma_store=1; {tiles}"), H100)


@pytest.mark.parametrize(("through", "expected"), [("int32", 0), ("bool", -2048), ("float16", 1)])
@pytest.mark.one_in(3)
def test_operand_by_channel_keeps_its_casts(through, expected):
    x, w = (te.placeholder(shape, "float16") for shape in ((1, 8, 8, 16), (3, 3, 16, 32)))
    b, t = te.placeholder((32,)), topi.nn.conv2d_nhwc(x, w, 1, "SAME", 1, out_dtype="float32")
    y = te.compute(
        t.shape, lambda *i: (t[i] + b[i[-1]].astype(through).astype("float32") - 2049).astype(x.dtype)
    )
    func = tc.annotate(te.create_prim_func([x, w, b, y]))
    kernel = tc.compile(tc.schedule(func, H100, tiling=TILING.replace("128", "64")), H100)
    found = kernel(np.zeros((1, 8, 8, 16), "e"), np.ones((3, 3, 16, 32), "e"), np.full(32, 2049.5, "f"))
    assert set(found.flat) == {expected}
