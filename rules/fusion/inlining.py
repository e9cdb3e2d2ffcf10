"""Folds a convolution's elementwise neighbours into its loads and its store.

TVM's inlining primitives check little, and invert some indices wrongly. So each is called only where its
precondition, `why_not_inline` or `why_not_epilogue`, has been proved.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

from tvm import s_tir, tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV

from tir_conv import tir
from tir_conv.errors import TVM_ERRORS
from tir_conv.rules.fusion import index_maps, nests
from tir_conv.tir import annotations

TRANSFORM_RULES = (annotations.TRANSFORM_RULE_NAME, annotations.NO_RULE_NAME)


def inline_producers(sch: Schedule, block: SBlockRV, keep: SBlockRV | None = None) -> None:
    """Inline every elementwise block upstream of `block`, but for `keep`."""
    while any(
        _try(sch.compute_inline, producer)
        for producer in sch.get_producers(block)
        if _can_inline(sch, producer) and not (keep and same_block(sch, producer, keep))
    ):
        pass


def inline_consumers(sch: Schedule, write_back: SBlockRV) -> None:
    """Has `write_back` store the last value of the elementwise chain that starts from it, if there is one."""
    merge_consumers(sch, write_back)
    consumers = sch.get_consumers(write_back)
    if len(consumers) != 1 or not can_move(sch, consumers[0]):
        return
    if not why_not_epilogue(sch.get(consumers[0]), sch.get(write_back).body.buffer):
        inline_producers(sch, consumers[0], keep=write_back)
        clipped = sch.get(consumers[0]).annotations.get(annotations.CLIPPED)
        _hide_finished_inputs(sch, consumers[0], write_back)
        if _try(functools.partial(_reverse_inline, sch, write_back), consumers[0]) and clipped:
            sch.annotate(write_back, annotations.CLIPPED, list(map(int, clipped)))


def why_not_inline(block: s_tir.SBlock) -> str:
    """Why an elementwise block's value cannot stand in for each load of its output, or nothing."""
    is_plain = nests.stores_plainly(block, store := block.body)
    return "" if is_plain else f"it stores to {tirx.BufferLoad(store.buffer, store.indices)}"


def why_not_epilogue(block: s_tir.SBlock, accumulators: tirx.Buffer) -> str:
    """Why an elementwise block cannot run once on each accumulator as that is stored, or nothing."""
    first, *others = (load for load in tir.loads(block.body) if load.source.same_as(accumulators))
    if not all(tir.same(first, other) for other in others):
        return f"it reads {accumulators.name} in several places"
    if not index_maps.is_one_to_one(first.indices, tir.spatial_ranges(block), accumulators.shape):
        return f"it reads {first}, which is not each element once"
    return "" if index_maps.is_forward(first.indices) else f"it reads {first}, which TVM cannot invert"


def why_not_fused(sch: Schedule, block: SBlockRV) -> str:
    """Why a block that is left over did not go into a convolution's kernel."""
    found = sch.get(block)
    if not can_move(sch, block):
        return "it is not elementwise"
    made = [sch.get(each).writes[0].source for each in sch.get_producers(block) if is_in_kernel(sch, each)]
    reasons = [
        why_not_epilogue(found, accumulators) for accumulators in made if tir.uses(found.body, accumulators)
    ]
    return next(filter(None, [*reasons, why_not_inline(found)]), "it is not a convolution's one neighbour")


def same_block(sch: Schedule, a: SBlockRV, b: SBlockRV) -> bool:
    return sch.get_sref(a).same_as(sch.get_sref(b))


def is_in_kernel(sch: Schedule, block: SBlockRV) -> bool:
    return any(sch.get(loop).kind == tirx.ForKind.THREAD_BINDING for loop in sch.get_loops(block))


