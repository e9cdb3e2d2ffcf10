"""Rewrites a hand-written convolution into the form that schedule primitives can work on.

No primitive can lift an expression out of a block, so padding or arithmetic that is written inside
the product becomes a producer here, before there is a schedule, and a sum's starting value becomes a
consumer. The rules then inline them again.

Each step raises `Unproven` where its precondition fails, and the block is then kept as written.
"""

from collections.abc import Sequence

from tvm import ir, s_tir, tirx
from tvm.s_tir.schedule import SBlockRV

from tir_conv import tir
from tir_conv.errors import ScheduleError
from tir_conv.rules.analysis import pattern
from tir_conv.rules.canonical import (
    as_written,
    canonicalisation,
    index_types,
    inserted_zeros,
    masks,
    overwrites,
    refusals,
)
from tir_conv.rules.fusion import index_maps, nests
from tir_conv.tir import annotations


def is_annotated(block: s_tir.SBlock) -> bool:
    return block.annotations.get(annotations.RULE_KEY) == annotations.RULE_NAME


def convolutions(func: tirx.PrimFunc) -> list[s_tir.SBlock]:
    return [block for block in tir.find(func.body, s_tir.SBlock) if is_annotated(block)]


def is_ours(func: tirx.PrimFunc) -> bool:
    """Whether it has a marked convolution, be that one to tile or one that is kept as written."""
    blocks = tir.find(func.body, s_tir.SBlock)
    return any(is_annotated(block) or annotations.HAS_CONVOLUTION in block.annotations for block in blocks)


def is_normal(func: tirx.PrimFunc, block: s_tir.SBlock) -> bool:
    """Whether the block, in one loop an iterator, sums from zero one tensor's element times another's."""
    return _has_normal_factors(func, block) and nests.stores_plainly(block, block.body)


def _has_normal_factors(func: tirx.PrimFunc, block: s_tir.SBlock) -> bool:
    if not _has_plain_loops(nests.holding(func, block)) or _start_of(block) is not None:
        return False
    is_one_store = isinstance(block.body, tirx.BufferStore)
    if not (is_one_store and tir.same(canonicalisation.without_conditions(block), block)):
        return False
    factors = pattern.match(block).factors
    if not all(isinstance(factor, ir.TensorLoad) and len(tir.loads(factor)) == 1 for factor in factors):
        return False
    is_declared = [region.source for region in block.reads] == [factor.source for factor in factors]
    return is_declared and _can_reindex(block, factors)


