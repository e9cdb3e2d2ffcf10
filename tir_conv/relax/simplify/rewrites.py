"""Operators as others that fold, fuse or schedule better. Each rewrite declines with None."""

import math
from typing import Any

import numpy as np
from tvm import ir, relax, sym, tirx

from tir_conv import tir
from tir_conv.errors import ArgumentError
from tir_conv.frontends.ops import indexing, layout, norms, pooling
from tir_conv.frontends.values import sizes
from tir_conv.frontends.values.value import Value, known
from tir_conv.relax import graph
from tir_conv.relax.graph import WIDE, Change, array_of, shape_of
from tir_conv.relax.groups import RESHAPE
from tir_conv.relax.layers import dtype_of, name_of

JOINS = {"relax.concat": relax.op.concat, "relax.stack": relax.op.stack}
# With a whole factor, these ways to find the nearest pixel all divide by it and round down.
_REPEATING = {("asymmetric", "floor")} | {
    (coordinates, rounding)
    for coordinates in ("half_pixel", "pytorch_half_pixel")
    for rounding in ("round", "round_prefer_floor", "round_prefer_ceil")
}


def along(values: Any, axis: int, rank: int) -> Any:
    """A constant that broadcasts along every other axis."""
    return relax.const(np.reshape(values, [-1 if i == axis % rank else 1 for i in range(rank)]), WIDE)


def in_steps(builder: relax.BlockBuilder, call: ir.Call, most_parts: int) -> Any:
    """A concatenation or a stack of more tensors than a launch can take, as several smaller ones."""
    if not isinstance(parts := call.args[0], relax.Tuple) or len(parts.fields) <= most_parts:
        return None
    parts, join = list(parts.fields), JOINS[name_of(call)]
    axis = int(call.attrs.axis or 0) % builder.normalize(call).ty.ndim
    while len(parts) > 1:
        runs = [parts[start : start + most_parts] for start in range(0, len(parts), most_parts)]
        parts, join = [builder.emit(join(each, axis)) for each in runs], relax.op.concat
    return parts[0]


