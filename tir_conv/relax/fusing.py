"""Makes one PrimFunc of a convolution and its epilogue, with TVM's own definitions of the epilogue."""

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import ir, relax, s_tir, tirx

from tir_conv import tir
from tir_conv.relax.groups import CALL_TIR, operands
from tir_conv.relax.layers import name_of
from tir_conv.rules.canonical import normal_form
from tir_conv.workloads import prim_func
from tir_conv.workloads.conv import Convolution

OPAQUE = 8  # the pattern that keeps a later FuseOps off a function


def fuse(
    mod: ir.IRModule, conv: Convolution, factors: Sequence[Any], group: Sequence[Any]
) -> tuple[tirx.PrimFunc, list[Any]]:
    """The function, and what it is called with: `factors` and then the epilogue's own tensors."""
    own = [binding.var for binding in group]
    others = [each for binding in group[1:] for each in _tensors(binding.value) if each not in own]
    given = [*factors, *dict.fromkeys(others)]
    inner = conv.in_terms_of({name: tirx.Var(name, "int64") for name in conv.symbols})
    outputs = list(zip(own[0].ty.shape.values, inner.output_shape, strict=True))

    def typed(value: Any) -> relax.TensorType:
        """The value's type in the function's own sizes. An operand has those of the output, or fixed ones."""
        theirs = list(value.ty.shape.values)
        # Two sizes may be equal, so the one that it broadcasts against comes first.
        sizes = [
            _within(theirs[i], [outputs[i], *outputs]) for i in range(-min(len(theirs), len(outputs)), 0)
        ]
        return relax.TensorType([*theirs[: len(theirs) - len(sizes)], *sizes], value.ty.dtype)

    builder = relax.BlockBuilder()
    types = [relax.TensorType(inner.input_shape, given[0].ty.dtype), *map(typed, given[1:])]
    params = [relax.Var(name, each) for name, each in zip(_names(len(given)), types, strict=True)]
    with builder.function("fused", params, {"Primitive": True}, private=True):
        with builder.dataflow():
            conv_func = builder.add_func(
                prim_func.build_plain(conv, index_dtype="int64").without_attr("global_symbol"), "conv"
            )
            values = dict(zip(given[2:], params[2:], strict=True))
            values[own[0]] = builder.emit(relax.call_tir(conv_func, params[:2], typed(own[0])))
            for binding in group[1:]:
                call = binding.value
                arguments = [values.get(each, each) for each in operands(call)]
                if name_of(call) == CALL_TIR:
                    func = builder.add_func(mod[call.args[0]].without_attr("global_symbol"), "step")
                    values[binding.var] = builder.emit(relax.call_tir(func, arguments, typed(binding.var)))
                else:
                    values[binding.var] = builder.emit(ir.Call(call.op, arguments, call.attrs))
            result = builder.emit_output(values[own[-1]])
        fused = builder.emit_func_output(result)
    func = _with_one_epilogue(_as_prim_func(builder, fused))
    return prim_func.with_whole_phases(conv, func).with_attr("op_pattern", OPAQUE), given


def _within(size: tirx.Expr, pairs: Sequence[tuple[tirx.Expr, Any]]) -> Any:
    """What stands for a symbolic size of the caller's inside the function."""
    found = (
        ours for theirs, ours in pairs if not isinstance(size, tirx.IntImm) and tir.is_equal(size, theirs)
    )
    return next(found, size)


def as_tvm_legalizes(call: ir.Call) -> tirx.PrimFunc:
    """The annotated function that `LegalizeOps` and `annotate` make of the call."""
    builder, params = (
        relax.BlockBuilder(),
        [relax.Var(n, each.ty) for n, each in zip("xw", call.args, strict=True)],
    )
    with builder.function("main", params):
        builder.emit_func_output(builder.emit(ir.Call(call.op, params, call.attrs)))
    functions = relax.transform.LegalizeOps(enable_warning=False)(builder.get()).functions.values()
    return normal_form.annotate(next(each for each in functions if isinstance(each, tirx.PrimFunc)))


def _as_prim_func(builder: relax.BlockBuilder, fused: ir.GlobalVar) -> tirx.PrimFunc:
    """The fused function as one PrimFunc. It gets a caller, since `FuseTIR` keeps only what is called."""
    params = list(relax.utils.copy_with_new_vars(builder.get()[fused]).params)
    with builder.function("main", params):
        builder.emit_func_output(builder.emit(fused(*params)))
    passes = tvm.transform.Sequential([relax.transform.LegalizeOps(), relax.transform.FuseTIR()])
    return passes(builder.get())["fused"]


def _with_one_epilogue(func: tirx.PrimFunc) -> tirx.PrimFunc:
    sch = s_tir.Schedule(func)
    blocks = sch.get_child_blocks(sch.get_sblock("root"))
    first = next(i for i, block in enumerate(blocks) if normal_form.is_annotated(sch.get(block))) + 1
    for block in blocks[first:-1]:
        sch.compute_inline(block)
    return sch.mod["main"].without_attr("global_symbol")


def _tensors(call: ir.Call) -> list[Any]:
    """The call's tensor operands. An operator's constant of one element becomes a number in the function."""

    def is_number(value: Any) -> bool:
        return isinstance(value, ir.GenericConst) and value.ty.ndim == 0 and name_of(call) != CALL_TIR

    return [each for each in operands(call) if isinstance(each.ty, relax.TensorType) and not is_number(each)]


def _names(count: int) -> list[str]:
    return ["x", "w", *(f"operand_{i}" for i in range(count - 2))]
