"""Layers of 8-bit integers, with zero points and requantization."""

import numpy as np
import pytest

import tir_conv as tc
from support import A100, assert_right, check_kernel, small, small_transposed

USUAL = {"dtype": "uint8", "weight_dtype": "int8", "out_dtype": "uint8", "x_zero_point": True, "bias": True}


def compiled(conv, target=A100):
    return tc.compile(tc.schedule(conv.prim_func(), target), target)


def test_constant_weight_gives_one_launch_of_asynchronous_copies_into_the_matrix_units():
    conv = small(in_channels=32, out_channels=32, weight_layout="OHWI", **USUAL)
    x, w, *others = conv.random_inputs()
    tuned, expected = tc.tune(conv, A100, trials=0, weight=w), conv.reference(x, w, *others)
    assert {0, 255} < set(expected.flat)
    assert_right(tuned(x, *others), expected)
    counted = check_kernel(tuned.kernel, tuned.conv)
    assert (len(tuned.kernel.program.plan.launches), counted.matrix_macs > 0) == (1, True)
    assert counted.async_copy_bytes


def test_weights_zero_point_costs_one_launch_and_the_epilogue_stays_fused():
    conv = small(**USUAL, w_zero_point=True, folded_sums=True)
    check_kernel(kernel := compiled(conv), conv)
    assert len(kernel.program.plan.launches) == 2


def test_both_zero_points_at_run_time(target):
    changes = {"w_zero_point": True, "weight_dtype": "uint8", "out_dtype": "int8"}
    conv = small(height="h", groups=2, dilation=(2, 1), padding=(3, 1, 2, 0), **USUAL | changes)
    kernel = compiled(conv, target)
    for height in (1, 6):
        check_kernel(kernel, conv, sizes={"h": height})


def test_halves_round_to_even_and_the_rest_saturates(target):
    conv = tc.Conv1d(
        batch=1, length=8, in_channels=1, out_channels=1, kernel=1, dtype="int8", out_dtype="int8"
    )
    x, w = np.int8([-128, -3, -1, 1, 3, 5, 100, 127]).reshape(1, 8, 1), np.int8([[[5]]])
    y = compiled(conv, target)(x, w, np.float32([0.5]), np.int8([1]))
    assert y.ravel().tolist() == [-128, -7, -1, 3, 9, 13, 127, 127]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small(x_zero_point=True), "x_zero_point needs a forward layer with dtype 'int8' or 'uint8'"),
        (lambda: small_transposed(**USUAL), "x_zero_point needs a forward layer"),
        (lambda: small(weight_dtype="int8"), "weight_dtype must be one of 'float16' for dtype='float16'"),
        (lambda: small(dtype="int8").fold_sums(np.ones(3)), "folded_sums needs x_zero_point"),
        (lambda: small(**USUAL).fold_sums(np.ones((3, 3, 16, 24), "uint8")), "w must be int8"),
        (lambda: small(**USUAL).input_gradient(), "a quantized layer has no gradient"),
    ],
)
def test_bad_argument_is_named(call, message):
    with pytest.raises(tc.ArgumentError, match=message):
        call()
