"""Finds each convolution with the elementwise operators that can be its epilogue."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from tvm import ir, relax, tirx

from tir_conv import tir
from tir_conv.relax.layers import name_of

_PLAIN = (
    "abs add astype clip divide erf exp maximum minimum multiply negative sigmoid sqrt square subtract tanh"
)
_OF_NETWORKS = "gelu gelu_tanh leakyrelu prelu relu selu silu softplus"
ELEMENTWISE = {f"relax.{name}" for name in _PLAIN.split()} | {
    f"relax.nn.{name}" for name in _OF_NETWORKS.split()
}
CALL_TIR, TRANSPOSE = "relax.call_tir", "relax.permute_dims"

Order = tuple[int, ...]


def count_uses(func: relax.Function) -> collections.Counter[Any]:
    """How many times each variable is read, in any block or by the result."""
    uses: collections.Counter[Any] = collections.Counter()

    @relax.expr_functor.visitor
    class Counting(relax.PyExprVisitor):
        def visit_var_(self, var: relax.Var) -> None:
            uses[var] += 1

        def visit_dataflow_var_(self, var: relax.Var) -> None:
            uses[var] += 1

    Counting().visit_expr(func)
    return uses


def operands(call: ir.Call) -> list[Any]:
    return list(call.args[1].fields if name_of(call) == CALL_TIR else call.args)


def epilogue(
    mod: ir.IRModule, conv: relax.VarBinding, later: Sequence[relax.Binding], uses: collections.Counter[Any]
) -> list[Any]:
    """The convolution, then the longest run of bindings that leaves only its last value for anyone else.

    `ConvertLayout` puts some operators between two transposes. Those join too, as long as both do.
    """
    members, best, upright = [conv], [conv], tuple(range(conv.var.ty.ndim))
    unread, orders = collections.Counter({conv.var: uses[conv.var]}), {conv.var: upright}
    for binding in later:
        if not _is_pointwise(mod, binding) or not (
            taken := [x for x in operands(binding.value) if x in orders]
        ):
            continue
        if (order := _order_of(binding, taken, orders)) is None:
            continue
        members.append(binding)
        unread.subtract(taken)
        if order == upright and not any(unread.values()):
            best = list(members)
        unread[binding.var], orders[binding.var] = uses[binding.var], order
    return best


def _order_of(binding: relax.VarBinding, taken: list[Any], orders: Mapping[Any, Order]) -> Order | None:
    """Where the convolution's axes are in the value. None if it broadcasts them, or mixes two orders."""
    order = orders[taken[0]]
    if name_of(binding.value) == TRANSPOSE:
        axes = binding.value.attrs.axes
        return order[::-1] if axes is None else tuple(order[int(axis)] for axis in axes)
    is_alike = all(orders[each] == order and tir.same(each.ty.shape, binding.var.ty.shape) for each in taken)
    return order if is_alike else None


def _is_pointwise(mod: ir.IRModule, binding: relax.Binding) -> bool:
    if not isinstance(binding, relax.VarBinding) or not isinstance(binding.var.ty, relax.TensorType):
        return False
    if (name := name_of(call := binding.value)) == CALL_TIR:  # which is how ONNX's Clip arrives
        return len(call.args) == 2 and is_elementwise_function(mod[call.args[0]])
    is_known = name in (*ELEMENTWISE, TRANSPOSE)
    return is_known and all(
        isinstance(each.ty, relax.TensorType) or not tir.find(each, ir.Var) for each in call.args
    )


def is_elementwise_function(func: tirx.PrimFunc) -> bool:
    """Whether the function is one store, whose indices end with those of each load."""
    stores, loops = tir.find(func.body, tirx.BufferStore), tir.find(func.body, tirx.For)
    if len(stores) != 1 or any(each.kind != tirx.ForKind.SERIAL for each in loops):
        return False
    at = list(stores[0].indices)
    is_plain = len(loops) == len(at) == len({each for each in at if isinstance(each, tirx.Var)})
    return is_plain and all(
        tir.same(list(x.indices), at[len(at) - len(x.indices) :]) for x in tir.loads(stores[0].value)
    )
