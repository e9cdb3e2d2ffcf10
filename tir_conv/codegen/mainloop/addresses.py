"""Splits an address with a symbolic pitch into what a thread keeps, and one step that all threads share.

NVRTC does that itself where pitches are numbers. Otherwise it multiplies again for each copy of each k-tile.
"""

import functools
import operator
from collections.abc import Collection

from tvm import tirx

from tir_conv import tir


def separate(offset: tirx.Expr, k_tile: tirx.Var, own: Collection[tirx.Var]) -> tirx.Expr:
    """The offset with the terms in `k_tile` as one, unless those have any of the copy's `own` variables."""
    terms = _terms(offset)
    moving = [each for each in terms if tir.uses(each, k_tile)]
    is_shared = not any(tir.uses(moving, var) for var in own)
    if not (is_shared and any(map(_has_symbolic_factor, moving)) and tir.dtype_of(offset) == "int32"):
        return offset
    kept = (each for each in terms if not tir.uses(each, k_tile))
    return _opaque(functools.reduce(operator.add, kept, tir.like(offset, 0))) + _opaque(
        functools.reduce(operator.add, moving)
    )


def _terms(expr: tirx.Expr) -> list[tirx.Expr]:
    """What the expression is the sum of, once its products are multiplied out."""
    if isinstance(expr, tirx.Add):
        return _terms(expr.a) + _terms(expr.b)
    if isinstance(expr, tirx.Sub):
        return _terms(expr.a) + [each * -1 for each in _terms(expr.b)]
    if isinstance(expr, tirx.Mul):
        return [a * b for a in _terms(expr.a) for b in _terms(expr.b)]
    return [expr]


def _has_symbolic_factor(term: tirx.Expr) -> bool:
    return any(tir.find(each.a, tirx.Var) and tir.find(each.b, tirx.Var) for each in tir.find(term, tirx.Mul))


def _opaque(value: tirx.Expr) -> tirx.Expr:
    """The same value, which the compiler can move and reuse, but not take apart."""
    return tir.int_from_cuda(
        "tir_conv_whole", {"int value": value}, 'asm("" : "+r"(value));', "return value;"
    )
