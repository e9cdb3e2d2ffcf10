"""Our lowering passes, placed within TVM's pipeline.

A schedule is right without them, but has scalar copies, no swizzle and no pipeline. A module
with no function of ours goes through the stock pipeline untouched.
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import tvm
from tvm import ir, s_tir, tirx

from tir_conv import tir
from tir_conv.codegen import fingerprints, migrations, names, texture_scopes
from tir_conv.codegen.chain.marks import join_chains
from tir_conv.codegen.epilogue.clipping import predicate_stores
from tir_conv.codegen.epilogue.outlining import outline_epilogues
from tir_conv.codegen.epilogue.prefetching import prefetch_epilogues
from tir_conv.codegen.epilogue.stores import join_followers
from tir_conv.codegen.epilogue.swizzling import swizzle
from tir_conv.codegen.halo.marks import lower_halos, outline_halos
from tir_conv.codegen.mainloop.base import Hardware
from tir_conv.codegen.mainloop.marks import keep_symbolic_sizes, lower_mainloops, without_stock_pipelines
from tir_conv.codegen.passes import (
    arithmetic,
    conditions,
    constants,
    divisions,
    offsets,
    registers,
    workspaces,
)
from tir_conv.codegen.passes.readability import tidy
from tir_conv.codegen.passes.vectors import lower_vectors, restore_ramps, state_alignment
from tir_conv.hardware.device import MOST_TENSORS
from tir_conv.process import plugins
from tir_conv.tir import annotations

# TVM's count of a loop's statements overflows at 2^31, and it then unrolls the loop until memory runs out.
_NO_AUTO_UNROLL = {"tirx.UnrollLoop": {"auto_max_depth": -1}}
# TVM's pass defines a term of an image's symbolic size after its first use, and moves constants that two
# kernels share to the host. The device's compiler does this work anyway.
_NO_CSE = {"tirx.disable_cse_tir": True}


class Passes:
    """Where a back end steps into the lowering. These defaults suit any target."""

    literals: ClassVar[constants.Literals | None] = None  # where TVM prints the source
    scalar_dtypes: ClassVar[tuple[str, ...]] = ()  # of which its language has no vectors

    def check(self, func: tirx.PrimFunc) -> None:
        """Raises a `CompileError` for a scheduled function that the target cannot take."""
        texture_scopes.refuse(func)

    def most_tensors(self, func: tirx.PrimFunc) -> int:
        """That one launch can take on the function's target."""
        return MOST_TENSORS

    def before_vectors(self, func: tirx.PrimFunc) -> tirx.PrimFunc:
        """Runs when no blocks are left, and the loops that are marked as vectors are still loops."""
        return func

    def after_flattening(self, func: tirx.PrimFunc) -> tirx.PrimFunc:
        """Builds the main loops. The rest of TVM's pipeline follows."""
        body = lower_mainloops(tidy(func.body), Hardware())
        return func.with_body(state_alignment(body))

    def finish(self, mod: ir.IRModule) -> ir.IRModule:
        """Runs after TVM's pipeline, which has unrolled the kernels and split them from their hosts."""
        return mod

    def finish_kernel(self, body: tirx.Stmt) -> tirx.Stmt:
        """Runs after `finish`, on each kernel of our own functions."""
        return body


_BY_KIND: dict[str, Passes] = {}
_DEFAULT = Passes()


def use_passes(kind: str, passes: Passes) -> None:
    """Makes those the passes for TVM targets of that kind."""
    _BY_KIND[kind] = passes


def lower_module(
    stock: Callable[[ir.IRModule], ir.IRModule], mod: ir.IRModule, context: Any, all_textures: bool = False
) -> ir.IRModule:
    """Runs TVM's pipeline with our passes in it. With `all_textures`, any function with a texture is ours."""

    def is_ours(func: Any) -> bool:
        return isinstance(func, tirx.PrimFunc) and (
            _is_marked(func) or (all_textures and texture_scopes.names_any(func))
        )

    ours = {name: _passes_for(func) for name, func in mod.functions_items() if is_ours(func)}
    if not ours:
        return stock(mod)
    for name, passes in ours.items():
        texture_scopes.check_spelling(mod[name])
        fingerprints.check(mod[name])
        passes.check(mod[name])
    hosts = {name.name_hint: mod[name] for name in ours}
    with_our_options = _context_for(mod, list(ours), context)
    mod = _changing(mod, ours, lambda func: _prepared(func, _passes_for(func).most_tensors(func)))
    mod = tvm.transform.Sequential(_opening())(mod)
    mod = _changing(mod, ours, _lower_function)
    with with_our_options:
        mod = stock(mod)
        for passes in set(ours.values()):
            mod = passes.finish(mod)
    kernels = _kernels_of(mod, list(hosts))
    mod = _changing(mod, kernels, _finish_kernel).with_attr(annotations.LOWERED, True)
    # A function for the CPU is its own kernel, and LLVM would take a fence for a call.
    mod = _changing(mod, ours, lambda func: func.with_body(arithmetic.without_fences(func.body)))
    for host, func in hosts.items():
        if names.needs_renaming(func, host):
            own = [each.name_hint for each in _kernels_of(mod, [host])]
            mod = names.rename_kernels(mod, host, own, names.of_layer(func))
    return mod


