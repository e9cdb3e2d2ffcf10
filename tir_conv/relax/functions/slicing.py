"""Makes a function's parameter a slice of a larger tensor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvm import ir, s_tir, tirx

from tir_conv import tir


class Slice(NamedTuple):
    """In terms of the stored tensor's own axes."""

    axis: int
    offset: int
    whole: int  # the axis's size
    stride: int = 1


def within(func: tirx.PrimFunc, position: int, part: Slice) -> tirx.PrimFunc:
    """The function that takes the whole tensor for that parameter, and touches only the slice."""
    old = func.params[position]
    shape = [tir.like(size, part.whole) if i == part.axis else size for i, size in enumerate(old.shape)]
    new = tirx.decl_buffer(shape, old.dtype, old.name, scope=old.scope())

    def moved(indices: Sequence[tirx.Expr]) -> list[tirx.Expr]:
        return [x * part.stride + part.offset if axis == part.axis else x for axis, x in enumerate(indices)]

    def region(given: Any) -> Any:
        if not given.source.same_as(new):
            return given
        starts = moved([each.min for each in given.region])
        ranges = (ir.Range.from_min_extent(a, b.extent) for a, b in zip(starts, given.region, strict=True))
        return tirx.BufferRegion(new, list(ranges))

    def change(node: Any) -> Any:
        if isinstance(node, s_tir.SBlock):
            return tir.replace_block(
                node, reads=list(map(region, node.reads)), writes=list(map(region, node.writes))
            )
        if isinstance(node, tirx.BufferStore):
            return (
                tirx.BufferStore(new, node.value, moved(node.indices)) if node.buffer.same_as(new) else node
            )
        return tirx.BufferLoad(new, moved(node.indices)) if node.source.same_as(new) else node

    func = tir.substitute(func, {old: new})
    return func.with_body(tir.rewrite(func.body, (s_tir.SBlock, tirx.BufferStore, ir.TensorLoad), change))