def _hide_finished_inputs(sch: Schedule, epilogue: SBlockRV, write_back: SBlockRV) -> None:
    """Lets an epilogue read what earlier launches computed. TVM inlines it only into a sole producer.

    Inlining works the reads out anew. A block that stayed would have lost them, so a copy is tried first.
    """
    others = [sch.get(each) for each in sch.get_producers(epilogue) if not same_block(sch, each, write_back)]
    if not others or not set(others) <= _blocks_before(sch, sch.get_producers(write_back)):
        return
    made = {region.source for each in others for region in each.writes}
    hidden = [i for i, region in enumerate(sch.get(epilogue).reads) if region.source in made]
    (trial := sch.copy()).unsafe_hide_buffer_access(epilogue, "read", hidden)
    if _try(trial.reverse_compute_inline, epilogue):
        sch.unsafe_hide_buffer_access(epilogue, "read", hidden)


def _blocks_before(sch: Schedule, blocks: Sequence[SBlockRV]) -> set[s_tir.SBlock]:
    """Those in the function's nests before the first that has one of `blocks`."""
    statements = tir.nests_of(sch.mod[sch.func_working_on])
    wanted, by_nest = set(map(sch.get, blocks)), (tir.find(each, s_tir.SBlock) for each in statements)
    return set(itertools.chain(*itertools.takewhile(wanted.isdisjoint, by_nest)))


def _reverse_inline(sch: Schedule, write_back: SBlockRV, consumer: SBlockRV) -> None:
    """Inlines the epilogue, less TVM's test that it stays within its own iterators, which is proved to hold.

    TVM adds that test where a symbolic size hides the proof, and then refuses to reorder the block's loops.
    """
    is_symbolic = not all(isinstance(axis.dom.extent, tirx.IntImm) for axis in sch.get(write_back).iter_vars)
    innermost = sch.get_loops(write_back)[-1] if is_symbolic else None
    is_whole = innermost is not None and nests.is_unpredicated(sch.get(innermost).body)
    sch.reverse_compute_inline(consumer)
    if is_whole and not nests.is_unpredicated(realize := (loop := sch.get(innermost)).body):
        always = s_tir.SBlockRealize(realize.iter_values, True, realize.block)
        sch.state.replace(sch.get_sref(innermost), tir.with_loop_body(loop, always))


def merge_consumers(sch: Schedule, block: SBlockRV) -> None:
    """Inlines its consumers into their own. Going forward handles branches that join again.

    It stops short of a block that can be no epilogue, such as the next layer's padding.
    """

    def merges(consumer: SBlockRV) -> bool:
        further = sch.get_consumers(consumer)
        if not (further and _can_inline(sch, consumer) and all(can_move(sch, each) for each in further)):
            return False
        result = sch.get(consumer).body.buffer
        readers = [each for each in map(sch.get, further) if tir.uses(each.body, result)]
        return not any(why_not_epilogue(each, result) for each in readers) and _try(
            sch.compute_inline, consumer
        )

    while any(map(merges, sch.get_consumers(block))):
        pass


def _can_inline(sch: Schedule, block: SBlockRV) -> bool:
    return can_move(sch, block) and not why_not_inline(sch.get(block))


def can_move(sch: Schedule, block: SBlockRV) -> bool:
    """Whether it is elementwise, and neither has a rule of its own nor is part of another kernel yet."""
    found = sch.get(block)
    if (
        found.annotations.get(annotations.RULE_KEY) in TRANSFORM_RULES
        or annotations.FOLLOWS in found.annotations
    ):
        return False
    is_spatial = all(axis.iter_type == tirx.IterVar.DataPar for axis in found.iter_vars)
    return is_spatial and isinstance(found.body, tirx.BufferStore) and not is_in_kernel(sch, block)


def _try(primitive: Callable[[SBlockRV], None], block: SBlockRV) -> bool:
    """Applies the primitive, and says whether it could. TVM cannot be asked, and a refusal is harmless."""
    try:
        primitive(block)
    except TVM_ERRORS:
        return False
    return True
