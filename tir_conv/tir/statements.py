"""Reads and builds statements: sequences, loops, threads and registers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tvm import tirx

from tir_conv.tir.walking import find, like, substitute


def sequence(statements: Iterable[tirx.Stmt]) -> tirx.Stmt:
    flat = [part for statement in statements for part in statements_of(statement)]
    return flat[0] if len(flat) == 1 else tirx.SeqStmt(flat)


def statements_of(statement: tirx.Stmt) -> list[tirx.Stmt]:
    return list(statement.seq) if isinstance(statement, tirx.SeqStmt) else [statement]


def loop(var: tirx.Var, extent: Any, body: tirx.Stmt, kind: Any = tirx.ForKind.SERIAL) -> tirx.For:
    return tirx.For(var, like(var, 0), like(var, extent) if isinstance(extent, int) else extent, kind, body)


def rolled_loop(var: tirx.Var, extent: Any, body: tirx.Stmt) -> tirx.For:
    """A loop that stays one. NVRTC would unroll a dozen large k-tiles, far past the instruction cache."""
    plain = loop(var, extent, body)
    return tirx.For(var, plain.min, plain.extent, plain.kind, body, annotations={"disable_unroll": True})


def only_if(conditions: Sequence[tirx.Expr], body: tirx.Stmt) -> tirx.Stmt:
    return tirx.IfThenElse(tirx.all(*conditions), body, None) if conditions else body


def unrolled_loop(var: tirx.Var, extent: int, body: tirx.Stmt) -> tirx.Stmt:
    return loop(var, extent, body, tirx.ForKind.UNROLLED)


def unrolled(extents: Sequence[int], body: Callable[..., tirx.Stmt]) -> tirx.Stmt:
    """A nest of unrolled loops. `body` takes an index for each."""
    indices = [tirx.Var("i", "int32") for _ in extents]
    nest = body(*indices)
    for index, extent in reversed(list(zip(indices, extents, strict=True))):
        nest = unrolled_loop(index, extent, nest)
    return nest


def thread_loop(var: tirx.Var, extent: Any, tag: str, body: tirx.Stmt) -> tirx.For:
    thread = tirx.IterVar(None, tirx.Var("thread", "int32"), tirx.IterVar.ThreadIndex, tag)
    return tirx.For(var, 0, extent, tirx.ForKind.THREAD_BINDING, body, thread)


def barrier() -> tirx.Stmt:
    return tirx.Evaluate(tirx.call_intrin("int32", "tirx.tvm_storage_sync", "shared"))


def with_loop_body(old: tirx.For, body: tirx.Stmt) -> tirx.For:
    return tirx.For(old.loop_var, old.min, old.extent, old.kind, body, old.thread_binding, old.annotations)


def bindings_of(kernel: tirx.Stmt) -> dict[str, tirx.AttrStmt]:
    """The statements that bind a kernel's blocks and threads, by tag, once its loops have become those."""
    found = (each for each in find(kernel, tirx.AttrStmt) if each.attr_key == "thread_extent")
    return {str(each.node.thread_tag): each for each in found}


def threads_of(kernel: tirx.Stmt) -> dict[tirx.Var, int]:
    """The extent of each index of a thread within its block."""
    return {each.node.var: int(each.value) for tag, each in bindings_of(kernel).items() if "threadIdx" in tag}


def renew(statement: tirx.Stmt) -> tirx.Stmt:
    """A copy with variables of its own, so that it can stand beside the original."""
    fresh = {
        each.loop_var: tirx.Var(each.loop_var.name, each.loop_var.ty) for each in find(statement, tirx.For)
    }
    for each in find(statement, tirx.AllocBuffer):
        fresh[each.buffer] = tirx.Var(each.buffer.name, each.buffer.ty)
    return substitute(statement, fresh)


def registers(name: str, count: int, dtype: str) -> tirx.Buffer:
    return tirx.decl_buffer((count,), dtype, name, scope="local")
