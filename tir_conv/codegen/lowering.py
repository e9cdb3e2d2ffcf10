"""Our lowering passes, placed within TVM's pipeline.

A schedule is right without them, but has scalar copies, no swizzle and no pipeline. A module with no
function of ours goes through the stock pipeline untouched.
"""

from collections.abc import Callable
from typing import Any

import tvm
from tvm import ir, s_tir, tirx

from tir_conv import annotations, tir
from tir_conv.codegen import names, offsets
from tir_conv.codegen.cuda_copies import move_vectors_as_words
from tir_conv.codegen.main_loop import pipeline_main_loops
from tir_conv.codegen.readability import tidy
from tir_conv.codegen.vectors import lower_vectors, restore_ramps, state_alignment
from tir_conv.devices import cuda

# TVM's count of a loop's statements overflows at 2^31, and it then unrolls the loop until memory runs out.
_NO_AUTO_UNROLL = {"tirx.UnrollLoop": {"auto_max_depth": -1}}


def lower_module(stock: Callable[[ir.IRModule], ir.IRModule], mod: ir.IRModule, context: Any) -> ir.IRModule:
    is_ours = [_is_ours(func) for func in mod.functions.values()]
    if not any(is_ours):
        return stock(mod)
    # The stock pipeline's first passes. They cannot run twice: compaction would shrink a ring to a tile.
    opening = [
        s_tir.transform.CanonicalizeLoop(),
        s_tir.transform.LowerCrossThreadReduction(),
        s_tir.transform.LowerInitBlock(),
        s_tir.transform.PlanAndUpdateBufferAllocationLocation(),
        s_tir.transform.ConvertBlocksToOpaque(),
        s_tir.transform.LiftThreadBinding(),
        s_tir.transform.ManifestSharedMemoryLocalStage(),
        s_tir.transform.CompactBufferAllocation(),
    ]
    mod = tvm.transform.Sequential(opening)(mod)
    for name, func in list(mod.functions_items()):
        if _is_ours(func):
            mod[name] = _lower_function(func)
    disabled = [*context.disabled_pass, *(done.info.name for done in opening)]
    config = (_NO_AUTO_UNROLL if all(is_ours) else {}) | dict(context.config)
    with tvm.transform.PassContext(
        context.opt_level, list(context.required_pass), disabled, list(context.instruments), config
    ):
        return stock(mod)


def _is_ours(func: Any) -> bool:
    marked = tir.find(func.body, (tirx.For, s_tir.SBlock)) if isinstance(func, tirx.PrimFunc) else []
    return any(key in each.annotations for each in marked for key in (annotations.VECTOR, annotations.TILING))


def _lower_function(func: tirx.PrimFunc) -> tirx.PrimFunc:
    target = func.attrs["target"]
    func = names.make_safe(func)
    widened = offsets.widen_where_needed(func)
    narrowing = [tirx.transform.NarrowDataType(32)] if widened is func else []
    func = _run(
        widened,
        s_tir.transform.UnifyThreadBinding(),
        s_tir.transform.LowerMatchBuffer(),
        s_tir.transform.LowerOpaqueBlock(),
    )
    func = func.with_body(lower_vectors(func.body))
    func = _run(func, tirx.transform.FlattenBuffer(), *narrowing)
    body = tidy(restore_ramps(func.body))
    if target.kind.name != "cuda":
        return func.with_body(
            state_alignment(pipeline_main_loops(body, has_async_copy=False, has_one_ring=False))
        )
    has_async_copy = cuda.arch_version(target.attrs["arch"]) >= cuda.ASYNC_COPY_VERSION
    return func.with_body(move_vectors_as_words(pipeline_main_loops(body, has_async_copy, has_one_ring=True)))


def _run(func: tirx.PrimFunc, *passes: Any) -> tirx.PrimFunc:
    return tvm.transform.Sequential(passes)(ir.IRModule({"main": func}))["main"]
