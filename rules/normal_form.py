"""Rewrites a hand-written convolution into the form that schedule primitives can work on.

No primitive can lift an expression out of a block, so padding or arithmetic that is written inside
the product becomes a producer here, before there is a schedule. The rules then inline it again.
"""

from tvm import ir, s_tir, tirx

from tir_conv import annotations, tir
from tir_conv.errors import ScheduleError
from tir_conv.rules import pattern


def is_annotated(block: s_tir.SBlock) -> bool:
    return block.annotations.get(annotations.RULE_KEY) == annotations.RULE_NAME


def is_normal(block: s_tir.SBlock) -> bool:
    """Whether the block multiplies one element of a tensor by one of another."""
    if not tir.same(block.body, _with_guarded_factors(block).body):
        return False
    factors = pattern.match(block).factors
    is_plain = all(isinstance(factor, ir.TensorLoad) and len(tir.loads(factor)) == 1 for factor in factors)
    return is_plain and [region.source for region in block.reads] == [factor.source for factor in factors]


def normalize(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` itself if there is nothing to do."""
    blocks = [block for block in tir.find(func.body, s_tir.SBlock) if is_annotated(block)]
    for block in blocks:
        if not is_normal(block):
            func = _lift_factors(func, block)
    return func


def annotate(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """Mark every block that looks like a convolution."""

    def mark(block: s_tir.SBlock) -> s_tir.SBlock:
        if not _looks_like_convolution(block):
            return block
        return tir.replace_block(
            block, annotations={**block.annotations, annotations.RULE_KEY: annotations.RULE_NAME}
        )

    return func.with_body(tir.rewrite(func.body, s_tir.SBlock, mark))


def _looks_like_convolution(block: s_tir.SBlock) -> bool:
    """A sum of products over a window. A matrix product would work too, but is not ours to claim."""
    try:
        found = pattern.match(_with_guarded_factors(block))
    except ScheduleError:
        return False
    summed = [axis.var for axis in block.iter_vars if axis.iter_type == tirx.IterVar.CommReduce]
    indices = [index for load in tir.loads(found.term) for index in load.indices]
    slides = any(tir.uses(index, var) and not index.same_as(var) for index in indices for var in summed)
    return slides or len(summed) > 1


def _with_guarded_factors(block: s_tir.SBlock) -> s_tir.SBlock:
    """Move a condition on the statement or on the term to the factors that it keeps in bounds."""
    store, conditions = block.body, []
    if isinstance(store, tirx.IfThenElse) and store.else_case is None:
        store, conditions = store.then_case, [store.condition]
    if not isinstance(store, tirx.BufferStore) or not isinstance(store.value, tirx.Add):
        return block
    addends = [store.value.a, store.value.b]
    for i, addend in enumerate(addends):
        if (choice := tir.as_choice(addend)) and tir.is_zero(choice[2]):
            addends[i], conditions = choice[1], [*conditions, choice[0]]
    if not conditions:
        return block
    condition = tirx.all(*conditions)

    def guard(load: ir.TensorLoad) -> tirx.Expr:
        is_kept_in_bounds = all(
            tir.uses(load, axis.var) for axis in block.iter_vars if tir.uses(condition, axis.var)
        )
        if load.source.same_as(store.buffer) or not is_kept_in_bounds:
            return load
        return tirx.if_then_else(condition, load, tir.like(load, 0))

    value = tirx.Add(*addends)
    guarded = tir.rewrite(value, ir.TensorLoad, guard)
    result = tir.replace_block(block, body=tirx.BufferStore(store.buffer, guarded, store.indices))
    # Zeroing a load is the same as skipping the term only if it zeroes a whole factor.
    is_skipped = any((copy := tir.as_copy(factor)) and copy[1] for factor in pattern.match(result).factors)
    return result if is_skipped and not tir.same(value, guarded) else block


def _lift_factors(func: tirx.PrimFunc, block: s_tir.SBlock) -> tirx.PrimFunc:
    conv = _with_guarded_factors(block)
    conv = tir.replace_block(conv, body=tir.rewrite(conv.body, (ir.Call, tirx.Select), _cast_last))
    found = pattern.match(conv)
    iterators = pattern.Iterators(conv, found.factors)
    producers = [
        _producer(f"{conv.name_hint}_{name}", factor, conv, iterators)
        for name, factor in zip(("first", "second"), found.factors, strict=True)
    ]
    loads = [load for _, load in producers]
    store = conv.body
    term, total = pattern.with_factors(found, *loads), store.buffer[tuple(store.indices)]
    conv = tir.replace_block(
        conv,
        body=tirx.BufferStore(store.buffer, total + term, store.indices),
        reads=[tir.point(load.source, load.indices) for load in loads],
    )
    root = func.body.block
    statements = []
    for statement in tir.statements_of(root.body):
        if not any(map(block.same_as, tir.find(statement, s_tir.SBlock))):
            statements.append(statement)
            continue
        statements += [tir.block_in_loops(producer) for producer, _ in producers]
        statements.append(tir.rewrite(statement, s_tir.SBlock, lambda b: conv if b.same_as(block) else b))
    buffers = [*root.alloc_buffers, *(load.source for load in loads)]
    root = tir.replace_block(root, body=tir.sequence(statements), alloc_buffers=buffers)
    return func.with_body(s_tir.SBlockRealize([], True, root))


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
    axes = [tirx.IterVar((0, n), var, tirx.IterVar.DataPar) for n, var in zip(extents, at, strict=True)]
    reads = [tir.point(load.source, load.indices) for load in tir.loads(value)]
    producer = s_tir.SBlock(axes, reads, [tir.point(table, at)], name, tirx.BufferStore(table, value, at))
    index = [pattern.value_of(part, [axis.var for axis in conv.iter_vars]) for part in parts]
    return producer, tirx.BufferLoad(table, index)
