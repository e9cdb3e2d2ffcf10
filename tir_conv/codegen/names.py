"""Keeps a function's own names from being read as code, since TVM prints them as they are."""

import functools
import re

from tvm import ir, tirx

from tir_conv import tir


def safe_module(func: tirx.PrimFunc) -> ir.IRModule:
    return ir.IRModule({"main": make_safe(func).with_attr("global_symbol", "main")})


def make_safe(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """Idempotent. A buffer may be called `half`, since TVM adds `_ptr` to that, but a number may not."""
    counters = {loop.loop_var for loop in tir.find(func.body, tirx.For)}
    sizes = set(tir.find([param.shape for param in tir.tensors(func)], tirx.Var))

    @functools.cache
    def renamed(var: tirx.Var) -> tirx.Var:
        if tirx.is_buffer_var(var):
            name = re.sub(r"\W|^(?=\d)", "_", var.name, flags=re.ASCII) or "buffer"
        else:
            name = "i" if var in counters else "batch" if var in sizes else "value"
        return var if name == var.name else tirx.Var(name, var.ty)

    return tir.rewrite(func, tirx.Var, renamed)
