"""A convolution or a whole network in ncnn, on its cooperative-matrix path: Vulkan and fp16 storage."""

import collections
import tempfile
from collections.abc import Sequence
from pathlib import Path

import ncnn
import numpy as np

import tir_conv as tc
from racing.architectures import Node

_FLOAT32_WEIGHTS = bytes(4)  # the tag before them in a model file


class Ncnn:
    """A call takes and returns one CHW image in float32, as ncnn's users do. Sums are in fp32 by default."""

    def __init__(self, graph: str, weights: bytes, device_name: str, **options: bool) -> None:
        names = [ncnn.get_gpu_info(i).device_name() for i in range(ncnn.get_gpu_count())]
        if device_name not in names:
            raise tc.DeviceError(f"ncnn does not see {device_name}, only {names}")
        self._net = net = ncnn.Net()
        net.opt.use_vulkan_compute = True
        net.opt.num_threads = 1  # idle OpenMP threads spin, on the cores that a CPU driver needs
        for name, value in ({"use_fp16_arithmetic": False} | options).items():
            setattr(net.opt, name, value)
        net.set_vulkan_device(names.index(device_name))
        with tempfile.TemporaryDirectory() as folder:
            (param := Path(folder, "net.param")).write_text(graph)
            (model := Path(folder, "net.bin")).write_bytes(weights)
            if net.load_param(str(param)) or net.load_model(str(model)) or not net.opt.use_vulkan_compute:
                raise tc.DeviceError("ncnn cannot load the model on Vulkan")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        with self._net.create_extractor() as extractor:
            extractor.input("x", ncnn.Mat(image).clone())  # which aligns each channel, as ncnn assumes
            status, y = extractor.extract("y")
            if status:
                raise tc.DeviceError(f"ncnn failed with status {status}")
            return np.array(y)


def of_layer(conv: tc.Conv2d, weight: np.ndarray, device_name: str) -> Ncnn:
    """`weight` is OIHW. It takes no Winograd."""
    options = {"use_winograd_convolution": False, "use_fp16_arithmetic": conv.accumulator == "float16"}
    return Ncnn(_graph(conv, weight.size), _stored(weight), device_name, **options)


def of_network(nodes: Sequence[Node], pixels: int, device_name: str, has_winograd: bool) -> Ncnn:
    """With activations fused and shapes hinted, as ncnn's optimizer leaves a model."""
    readers, taken = collections.Counter(i for node in nodes for i in node.inputs), collections.Counter()
    shapes, lines = {-1: (pixels, 3)}, [f"Input in 0 1 x {_hint(pixels, 3)} 0={pixels} 1={pixels} 2=3"]

    def blob(i: int) -> str:
        return {-1: "x", len(nodes) - 1: "y"}.get(i, f"t{i}")

    def read(i: int) -> str:
        taken[i] += 1
        return blob(i) if readers[i] == 1 else f"{blob(i)}_{taken[i]}"

    for i, node in enumerate(nodes):
        size, channels = shapes[node.inputs[0]]
        size = {"mean": 0, "max_pool": -(-size // 2)}.get(node.op, -(-size // node.stride))
        shapes[i] = size, channels if node.weight is None else len(node.weight)
        (kind, settings), hint = _layer(node), _hint(*shapes[i])
        inputs, is_apart = " ".join(map(read, node.inputs)), node.op == "add" and node.activation
        output = f"s{i}" if is_apart else blob(i)
        lines.append(f"{kind} n{i} {len(node.inputs)} 1 {inputs} {output} {hint} {settings}")
        if is_apart:
            lines.append(f"ReLU r{i} 1 1 {output} {blob(i)} {hint}")
        if readers[i] > 1:
            lines.append(f"Split c{i} 1 2 {blob(i)} {blob(i)}_1 {blob(i)}_2 {_hint(*shapes[i], count=2)}")
    blobs = sum(int(line.split()[3]) for line in lines)
    weights = b"".join(
        _stored(each.weight) + each.bias.astype("<f4").tobytes() for each in nodes if each.bias is not None
    )
    graph = "\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""])
    return Ncnn(graph, weights, device_name, use_winograd_convolution=has_winograd)


def _layer(node: Node) -> tuple[str, str]:
    if node.weight is None:
        return {
            "add": ("BinaryOp", "0=0"),
            "max_pool": ("Pooling", "0=0 1=3 2=2 3=1 5=1"),
            "mean": ("Pooling", "0=1 4=1"),
        }[node.op]
    if node.op == "dense":
        return "InnerProduct", f"0={len(node.weight)} 1=1 2={node.weight.size}"
    kernel, activation = node.weight.shape[-1], {"": "", "relu": " 9=1", "relu6": " 9=3 -23310=2,0.0,6.0"}
    settings = f"0={len(node.weight)} 1={kernel} 3={node.stride} 4={kernel // 2} 5=1 6={node.weight.size}"
    settings += activation[node.activation]
    return (
        ("ConvolutionDepthWise", f"{settings} 7={node.groups}")
        if node.groups > 1
        else ("Convolution", settings)
    )


def _hint(size: int, channels: int, count: int = 1) -> str:
    """The shapes of a layer's outputs: images, or vectors where the size is 0."""
    shape = f"3,{size},{size},{channels}" if size else f"1,{channels},1,1"
    return f"-23330={4 * count}," + ",".join([shape] * count)


def _stored(weight: np.ndarray) -> bytes:
    return _FLOAT32_WEIGHTS + weight.astype("<f4").tobytes()


def _graph(conv: tc.Conv2d, weights: int) -> str:
    """With shape hints, as ncnn's optimizer writes them, so that it can specialize its shaders."""
    _, channels, height, width = conv.output_shape
    (kernel, _), (stride, _) = conv.kernel, conv.stride
    kind, groups = ("ConvolutionDepthWise", f" 7={conv.groups}") if conv.groups > 1 else ("Convolution", "")
    return (
        "7767517\n2 2\n"
        f"Input in 0 1 x -23330=4,3,{conv.width},{conv.height},{conv.in_channels}"
        f" 0={conv.width} 1={conv.height} 2={conv.in_channels}\n"
        f"{kind} conv 1 1 x y -23330=4,3,{width},{height},{channels}"
        f" 0={channels} 1={kernel} 3={stride} 4={conv.padding[0]} 6={weights}{groups}\n"
    )
