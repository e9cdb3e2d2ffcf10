"""How a `Mainloop` travels from a rule to the lowering: as annotations on the scheduled loops.

Stages and vector widths are sampled decisions, which a stock search changes without the rule. So the text
leaves them out, and they are read from their own annotation and from the copy's vector.
"""

from tvm import tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import ExprRV, LoopRV

from tir_conv import tir
from tir_conv.codegen import notes, sources
from tir_conv.codegen.mainloop import base, copies
from tir_conv.codegen.mainloop.base import AsyncCopy, Hardware, Mainloop, Operand
from tir_conv.errors import CompileError
from tir_conv.tir import annotations

_READ_ELSEWHERE = ("operands", "stages", "has_async_copy")
_STOCK = ("software_pipeline_stage", "software_pipeline_order", "pragma_auto_unroll_max_step")


def mark_loop(sch: Schedule, loop: LoopRV, mainloop: Mainloop, stages: ExprRV) -> None:
    sch.annotate(loop, annotations.MAINLOOP, notes.write(mainloop, _READ_ELSEWHERE, name=mainloop.name))
    sch.annotate(loop, annotations.STAGES, stages)
    # In TVM's own words, the copies run `stages - 1` k-tiles ahead of the product. So `VerifyGPUCode` counts
    # the whole ring. `PerStoreFeature` builds no pipeline, and reads no annotation of a loop but the third.
    count = len(mainloop.operands)
    for key, value in zip(_STOCK, ([*[1] * count, stages], list(range(count + 1)), stages), strict=True):
        sch.annotate(loop, key, value)


def without_stock_pipelines(body: tirx.Stmt) -> tirx.Stmt:
    """Takes from each main loop what `mark_loop` told stock tools, since we build the pipeline ourselves."""

    def change(loop: tirx.For) -> tirx.For:
        if annotations.MAINLOOP not in loop.annotations:
            return loop
        ours = {key: value for key, value in loop.annotations.items() if key not in _STOCK}
        return tirx.For(loop.loop_var, loop.min, loop.extent, loop.kind, loop.body, annotations=ours)

    return tir.rewrite(body, tirx.For, change)


def mark_copy(sch: Schedule, loop: LoopRV, operand: Operand) -> None:
    sch.annotate(loop, annotations.OPERAND, notes.write(operand, ("vector", "predicate_period")))


def keep_symbolic_sizes(body: tirx.Stmt) -> tirx.Stmt:
    """Notes on each operand's copy what its tensor's shape will not say once it is flat."""

    def note(loop: tirx.For) -> tirx.For:
        tensor = sources.tensor_of(loop) if copies.is_copy(loop) else None
        sizes = [] if tensor is None else [x for x in tensor.shape if not isinstance(x, tirx.IntImm)]
        return tir.with_annotations(loop, {annotations.SYMBOLIC_SIZES: sizes}) if len(sizes) > 1 else loop

    return tir.rewrite(body, tirx.For, note)


def lower_mainloops(body: tirx.Stmt, hardware: Hardware) -> tirx.Stmt:
    """Replaces each marked loop with what its `Mainloop` builds. Buffers must be flat."""

    def lower(kernel: tirx.AttrStmt) -> tirx.Stmt:
        if kernel.attr_key in (annotations.STAGING, annotations.ASYNC, annotations.COMMIT, annotations.WAIT):
            return kernel.body if hardware.async_copy is None else _asynchronous(kernel, hardware.async_copy)
        if kernel.attr_key != "thread_extent" or kernel.node.thread_tag != "blockIdx.x":
            return kernel
        for loop in (each for each in tir.find(kernel, tirx.For) if annotations.STAGES in each.annotations):
            return _read(loop, hardware).lower_kernel(kernel, loop, hardware)
        return kernel

    return tir.rewrite(body, tirx.AttrStmt, lower)


def _asynchronous(marked: tirx.AttrStmt, engine: AsyncCopy) -> tirx.Stmt:
    """What one of the marks around a hand-built kernel's copies asks for."""
    if marked.attr_key == annotations.COMMIT:
        return tir.sequence([marked.body, engine.commit()])
    if marked.attr_key == annotations.WAIT:
        return tir.sequence([engine.wait(int(marked.value)), marked.body])

    def start(store: tirx.BufferStore) -> tirx.Stmt:
        is_async = store.buffer.scope().startswith("shared") and engine.can_be_async(store)
        return engine.start_async(store) if is_async else store

    started = tir.rewrite(marked.body, tirx.BufferStore, start)
    return (
        started
        if marked.attr_key == annotations.ASYNC
        else tir.sequence([started, engine.commit(), engine.wait(0)])
    )


def _read(loop: tirx.For, hardware: Hardware) -> Mainloop:
    told = notes.read(loop.annotations[annotations.MAINLOOP])
    if (kind := base.registered().get(name := told.pop("name"))) is None:
        raise CompileError(f"the schedule uses the main loop {name!r}, which is not registered")
    return kind.from_trace(
        operands=[_operand(copy) for copy in copies.loops_in(loop)],
        stages=int(loop.annotations[annotations.STAGES]),
        has_async_copy=hardware.async_copy is not None,
        **notes.with_records(kind, told),
    )


def _operand(copy: tirx.For) -> Operand:
    told = notes.with_records(Operand, notes.read(copy.annotations[annotations.OPERAND]))
    return Operand(**told, vector=copies.vector_of(copy))
