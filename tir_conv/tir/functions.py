"""Reads and builds functions, their tensors and their blocks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tvm import ir, s_tir, sym, tirx

from tir_conv.errors import ArgumentError
from tir_conv.tir import annotations
from tir_conv.tir.statements import (
    loop,
    statements_of,
)
from tir_conv.tir.walking import find, like, loads, same


def only_function(name: str, given: Any) -> tirx.PrimFunc:
    """The argument if it is a PrimFunc, or the one PrimFunc of a module."""
    if isinstance(given, tirx.PrimFunc):
        return given
    if not isinstance(given, ir.IRModule):
        hint = f"; pass {name}.prim_func()" if hasattr(given, "prim_func") else ""
        raise ArgumentError(f"{name} must be a PrimFunc or an IRModule, not {type(given).__name__}{hint}")
    functions = [func for func in given.functions.values() if isinstance(func, tirx.PrimFunc)]
    if len(functions) != 1:
        raise ArgumentError(f"{name} must hold one PrimFunc, not {len(functions)}")
    return functions[0]


def tensors(func: tirx.PrimFunc) -> list[tirx.Buffer]:
    """The parameters that are not numbers."""
    return [param for param in func.params if tirx.is_buffer_var(param)]


def symbols(func: tirx.PrimFunc) -> list[tirx.Var]:
    """The variables in the parameters' shapes."""
    return list(dict.fromkeys(find([each.shape for each in tensors(func)], tirx.Var)))


def constants(func: tirx.PrimFunc) -> list[tirx.Buffer]:
    """The parameters that it is known that no launch writes."""
    return [func.params[int(each)] for each in (func.attrs or {}).get(annotations.CONSTANTS, ())]


def constant_names(func: tirx.PrimFunc) -> frozenset[str]:
    """Those that no other parameter has. A flattened buffer keeps only its name."""
    own = constants(func)
    return frozenset(x.name for x in own) - {x.name for x in func.params if not any(map(x.same_as, own))}


def all_tensors(func: tirx.PrimFunc) -> list[tirx.Buffer]:
    """The parameters, and what its blocks allocate."""
    return [
        *tensors(func),
        *(each for block in find(func.body, s_tir.SBlock) for each in block.alloc_buffers),
    ]


def is_compact(buffer: tirx.Buffer) -> bool:
    compact = [math.prod(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape))]
    return all(sym.Analyzer().can_prove_equal(a, b) for a, b in zip(buffer.strides, compact, strict=False))


def with_shape(tensor: tirx.Buffer, shape: Sequence[tirx.Expr]) -> tirx.Buffer:
    return tirx.decl_buffer(shape, tensor.dtype, tensor.name, scope=tensor.scope())


def point(buffer: tirx.Buffer, indices: Iterable[tirx.Expr]) -> ir.TensorRegion:
    """The region of one element."""
    return tirx.BufferRegion(buffer, [ir.Range.from_min_extent(index, like(index, 1)) for index in indices])


def replace_block(block: s_tir.SBlock, **changes: Any) -> s_tir.SBlock:
    names = ("iter_vars", "reads", "writes", "name_hint", "body", "init", "alloc_buffers", "match_buffers")
    return s_tir.SBlock(**{name: getattr(block, name) for name in (*names, "annotations")} | changes)


def with_annotations(node: tirx.For | s_tir.SBlock, more: Mapping[str, Any]) -> Any:
    marks = {**node.annotations, **more}
    if isinstance(node, s_tir.SBlock):
        return replace_block(node, annotations=marks)
    return tirx.For(node.loop_var, node.min, node.extent, node.kind, node.body, node.thread_binding, marks)


def with_root(func: tirx.PrimFunc, **changes: Any) -> tirx.PrimFunc:
    return func.with_body(s_tir.SBlockRealize([], True, replace_block(func.body.block, **changes)))


def with_parameters(func: tirx.PrimFunc, params: Iterable[tirx.Var]) -> tirx.PrimFunc:
    return tirx.PrimFunc(list(params), func.body, func.ret_type, attrs=func.attrs)


def elementwise(name: str, at: Sequence[tirx.Var], extents: Sequence[Any], store: tirx.BufferStore) -> Any:
    """A block that runs `store` at every point."""
    axes = [tirx.IterVar((0, n), var, tirx.IterVar.DataPar) for n, var in zip(extents, at, strict=True)]
    return s_tir.SBlock(axes, points_read(store.value), [point(store.buffer, store.indices)], name, store)


def points_read(node: Any) -> list[ir.TensorRegion]:
    """The region of each load, once. TVM refuses a block that lists one twice."""
    found = loads(node)
    distinct = [load for i, load in enumerate(found) if not any(same(load, other) for other in found[:i])]
    return [point(load.source, load.indices) for load in distinct]


def spatial_ranges(block: s_tir.SBlock) -> dict[tirx.Var, ir.Range]:
    return {axis.var: axis.dom for axis in block.iter_vars if axis.iter_type == tirx.IterVar.DataPar}


def nests_of(func: tirx.PrimFunc) -> list[tirx.Stmt]:
    """The top-level loop nests."""
    return statements_of(func.body.block.body)


def block_in_loops(block: s_tir.SBlock) -> tirx.Stmt:
    """The block inside one loop for each of its iterators."""
    counters = [tirx.Var(axis.var.name.removeprefix("v"), axis.var.ty) for axis in block.iter_vars]
    nest = s_tir.SBlockRealize(counters, True, block)
    for counter, axis in reversed(list(zip(counters, block.iter_vars, strict=True))):
        nest = loop(counter, axis.dom.extent, nest)
    return nest
