"""Ties a trace to its layer, where the lowering takes addresses from the trace and not from the TIR.

A trace replays on any function with blocks of the same names. So an operand's copy carries a fingerprint of
what it loads, made of values and not of text, which a new TVM might spell differently.
"""

import zlib
from typing import Any

import numpy as np
from tvm import s_tir, tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV

from tir_conv import tir
from tir_conv.codegen import sources
from tir_conv.errors import CompileError
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import evaluate

# Traces hold the result, so these never change.
POINTS, PRIME, SYMBOLIC_SIZE = 2048, 2**31 - 1, 3

ANOTHER_LAYER = (
    "the schedule's trace was made for another layer, whose addresses it holds; "
    "pass its tiling to tir_conv.schedule instead"
)


def mark(sch: Schedule, block: SBlockRV) -> None:
    sch.annotate(block, annotations.FINGERPRINT, _fingerprint(sch.get(block)))


def check(func: tirx.PrimFunc) -> None:
    for block in tir.find(func.body, s_tir.SBlock):
        if (marked := block.annotations.get(annotations.FINGERPRINT)) is None:
            continue
        if int(marked) != _fingerprint(block):
            raise CompileError(ANOTHER_LAYER)


def _fingerprint(copy: s_tir.SBlock) -> int:
    """A checksum of the copy's tensor and of where it reads at scattered points, or -1 if that is unknown."""
    tensor, found = sources.tensor_of(copy.body), tir.as_copy(copy.body.value)
    if copy.body.buffer.scope().startswith("global"):  # an epilogue, of which it is the store that counts
        found = tirx.BufferLoad(copy.body.buffer, copy.body.indices), []
    loads = (each for each in tir.predicated_loads(copy.body.value) if each[0].source.same_as(tensor))
    if (main := found or next(loads, None)) is None:
        return -1
    (load, predicates), counter = main, np.arange(POINTS)
    at: dict[tirx.Var, Any] = dict.fromkeys(tir.find(load.source.shape, tirx.Var), SYMBOLIC_SIZE)
    try:
        sizes = [evaluate(size, at) for size in (*load.source.shape, *(i.dom.extent for i in copy.iter_vars))]
        for i, (axis, extent) in enumerate(zip(copy.iter_vars, sizes[len(load.indices) :], strict=True)):
            at[axis.var] = (counter + 1000 * i) ** 3 % PRIME % extent
        is_read = evaluate(tirx.all(*predicates), at) if predicates else True
        places = [np.where(is_read, evaluate(index, at), -1) for index in load.indices]
    except KeyError:  # more than arithmetic on the iterators, which no marked copy had
        return -1
    numbers = np.array(np.broadcast_arrays(*sizes, *places), "<i8")
    kind = f"{load.source.dtype}{'' if found else ' with a prologue'}"
    return zlib.crc32(numbers.tobytes() + kind.encode()) >> 1
