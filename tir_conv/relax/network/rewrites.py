"""Operators as others that fold, fuse or schedule better. Each rewrite declines with None."""

from typing import Any

import numpy as np
from tvm import ir, relax, sym, tirx

from tir_conv import tir
from tir_conv.errors import ArgumentError
from tir_conv.relax.graph import WIDE, Change, array_of, shape_of
from tir_conv.relax.layers import dtype_of

# With a whole factor, these ways to find the nearest pixel all divide by it and round down.
_REPEATING = {("asymmetric", "floor")} | {
    (coordinates, rounding)
    for coordinates in ("half_pixel", "pytorch_half_pixel")
    for rounding in ("round", "round_prefer_floor", "round_prefer_ceil")
}


def along(values: Any, axis: int, rank: int) -> Any:
    """A constant that broadcasts along every other axis."""
    return relax.const(np.reshape(values, [-1 if i == axis % rank else 1 for i in range(rank)]), WIDE)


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


def _as_averaging_products(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    """An adaptive pooling whose windows differ in size, which TVM gives loops of varying length."""
    x, sizes = call.args[0], shape_of(call.args[0])[2:]
    if call.attrs.layout != "NCHW" or call.attrs.output_size is None or tir.find(sizes, tirx.Var):
        return None
    pairs = [(int(old), int(new)) for old, new in zip(sizes, call.attrs.output_size, strict=True)]
    if not any(old % new for old, new in pairs):
        return None
    rows, columns = (_averaging(*pair) for pair in pairs)
    return relax.op.matmul(
        relax.const(rows, WIDE), builder.emit(relax.op.matmul(x, relax.const(columns.T, WIDE)))
    )


def _averaging(old: int, new: int) -> np.ndarray:
    pixel, window = np.arange(old), np.arange(new)[:, None]
    is_inside = (pixel >= window * old // new) & (pixel < -(-(window + 1) * old // new))
    return is_inside / is_inside.sum(axis=1, keepdims=True)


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


def _within_bounds(_: relax.BlockBuilder, call: ir.Call) -> Any:
    """A `take` that reads no other tensor's memory, whatever its indices are."""
    return relax.op.take(*call.args, call.attrs.axis, "clip") if call.attrs.mode == "fast" else None


BEFORE_FOLDING: dict[str, Change] = {
    "relax.arange": _as_constant_range,
    "relax.image.resize2d": _as_repeats,
    "relax.nn.adaptive_avg_pool2d": _as_averaging_products,
    "relax.nn.dropout": lambda _, call: relax.Tuple([call.args[0], relax.op.ones_like(call.args[0])]),
    "relax.nn.prelu": _as_choice,
    "relax.shape_of": lambda _, call: call.args[0].ty.shape,
    "relax.slice_scatter": _as_concatenation,
    "relax.take": _within_bounds,
}
