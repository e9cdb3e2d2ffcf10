"""Tells which of the tensors that a copy reads is the one that it moves."""

import math
from typing import Any

from tvm import tirx

from tir_conv import tir
from tir_conv.tir.evaluation import evaluate


def tensor_of(copy: Any) -> tirx.Buffer | None:
    """The tensor that it moves. A prologue reads others too, which are smaller."""
    tensors = (each.source for each in tir.loads(copy) if each.source.scope().startswith("global"))
    return max(tensors, key=bulk, default=None)


def bulk(tensor: tirx.Buffer) -> int:
    """Its elements when every symbolic size is large. Those of a flat tensor then overflow its own type."""
    sizes: dict[tirx.Var, Any] = dict.fromkeys(tir.find(tensor.shape, tirx.Var), 1024)
    return math.prod(int(evaluate(each, sizes)) for each in tensor.shape)
