"""Finds each convolution with the elementwise operators that can be its epilogue."""

import collections
from collections.abc import Sequence
from typing import Any

from tvm import relax

from tir_conv import tir
from tir_conv.relax.layers import name_of

_PLAIN = (
    "abs add astype clip divide erf exp maximum minimum multiply negative sigmoid sqrt square subtract tanh"
)
_OF_NETWORKS = "gelu gelu_tanh leakyrelu prelu relu selu silu softplus"
ELEMENTWISE = {f"relax.{name}" for name in _PLAIN.split()} | {
    f"relax.nn.{name}" for name in _OF_NETWORKS.split()
}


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


def epilogue(
    conv: relax.VarBinding, later: Sequence[relax.Binding], uses: collections.Counter[Any]
) -> list[Any]:
    """The convolution, then the longest run of bindings that leaves only its last value for anyone else."""
    members, best = [conv], [conv]
    unread = collections.Counter({conv.var: uses[conv.var]})
    for binding in later:
        if not _is_elementwise(binding, conv) or not any(each in unread for each in binding.value.args):
            continue
        members.append(binding)
        unread.subtract(each for each in binding.value.args if each in unread)
        if not any(unread.values()):
            best = list(members)
        unread[binding.var] = uses[binding.var]
    return best


def _is_elementwise(binding: relax.Binding, conv: relax.VarBinding) -> bool:
    """One that broadcasts the convolution to a larger shape is not."""
    if not isinstance(binding, relax.VarBinding) or name_of(binding.value) not in ELEMENTWISE:
        return False
    return tir.same(binding.var.ty.shape, conv.var.ty.shape)
