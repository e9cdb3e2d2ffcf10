"""Exports the pretrained `microsoft/resnet-50` to ONNX, with its batch norms. It downloads the weights."""

import argparse
from pathlib import Path

import onnx
import safetensors.numpy
from huggingface_hub import hf_hub_download

from onnx_networks import Network

_STATISTICS = ("weight", "bias", "running_mean", "running_var")


def resnet50(shape, dtype="float32"):
    weights = safetensors.numpy.load_file(hf_hub_download("microsoft/resnet-50", "model.safetensors"))
    net = Network(shape, dtype)

    def layer(x, name, stride=1):
        w = weights[f"resnet.{name}.convolution.weight"]
        y = net.node("Conv", x, net.constant(w), strides=[stride] * 2, pads=[w.shape[-1] // 2] * 4)
        statistics = (weights[f"resnet.{name}.normalization.{each}"] for each in _STATISTICS)
        return net.node("BatchNormalization", y, *map(net.constant, statistics))

    x = net.node("Relu", layer("x", "embedder.embedder", 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            name = f"encoder.stages.{stage}.layers.{block}"
            y = net.node("Relu", layer(x, f"{name}.layer.0"))
            y = layer(net.node("Relu", layer(y, f"{name}.layer.1", stride)), f"{name}.layer.2")
            x = net.node("Relu", net.node("Add", y, x if block else layer(x, f"{name}.shortcut", stride)))
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    classifier = (net.constant(weights[f"classifier.1.{each}"]) for each in ("weight", "bias"))
    return net.model(net.node("Gemm", x, *classifier, transB=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--pixels", type=int, default=224)
    options = parser.parse_args()
    onnx.save(resnet50([1, 3, options.pixels, options.pixels]), options.path)
