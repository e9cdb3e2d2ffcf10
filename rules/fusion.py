"""Folds a convolution's elementwise neighbours into its loads and its store."""

import math
from collections.abc import Callable

from tvm import s_tir, sym, tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV, ScheduleError


def inline_producers(sch: Schedule, block: SBlockRV, keep: SBlockRV | None = None) -> None:
    """Inline every elementwise block upstream of `block`, but for `keep`."""
    while any(
        _try(sch.compute_inline, producer)
        for producer in sch.get_producers(block)
        if _is_elementwise(sch.get(producer)) and not (keep and same_block(sch, producer, keep))
    ):
        pass


def fuse_epilogue(sch: Schedule, write_back: SBlockRV) -> None:
    """Make `write_back`, which copies the sums out, also do all the elementwise work that follows.

    Whatever cannot be fused, such as a reduction, a slice or a second output, stays a block of its own.
    """
    while _merge_consumers(sch, write_back):
        pass
    consumers = sch.get_consumers(write_back)
    if len(consumers) == 1 and _keeps_every_element(sch.get(write_back), sch.get(consumers[0])):
        inline_producers(sch, consumers[0], keep=write_back)
        _try(sch.reverse_compute_inline, consumers[0])


def same_block(sch: Schedule, a: SBlockRV, b: SBlockRV) -> bool:
    return sch.get_sref(a).same_as(sch.get_sref(b))


def _merge_consumers(sch: Schedule, block: SBlockRV) -> bool:
    """Inline one consumer into its own consumers. Going forward handles branches that join again."""
    for consumer in sch.get_consumers(block):
        further = sch.get_consumers(consumer)
        chain = [sch.get(each) for each in (consumer, *further)]
        if further and all(map(_is_elementwise, chain)) and _try(sch.compute_inline, consumer):
            return True
    return False


def _keeps_every_element(producer: s_tir.SBlock, consumer: s_tir.SBlock) -> bool:
    """A consumer that crops would give its producer a predicate, after which TVM will not reorder it."""
    sizes = [math.prod(axis.dom.extent.astype("int64") for axis in b.iter_vars) for b in (producer, consumer)]
    return _is_elementwise(consumer) and sym.Analyzer().can_prove_equal(*sizes)


def _is_elementwise(block: s_tir.SBlock) -> bool:
    is_spatial = all(axis.iter_type == tirx.IterVar.DataPar for axis in block.iter_vars)
    return is_spatial and block.init is None and isinstance(block.body, tirx.BufferStore)


def _try(primitive: Callable[[SBlockRV], None], block: SBlockRV) -> bool:
    """TVM has no public way to ask whether a block can be inlined. A refusal changes nothing."""
    try:
        primitive(block)
    except ScheduleError:
        return False
    return True
