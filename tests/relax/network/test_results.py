"""Small networks with drawn weights, built whole, against their source."""

import numpy as np
import pytest

import networks
import tir_conv as tc
from networks import assert_agrees, built, drawn, functions_of
from support import A100, ADRENO, H100

LONG = pytest.mark.long


@pytest.mark.one_in(3)
def test_batch_norms_and_epilogues_take_no_launch_and_weights_are_ready(target):
    kernel = built(model := networks.residual_network(), target, dtype="float16")
    assert_agrees(kernel, model, (2, 3, 12, 12))
    assert functions_of(kernel) == [
        *["convert"] * (target == ADRENO),
        "conv2d_relu",
        "max_pool2d",
        "conv2d_add_relu",
        "mean_reshape",
        "matmul",
    ]
    own = [
        each
        for each in kernel.program.plan.tensors
        if len(each.shape) > 1 and each.role in ("activation", "constant")
    ]
    assert {each.dtype for each in own} == {"float16"}
    assert {each.scope != "global" for each in own} == {target == ADRENO}


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (networks.mobilenet, [(1, 8, 8, 8), (3, 8, 8, 8), (0, 8, 8, 8)]),
        pytest.param(networks.vae_decoder, [(1, 4, 5, 6), (1, 4, 1, 1), (1, 4, 17, 16)], marks=LONG),
        pytest.param(networks.unet, [(1, 3, 6, 10), (1, 3, 2, 2)], marks=LONG),
        (networks.vocoder, [(1, 8, 7), (1, 8, 1), (1, 8, 40)]),
        pytest.param(lambda: networks.small_network("float32"), [(2, 8, 10, 10)], marks=LONG),
    ],
)
@pytest.mark.sweep
@pytest.mark.one_in(2)
def test_network_serves_each_size_in_turn(make, shapes, target):
    kernel = built(model := make(), target, dtype="float16")
    for shape in (*shapes, shapes[0]):
        if 0 in shape:
            assert kernel(drawn(shape)).shape == shape
        else:
            assert_agrees(kernel, model, shape)


def test_skip_connection_refuses_a_size_that_it_cannot_join():
    kernel = built(model := networks.unet(), H100, dtype="float16")
    assert_agrees(kernel, model, (1, 3, 4, 6))
    assert "pad" not in str(functions_of(kernel))
    with pytest.raises(
        tc.ArgumentError, match=r"\{'h': 5, 'w': 6\} do not suit the model, which needs .* to equal h"
    ):
        kernel(drawn((1, 3, 5, 6)))


@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [
        ("QDQ", "QInt8", "QInt8"),
        pytest.param("QDQ", "QUInt8", "QInt8", marks=LONG),
        pytest.param("QOperator", "QUInt8", "QInt8", marks=LONG),
        ("QOperator", "QUInt8", "QUInt8"),
    ],
)
@pytest.mark.sweep
@pytest.mark.one_in(2)
def test_quantized_network_multiplies_bytes_and_stores_them(form, activations, weights, target, tmp_path):
    folded = networks.residual_network(norm=lambda net, x, channels: x)  # as the quantizer prepares a model
    model = networks.quantized(folded, drawn((2, 3, 12, 12)), tmp_path, form, activations, weights)
    kernel = built(model, target)
    assert_agrees(kernel, model, (2, 3, 12, 12), 0.02)
    stored = {each.dtype for each in kernel.program.plan.tensors if each.role == "activation"}
    assert stored <= {"int8", "uint8", "int32"}
    if target == A100:
        assert kernel.interpret(drawn((2, 3, 12, 12)))[1].matrix_macs > 2 * 36 * 16 * 16 * 9


def test_integer_sums_past_those_of_fp32_are_exact():
    net = networks.Network([1, 64, 3, 3], "uint8")
    y = net.node("ConvInteger", "x", net.constant(np.full((8, 64, 3, 3), 127), "int8"), net.constant(2))
    (model := net.model(y)).graph.output[0].type.tensor_type.elem_type = 6
    x = np.full((1, 64, 3, 3), 255, "uint8")
    x[0, 0, 0, 0] = 254
    np.testing.assert_array_equal(
        built(model)(x), np.full((1, 8, 1, 1), (253 * 576 - 1) * 127, "int32"), strict=True
    )


@pytest.mark.parametrize("dtype", ["float16", pytest.param("float32", marks=LONG)])
@pytest.mark.sweep
def test_winograd_takes_its_weights_transformed(dtype, target):
    net = networks.Network([1, 8, 6, 6])
    model = net.model(net.conv(net.node("Relu", net.conv("x", 8, 8, 3)), 8, 8, 1))
    kernel = built(model, target, dtype=dtype, algorithm="winograd")
    assert_agrees(kernel, model, (1, 8, 6, 6), 5e-3 if dtype == "float16" else 1e-5)
    assert [x for x in functions_of(kernel) if x != "convert"] == [*["conv2d_relu"] * 3, "conv2d"]


def test_half_precision_model_sums_in_fp32_and_keeps_its_own_types():
    net = networks.Network([1, 2, 64, 64], "float16")
    y = net.node(
        "Clip", networks.batch_norm(net, net.conv("x", 2, 2, 1), 2), net.constant(0), net.constant(6)
    )
    x = np.ones((1, 2, 64, 64), "float16")
    y = built(model := net.model(net.node("GlobalAveragePool", net.node("Add", y, "x"))))(x)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, networks.run(model, x), 2e-3)  # a sum in fp16 would stop at 2,048


def test_outputs_may_be_read_again_or_be_inputs():
    net = networks.Network([1, 8, 4, 4])
    first = net.node("Relu", net.conv("x", 8, 8, 1))
    model = net.model(first, net.conv(first, 8, 4, 1), net.node("Identity", "x"), net.node("Identity", first))
    found = built(model)(x := drawn((1, 8, 4, 4)))
    for ours, theirs in zip(found, networks.run_all(model, x), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(("channels", "size", "is_fused"), [(8, 4, True), (256, 128, False)])
def test_upsampling_is_fused_where_that_is_estimated_to_pay(channels, size, is_fused):
    net = networks.Network([1, channels, size, size])
    model = net.model(
        net.conv(networks.upsampled(net, net.conv("x", channels, channels, 1)), channels, channels, 3)
    )
    names = [name for name, _ in tc.explain(model, H100, dtype="float16").steps]
    assert any("repeat" in name for name in names) != is_fused
    if is_fused:
        assert_agrees(built(model, H100, dtype="float16"), model, (1, channels, size, size))
