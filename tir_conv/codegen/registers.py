"""Simplifies the indices of a Winograd transform's registers.

Compaction leaves `(block * 128 + thread) // 128 - block` in them, and flattening divides by that zero.
"""

from tvm import ir, sym, tirx

from tir_conv import annotations, tir


def simplify_indices(body: tirx.Stmt) -> tirx.Stmt:
    def change(loop: tirx.For) -> tirx.Stmt:
        return _simplified(loop) if annotations.EXPANDED in loop.annotations else loop

    return tir.rewrite(body, tirx.For, change)


def _simplified(thread: tirx.For) -> tirx.Stmt:
    analyzer = sym.Analyzer()
    for loop in tir.find(thread, tirx.For):
        analyzer.bind(loop.loop_var, ir.Range.from_min_extent(loop.min, loop.extent))

    def change(access: ir.TensorLoad | tirx.BufferStore) -> ir.TensorLoad | tirx.BufferStore:
        buffer = access.source if isinstance(access, ir.TensorLoad) else access.buffer
        if buffer.scope() != "local":
            return access
        pairs = zip(access.indices, buffer.shape, strict=True)
        indices = [tir.like(i, 0) if tir.is_constant(n, 1) else analyzer.simplify(i) for i, n in pairs]
        if isinstance(access, ir.TensorLoad):
            return tirx.BufferLoad(buffer, indices)
        return tirx.BufferStore(buffer, access.value, indices)

    return tir.rewrite(thread, (ir.TensorLoad, tirx.BufferStore), change)
