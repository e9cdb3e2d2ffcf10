"""ONNX models made with the `onnx` helpers: by hand with drawn weights, or from a list of nodes."""

import numpy as np
from onnx import helper, numpy_helper, shape_inference


class Network:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, shape, dtype="float32", opset=17):
        self.opset = opset
        self.shape, self.dtype, self.nodes, self.weights = shape, np.dtype(dtype), [], []
        self._rng = np.random.default_rng(0)

    def constant(self, values, dtype=None):
        self.weights.append(
            numpy_helper.from_array(np.asarray(values, dtype or self.dtype), f"c{len(self.weights)}")
        )
        return self.weights[-1].name

    def random(self, *shape, scale=0.1):
        return self.constant(self._rng.normal(0, scale, shape))

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs, outputs, kernel, stride=1, group=1, **more):
        w = self.random(outputs, inputs // group, kernel, kernel, scale=(inputs / group * kernel**2) ** -0.5)
        window = {"strides": [stride] * 2, "pads": [kernel // 2] * 4, "group": group}
        return self.node("Conv", x, w, self.random(outputs), **window | more)

    def model(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        ends = (
            [helper.make_tensor_value_info("x", kind, self.shape)],
            [helper.make_tensor_value_info(each, kind, None) for each in outputs],
        )
        graph = helper.make_graph(self.nodes, "network", *ends, self.weights)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])
        return shape_inference.infer_shapes(model)


def of_nodes(nodes, shape, dtype):
    """The model of one of `racing.architectures`."""
    net, values = Network(shape, dtype), {-1: "x"}
    for i, node in enumerate(nodes):
        y = _operator(net, node, [values[each] for each in node.inputs])
        values[i] = y = net.node("Relu", y) if node.activation else y
    return net.model(y)


def _operator(net, node, inputs):
    if node.op == "add":
        return net.node("Add", *inputs)
    if node.op == "max_pool":
        return net.node("MaxPool", *inputs, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    if node.op == "mean":
        return net.node("Flatten", net.node("GlobalAveragePool", *inputs))
    given = *inputs, net.constant(node.weight), net.constant(node.bias)
    if node.op == "dense":
        return net.node("Gemm", *given, transB=1)
    window = {"strides": [node.stride] * 2, "pads": [node.weight.shape[-1] // 2] * 4}
    return net.node("Conv", *given, **window)
