"""Rewrites a model into the few forms that its layers are read from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tvm import ir, relax, sym, tirx

from tir_conv import tir
from tir_conv.relax import graph, groups, layers
from tir_conv.relax.graph import HALVES, array_of, as_type, shape_of
from tir_conv.relax.importers import leftovers
from tir_conv.relax.layers import dtype_of, name_of
from tir_conv.workloads.spec import BYTES

WIDE = "float32"
ASTYPE, DEQUANTIZE, MATMUL = "relax.astype", "relax.dequantize", "relax.matmul"
PRODUCTS = (*layers.KINDS, MATMUL)

# With a whole factor, these ways to find the nearest pixel all divide by it and round down.
_REPEATING = {("asymmetric", "floor")} | {
    (coordinates, rounding)
    for coordinates in ("half_pixel", "pytorch_half_pixel")
    for rounding in ("round", "round_prefer_floor", "round_prefer_ceil")
}


def canonical(mod: ir.IRModule) -> ir.IRModule:
    """The same model in fp32, with its constants folded, and a cast of its own at each input and output.

    Which tensors are then stored in half precision is decided later, so every sum is taken in fp32.
    """
    mod = relax.transform.EliminateCommonSubexpr(call_only=True)(leftovers.mended(mod))
    mod = graph.rewritten(mod, _widened, _entering, _leaving)
    mod = relax.transform.FoldConstant()(graph.rewritten(mod, _by_name(_BEFORE_FOLDING)))
    return graph.rewritten(mod, _by_name({"relax.nn.batch_norm": _as_scale_and_shift}))


def own_precision(mod: ir.IRModule) -> str:
    """The type that the model's products take, or fp32 if they differ."""
    calls = [each.value for each in graph.Graph(mod).bindings if name_of(each.value) in PRODUCTS]
    dtypes = {dtype_of(call.args[0]) for call in calls} & set(graph.FLOATS)
    return dtypes.pop() if len(dtypes) == 1 else WIDE


def _wide(dtype: str) -> str:
    return WIDE if dtype in HALVES else dtype


def _entering(builder: relax.BlockBuilder, value: Any) -> Any:
    return builder.emit(relax.op.astype(value, _wide(dtype_of(value))))


def _leaving(builder: relax.BlockBuilder, old: Any, new: Any) -> Any:
    if isinstance(new, relax.ShapeExpr):
        return new  # which is refused, with the other outputs that no launch makes
    return builder.emit(relax.op.astype(new, dtype_of(old)))


def _widened(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    def widen(value: Any) -> Any:
        if isinstance(value, relax.Tuple):
            return relax.Tuple(list(map(widen, value.fields)))
        is_tensor = isinstance(value.ty, relax.TensorType)
        return as_type(builder, value, _wide(dtype_of(value))) if is_tensor else value

    if (name := name_of(call)) == ASTYPE:
        return as_type(builder, widen(call.args[0]), _wide(str(call.attrs.dtype)))
    if name == DEQUANTIZE:
        return relax.op.dequantize(*map(widen, call.args), call.attrs.axis, WIDE)
    if name == groups.CALL_TIR:  # whose function has its types already
        pairs = zip(call.args[1].fields, builder.get()[call.args[0]].params, strict=False)
        given = [as_type(builder, a, str(b.dtype)) if tirx.is_buffer_var(b) else a for a, b in pairs]
        return widen(builder.emit(ir.Call(call.op, [call.args[0], relax.Tuple(given)], None, call.ty_args)))
    return widen(builder.emit(ir.Call(call.op, list(map(widen, call.args)), call.attrs, call.ty_args)))


def _by_name(rewrites: Mapping[str, graph.Change]) -> graph.Change:
    """The change that each operator has there, which may decline with None."""

    def change(builder: relax.BlockBuilder, call: ir.Call) -> Any:
        found = rewrites[name](builder, call) if (name := name_of(call)) in rewrites else None
        return call if found is None else found

    return change


def _along(values: Any, axis: int, rank: int) -> Any:
    """A constant that broadcasts along every other axis."""
    return relax.const(np.reshape(values, [-1 if i == axis % rank else 1 for i in range(rank)]), WIDE)


def _as_scale_and_shift(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    x, attrs = call.args[0], call.attrs
    arrays = [each.astype(np.float64) for each in map(array_of, call.args[1:]) if each is not None]
    if attrs.training or len(arrays) < 4 or dtype_of(x) != WIDE:
        return None
    gamma, beta, mean, variance = arrays
    scale = (gamma if attrs.scale else 1) / np.sqrt(variance + attrs.epsilon)
    shift = (beta if attrs.center else 0) - mean * scale
    y = builder.emit(x * _along(scale, attrs.axis, x.ty.ndim) + _along(shift, attrs.axis, x.ty.ndim))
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


def _with_scales_outside(builder: relax.BlockBuilder, call: ir.Call) -> Any:
    """A product of dequantized operands as that of whole numbers, scaled afterwards.

    Once constants are folded, the weight is then still seen to be one of integers.
    """
    x, w = (_maker(builder, each) for each in call.args)
    rank = call.args[1].ty.ndim
    outputs = rank - 1 if name_of(call) == MATMUL else str(call.attrs.kernel_layout).index("O")
    order = list(range(rank))
    if name_of(w) == groups.TRANSPOSE:
        order = order[::-1] if w.attrs.axes is None else list(map(int, w.attrs.axes))
        w = _maker(builder, w.args[0])
    if not (name_of(x) == name_of(w) == DEQUANTIZE and dtype_of(x.args[0]) in BYTES and rank > 1):
        return None
    weight, scale, zero = map(array_of, w.args)
    if weight is None or scale is None or zero is None or not all(map(graph.is_one_number, x.args[1:])):
        return None
    y = builder.normalize(call)
    channel = -1 if name_of(call) == MATMUL else str(call.attrs.out_layout).index("C")
    is_by_output = w.attrs.axis % rank == order[outputs] and tir.is_equal(shape_of(y)[channel], scale.size)
    if scale.size > 1 and not is_by_output:
        return None
    whole = (weight - array_of(_along(zero, w.attrs.axis, rank))).transpose(order)
    unscaled = builder.emit(relax.op.dequantize(x.args[0], relax.const(1, WIDE), x.args[2], 0, WIDE))
    y = builder.emit(ir.Call(call.op, [unscaled, relax.const(whole, WIDE)], call.attrs))
    return y * _along(scale, channel, y.ty.ndim) * x.args[1]


def _maker(builder: relax.BlockBuilder, value: Any) -> Any:
    return builder.lookup_binding(value) if isinstance(value, ir.Var) else None


_BEFORE_FOLDING: dict[str, graph.Change] = {
    "relax.image.resize2d": _as_repeats,
    "relax.nn.dropout": lambda _, call: relax.Tuple([call.args[0], relax.op.ones_like(call.args[0])]),
    "relax.shape_of": lambda _, call: call.args[0].ty.shape,
    **dict.fromkeys(PRODUCTS, _with_scales_outside),
}
