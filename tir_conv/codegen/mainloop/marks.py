"""How a `Mainloop` travels from a rule to the lowering: as annotations on the scheduled loops.

Stages and vector widths are sampled decisions, which a stock search changes without the rule. So the text
leaves them out, and they are read from their own annotation and from the copy's vector.
"""

import ast
import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from tvm import tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import ExprRV, LoopRV

from tir_conv import annotations, tir
from tir_conv.codegen.mainloop import base, copies, version_1
from tir_conv.codegen.mainloop.base import AsyncCopy, Hardware, Mainloop, Operand
from tir_conv.errors import CompileError
from tir_conv.intrinsics.layout import SharedLayout

_READ_ELSEWHERE = ("operands", "stages", "has_async_copy")


def mark_loop(sch: Schedule, loop: LoopRV, mainloop: Mainloop, stages: ExprRV) -> None:
    names = [each.name for each in dataclasses.fields(mainloop) if each.name not in _READ_ELSEWHERE]
    told = {name: getattr(mainloop, name) for name in ("name", *names)}
    sch.annotate(loop, annotations.MAINLOOP, repr(json.loads(json.dumps(told))))  # records become lists
    sch.annotate(loop, annotations.STAGES, stages)


def mark_copy(sch: Schedule, loop: LoopRV, operand: Operand) -> None:
    """Writes version 1's annotations too, so that the trace is still of that format."""
    told = {name: getattr(operand, name) for name in ("is_plain", "taps_per_k_tile")}
    told["layout"] = dataclasses.astuple(operand.layout)
    sch.annotate(loop, annotations.OPERAND, repr(told))
    sch.annotate(loop, annotations.SHARED_COPY, 0 if operand.layout.padding else operand.layout.columns)
    if operand.taps_per_k_tile:
        sch.annotate(loop, annotations.TAPS_PER_K_TILE, operand.taps_per_k_tile)


def keep_symbolic_sizes(body: tirx.Stmt) -> tirx.Stmt:
    """Notes on each operand's copy what its tensor's shape will not say once it is flat."""

    def note(loop: tirx.For) -> tirx.For:
        found = tir.as_copy(copies.store_of(loop).value) if copies.is_copy(loop) else None
        sizes = [each for each in found[0].source.shape if not isinstance(each, tirx.IntImm)] if found else []
        if len(sizes) < 2:
            return loop
        marks = {**loop.annotations, annotations.SYMBOLIC_SIZES: sizes}
        return tirx.For(loop.loop_var, loop.min, loop.extent, loop.kind, loop.body, annotations=marks)

    return tir.rewrite(body, tirx.For, note)


def lower_mainloops(body: tirx.Stmt, hardware: Hardware) -> tirx.Stmt:
    """Replaces each marked loop with what its `Mainloop` builds. Buffers must be flat."""

    def lower(kernel: tirx.AttrStmt) -> tirx.Stmt:
        if kernel.attr_key == annotations.STAGING:
            return _staged(kernel.body, hardware.async_copy)
        if kernel.attr_key != "thread_extent" or kernel.node.thread_tag != "blockIdx.x":
            return kernel
        for loop in (each for each in tir.find(kernel, tirx.For) if annotations.STAGES in each.annotations):
            read = _read if annotations.MAINLOOP in loop.annotations else version_1.read
            return read(loop, tir.threads_of(kernel), hardware).lower_kernel(kernel, loop, hardware)
        return kernel

    return tir.rewrite(body, tirx.AttrStmt, lower)


def _staged(body: tirx.Stmt, engine: AsyncCopy | None) -> tirx.Stmt:
    """Copies that fill shared memory once, asynchronous where they can be, and the wait for them."""
    if engine is None:
        return body

    def start(store: tirx.BufferStore) -> tirx.Stmt:
        is_async = store.buffer.scope().startswith("shared") and engine.can_be_async(store)
        return engine.start_async(store) if is_async else store

    return tir.sequence([tir.rewrite(body, tirx.BufferStore, start), engine.commit(), engine.wait(0)])


def _read(loop: tirx.For, threads: Mapping[tirx.Var, int], hardware: Hardware) -> Mainloop:
    told = _literal(loop, annotations.MAINLOOP)
    if (name := told.pop("name")) not in base.registered():
        raise CompileError(f"the schedule uses the main loop {name!r}, which is not registered")
    return base.registered()[name].from_trace(
        operands=[_operand(copy) for copy in copies.loops_in(loop)],
        stages=int(loop.annotations[annotations.STAGES]),
        has_async_copy=hardware.async_copy is not None,
        **told,
    )


def _operand(copy: tirx.For) -> Operand:
    told = _literal(copy, annotations.OPERAND)
    return Operand(**told | {"layout": SharedLayout(*told["layout"]), "vector": copies.vector_of(copy)})


def _literal(loop: tirx.For, key: str) -> Any:
    return ast.literal_eval(str(loop.annotations[key]))
