"""The faults of TVM's importers and passes that we work round. Each test fails once TVM is mended."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

import networks
import tir_conv as tc
from accuracy import relative_error
from support import with_torch

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("op", ["ConvInteger", "QLinearConv"])
def test_tvm_lacks_the_quantized_convolutions(op):
    net = networks.Network([1, 4, 4, 4], "uint8")
    w, by = net.constant(np.ones((4, 4, 1, 1))), (net.constant(0.5, "float32"), net.constant(3))
    model = net.model(net.node(op, "x", w) if op == "ConvInteger" else net.node(op, "x", *by, w, *by, *by))
    with pytest.raises(tvm.error.OpNotImplemented, match=op):
        from_onnx(model)
    assert "conv2d" in tc.relax.from_onnx(model).script()


def test_tvm_lowers_a_clip_at_once_and_then_cannot_mix_its_precision():
    net = networks.Network([1, 4, 4, 4])
    mod = from_onnx(net.model(net.node("Clip", net.conv("x", 4, 4, 1), net.constant(0), net.constant(6))))
    assert "call_tir" in mod["main"].script()
    with pytest.raises(tvm.error.InternalError, match="Expected TensorType"):
        relax.transform.ToMixedPrecision("float16")(mod)


def test_tvm_takes_a_half_precision_batch_norm_in_half_precision():
    net = networks.Network([1, 1, 1, 1], "float16")
    numbers = (net.constant([each]) for each in (1e-2, 0, 0, 1e-7))
    model, x = net.model(net.node("BatchNormalization", "x", *numbers)), np.full((1, 1, 1, 1), 300, "float16")
    mod, expected = from_onnx(model), networks.run(model, x).astype("float64")
    machine = relax.VirtualMachine(
        tvm.compile(relax.transform.DecomposeOpsForInference()(mod), "llvm"), tvm.cpu()
    )
    assert np.isinf(machine["main"](tvm.runtime.tensor(x)).numpy()).all()
    assert relative_error(tc.relax.build(mod, "sm_80")(x), expected) < 1e-3


def test_tvm_resizes_a_symbolic_axis_in_floating_point():
    net = networks.Network([1, 4, "h", "w"])
    assert 'T.Cast("float32", h)' in from_onnx(net.model(networks.upsampled(net, "x"))).script()


def test_tvm_loses_the_shape_at_a_skip_connection():
    net = networks.Network([1, 4, "h", "w"])
    pooled = net.node("MaxPool", "x", kernel_shape=[2, 2], strides=[2, 2])
    model = net.model(net.node("Concat", "x", networks.upsampled(net, pooled), axis=1))
    assert from_onnx(model)["main"].ret_ty.shape is None
    assert tc.relax.from_onnx(model)["main"].ret_ty.shape is not None


def test_size_is_named_as_the_model_has_it_or_after_its_input():
    net = networks.Network(["batch-size", 4, None, None])
    (x,) = tc.relax.from_onnx(net.model(net.conv("x", 4, 4, 1)))["main"].params
    assert [getattr(each, "name", None) for each in x.ty.shape.values] == ["batch-size", None, "x_2", "x_3"]


def test_tvm_ignores_an_output_shape():
    net = networks.Network([1, 4, 6, 6])
    y = net.node("ConvTranspose", "x", net.random(4, 4, 3, 3), strides=[2, 2], output_shape=[12, 12])
    assert list(from_onnx(net.model(y))["main"].ret_ty.shape.values)[2:] == [13, 13]


@pytest.mark.long
def test_tvm_cannot_import_a_half_precision_bias_and_takes_the_wrong_nearest_pixel():
    code = """if True:
        import torch
        from tvm.relax.frontend.torch import from_exported_program
        def imported(model, x):
            return from_exported_program(torch.export.export(model, (x,)))
        x = torch.ones(1, 1, 6, 6)
        print('"half_pixel"' in imported(torch.nn.Upsample((7, 9)), x).script(), flush=True)
        imported(torch.nn.Conv2d(1, 1, 1).half(), x.half())"""
    done = with_torch("-c", code)
    assert (done.stdout.startswith("True"), "same datatype" in done.stderr) == (True, True), done.stderr
