"""Counts the instructions of the arithmetic on floats in a prologue or an epilogue."""

from typing import Any

import tvm_ffi
from tvm import ir, tirx

from tir_conv import tir

# As our kernels' SASS has them.
DIVISION, FUNCTIONS, OTHER_FUNCTION = 16, {"exp": 7, "sigmoid": 10, "tanh": 16, "erf": 24}, 16

_KINDS = tirx.Add, tirx.Sub, tirx.Mul, tirx.Div, tirx.Min, tirx.Max, tirx.Cast, tirx.Select, ir.Call


def instructions(values: Any) -> int:
    """Those for one element. What several of the values share is computed once."""
    distinct = {tvm_ffi.structural_hash(x): x for x in tir.find(values, _KINDS) if "float" in tir.dtype_of(x)}
    return sum(map(_of_one, distinct.values()))


def _of_one(node: tirx.Expr) -> int:
    if not isinstance(node, ir.Call):
        return DIVISION if isinstance(node, tirx.Div) else 1
    if tir.is_call(node, "if_then_else"):
        return 1
    return next((count for name, count in FUNCTIONS.items() if tir.is_call(node, name)), OTHER_FUNCTION)
