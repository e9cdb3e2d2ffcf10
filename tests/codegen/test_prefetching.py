"""A warpgroup's epilogue loads its operands ahead."""

import pytest

import tir_conv as tc
from support import SMALL_HOPPER, check_kernel, small


@pytest.mark.parametrize(
    ("tiling", "channels"),
    [
        ("wgmma_m64n128k16_f16_f32 block=256x128x64 warp=128x128 stages=4", 200),
        pytest.param("wgmma_m64n64k16_f16_f32 block=64x64x64 warp=64x64", 72, marks=pytest.mark.long),
    ],
)
def test_first_loads_come_before_the_main_loop_and_none_is_past_an_edge(tiling, channels):
    conv = small(
        batch="n", in_channels=64, out_channels=channels, kernel=1, padding=0, bias=True, residual=True
    )
    kernel = tc.compile(tc.schedule(conv.prim_func(), SMALL_HOPPER, tiling=tiling, batch=8), SMALL_HOPPER)
    assert kernel.ptx.index("ld.global") < kernel.ptx.index("wgmma.mma_async")
    assert kernel.register_use.spilled_bytes == 0
    check_kernel(kernel, conv, batch=8)
