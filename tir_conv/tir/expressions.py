"""Reads and builds expressions: types, conditions, sizes and vectors."""

import functools
import math
import operator
import re
from collections.abc import Sequence
from typing import Any

import tvm_ffi
from tvm import ir, sym, tirx

from tir_conv.hardware.dtypes import INT4_PER_WORD
from tir_conv.tir.walking import dtype_of, like, loads

COMPARISONS = (tirx.LT, tirx.LE, tirx.GT, tirx.GE, tirx.EQ, tirx.NE)


def is_call(node: Any, name: str) -> bool:
    return isinstance(node, ir.Call) and getattr(node.op, "name", "").endswith(f".{name}")


def scalar_dtype(dtype: str) -> str:
    """A vector's element type: `"float16"` for `"float16x8"`."""
    return re.sub(r"x\d+$", "", dtype)


def vector_dtype(dtype: str, count: int) -> str:
    return dtype if count == 1 else f"{dtype}x{count}"


def pointee(pointer: tirx.Expr) -> tirx.Var:
    """The buffer of `buffer.data`, or a pointer variable itself."""
    return pointer if isinstance(pointer, tirx.Var) else pointer.args[0]


def predicated_loads(expr: tirx.Expr) -> list[tuple[ir.TensorLoad, list[tirx.Expr]]]:
    """Each load in `expr`, with the conditions under which it happens."""
    found: list[tuple[ir.TensorLoad, list[tirx.Expr]]] = []

    def visit(node: tirx.Expr) -> Any:
        if isinstance(node, ir.TensorLoad):
            found.append((node, []))
        if (choice := as_choice(node)) is None:
            return None
        condition, chosen, otherwise = choice
        found.extend(predicated_loads(condition))
        for branch, predicate in ((chosen, condition), (otherwise, tirx.Not(condition))):
            found.extend((load, [predicate, *predicates]) for load, predicates in predicated_loads(branch))
        return tvm_ffi.WalkResult.SKIP

    tvm_ffi.structural_walk(expr, ((ir.TensorLoad, ir.Call, tirx.Select), visit), order="pre")
    return found


def as_choice(expr: tirx.Expr) -> tuple[tirx.Expr, tirx.Expr, tirx.Expr] | None:
    """The condition and branches of an expression that evaluates only one branch. A zero comes last."""
    if is_call(expr, "if_then_else"):
        condition, first, second = expr.args
    # TVM makes a Select on indices lazy too, so people write padding with it.
    elif isinstance(expr, tirx.Select) and not loads(expr.condition):
        condition, first, second = expr.condition, expr.true_value, expr.false_value
    else:
        return None
    return (tirx.Not(condition), second, first) if is_zero(first) else (condition, first, second)


def conjuncts(condition: tirx.Expr) -> list[tirx.Expr]:
    """The conditions that must all hold."""
    if isinstance(condition, tirx.And):
        return conjuncts(condition.a) + conjuncts(condition.b)
    if isinstance(condition, tirx.Not) and isinstance(condition.a, tirx.Or):
        return conjuncts(tirx.Not(condition.a.a)) + conjuncts(tirx.Not(condition.a.b))
    return [condition]


def as_copy(expr: tirx.Expr) -> tuple[ir.TensorLoad, list[tirx.Expr]] | None:
    """The load and conditions of an expression that is one load, or zero where a condition fails."""
    if isinstance(expr, ir.TensorLoad):
        return expr, []
    if (choice := as_choice(expr)) and is_zero(choice[2]) and (inner := as_copy(choice[1])):
        return inner[0], [choice[0], *inner[1]]
    return None


def as_converted_copy(expr: tirx.Expr) -> tuple[ir.TensorLoad, list[tirx.Expr]] | None:
    """`as_copy`, but for one conversion between floats that may follow the load."""
    if isinstance(expr, tirx.Cast) and isinstance(expr.value, ir.TensorLoad):
        return (expr.value, []) if all("float" in dtype_of(each) for each in (expr, expr.value)) else None
    if (choice := as_choice(expr)) and is_zero(choice[2]) and (inner := as_converted_copy(choice[1])):
        return inner[0], [choice[0], *inner[1]]
    return as_copy(expr)


def or_zero(conditions: Sequence[tirx.Expr], value: tirx.Expr) -> tirx.Expr:
    return tirx.if_then_else(tirx.all(*conditions), value, like(value, 0)) if conditions else value


def is_zero(expr: tirx.Expr) -> bool:
    if isinstance(expr, tirx.Broadcast):
        return is_zero(expr.value)
    return isinstance(expr, tirx.IntImm | tirx.FloatImm) and expr.value == 0


def is_constant(expr: tirx.Expr, value: int) -> bool:
    return isinstance(expr, tirx.IntImm) and expr.value == value


def is_true(expr: tirx.Expr) -> bool:
    return isinstance(expr, tirx.IntImm) and bool(expr.value)


def is_equal(a: tirx.Expr | int, b: tirx.Expr | int) -> bool:
    """Whether two sizes are proved to have one value."""
    if isinstance(a, tirx.IntImm | int) and isinstance(b, tirx.IntImm | int):
        return int(a) == int(b)
    return sym.Analyzer().can_prove_equal(a, b)


def constant_factor(size: tirx.Expr) -> int:
    """The largest number that is proved to divide a size."""
    multiples = sym.Analyzer().modular_set(size)
    return max(1, math.gcd(multiples.coeff, multiples.base))


def unravelled(place: Any, shape: Sequence[Any]) -> list[Any]:
    """The index that comes at a place in row-major order.

    Neither is negative. A flooring division by a symbolic size would be spelt out for when it is, and so
    repeat its operands at each axis.
    """
    index = []
    for size in reversed(shape[1:]):
        is_fixed = isinstance(size, int | tirx.IntImm)
        index.append(place % size if is_fixed else tirx.truncmod(place, size))
        place = place // size if is_fixed else tirx.truncdiv(place, size)
    return [place, *index[::-1]][: len(shape)]


def ramp(start: tirx.Expr, count: int) -> tirx.Expr:
    """The index of `count` neighbouring elements."""
    return tirx.Ramp(start, like(start, 1), count) if count > 1 else start


def lanes(index: tirx.Expr) -> int:
    return int(index.ty.dtype.lanes)


def offset_of(load: ir.TensorLoad) -> tirx.Expr:
    """The load's offset, in elements from the buffer's start."""
    return load.source.offset_of(list(load.indices))[0]


def first_address(buffer: tirx.Buffer) -> tirx.Expr:
    """No access pointer, which TVM refuses for a workspace that shares the memory of another type's."""
    return tirx.address_of(tirx.BufferLoad(buffer, [like(size, 0) for size in buffer.shape]))


def product(a: tirx.Expr, b: tirx.Expr, dtype: str, accumulator: str) -> tirx.Expr:
    """One term of a sum of products. For int4, `a` and `b` are words and the term is their dot product."""
    if dtype != "int4":
        return a.astype(accumulator) * b.astype(accumulator)
    return functools.reduce(operator.add, (_nibble(a, i) * _nibble(b, i) for i in range(INT4_PER_WORD)))


def _nibble(word: tirx.Expr, index: int) -> tirx.Expr:
    return (word << (28 - 4 * index)) >> 28
