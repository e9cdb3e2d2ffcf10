"""`Layer`: a convolution or a dense layer of a model, with the neighbours that cost it no arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tvm import tirx

from tir_conv import tir
from tir_conv.errors import ArgumentError
from tir_conv.relax import layers
from tir_conv.relax.graph import ASTYPE, WIDE, Graph, array_of, is_one_number, shape_of
from tir_conv.relax.layers import dtype_of, name_of
from tir_conv.relax.simplify.canonical import DEQUANTIZE, MATMUL
from tir_conv.workloads import folding, layouts
from tir_conv.workloads.conv import Conv1d, Convolution
from tir_conv.workloads.spec import BYTES

PAD, REPEAT = "relax.nn.pad", "relax.repeat"
DENSE_AXES, FEWEST_ROWS = "NC", 2
MOST_OCTAVES = 8  # further from one, folded weights come near the ends of fp16's range


@dataclass(frozen=True, eq=False)
class Layer:
    """`conv(x, weight) * scale + shift`, which the model calls `accumulators`."""

    conv: Convolution  # its geometry, and for integers its types
    axes: str  # of `x` and `accumulators`, as the model has them
    x: Any
    weight: Any  # an array with its taps first and its outputs last, or else a value of the model
    accumulators: Any
    upsampling: Sequence[int]  # how often each pixel of `x` is repeated along each axis
    weight_layout: str = ""  # of a weight that is a value of the model
    scale: np.ndarray | None = None
    shift: np.ndarray | None = None
    x_zero_point: Any = None
    w_zero_point: np.ndarray | None = None
    interleaved: int = 1  # the model's channel `c * interleaved + i` is the `c`th filter of the `i`th run
    is_by_filter: bool = False  # a constant weight has each filter's in one piece, as suits a chain

    def filter_of(self, channel: Any) -> Any:
        runs = self.interleaved
        return channel if runs == 1 else channel % runs * (self.conv.out_channels // runs) + channel // runs

    @property
    def reads(self) -> list[Any]:
        """The values of the model that its product takes."""
        return [
            each
            for each in (self.x, self.weight, self.x_zero_point)
            if not isinstance(each, np.ndarray | None)
        ]

    @property
    def is_blocked(self) -> bool:
        """Whether the model itself has its channels in blocks, which are then left as they are."""
        return layouts.blocked_axis(self.axes) is not None

    @property
    def least_batch(self) -> int:
        """That its tiling is chosen at."""
        return FEWEST_ROWS if _has_one_pixel(self.conv) else 1

    @property
    def tensors(self) -> int:
        """How many its launch takes with no epilogue. Each zero point comes with a tensor of sums."""
        optional = (self.scale, self.shift, *[self.x_zero_point, self.w_zero_point] * 2)
        return 3 + sum(each is not None for each in optional)


def read(graph: Graph, binding: Any, most_tensors: int) -> Layer:
    """The layer of a product. An `ArgumentError` says why no workload fits."""
    layer = _dense(binding) if name_of(binding.value) == MATMUL else _convolution(binding)
    if layer.is_blocked:
        return layer
    if (padded := with_padding(graph, layer)) and padded.conv.padding_mode == "zeros":
        layer = padded  # which costs nothing
    integer = _in_integers(graph, layer)
    return next((x for x in (_with_factors(graph, integer), integer) if x.tensors <= most_tensors), layer)


def is_dense(call: Any) -> bool:
    """Whether a `matmul` is of a batch of vectors by a constant."""
    return all(each.ty.ndim == 2 for each in call.args) and array_of(call.args[1]) is not None


def _convolution(binding: Any) -> Layer:
    conv, (x, w) = layers.describe(binding.value, allow_tf32=False), binding.value.args
    given = str(binding.value.attrs.kernel_layout)
    if (array := array_of(w)) is not None and not layouts.blocked_axis(given):
        w = layouts.to_plain(array, given, f"{conv.axes}IO")
    # Each axis gets a name of its own, since padding or upsampling may set two equal ones apart.
    names = {
        name: axis.lower() for name, axis in zip(("batch", *conv.size_names), f"N{conv.axes}", strict=True)
    }
    symbolic: dict[str, Any] = {
        name: own for name, own in names.items() if isinstance(getattr(conv, name), str)
    }
    if conv.batch == 1 and _has_one_pixel(conv):
        symbolic["batch"] = "n"  # as for a dense layer
    return Layer(replace(conv, **symbolic), conv.layout, x, w, binding.var, [1] * len(conv.axes), given)


def _has_one_pixel(conv: Convolution) -> bool:
    return all(not each.is_symbolic and each.output_size == 1 for each in conv.windows)


def _dense(binding: Any) -> Layer:
    x, w = binding.value.args
    (rows, _), (inputs, outputs) = shape_of(x), map(int, shape_of(w))
    # One row is no matrix to the rules, which would then leave the long sum to a few threads.
    batch = int(rows) if isinstance(rows, tirx.IntImm) and rows.value >= FEWEST_ROWS else "n"
    sizes: dict[str, Any] = {"batch": batch, "in_channels": inputs, "out_channels": outputs}
    conv = Conv1d(length=1, kernel=1, dtype=dtype_of(x), out_dtype=dtype_of(binding.var), **sizes)
    return Layer(conv, DENSE_AXES, x, w.value.numpy()[None], binding.var, [1])


def with_padding(graph: Graph, layer: Layer) -> Layer | None:
    """The layer with the padding that comes before it as its own, if it can be."""
    conv, pad = layer.conv, graph.call(layer.x, PAD)
    if pad is None or conv.transposed or layer.axes == DENSE_AXES or max(layer.upsampling) > 1:
        return None
    mode, widths = str(pad.attrs.pad_mode).replace("constant", "zeros"), list(map(int, pad.attrs.pad_width))
    before, after = ({axis: widths[2 * i + end] for i, axis in enumerate(layer.axes)} for end in (0, 1))
    if min(widths) < 0 or pad.attrs.pad_value or any(side[axis] for side in (before, after) for axis in "NC"):
        return None
    own = [*(each.before for each in conv.windows), *(each.after for each in conv.windows)]
    if mode != "zeros" and any(own):
        return None
    added = [side[axis] for side in (before, after) for axis in conv.axes]
    padding = [a + b for a, b in zip(own, added, strict=True)]
    sizes: dict[str, Any] = {
        name: size - before[axis] - after[axis]
        for name, axis, size in zip(conv.size_names, conv.axes, conv.sizes, strict=True)
        if isinstance(size, int)
    }
    try:
        return replace(layer, x=pad.args[0], conv=replace(conv, padding=padding, padding_mode=mode, **sizes))
    except ArgumentError:  # as for a reflection that is wider than the image
        return None


def with_upsampling(graph: Graph, layer: Layer) -> Layer | None:
    """The layer with the repetition of pixels that comes before it as its own, if there is any."""
    x, factors = layer.x, dict.fromkeys(layer.conv.axes, 1)
    while (
        (repeat := graph.call(x, REPEAT)) is not None
        and repeat.attrs.axis is not None
        and graph.only_reader(x)
    ):
        if (axis := layer.axes[int(repeat.attrs.axis)]) not in factors:
            break
        x, factors[axis] = repeat.args[0], factors[axis] * int(repeat.attrs.repeats)
    return None if x is layer.x else replace(layer, x=x, upsampling=list(factors.values()))


def with_runs_of_filters(layer: Layer, runs: int) -> Layer:
    """The layer with every `runs`th filter side by side, as the channels lie after a pixel shuffle."""
    conv = layer.conv
    if (
        conv.groups > 1
        or conv.is_integer
        or not isinstance(layer.weight, np.ndarray)
        or conv.out_channels % runs
    ):
        return layer
    order = np.arange(conv.out_channels).reshape(-1, runs).T.ravel()
    scale, shift = (None if each is None else each[order] for each in (layer.scale, layer.shift))
    return replace(layer, weight=layer.weight[..., order], scale=scale, shift=shift, interleaved=runs)


def _in_integers(graph: Graph, layer: Layer) -> Layer:
    """The layer on the integer units, if it multiplies bytes less a zero point by small whole numbers."""
    source, w = graph.call(layer.x, DEQUANTIZE), layer.weight
    if source is None or not isinstance(w, np.ndarray) or dtype_of(source.args[0]) not in BYTES:
        return layer
    x, scale, zero = source.args
    is_unscaled = (unit := array_of(scale)) is not None and (unit == 1).all()
    if not (is_unscaled and is_one_number(zero) and (w == np.rint(w)).all()):
        return layer
    least, most = (each(w.reshape(-1, w.shape[-1]), axis=0) for each in (np.min, np.max))
    is_centred = least.min() >= -128 and most.max() <= 127
    has_zero = not (isinstance(known := array_of(zero), np.ndarray) and not known.any())
    w_zero = None if is_centred else -np.minimum(least, 0)
    if w_zero is not None and (most + w_zero > 255).any() | (w_zero > 255).any():
        return layer
    if layer.conv.transposed and (has_zero or not is_centred):
        return layer
    types: dict[str, Any] = {"dtype": dtype_of(x), "weight_dtype": "int8" if is_centred else "uint8"}
    types |= {"x_zero_point": has_zero, "folded_sums": has_zero, "w_zero_point": not is_centred}
    return replace(
        layer,
        conv=replace(layer.conv, out_dtype="int32", accumulator="", **types),
        x=x,
        weight=(w if w_zero is None else w + w_zero).astype(types["weight_dtype"]),
        x_zero_point=zero if has_zero else None,
        w_zero_point=None if w_zero is None else w_zero.astype("uint8"),
    )


def _with_factors(graph: Graph, layer: Layer) -> Layer:
    """The layer with each constant scale and shift by channel that follows it, such as a batch norm's."""
    accumulators, count = layer.accumulators, layer.conv.out_channels
    scale, shift = np.ones(count), np.zeros(count)
    while dtype_of(accumulators) == WIDE and (step := _affine(graph, accumulators, layer.axes.index("C"))):
        accumulators, factor, term = step
        scale, shift = scale * factor, shift * factor + term
    layer = replace(layer, accumulators=accumulators, shift=shift if shift.any() else None)
    if (scale == 1).all():
        return layer if shift.any() or not layer.conv.is_integer else _as_int32(graph, layer)
    if layer.conv.dtype != WIDE or not isinstance(layer.weight, np.ndarray):
        return replace(layer, scale=scale)
    # The weight decides, not the scale: a batch norm's is large where a channel's weights are tiny.
    folded = folding.scaled(layer.conv, layer.weight, scale)
    if _octaves(folded) > max(MOST_OCTAVES, _octaves(layer.weight)):
        return replace(layer, scale=scale)
    return replace(layer, weight=folded)


