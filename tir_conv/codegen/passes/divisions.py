"""Keeps divisions away from the parts of TVM that get them wrong.

Its iter maps change the value of a flip as in `(7 - c) // 4`, and of an offset as in `(b + 1) % 2`.
Flattening simplifies indices with them.
"""

from collections.abc import Sequence
from typing import Any

from tvm import tirx

from tir_conv import tir
from tir_conv.codegen.passes.arithmetic import fence, without_fences
from tir_conv.codegen.passes.signs import Signs

_TRUNCATING: dict[Any, Any] = {tirx.FloorDiv: tirx.Div, tirx.FloorMod: tirx.Mod}


def without_iter_maps(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` after an empty triangular nest, which lasts until the stock pipeline's `RemoveNoOp`.

    No option turns iter maps off for one function of a module. But `FlattenBuffer` leaves every index alone
    once it has met a loop whose extent depends on another. The ordinary simplifier recombines fused loops.
    """
    row, column = tirx.Var("row", "int32"), tirx.Var("column", "int32")
    triangle = tir.loop(row, 3, tir.loop(column, row, tirx.Evaluate(0)))
    return func.with_body(tir.sequence([triangle, func.body]))


def fence_backward_divisions(body: tirx.Stmt, tensors: Sequence[tirx.Buffer]) -> tirx.Stmt:
    """`body` with a fence around each dividend that runs backwards, and each negative or symbolic divisor.

    The ordinary simplifier turns `(0 - i) % 8` into `i % -8 * -1`, and `RenormalizeSplitPattern` then applies
    rules that hold only for positive divisors. In a branch where a symbolic size would be zero, the
    simplifier stops at a division by that.
    """
    signs = Signs(body, tensors)

    def change(division: Any) -> tirx.Expr:
        a, b, kind = division.a, division.b, type(division)
        if set(tir.find(division, tirx.Var)) <= signs.sizes:  # the host may work it out, and has no fence
            return division
        is_symbolic = isinstance(b, tirx.Var) or bool(set(tir.find(b, tirx.Var)) & signs.sizes)
        is_odd_divisor = is_symbolic or _is_negative(b)
        if "int" not in tir.dtype_of(a) or not (is_odd_divisor or _runs_backwards(a)):
            return division
        if is_symbolic and kind in _TRUNCATING:
            is_plain = signs.is_natural(a) and signs.is_positive(b)
            return _TRUNCATING[kind](fence(a), fence(b)) if is_plain else _floored(kind, fence(a), fence(b))
        return kind(fence(a), fence(b) if is_odd_divisor else b)

    return tir.rewrite(body, (*_TRUNCATING, *_TRUNCATING.values()), change)


def without_zero_divisors(body: tirx.Stmt) -> tirx.Stmt:
    """Drops the divisions by 0 that simplification leaves in a `Select`'s branch for sizes that are refused.

    OpenCL's `select` works out both branches, and a compiler may take such a kernel for one that never runs.
    """
    return tir.rewrite(
        body,
        tuple(_TRUNCATING.values()),
        lambda each: each.a if tir.is_zero(without_fences(each.b)) else each,
    )


def _floored(kind: Any, a: tirx.Expr, b: tirx.Expr) -> tirx.Expr:
    """A flooring division from a truncating one. TVM's own has a `let`, which it misprints in a `vstore`."""
    rest = tirx.Mod(a, b)
    is_over = tirx.any(tirx.all(rest < 0, b > 0), tirx.all(rest > 0, b < 0))
    if kind is tirx.FloorMod:
        return tirx.Select(is_over, rest + b, rest)
    return tirx.Div(a, b) - tirx.Select(is_over, tir.like(a, 1), tir.like(a, 0))


def _runs_backwards(expr: tirx.Expr) -> bool:
    """Whether it may subtract a variable."""
    return any(
        not isinstance(each.b, tirx.IntImm)
        if isinstance(each, tirx.Sub)
        else _is_negative(each.a) or _is_negative(each.b)
        for each in tir.find(expr, (tirx.Sub, tirx.Mul))
    )


def _is_negative(expr: tirx.Expr) -> bool:
    return isinstance(expr, tirx.IntImm) and expr.value < 0
