"""ONNX models made with the `onnx` helpers, with random weights."""

import types

import onnx
import onnxruntime

from onnx_networks import Network, of_nodes
from racing import architectures


def resnet18(size, dtype):
    return of_nodes(architectures.resnet(18), [1, 3, size, size], dtype)


def small_network(dtype):
    """A symbolic batch through depthwise and transposed layers, one of them with phases of two lengths."""
    net = Network(["batch", 8, 10, 10], dtype)
    x = net.conv("x", 8, 16, 3)
    x = net.node("Mul", x, net.node("Sigmoid", x))
    x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.node("Clip", net.conv(x, 16, 16, 3, group=16), net.constant(0), net.constant(6))
    x = net.node("Add", net.conv(y, 16, 16, 1), x)
    x = net.node("ConvTranspose", x, net.random(16, 16, 3, 3), net.random(16), strides=[2, 2], pads=[1] * 4)
    x = net.node("LeakyRelu", x, alpha=0.25)
    return net.model(net.node("ConvTranspose", x, net.random(16, 6, 4, 4), strides=[2, 2], pads=[1] * 4))


def quantized(model, x, folder, form, activations, weights):
    """What onnxruntime's quantizer makes of the model, with a scale for each output channel."""
    from onnxruntime import quantization

    batches = iter([{"x": x}])
    quantization.quantize_static(
        model,
        folder / "quantized.onnx",
        types.SimpleNamespace(get_next=lambda: next(batches, None)),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
    )
    return onnx.load(folder / "quantized.onnx")


def run(model, x):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or AVX2 saturates 8-bit products
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]
