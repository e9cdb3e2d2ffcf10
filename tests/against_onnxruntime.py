"""A layer as an ONNX graph, which onnxruntime runs in fp32."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

# Each layout as einsum sees it, with the block of four written as `b`.
AXES = {"NCHW4c": "NCHWb", "OIHW4o": "OIHWb", "IOHW4o": "IOHWb"}
ACTIVATIONS = {
    None: [("Identity", ["sum"], "y")],
    "relu": [("Relu", ["sum"], "y")],
    "relu6": [("Clip", ["sum", "zero", "six"], "y")],
    "sigmoid": [("Sigmoid", ["sum"], "y")],
    "silu": [("Sigmoid", ["sum"], "gate"), ("Mul", ["sum", "gate"], "y")],
    "gelu": [("Gelu", ["sum"], "y")],
    "clip": [("Clip", ["sum", "least", "greatest"], "y")],
    "gelu_tanh": [("Gelu", ["sum"], "y")],
    "tanh": [("Tanh", ["sum"], "y")],
    "hardswish": [("HardSwish", ["sum"], "y")],
    "leaky_relu": [("LeakyRelu", ["sum"], "y")],
    "prelu": [("PRelu", ["sum", "slope"], "y")],
}
MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def as_onnx(array, layout, order):
    """Written apart from `layouts`, so that a mistake there cannot cancel out."""
    if layout not in AXES:
        return np.einsum(f"{layout}->{order}", array.astype(np.float32))
    blocked = layout[-1].upper()
    array = np.einsum(f"{AXES[layout]}->{order.replace(blocked, blocked + 'b')}", array.astype(np.float32))
    axis = order.index(blocked)
    return array.reshape(*array.shape[:axis], -1, *array.shape[axis + 2 :])


def as_feeds(conv, inputs):
    given, axes = dict(zip(conv.input_shapes, inputs, strict=True)), conv.axes
    w = as_onnx(given["w"], conv.weight_layout, f"IO{axes}" if conv.transposed else f"OI{axes}")
    by_channel = {"scale": 1, "bias": 0, "slope": 0}
    return {
        "x": as_onnx(given["x"], conv.layout, f"NC{axes}"),
        "w": w[:, : conv.out_channels // conv.groups] if conv.transposed else w[: conv.out_channels],
        **{name: np.reshape(given.get(name, n), [-1, *[1] * len(axes)]) for name, n in by_channel.items()},
        "residual": as_onnx(given["residual"], conv.layout, f"NC{axes}") if conv.residual else 0,
        **dict(zip(("zero", "six", "least", "greatest"), (0, 6, *(conv.clip or (0, 0))), strict=True)),
    }


def by_onnxruntime(conv, inputs, **padding):
    feeds, rank, nodes = as_feeds(conv, inputs), len(conv.axes), []
    geometry = {"strides": conv.stride, "dilations": conv.dilation, "group": conv.groups}
    if conv.padding_mode in MODES:
        pads = [0, 0, *conv.padding[:rank], 0, 0, *conv.padding[rank:]]
        nodes.append(helper.make_node("Constant", [], ["pads"], value_ints=pads))
        nodes.append(helper.make_node("Pad", ["x", "pads"], ["padded"], mode=MODES[conv.padding_mode]))
    else:
        nodes.append(helper.make_node("Identity", ["x"], ["padded"]))
        geometry |= padding or {"pads": conv.padding}
    if conv.transposed:
        geometry["output_padding"] = conv.output_padding
        # onnxruntime wants it below the stride. Zeros appended to the kernel lengthen the output too.
        if any(extra >= stride for extra, stride in zip(conv.output_padding, conv.stride, strict=True)):
            feeds["w"] = np.pad(feeds["w"], [(0, 0), (0, 0), *[(0, 1)] * rank])
            crops = np.add(conv.padding[rank:], conv.dilation) - conv.output_padding
            geometry["pads"] = [*conv.padding[:rank], *crops.clip(0).tolist()]
            geometry["output_padding"] = (-crops).clip(0).tolist()
    options = {"gelu_tanh": {"approximate": "tanh"}, "leaky_relu": {"alpha": conv.negative_slope}}
    nodes += [
        helper.make_node("ConvTranspose" if conv.transposed else "Conv", ["padded", "w"], ["c"], **geometry),
        helper.make_node("Mul", ["c", "scale"], ["scaled"]),
        helper.make_node("Sum", ["scaled", "bias", "residual"], ["sum"]),
        *(
            helper.make_node(op, reads, [writes], **options.get(conv.activation, {}))
            for op, reads, writes in ACTIVATIONS[conv.activation]
        ),
    ]
    *declared, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (*feeds, "y"))
    graph = helper.make_graph(nodes, "conv", declared, [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (y,) = session.run(None, {name: np.array(value, np.float32, order="C") for name, value in feeds.items()})
    return y