def up_to_vectors(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """A scheduled function as `Passes.before_vectors` gets it, for a check that needs no more."""
    opened = _reopened(_run(_prepared(func, MOST_TENSORS), *_opening()))
    return _with_fences(_without_blocks(opened))


def _passes_for(func: tirx.PrimFunc) -> Passes:
    plugins.load()
    return _BY_KIND.get(func.attrs["target"].kind.name, _DEFAULT)


def _context_for(mod: ir.IRModule, ours: list[ir.GlobalVar], context: Any) -> Any:
    """The caller's `PassContext`, for the part of TVM's pipeline that follows our passes."""
    disabled = [*context.disabled_pass, *(done.info.name for done in _opening())]
    is_all_ours = len(ours) == len(mod.functions)
    config = (_NO_AUTO_UNROLL if is_all_ours else {}) | dict(context.config)
    config |= _NO_CSE if is_all_ours or any(texture_scopes.has_any(mod[name]) for name in ours) else {}
    return tvm.transform.PassContext(
        context.opt_level, list(context.required_pass), disabled, list(context.instruments), config
    )


def _changing(
    mod: ir.IRModule, chosen: Iterable[ir.GlobalVar], change: Callable[[tirx.PrimFunc], tirx.PrimFunc]
) -> ir.IRModule:
    """A copy of `mod`, which may be the caller's, with those functions changed."""
    mod = mod.clone()
    for name in chosen:
        mod[name] = change(mod[name])
    return mod


def _prepared(func: tirx.PrimFunc, most_tensors: int) -> tirx.PrimFunc:
    """What must be done while blocks still have their iterators."""
    func = outline_halos(func.with_body(without_stock_pipelines(migrations.with_named_fields(func.body))))
    func = func.with_body(predicate_stores(func.body))
    if texture_scopes.has_root(func) and annotations.IN_TURN in func.body.block.annotations:
        func = func.with_attr(annotations.IN_TURN, 1)
    func = outline_epilogues(join_chains(join_followers(func, most_tensors)))
    return conditions.hidden(workspaces.as_parameters(func))


def _reopened(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """Undoes what `_prepared` did only to get through `_opening`."""
    return workspaces.as_allocations(conditions.shown(func))


def _opening() -> list[Any]:
    """The stock pipeline's first passes. They cannot run twice: compaction would shrink a ring to a tile."""
    return [
        s_tir.transform.CanonicalizeLoop(),
        s_tir.transform.LowerCrossThreadReduction(),
        s_tir.transform.LowerInitBlock(),
        s_tir.transform.PlanAndUpdateBufferAllocationLocation(),
        s_tir.transform.ConvertBlocksToOpaque(),
        s_tir.transform.LiftThreadBinding(),
        s_tir.transform.ManifestSharedMemoryLocalStage(),
        s_tir.transform.CompactBufferAllocation(),
    ]


def _kernels_of(mod: ir.IRModule, hosts: list[str]) -> list[ir.GlobalVar]:
    """The kernels that those functions launch, which they do by name."""
    named = {text.value for host in hosts for text in tir.find(mod[host].body, ir.StringImm)}
    return [name for name in mod.get_global_vars() if name.name_hint in named - set(hosts)]


def _is_marked(func: tirx.PrimFunc) -> bool:
    marked = tir.find(func.body, (tirx.For, s_tir.SBlock))
    keys = (annotations.VECTOR, annotations.TILING, annotations.AS_WRITTEN)
    return annotations.IN_NETWORK in func.attrs or any(
        key in each.annotations for each in marked for key in keys
    )


def _without_blocks(func: tirx.PrimFunc) -> tirx.PrimFunc:
    passes = s_tir.transform
    func = _run(func, passes.UnifyThreadBinding(), passes.LowerMatchBuffer(), passes.LowerOpaqueBlock())
    return registers.without_clamps(func)


def _with_fences(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` made safe from simplification, which none of its values may have been through yet."""
    body = arithmetic.keep_meaning(constants.round_to_their_types(func.body))
    return func.with_body(divisions.fence_backward_divisions(body, tir.tensors(func)))


def _lower_function(func: tirx.PrimFunc) -> tirx.PrimFunc:
    passes = _passes_for(func)
    func = _reopened(func)
    func = names.make_safe(func.with_body(lower_halos(func.body)))
    func = func.with_body(registers.simplify_indices(func.body))
    widened = offsets.widen_where_needed(func)
    narrowing = [tirx.transform.NarrowDataType(32)] if widened is func else []
    func = passes.before_vectors(_with_fences(_without_blocks(widened)))
    body = prefetch_epilogues(swizzle(lower_vectors(func.body, passes.scalar_dtypes)))
    func = func.with_body(keep_symbolic_sizes(body))
    func = _run(divisions.without_iter_maps(func), tirx.transform.FlattenBuffer(), *narrowing)
    return passes.after_flattening(func.with_body(migrations.with_mainloops(restore_ramps(func.body))))


def _finish_kernel(kernel: tirx.PrimFunc) -> tirx.PrimFunc:
    passes = _passes_for(kernel)
    kernel = kernel.with_body(passes.finish_kernel(kernel.body))
    return kernel if passes.literals is None else constants.spell_exactly(kernel, passes.literals)


def _run(func: tirx.PrimFunc, *passes: Any) -> tirx.PrimFunc:
    return tvm.transform.Sequential(passes)(ir.IRModule({"main": func}))["main"]
