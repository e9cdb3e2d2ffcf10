"""Brings the ways in which people write one sum of products to a single store."""

from tvm import s_tir, tirx

from tir_conv import tir
from tir_conv.rules import pattern


def as_single_store(block: s_tir.SBlock) -> s_tir.SBlock:
    """Iterators from zero, no named values, and conditions on the factors. `block` itself if it is so."""
    return _with_guarded_factors(_without_names(_counting_from_zero(block)))


def _counting_from_zero(block: s_tir.SBlock) -> s_tir.SBlock:
    shifts = {axis.var: axis.var + axis.dom.min for axis in block.iter_vars if not tir.is_zero(axis.dom.min)}
    if not shifts:
        return block
    axes = [tirx.IterVar((0, axis.dom.extent), axis.var, axis.iter_type) for axis in block.iter_vars]
    parts = {
        name: tir.substitute(getattr(block, name), shifts) for name in ("body", "init", "reads", "writes")
    }
    return tir.replace_block(block, iter_vars=axes, **parts)


def _without_names(block: s_tir.SBlock) -> s_tir.SBlock:
    def drop_bindings(sequence: tirx.SeqStmt) -> tirx.Stmt:
        *bindings, last = sequence.seq
        if not all(isinstance(each, tirx.Bind) for each in bindings):
            return sequence
        for binding in reversed(bindings):
            last = tir.substitute(last, {binding.var: binding.value})
        return last

    body = tir.rewrite(block.body, tirx.SeqStmt, drop_bindings)
    return block if body.same_as(block.body) else tir.replace_block(block, body=body)


def _with_guarded_factors(block: s_tir.SBlock) -> s_tir.SBlock:
    """Skipping a term is the same as zeroing a factor, and a matrix unit can only do the second."""
    store, conditions = _without_conditions(block.body)
    if not conditions:
        return block
    found = pattern.match(tir.replace_block(block, body=store))

    def belongs_to(factor: tirx.Expr, condition: tirx.Expr) -> bool:
        return all(tir.uses(factor, axis.var) for axis in block.iter_vars if tir.uses(condition, axis.var))

    for condition in conditions:
        if not any(belongs_to(factor, condition) for factor in found.factors):
            raise pattern.mismatch(block, f"its condition {condition} does not belong to one factor")
    factors = [
        tir.or_zero([condition for condition in conditions if belongs_to(factor, condition)], factor)
        for factor in found.factors
    ]
    total = store.buffer[tuple(store.indices)] + pattern.with_factors(found, *factors)
    return tir.replace_block(block, body=tirx.BufferStore(store.buffer, total, store.indices))


def _without_conditions(statement: tirx.Stmt) -> tuple[tirx.Stmt, list[tirx.Expr]]:
    """Those on the statement, and those on the whole term."""
    conditions = []
    while isinstance(statement, tirx.IfThenElse) and statement.else_case is None:
        conditions += tir.conjuncts(statement.condition)
        statement = statement.then_case
    if not isinstance(statement, tirx.BufferStore) or not isinstance(statement.value, tirx.Add):
        return statement, conditions
    addends = [statement.value.a, statement.value.b]
    for i in range(2):
        while (choice := tir.as_choice(addends[i])) and tir.is_zero(choice[2]):
            conditions += tir.conjuncts(choice[0])
            addends[i] = choice[1]
    return tirx.BufferStore(statement.buffer, tirx.Add(*addends), statement.indices), conditions
