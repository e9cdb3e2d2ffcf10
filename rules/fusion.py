"""Folds a convolution's elementwise neighbours into its loads and its store."""

from collections.abc import Callable

from tvm import sym, tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV, ScheduleError

from tir_conv import annotations, tir

TRANSFORM_RULES = (annotations.TRANSFORM_RULE_NAME, annotations.NO_RULE_NAME)


def inline_producers(sch: Schedule, block: SBlockRV, keep: SBlockRV | None = None) -> None:
    """Inline every elementwise block upstream of `block`, but for `keep`."""
    while any(
        _try(sch.compute_inline, producer)
        for producer in sch.get_producers(block)
        if _can_move(sch, producer) and not (keep and same_block(sch, producer, keep))
    ):
        pass


def fuse_epilogue(sch: Schedule, write_back: SBlockRV) -> None:
    """Make `write_back`, which copies the sums out, also do all the elementwise work that follows.

    Whatever cannot be fused, such as a reduction, a slice or a second output, stays a block of its own.
    """
    while _merge_consumers(sch, write_back):
        pass
    consumers = sch.get_consumers(write_back)
    if len(consumers) == 1 and _can_move(sch, consumers[0]) and _is_same_size(sch, write_back, consumers[0]):
        inline_producers(sch, consumers[0], keep=write_back)
        _try(sch.reverse_compute_inline, consumers[0])


def same_block(sch: Schedule, a: SBlockRV, b: SBlockRV) -> bool:
    return sch.get_sref(a).same_as(sch.get_sref(b))


def is_in_kernel(sch: Schedule, block: SBlockRV) -> bool:
    return any(sch.get(loop).kind == tirx.ForKind.THREAD_BINDING for loop in sch.get_loops(block))


def _merge_consumers(sch: Schedule, block: SBlockRV) -> bool:
    """Inline one consumer into its own consumers. Going forward handles branches that join again."""
    for consumer in sch.get_consumers(block):
        further = sch.get_consumers(consumer)
        is_chain = further and all(_can_move(sch, each) for each in (consumer, *further))
        if is_chain and _try(sch.compute_inline, consumer):
            return True
    return False


def _is_same_size(sch: Schedule, producer: SBlockRV, consumer: SBlockRV) -> bool:
    """A consumer that crops would give the store a predicate, which vector widths do not allow for."""
    return sym.Analyzer().can_prove_equal(tir.volume(sch.get(producer)), tir.volume(sch.get(consumer)))


def _can_move(sch: Schedule, block: SBlockRV) -> bool:
    """Whether it is elementwise, and neither has a rule of its own nor is part of another kernel yet."""
    found = sch.get(block)
    if found.annotations.get(annotations.RULE_KEY) in TRANSFORM_RULES:
        return False
    is_spatial = all(axis.iter_type == tirx.IterVar.DataPar for axis in found.iter_vars)
    return is_spatial and isinstance(found.body, tirx.BufferStore) and not is_in_kernel(sch, block)


def _try(primitive: Callable[[SBlockRV], None], block: SBlockRV) -> bool:
    """TVM has no public way to ask whether a block can be inlined. A refusal changes nothing."""
    try:
        primitive(block)
    except ScheduleError:
        return False
    return True