def normalize(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` in normal form, or `func` itself if there is nothing to do."""
    if not is_ours(func):
        return func
    for block in convolutions(func := with_plain_products(func)):
        if (split := inserted_zeros.split(func, block)) is not func:
            return normalize(split)  # for the new block, and for any later one
    return with_the_rest_kept(func)


def with_plain_products(func: tirx.PrimFunc) -> tirx.PrimFunc:
    refusals.check_tensors(func)
    refusals.check_blocks(func)
    func = overwrites.separate(index_types.unify(nests.with_unit_steps(func)))
    func = as_written.keep_hazards(without_dead_nests(func))
    for block in convolutions(func):
        func = _normalized(func, block)
    return func


def with_the_rest_kept(func: tirx.PrimFunc) -> tirx.PrimFunc:
    return as_written.keep_unanalysed(as_written.keep_irregular(func))


def _normalized(func: tirx.PrimFunc, block: s_tir.SBlock) -> tirx.PrimFunc:
    if not any(map(block.same_as, convolutions(func))):  # it was kept along with one that shares its loops
        return func
    pattern.match(
        canonicalisation.without_conditions(_from_zero(block))
    )  # what is no sum of products is refused
    try:
        _check_preconditions(nest := nests.holding(func, block), block)
        if (mask := masks.find(_from_zero(block))) is not None:
            return _take_apart(*masks.with_repair(func, block, mask))
        return func if is_normal(func, block) else _take_apart(func, block)
    except pattern.Unproven as unproven:
        position = next(i for i, each in enumerate(tir.nests_of(func)) if each.same_as(nest))
        return as_written.keep(func, position, position, str(unproven))


def convolutions_in(sch: s_tir.Schedule) -> list[SBlockRV]:
    """A schedule's annotated blocks, in order."""
    return [each for each in sch.get_child_blocks(sch.get_sblock("root")) if is_annotated(sch.get(each))]


def check_separable(func: tirx.PrimFunc, block: s_tir.SBlock) -> None:
    """Refuses a block that cannot be tiled, once scheduling has begun and it cannot be kept as written."""
    try:
        _check_own_outputs(nests.holding(func, block), block)
    except pattern.Unproven as unproven:
        advice = "tune tir_conv.annotate(func), which keeps it as written"
        raise ScheduleError(f"block {block.name_hint!r} cannot be tiled, as {unproven}: {advice}") from None


def _check_own_outputs(nest: tirx.Stmt, block: s_tir.SBlock) -> None:
    """Checks that one thread can be given each element of the output."""
    if len(tir.find(nest, s_tir.SBlock)) > 1:
        raise pattern.Unproven("it shares its loops with another block")
    if nests.whole_block(nest) is None:
        raise pattern.Unproven("its loops do not run once over each of its iterators")
    for store in tir.find(block, tirx.BufferStore):
        if not index_maps.is_one_to_one(store.indices, tir.spatial_ranges(block), store.buffer.shape):
            raise pattern.Unproven(f"it does not sum into each element of {store.buffer.name} once")


def _check_preconditions(nest: tirx.Stmt, block: s_tir.SBlock) -> None:
    """Checks what every rule assumes: each output is its own sum, of terms that do not depend on it."""
    _check_own_outputs(nest, block)
    conv = canonicalisation.as_single_store(_from_zero(block))
    found, store = pattern.match(conv), conv.body
    if not (conv.init.buffer.same_as(store.buffer) and tir.same(conv.init.indices, store.indices)):
        raise pattern.Unproven("its T.init() is not of the element that it sums into")
    if tir.uses([found.term, block.init.value], store.buffer):
        raise pattern.Unproven("it reads its own output")
    spatial = tir.spatial_ranges(conv)
    summed = [axis for axis in conv.iter_vars if axis.var not in spatial]
    if any(a.iter_type != tirx.IterVar.CommReduce or tir.uses(block.init, a.var) for a in summed):
        raise pattern.Unproven("an iterator is neither an output's nor a plain reduction")
    pattern.classify(found, pattern.Iterators(conv, found.factors))


def without_dead_nests(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """Drops unread nests. TVM would move their tensors into a kernel, where they cannot be allocated."""
    live, needed = [], set(func.params)
    for nest in reversed(every := tir.nests_of(func)):
        if nests.written(nest) & needed or tir.find(nest, tirx.Evaluate):
            live.append(nest)
            needed |= nests.read(nest)
    if len(live) in (0, len(every)):
        return func
    allocated = [each for each in func.body.block.alloc_buffers if tir.uses(live, each)]
    return tir.with_root(func, body=tir.sequence(reversed(live)), alloc_buffers=allocated)


def annotate(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """Mark every block that looks like a convolution."""

    def mark(block: s_tir.SBlock) -> s_tir.SBlock:
        if why_no_convolution(block):
            return block
        return tir.replace_block(
            block, annotations={**block.annotations, annotations.RULE_KEY: annotations.RULE_NAME}
        )

    return func.with_body(tir.rewrite(func.body, s_tir.SBlock, mark))


def why_no_convolution(block: s_tir.SBlock) -> str:
    """Why the block is no sum of products over a window, or nothing. A matmul would work, but is not ours."""
    try:
        found = pattern.match(canonicalisation.without_conditions(_from_zero(block)))
    except ScheduleError as error:
        return str(error)
    summed = [axis.var for axis in block.iter_vars if axis.iter_type == tirx.IterVar.CommReduce]
    indices = [index for load in tir.loads(found.term) for index in load.indices]
    slides = any(tir.uses(index, var) and not index.same_as(var) for index in indices for var in summed)
    return "" if slides or len(summed) > 1 else str(pattern.mismatch(block, "it is a matrix product"))


def _take_apart(func: tirx.PrimFunc, block: s_tir.SBlock) -> tirx.PrimFunc:
    """Replace the block's loop nest with one for each factor, the plain sum, and one that stores it."""
    is_lifted = _has_normal_factors(func, block)
    *producers, conv = (
        [block] if is_lifted else _lift_factors(canonicalisation.as_single_store(_from_zero(block)))
    )
    start = _start_of(canonicalisation.without_conditions(block))
    is_direct = start is None and nests.stores_plainly(conv, conv.body)
    blocks = [*producers, *([conv] if is_direct else _store_afterwards(conv, start))]
    return nests.replaced(func, block, blocks)


def _can_reindex(block: s_tir.SBlock, factors: Sequence[ir.TensorLoad]) -> bool:
    """Whether TVM would carry the factors' indices over to a GEMM's axes, and drop those that they lack."""
    iterators = pattern.Iterators(block, factors)
    for factor in factors:
        lacking = [part for part in iterators.variables if part not in iterators.parts_in(factor)]
        # It leaves an index as it is, with every iterator in it, where that simplifies to a constant.
        constant = [index for index in factor.indices if isinstance(iterators.simplified(index), tirx.IntImm)]
        if any(tir.uses(constant, block.iter_vars[part.iterator].var) for part in lacking):
            return False
    return all(map(index_maps.divides_only_forward, factors))


def _has_plain_loops(nest: tirx.Stmt) -> bool:
    loops, inner = nests.peel(nest)
    if nests.whole_block(nest) is None or len(tir.find(nest, s_tir.SBlock)) > 1:
        return False
    is_serial = all(loop.kind == tirx.ForKind.SERIAL and not loop.annotations for loop in loops)
    return is_serial and set(inner.iter_values) == {loop.loop_var for loop in loops}


def _start_of(block: s_tir.SBlock) -> tirx.Expr | None:
    """What the sum starts from, unless that is zero."""
    is_zero = not isinstance(block.init, tirx.BufferStore) or tir.is_zero(block.init.value)
    return None if is_zero else block.init.value


def _from_zero(block: s_tir.SBlock) -> s_tir.SBlock:
    if (start := _start_of(block)) is None:
        return block
    zero = tirx.BufferStore(block.init.buffer, tir.like(start, 0), block.init.indices)
    return tir.replace_block(block, init=zero)


def _store_afterwards(conv: s_tir.SBlock, start: tirx.Expr | None) -> list[s_tir.SBlock]:
    """The convolution into a buffer of its own, and a block that adds `start` and stores where it did."""
    out, index, axes = conv.body.buffer, conv.body.indices, tir.spatial_ranges(conv)
    extents = [each.extent for each in axes.values()]
    is_plain = nests.stores_plainly(conv, conv.body)
    accumulators = tirx.decl_buffer(out.shape if is_plain else extents, out.dtype, f"{conv.name_hint}_sums")
    total = tirx.BufferLoad(accumulators, at := index if is_plain else list(axes))

    def redirect(access: ir.TensorLoad | tirx.BufferStore) -> ir.TensorLoad | tirx.BufferStore:
        if isinstance(access, tirx.BufferStore):
            return tirx.BufferStore(accumulators, access.value, at)
        return total if access.source.same_as(out) else access

    parts = {
        n: tir.rewrite(getattr(conv, n), (ir.TensorLoad, tirx.BufferStore), redirect)
        for n in ("body", "init")
    }
    store = tirx.BufferStore(out, total if start is None else total + start, index)
    last = tir.elementwise(f"{conv.name_hint}_start", list(axes), extents, store)
    fresh = {var: tirx.Var(var.name, var.ty) for var in axes}
    return [
        tir.replace_block(conv, writes=[tir.point(accumulators, at)], **parts),
        tir.substitute(last, fresh),
    ]


def _lift_factors(conv: s_tir.SBlock) -> list[s_tir.SBlock]:
    conv = tir.replace_block(conv, body=tir.rewrite(conv.body, (ir.Call, tirx.Select), _cast_last))
    found = pattern.match(conv)
    iterators = pattern.Iterators(conv, found.factors)
    (first, a), (second, b) = (
        _producer(f"{conv.name_hint}_{name}", factor, conv, iterators)
        for name, factor in zip(("first", "second"), found.factors, strict=True)
    )
    store = conv.body
    value = store.buffer[tuple(store.indices)] + pattern.with_factors(found, a, b)
    reads = [tir.point(load.source, load.indices) for load in (a, b)]
    conv = tir.replace_block(conv, body=tirx.BufferStore(store.buffer, value, store.indices), reads=reads)
    return [first, second, conv]


def _cast_last(expr: tirx.Expr) -> tirx.Expr:
    """Pad before widening, so that the matrix units still see the narrow type."""
    choice = tir.as_choice(expr)
    if not (choice and isinstance(choice[1], tirx.Cast) and tir.is_zero(choice[2])):
        return expr
    narrow = choice[1].value
    return tirx.if_then_else(choice[0], narrow, tir.like(narrow, 0)).astype(tir.dtype_of(expr))


def _producer(
    name: str, factor: tirx.Expr, conv: s_tir.SBlock, iterators: pattern.Iterators
) -> tuple[s_tir.SBlock, ir.TensorLoad]:
    """A block that tabulates the factor over the parts that it uses, and the load that reads it back."""
    parts = iterators.parts_in(factor)
    extents = [iterators.extent(part) for part in parts]
    at = [tirx.Var(f"v{i}", extent.ty) for i, extent in enumerate(extents)]
    values = dict.fromkeys(iterators.variables.values(), 0)
    values |= {iterators.variables[part]: var for part, var in zip(parts, at, strict=True)}
    value = tir.substitute(iterators.in_parts(factor), values)
    table = tirx.decl_buffer(extents, tir.dtype_of(factor), name)
    index = [pattern.value_of(part, [axis.var for axis in conv.iter_vars]) for part in parts]
    return tir.elementwise(name, at, extents, tirx.BufferStore(table, value, at)), tirx.BufferLoad(
        table, index
    )
