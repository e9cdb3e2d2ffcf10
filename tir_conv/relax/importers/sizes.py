"""What an operator needs of its input's sizes, beyond what Relax can say. A call checks a symbolic one."""

import fractions
from collections.abc import Sequence
from typing import Any

from tvm import relax, tirx

from tir_conv import tir
from tir_conv.errors import ArgumentError
from tir_conv.relax.graph import shape_of
from tir_conv.relax.layers import dtype_of


def matched(builder: relax.BlockBuilder, value: Any, shape: Sequence[tirx.Expr]) -> Any:
    """The value with those sizes, which must equal its own."""
    if all(map(tir.is_equal, shape, shape_of(value))):
        return value
    return builder.match_cast(value, relax.TensorType(shape, dtype_of(value)))


def like(builder: relax.BlockBuilder, value: Any, first: Any, joined: int | None) -> Any:
    """The value with the first operand's sizes, such as a skip connection's `h` for `h // 2 * 2`.

    Relax gives up on a shape where it cannot prove two sizes equal.
    """
    shape, theirs = shape_of(value), shape_of(first)
    for axis in range(-min(len(shape), len(theirs)), 0):
        is_joined = joined is not None and joined % len(shape) == axis % len(shape)
        if not (is_joined or tir.is_constant(shape[axis], 1) or tir.is_constant(theirs[axis], 1)):
            shape[axis] = theirs[axis]
    return matched(builder, value, shape)


def in_multiples(builder: relax.BlockBuilder, value: Any, steps: Sequence[int]) -> Any:
    """The value, each of whose symbolic sizes must be a multiple of its step."""
    pairs = zip(shape_of(value), steps, strict=True)
    return matched(
        builder, value, [n if isinstance(n, tirx.IntImm) else n // step * step for n, step in pairs]
    )


def check_whole(value: Any, scales: Sequence[float]) -> list[int]:
    """What each size must be a multiple of, for its scale to give whole pixels.

    Relax resizes by the ratio of the two sizes, which is otherwise not the scale.
    """
    steps = [fractions.Fraction(float(each)).limit_denominator(1024).denominator for each in scales]
    for size, scale, step in zip(shape_of(value), scales, steps, strict=True):
        if isinstance(size, tirx.IntImm) and size.value % step:
            raise ArgumentError(
                f"it resizes {size.value} pixels by {scale:g}, which is no whole number: give a size"
            )
    return steps