def as_scale_and_shift(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    x, attrs = call.args[0], call.attrs
    arrays = [each.astype(np.float64) for each in map(array_of, call.args[1:]) if each is not None]
    if attrs.training or len(arrays) < 4 or dtype_of(x) != WIDE:
        return None
    gamma, beta, mean, variance = arrays
    scale = (gamma if attrs.scale else 1) / np.sqrt(variance + attrs.epsilon)
    shift = (beta if attrs.center else 0) - mean * scale
    y = builder.emit(x * along(scale, attrs.axis, x.ty.ndim) + along(shift, attrs.axis, x.ty.ndim))
    return relax.Tuple([y, *call.args[3:]])


def on_rows(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    """Arithmetic on tokens as that on the matrix which they were reshaped from, where it can be an epilogue.

    An epilogue can take a reshape only if its sizes follow from the matrix's, which symbolic tokens' do not.
    """
    if any(not graph.has_shape(each) for each in graph.values_in(call)):
        return None
    tensors = [x for x in graph.values_in(call) if array_of(x) is None or x.ty.ndim > 1]
    matrices = [_matrix_of(builder, each) for each in tensors]
    if not tensors or any(each is None for each in matrices):
        return None
    if name_of(call) == RESHAPE:
        return matrices[0] if tir.same(shape_of(builder.normalize(call)), shape_of(matrices[0])) else None
    if hasattr(call.attrs, "axis") or not all(tir.same(shape_of(x), shape_of(tensors[0])) for x in tensors):
        return None
    if not tir.same(shape_of(builder.normalize(call)), shape_of(tensors[0])):
        return None
    rows = builder.emit(graph.substituted(call, dict(zip(tensors, matrices, strict=True))))
    return relax.op.reshape(rows, shape_of(tensors[0]))


def _matrix_of(builder: relax.BlockBuilder, tokens: Any) -> Any:
    """The matrix whose symbolic rows a reshape has split into the tensor's leading axes, or None."""
    made: Any = builder.lookup_binding(tokens) if isinstance(tokens, ir.Var) else None
    if name_of(made) != RESHAPE or made.args[0].ty.ndim != 2 or tokens.ty.ndim < 3:
        return None
    (rows, columns), (*leading, last) = shape_of(made.args[0]), shape_of(tokens)
    is_split = tir.is_equal(columns, last) and tir.is_equal(rows, math.prod(leading))
    return made.args[0] if is_split and not isinstance(rows, tirx.IntImm) else None


def _as_repeats(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    x, attrs = call.args[0], call.attrs
    is_nearest = attrs.method == "nearest_neighbor" and attrs.layout == "NCHW"
    if not is_nearest or (attrs.coordinate_transformation_mode, attrs.rounding_method) not in _REPEATING:
        return None
    pairs = list(zip(shape_of(x)[2:], call.args[1].values, strict=True))
    factors = [max(1, tir.constant_factor(new) // tir.constant_factor(old)) for old, new in pairs]
    if not all(
        sym.Analyzer().can_prove_equal(old * k, new) for k, (old, new) in zip(factors, pairs, strict=True)
    ):
        return None
    for axis, factor in enumerate(factors, 2):
        x = builder.emit(relax.op.repeat(x, factor, axis))
    return x


def _as_our_pooling(_: relax.BlockBuilder, call: ir.Call) -> Any:
    """An adaptive pooling, whose windows TVM gives loops of varying length."""
    if call.attrs.layout != "NCHW" or call.attrs.output_size is None:
        return None
    return pooling.adaptive_average(Value.of(call.args[0]), list(map(int, call.attrs.output_size))).expr


def _as_our_norm(_: relax.BlockBuilder, call: ir.Call) -> Any:
    """A layer, group or instance norm, whose variance TVM takes as a difference of two large sums."""
    (x, scale, bias), attrs = map(Value.of, call.args), call.attrs
    axes = x.axes(list(map(int, attrs.axes)))
    if name_of(call) == "relax.nn.layer_norm":
        own, y = axes, norms.moments(x, axes).standardized(attrs.epsilon)
    else:
        own = [channel := x.axis(int(attrs.channel_axis))]
        groups = getattr(attrs, "num_groups", x.shape[channel])
        split = layout.reshape(x, [*x.shape[:channel], groups, -1, *x.shape[channel + 1 :]])
        within = [channel + 1, *(axis + (axis > channel) for axis in axes if axis != channel)]
        y = layout.reshape(norms.moments(split, within).standardized(attrs.epsilon), x.shape)
    shape = [size if axis in own else 1 for axis, size in enumerate(x.shape)]
    scale, bias = layout.reshape(scale, shape), layout.reshape(bias, shape)
    return norms.scaled(y, scale if attrs.scale else None, bias if attrs.center else None, x.dtype).expr


def _as_concatenation(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    """A `slice_scatter`, for which TVM reads past the end of the slice."""
    (x, piece, start, _, step), axis = call.args, int(call.attrs.axis) % call.args[0].ty.ndim
    if not (tir.is_constant(step, 1) and isinstance(start, tirx.IntImm)):
        raise ArgumentError(
            "nothing supports the model's operator slice_scatter with a step or a symbolic start"
        )
    size = shape_of(x)[axis]
    start = start if start.value >= 0 else size + start
    sides = [(0, start), (start + shape_of(piece)[axis], size)]
    before, after = (
        []
        if tir.is_equal(begin, end)
        else [relax.op.strided_slice(x, [axis], [begin], [end], assume_inbound=True)]
        for begin, end in sides
    )
    return relax.op.concat([*before, piece, *after], axis)


def _as_choice(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    """A `prelu`, whose definition in TVM takes only fixed sizes."""
    x, slope = call.args
    shape = [-1 if axis == call.attrs.axis % x.ty.ndim else 1 for axis in range(x.ty.ndim)]
    return relax.op.where(
        x > relax.const(0, dtype_of(x)), x, x * builder.emit(relax.op.reshape(slope, shape))
    )


def _as_constant_range(_: relax.BlockBuilder, call: ir.Call) -> Any:
    """TVM's folding passes over one."""
    is_fixed = all(isinstance(each, tirx.IntImm | tirx.FloatImm) for each in call.args)
    return (
        relax.const(np.arange(*(each.value for each in call.args)), str(call.attrs.dtype))
        if is_fixed
        else None
    )


def _as_checked_gather(_: relax.BlockBuilder, call: ir.Call) -> Any:
    """A gather whose indices Relax takes on trust."""
    name, x, given = name_of(call), Value.of(call.args[0]), call.args[1]
    if name == "relax.index_tensor":
        return indexing.gather(x, list(map(Value.of, given.fields))).expr
    index = Value.of(given) if graph.has_shape(given) else known(given, "int64")
    if name == "relax.gather_nd":
        return indexing.gather_nd(x, index, int(call.attrs.batch_dims)).expr
    if name == "relax.gather_elements":
        return indexing.take_along(x, index, int(call.attrs.axis), wraps=True).expr
    if call.attrs.mode != "fast":
        return None
    return indexing.take(
        *(
            (layout.reshape(x, [-1]), index, 0)
            if call.attrs.axis is None
            else (x, index, int(call.attrs.axis))
        )
    ).expr


def _ours(change: Change) -> Change:
    """A change that uses the front ends' operators, whose refusals and conditions then name the call."""

    def named(builder: relax.BlockBuilder, call: ir.Call) -> Any:
        sizes.current().cause = name = name_of(call).rpartition(".")[2]
        try:
            return change(builder, call) if all(map(graph.has_shape, graph.values_in(call))) else None
        except ArgumentError as error:
            raise ArgumentError(f"the model's {name} is not valid: {error}") from None

    return named


BEFORE_FOLDING: dict[str, Change] = {
    "relax.arange": _as_constant_range,
    "relax.image.resize2d": _as_repeats,
    "relax.nn.adaptive_avg_pool2d": _ours(_as_our_pooling),
    "relax.nn.dropout": lambda _, call: relax.Tuple([call.args[0], relax.op.ones_like(call.args[0])]),
    "relax.nn.prelu": _as_choice,
    "relax.shape_of": lambda _, call: call.args[0].ty.shape,
    "relax.slice_scatter": _as_concatenation,
    **{f"relax.nn.{name}_norm": _ours(_as_our_norm) for name in ("group", "instance", "layer")},
    **{
        f"relax.{name}": _ours(_as_checked_gather)
        for name in ("gather_elements", "gather_nd", "index_tensor", "take")
    },
}
