"""Rewrites a hand-written convolution into the form that schedule primitives can work on.

No primitive can lift an expression out of a block, so padding or arithmetic that is written inside
the product becomes a producer here, before there is a schedule, and a sum's starting value becomes a
consumer. The rules then inline them again.
"""

from tvm import ir, s_tir, tirx

from tir_conv import annotations, tir
from tir_conv.errors import ScheduleError
from tir_conv.rules import index_types, overwrites, pattern, refusals, spellings


def is_annotated(block: s_tir.SBlock) -> bool:
    return block.annotations.get(annotations.RULE_KEY) == annotations.RULE_NAME


def convolutions(func: tirx.PrimFunc) -> list[s_tir.SBlock]:
    return [block for block in tir.find(func.body, s_tir.SBlock) if is_annotated(block)]


def is_normal(func: tirx.PrimFunc, block: s_tir.SBlock) -> bool:
    """Whether the block, in one loop an iterator, sums from zero one tensor's element times another's."""
    if not _has_plain_loops(_nest_of(func, block)) or _start_of(block) is not None:
        return False
    if spellings.as_single_store(block) is not block:
        return False
    factors = pattern.match(block).factors
    is_plain = all(isinstance(factor, ir.TensorLoad) and len(tir.loads(factor)) == 1 for factor in factors)
    return is_plain and [region.source for region in block.reads] == [factor.source for factor in factors]


def normalize(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` itself if there is nothing to do."""
    if convolutions(func):
        refusals.check_tensors(func)
        func = overwrites.separate(index_types.unify(func))
    for block in convolutions(func):
        if not is_normal(func, block):
            func = _take_apart(func, block)
    return func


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
    """Empty for a sum of products over a window. A matrix product would work, but is not ours to claim."""
    try:
        found = pattern.match(spellings.as_single_store(_from_zero(block)))
    except ScheduleError as error:
        return str(error)
    summed = [axis.var for axis in block.iter_vars if axis.iter_type == tirx.IterVar.CommReduce]
    indices = [index for load in tir.loads(found.term) for index in load.indices]
    slides = any(tir.uses(index, var) and not index.same_as(var) for index in indices for var in summed)
    return "" if slides or len(summed) > 1 else str(pattern.mismatch(block, "it is a matrix product"))


def _take_apart(func: tirx.PrimFunc, block: s_tir.SBlock) -> tirx.PrimFunc:
    """Replace the block's loop nest with one for each factor, the plain sum, and one that adds its start."""
    *producers, conv = _lift_factors(spellings.as_single_store(_from_zero(block)))
    start = _start_of(block)
    if start is not None and tir.uses(start, conv.body.buffer):
        raise pattern.mismatch(block, "it starts from its own output; make that an input of its own")
    blocks = [*producers, *([conv] if start is None else _add_afterwards(conv, start))]
    root, nest = func.body.block, _nest_of(func, block)
    new = tir.sequence(map(tir.block_in_loops, blocks))
    body = tir.sequence(new if each.same_as(nest) else each for each in tir.statements_of(root.body))
    buffers = [*root.alloc_buffers, *(each.body.buffer for each in blocks[:-1])]
    return tir.with_root(func, body=body, alloc_buffers=buffers)


def _nest_of(func: tirx.PrimFunc, block: s_tir.SBlock) -> tirx.Stmt:
    """The block with its loops, which must visit each point of its domain and do nothing else."""
    statements = tir.statements_of(func.body.block.body)
    nest = next(each for each in statements if any(map(block.same_as, tir.find(each, s_tir.SBlock))))
    if len(tir.find(nest, s_tir.SBlock)) > 1:
        raise ScheduleError(f"block {block.name_hint!r} shares its loops: give it a loop nest of its own")
    if tir.whole_block(nest) is None:
        raise ScheduleError(
            f"the loops of block {block.name_hint!r} must run once over each of its iterators"
        )
    return nest


def _has_plain_loops(nest: tirx.Stmt) -> bool:
    (realize,) = tir.find(nest, s_tir.SBlockRealize)
    loops = tir.find(nest, tirx.For)
    is_serial = all(loop.kind == tirx.ForKind.SERIAL and not loop.annotations for loop in loops)
    return is_serial and set(realize.iter_values) == {loop.loop_var for loop in loops}


def _start_of(block: s_tir.SBlock) -> tirx.Expr | None:
    """What the sum starts from, unless that is zero."""
    is_zero = not isinstance(block.init, tirx.BufferStore) or tir.is_zero(block.init.value)
    return None if is_zero else block.init.value


def _from_zero(block: s_tir.SBlock) -> s_tir.SBlock:
    if (start := _start_of(block)) is None:
        return block
    zero = tirx.BufferStore(block.init.buffer, tir.like(start, 0), block.init.indices)
    return tir.replace_block(block, init=zero)


def _add_afterwards(conv: s_tir.SBlock, start: tirx.Expr) -> list[s_tir.SBlock]:
    """The convolution into a buffer of its own, and a block that adds `start` to that."""
    out, index = conv.body.buffer, conv.body.indices
    sums = tirx.decl_buffer(out.shape, out.dtype, f"{conv.name_hint}_sums")
    axes = [axis for axis in conv.iter_vars if axis.iter_type == tirx.IterVar.DataPar]
    store = tirx.BufferStore(out, sums[tuple(index)] + start, index)
    add = tir.elementwise(
        f"{conv.name_hint}_start", [a.var for a in axes], [a.dom.extent for a in axes], store
    )
    fresh = {axis.var: tirx.Var(axis.var.name, axis.var.ty) for axis in axes}
    return [tir.substitute(conv, {out: sums}), tir.substitute(add, fresh)]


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
