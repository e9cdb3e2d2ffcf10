"""An epilogue that reads two convolutions, and so must run after both."""

import pytest
from tvm import te

import tir_conv as tc
from support import A100, check_function

MMA = "mma_m16n8k16_f16_f32 block=16x16x32 warp=16x8"


def two_convolutions(outputs, channels=16):
    x = te.placeholder((6, channels), "float16", "x")

    def convolution(name):
        w = te.placeholder((16, 3, channels), "float16", f"w_{name}")
        r, c = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, channels), "c")

        def total(p, k):
            return te.sum(x[p + r, c].astype("float32") * w[k, r, c].astype("float32"), [r, c])

        return w, te.compute((4, 16), total, name)

    (first, a), (second, b) = convolution("a"), convolution("b")
    made = {"a": a, "b": b, "y": te.compute(a.shape, lambda *at: a(*at) + b(*at), "y")}
    return te.create_prim_func([x, first, second, *(made[name] for name in outputs)])


@pytest.mark.parametrize("outputs", ["y", "ay", "by", "aby"])
def test_sum_is_computed_after_both_whichever_is_an_output_too(outputs):
    check_function(two_convolutions(outputs), outputs=len(outputs))


@pytest.mark.parametrize("tiling", [f"{MMA} split=3 fixup=1; {MMA}", f"{MMA}; {MMA} split=3 fixup=1"])
def test_either_may_have_a_fixup(tiling):
    func = two_convolutions("y", channels=128)
    check_function(func, sch=tc.schedule(tc.annotate(func), A100, tiling=tiling), outputs=1)
