"""A Hypothesis strategy for networks of layers and of the operators between them."""

import math
from typing import NamedTuple

import numpy as np
import onnxruntime
from hypothesis import strategies as st

from onnx_networks import Network

MOST_ELEMENTS = 3000  # of a tensor, since the interpreter is slow
EPSILON = 0.1  # so that a norm of nearly equal numbers does not magnify their rounding
OPEN_END = 2**63 - 1


class Drawn(NamedTuple):
    model: bytes
    shapes: list  # of the input. The model suits the first, and may or may not suit the others.
    dtype: str
    is_eager: bool = False  # whether it takes every fusion, since few pay at these sizes


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


@st.composite
def networks(draw):
    random = draw(st.randoms(use_true_random=True))
    image = [random.randint(3, 8) for _ in range(random.choice([1, 2, 2, 2, 3]))]
    shape = [
        random.randint(1, 2),
        random.choice([1, 3, 4, 6, 8]),
        *(min(each, 16 // len(image)) for each in image),
    ]
    is_open = [random.random() < 0.5, False, *[random.random() < 0.5] * len(image)]
    net = _Drawing(random, shape, is_open)
    for _ in range(random.randint(2, 5)):
        net.grow()
    others = [
        [random.randint(1, n + 4) if o else n for n, o in zip(shape, is_open, strict=True)] for _ in range(3)
    ]
    shapes = [shape, *others * any(is_open)]
    model = net.model(*net.outputs()).SerializeToString()
    return Drawn(model, shapes, random.choice(["float16", "float32"]), random.random() < 0.7)


class _Drawing(Network):
    """Each method in `OPERATORS` gets a tensor and its shape at the first sizes, and keeps its rank."""

    def __init__(self, random, shape, is_open):
        super().__init__(
            [name if o else n for name, n, o in zip("ncdhw", shape, is_open, strict=False)], opset=23
        )
        self.draw, self.rank, self._first = random, len(shape) - 2, shape
        self.made, self._is_open = [("x", shape)], any(is_open)

    def grow(self):
        """Adds an operator that onnxruntime takes at the first sizes."""
        while True:
            before = len(self.nodes), len(self.weights)
            y = getattr(self, self.draw.choice(OPERATORS))(*self.made[-1])
            if 0 < math.prod(shape := self._shape_of(y)) <= MOST_ELEMENTS:
                return self.made.append((y, shape))
            del self.nodes[before[0] :], self.weights[before[1] :]

    def _shape_of(self, y):
        try:
            return list(
                session_of(self.model(y).SerializeToString())
                .run(None, {"x": np.ones(self._first, "f")})[0]
                .shape
            )
        except Exception:  # its classes have no common base
            return [0]

    def outputs(self):
        y, shape = self.made[-1]
        more = {
            "constant": lambda: self.node("Add", self.random(3, 2), self.random(2)),
            "repeated": lambda: y,
            "passed": lambda: "x",
            "inner": lambda: self.draw.choice(self.made)[0],
            "shape": lambda: self.node("Cast", self.node("Shape", y), to=1),
            "dense": lambda: self.node("Gemm", self.node("Flatten", y), self.random(math.prod(shape[1:]), 3)),
        }
        return [y, *(more[each]() for each in self.draw.sample(list(more), self.draw.choice([0, 0, 1, 2])))]

    def ints(self, *values):
        return self.constant(values, "int64")

    def pick(self, *options):
        return self.draw.choice(options)

    def each(self, *options):
        return [self.draw.choice(options) for _ in range(self.rank)]

    def axis(self, first=1):
        return self.draw.randint(first, self.rank + 1)

    def size(self, x, axis):
        return self.node("Shape", x, start=axis, end=axis + 1)

    def layer(self, x, shape):
        channels, kernel, op = shape[1], self.pick(1, 3), self.pick("Conv", "Conv", "ConvTranspose")
        groups = self.pick(*(each for each in (1, 1, 2, channels) if channels % each == 0))
        outputs = channels if groups > 1 else self.pick(channels, 3, 4, 8, 16)
        first, second = (outputs, channels) if op == "Conv" else (channels, outputs)
        w = self.random(
            first,
            second // groups,
            *[kernel] * self.rank,
            scale=(channels / groups * kernel**self.rank) ** -0.5,
        )
        window = {
            "pads": [self.pick(0, kernel // 2)] * 2 * self.rank,
            "strides": [self.pick(1, 1, 2)] * self.rank,
        }
        return self.node(op, x, w, self.random(outputs), group=groups, **window)

    def alike(self, x, channels, outputs, kernel=None):
        """A layer that keeps the image's size."""
        kernel = kernel or self.pick(1, 3)
        w = self.random(
            outputs, channels, *[kernel] * self.rank, scale=(channels * kernel**self.rank) ** -0.5
        )
        return self.node("Conv", x, w, self.random(outputs), pads=[kernel // 2] * 2 * self.rank)

    def dense_block(self, x, shape):
        counts = [self.pick(3, 4, 8, 16)]
        parts = [self.alike(x, shape[1], counts[0])]
        for _ in range(self.pick(1, 2)):
            joined = self.node("Concat", *parts, axis=1)
            joined = self.preactivated(joined, sum(counts)) if self.draw.random() < 0.5 else joined
            parts.append(self.alike(joined, sum(counts), grown := self.pick(2, 4, 8)))
            counts.append(grown)
        return self.node("Concat", *self.pick(parts, parts, parts[::-1], parts[1:]), axis=1)

    def cross_stage(self, x, shape):
        half = self.pick(3, 4, 8)
        whole = self.alike(x, shape[1], 2 * half)
        a, b = (self.node("Slice", whole, *map(self.ints, (at, at + half, 1))) for at in (0, half))
        c = self.node("Add", self.alike(b, half, half), self.pick(a, b))
        parts = self.pick([a, b, c], [c, a, b], [a, c], [b, a, c])
        return self.alike(self.node("Concat", *parts, axis=1), half * len(parts), self.pick(4, 8))

    def branches(self, x, shape):
        """Siblings, as in Inception."""
        kernel, counts = self.pick(1, 3), [self.pick(2, 4, 8, 16) for _ in range(self.pick(2, 3))]
        ends = [
            self.node(self.pick("Relu", "Relu", "Tanh"), self.alike(x, shape[1], n, kernel)) for n in counts
        ]
        later = [self.pick(self.alike(end, n, 4), end) for end, n in zip(ends, counts, strict=True)]
        return self.node("Concat", *later, axis=1)

    def residual(self, x, shape):
        """A value that is needed both as it is and activated."""
        raw = self.alike(x, shape[1], channels := self.pick(4, 6, 16))
        activated = self.pick(self.preactivated(raw, channels), self.node("Tanh", raw))
        return self.node("Add", self.alike(activated, channels, channels), raw)

    def preactivated(self, x, channels):
        scale, shift = (self.random(channels, *[1] * self.rank) for _ in range(2))
        return self.node("Relu", self.node("Add", self.node("Mul", x, scale), shift))

    def excite(self, x, shape):
        x = self.alike(x, shape[1], channels := self.pick(4, 6, 8, 16))
        if self.draw.random() < 0.7:
            w = self.random(channels, 1, *[3] * self.rank, scale=3 ** (-self.rank / 2))
            x = self.node("Relu", self.node("Conv", x, w, group=channels, pads=[1] * 2 * self.rank))
        gate = self.node("Sigmoid", self.alike(self.node("GlobalAveragePool", x), channels, channels))
        return self.alike(self.node("Mul", x, gate), channels, self.pick(3, 8))

    def group_norm(self, x, shape):
        x = self.alike(x, shape[1], channels := self.pick(4, 12, 16))
        vectors = (self.random(channels) for _ in range(2))
        y = self.node("GroupNormalization", x, *vectors, num_groups=self.pick(1, 2, 4), epsilon=EPSILON)
        return self.node("Mul", y, self.node("Sigmoid", y))

    def tokens(self, x, shape):
        """A dense layer on each pixel."""
        order = [0, *range(2, self.rank + 2), 1]
        last = self.node("Transpose", x, perm=order)
        rows = self.node("Reshape", last, self.ints(-1, shape[1]))
        y = self.node("Gemm", rows, self.random(shape[1], shape[1], scale=shape[1] ** -0.5))
        y = self.node("Gelu", self.node("Reshape", y, self.node("Shape", last)))
        return self.node("Add", self.node("Transpose", y, perm=np.argsort(order).tolist()), x)

    def activation(self, x, shape):
        op = self.pick("Relu", "Tanh", "Elu", "HardSwish", "Gelu", "Softplus", "Clip", "PRelu", "Max")
        more = {
            "Clip": [-0.5, 0.5],
            "Max": [0.25],
            "PRelu": [np.linspace(-1, 1, shape[1]).reshape(-1, *[1] * self.rank)],
        }
        return self.node(op, x, *map(self.constant, more.get(op, ())))

    def join(self, x, shape):
        """A symbolic size is never broadcast, so it does not count on one being 1."""
        op, (other, theirs) = self.pick("Add", "Mul", "Concat", "Sum"), self.draw.choice(self.made)
        return (
            self.node(op, x, other)
            if op != "Concat" and theirs == shape
            else self.node("Concat", x, other, axis=self.axis())
        )

    def pool(self, x, shape):
        kernel, op = list(map(min, self.each(2, 3), shape[2:])), self.pick("MaxPool", "AveragePool")
        window = {"pads": self.each(0, 1) * 2, "ceil_mode": self.pick(0, 1)}
        window = self.pick(window, window, {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")})
        window |= {"count_include_pad": self.pick(0, 1)} if op == "AveragePool" else {}
        return self.node(op, x, kernel_shape=kernel, strides=self.each(1, 2), **window)

    def gate(self, x, _):
        op = self.pick("ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
        return self.node(
            "Mul", x, self.node("Sigmoid", self.node(op, x, self.ints(*{self.axis(), self.axis()})))
        )

    def softmax(self, x, _):
        return self.node(self.pick("Softmax", "LogSoftmax"), x, axis=self.axis())

    def norm(self, x, shape):
        op = self.pick(
            "BatchNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization"
        )
        count = shape[-1] if op[0] in "LR" else shape[1]
        vectors = [self.constant(np.linspace(0.5, 1.5, count))] * {"B": 4, "R": 1}.get(op[0], 2)
        return self.node(op, x, *vectors, epsilon=EPSILON)

    def resize(self, x, _):
        mode = self.pick("nearest", "linear", "cubic")
        coordinates = self.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
        options = {"mode": mode, "coordinate_transformation_mode": coordinates}
        if mode == "nearest":  # by scales at which onnxruntime's floats break a tie as exact arithmetic does
            options |= {"nearest_mode": self.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}
            options |= {"coordinate_transformation_mode": self.pick("half_pixel", "asymmetric")}
            return self.node("Resize", x, "", self.constant([1, 1, *self.each(0.5, 2, 2, 4)]), **options)
        options |= {"antialias": self.pick(0, 0, 1)} if coordinates == "half_pixel" else {}
        image = self.node("Shape", self.draw.choice(self.made)[0], start=2)
        wanted = self.node(
            "Concat",
            self.node("Shape", x, end=2),
            self.node("Add", image, self.ints(*self.each(0, 1, 3))),
            axis=0,
        )
        return self.node("Resize", x, "", "", wanted, **options)

    def pad(self, x, shape):
        mode, before = self.pick("constant", "reflect", "edge", "wrap"), self.each(0, 1, 2)
        before = map(min, before, shape[2:]) if mode == "wrap" else before  # a wider one is refused
        widths = self.ints(0, 0, *before, 0, 0, *self.each(0, 1))
        if self.draw.random() < 0.3:  # up to an even size
            odd = self.node("Mod", self.node("Shape", x), self.ints(1, 1, *[2] * self.rank))
            widths = self.node("Concat", self.ints(*[0] * (self.rank + 2)), odd, axis=0)
        return self.node("Pad", x, widths, self.constant(self.pick(0, 0, 1.5)), mode=mode)

    def slice(self, x, _):
        axis = self.axis(0)
        start, end, step = self.pick(
            (1, OPEN_END, 1), (0, -1, 1), (-2, OPEN_END, 1), (0, 3, 2), (-1, -OPEN_END, -1), (1, 9, 3)
        )
        ends = (
            self.ints(end) if self.draw.random() < 0.7 else self.node("Div", self.size(x, axis), self.ints(2))
        )
        return self.node("Slice", x, self.ints(start), ends, self.ints(axis), self.ints(step))

    def split(self, x, shape):
        axis, names = self.axis(), [f"t{len(self.nodes)}", f"t{len(self.nodes)}_second"]
        if shape[axis] == 1 and self._is_open:  # a part that symbolic sizes make empty is refused
            return self.node("Identity", x)
        self.node("Split", x, axis=axis, num_outputs=2)
        self.nodes[-1].output.append(names[1])
        return self.node("Concat", *names[::-1], axis=axis) if shape[axis] % 2 else self.node("Mul", *names)

    def shuffle(self, x, _):
        rest = self.node("Shape", x, start=2)
        parts = self.node("Reshape", x, self.node("Concat", self.ints(0, 2, -1), rest, axis=0))
        return self.node(
            "Reshape",
            self.node("Transpose", parts, perm=[0, 2, 1, *range(3, self.rank + 3)]),
            self.node("Shape", x),
        )

    def shuffle_unit(self, x, shape):
        half = self.pick(3, 4, 8)
        whole = self.alike(x, shape[1], 2 * half)
        a, b = (self.node("Slice", whole, *map(self.ints, (at, at + half, 1))) for at in (0, half))
        parts = [a, self.node("Relu", self.alike(b, half, half))]
        return self.shuffle(self.node("Concat", *self.pick(parts, parts[::-1]), axis=1), shape)

    def regroup(self, x, _):
        """A reshape that only some sizes fill."""
        rows = self.node("Reshape", x, self.ints(0, -1, self.pick(2, 3)))
        return self.node("Reshape", self.node("Softmax", rows), self.node("Shape", x))

    def transpose(self, x, _):
        return self.node("Transpose", x, perm=[0, *self.draw.sample(range(1, self.rank + 2), self.rank + 1)])

    def pixels(self, x, _):
        return self.node(self.pick("DepthToSpace", "SpaceToDepth"), x, blocksize=2)

    def gather(self, x, shape):
        axis = self.axis()
        return self.node(
            "Gather",
            x,
            self.ints(*(self.draw.randrange(-shape[axis], shape[axis]) for _ in range(3))),
            axis=axis,
        )

    def gather_greatest(self, x, _):
        """By indices that are data."""
        axis = self.axis()
        return self.node(
            "Sub", x, self.node("GatherElements", x, self.node("ArgMax", x, axis=axis), axis=axis)
        )

    def assign(self, x, shape):
        """`x[:, ..., 1::step] *= 2`, as PyTorch exports it."""
        axis, step = self.axis(), self.pick(1, 2)
        order = [axis, *(each for each in range(self.rank + 2) if each != axis)]
        first = self.node("Transpose", x, perm=order)
        start = int(shape[axis] > 1)  # an empty slice is refused
        part = self.node("Slice", first, *map(self.ints, (start, OPEN_END, 0, step)))
        begin, stride = (self.constant(each, "int64") for each in (start, step))
        places = self.node("Range", begin, self.node("Squeeze", self.size(x, axis)), stride)
        places = self.node("Unsqueeze", places, self.ints(1))
        assigned = self.node("ScatterND", first, places, self.node("Add", part, part))
        return self.node("Transpose", assigned, perm=np.argsort(order).tolist())

    def sample(self, x, _):
        grid = self.constant(self._rng.uniform(-1.3, 1.3, (1, *self.each(2, 4), self.rank)))
        batch = self.node("Concat", self.size(x, 0), self.ints(*[1] * (self.rank + 1)), axis=0)
        options = {"mode": self.pick("linear", "nearest", "cubic"), "align_corners": self.pick(0, 1)}
        options["padding_mode"] = (
            self.pick("zeros", "border", "reflection") if options["mode"] != "cubic" else "zeros"
        )
        return self.node("GridSample", x, self.node("Expand", grid, batch), **options)

    def attend(self, x, _):
        rows = self.node(
            "Unsqueeze",
            self.node("Transpose", self.node("Reshape", x, self.ints(0, 0, -1)), perm=[0, 2, 1]),
            self.ints(1),
        )
        mixed = self.node("Attention", rows, rows, rows, is_causal=self.pick(0, 1))
        return self.node("Reshape", self.node("Transpose", mixed, perm=[0, 1, 3, 2]), self.node("Shape", x))


OPERATORS = [
    "layer",
    "layer",
    "layer",
    "activation",
    "activation",
    "join",
    "join",
    "pool",
    "pool",
    "gate",
    "softmax",
    "norm",
    "resize",
    "resize",
    "pad",
    "pad",
    "slice",
    "slice",
    "split",
    "shuffle",
    "regroup",
    "transpose",
    "pixels",
    "gather",
    "gather_greatest",
    "assign",
    "sample",
    "attend",
    *("dense_block", "cross_stage", "branches", "shuffle_unit", "residual", "excite", "group_norm", "tokens")
    * 2,
]