def _octaves(weight: np.ndarray) -> float:
    """How far its largest value is from one, in powers of two."""
    return abs(float(np.log2(np.abs(weight).max() or 1)))


def _as_int32(graph: Graph, layer: Layer) -> Layer:
    """The layer with the cast that follows `ConvInteger`'s sums, which would lose bits in fp32."""
    reader = graph.only_reader(layer.accumulators)
    is_cast = reader is not None and name_of(reader.value) == ASTYPE and dtype_of(reader.var) == "int32"
    return replace(layer, accumulators=reader.var) if is_cast else layer


def _affine(graph: Graph, value: Any, channel: int) -> tuple[Any, Any, Any] | None:
    """What the value's only reader makes of it, if that is `value * factor + term`, both by channel."""
    if (reader := graph.only_reader(value)) is None or not name_of(call := reader.value):
        return None
    if name_of(call) == ASTYPE:
        return (reader.var, 1, 0) if dtype_of(reader.var) == WIDE and graph.readers[reader.var] else None
    is_first = call.args[0].same_as(value)
    constant = array_of(call.args[1 if is_first else 0]) if len(call.args) == 2 else None
    if constant is None or constant.ndim > value.ty.ndim or not np.isfinite(constant).all():
        return None
    shape = (1,) * (value.ty.ndim - constant.ndim) + constant.shape
    if constant.size != shape[channel] or not tir.same(shape_of(reader.var), shape_of(value)):
        return None
    c = constant.reshape(-1).astype(np.float64)
    forms: dict[str, tuple[Any, Any]] = {"relax.add": (1, c), "relax.multiply": (c, 0)}
    forms["relax.subtract"] = (1, -c) if is_first else (-1, c)
    forms |= {"relax.divide": (1 / c, 0)} if is_first and c.all() else {}
    return (reader.var, *forms[name_of(call)]) if name_of(call) in forms else None
