"""Reads a block as a GEMM: its axes, and how its operands and its output move through memory."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tvm import ir, s_tir, tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV

from tir_conv import tir
from tir_conv.codegen.epilogue import clipping
from tir_conv.codegen.epilogue.stores import Epilogue, with_followers
from tir_conv.hardware.dtypes import size_of
from tir_conv.intrinsics.instruction import ROLES, Role
from tir_conv.intrinsics.tensor_intrins import Spelling
from tir_conv.rules.analysis import arithmetic, pattern
from tir_conv.rules.analysis.gemm import OUTER_AXIS, Gemm, MissingTaps, Part
from tir_conv.rules.analysis.memory import Footprint
from tir_conv.rules.analysis.sizes import formulas_of, has_symbolic_image
from tir_conv.rules.analysis.taps import TapPredicate
from tir_conv.rules.fusion import inlining
from tir_conv.rules.fusion.epilogue import fuse_epilogue
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import Sizes


@dataclass(frozen=True)
class Accesses:
    """What the numbers of a `Gemm` were read from."""

    iterators: pattern.Iterators
    operands: Mapping[Role, Footprint]
    epilogue: Epilogue
    output: Footprint  # of its stores, and then of its loads
    has_fixed_image: bool  # nothing is symbolic but a batch, and that is not summed
    formulas: Mapping[tirx.Var, tirx.Expr]  # for the symbolic sizes that follow from others
    values: Mapping[Role, tirx.Expr]  # each operand in terms of the kernel's inputs
    scratch: Callable[[], tuple[Schedule, SBlockRV]]  # a copy of the schedule as it was, to try a rewrite on


def analyse(sch: Schedule, block: SBlockRV, sizes: Sizes | None = None) -> tuple[Gemm, Accesses]:
    """The block as a GEMM, with `sizes` for the symbolic ones. The schedule is left as it is."""
    conv = sch.get(block)
    found = pattern.match(conv)
    iterators = pattern.Iterators(conv, found.factors, sizes)
    values = [_read_from_global(sch, block, factor) for factor in found.factors]
    inputs = [Footprint(_largest_first(tir.predicated_loads(value)), iterators) for value in values]
    epilogue, output = _written_to_global(sch, block, iterators)

    shared, own, summed = pattern.classify(found, iterators)
    b_first = _least_stride(output, own[0]) < _least_stride(output, own[1])
    order = (1, 0) if b_first else (0, 1)
    element_sizes = [size_of(tir.dtype_of(factor)) for factor in found.factors]
    parts = {
        "g": output.in_memory_order(shared),
        "m": output.in_memory_order(own[order[0]]),
        "n": output.in_memory_order(own[order[1]]),
        "k": _order_of_summation(summed, own, inputs, element_sizes),
    }
    predicates = {
        role: TapPredicate(values[i], iterators, shared) for role, i in zip(ROLES, order, strict=True)
    }
    parts["k"], missing = _with_missing_taps(predicates, parts["k"])
    operands = {}
    for role, i in zip(ROLES, order, strict=True):
        axes = {axis: parts[axis] for axis in ("g", OUTER_AXIS[role], "k")}
        is_copy = tir.as_copy(values[i]) is not None
        operands[role] = inputs[i].describe(
            tir.dtype_of(found.factors[i]), axes, is_copy, _operations(values[i])
        )
    gemm = Gemm(
        parts=parts,
        operands=operands,
        output=output.describe(
            str(epilogue.tensors[0].dtype),
            {axis: parts[axis] for axis in "gmn"},
            False,
            arithmetic.instructions([each.value for each in epilogue.stores]),
        ),
        output_order="".join(sorted("gmn", key=lambda a: _least_stride(output, parts[a]), reverse=True)),
        form=Spelling(b_first, found.sum_last),
        dtype=_multiplied_as(conv, found),
        accumulator=tir.dtype_of(found.term),
        why_no_matrix_product=_why_no_matrix_product(conv, found),
        missing=missing,
    )
    roles, before = dict(zip(ROLES, order, strict=True)), sch.copy()
    return gemm, Accesses(
        iterators,
        {role: inputs[i] for role, i in roles.items()},
        epilogue,
        output,
        _has_fixed_image(func := sch.mod[sch.func_working_on], iterators),
        formulas_of(func),
        {role: values[i] for role, i in roles.items()},
        lambda: (before.copy(), block),
    )


def _operations(value: tirx.Expr) -> int:
    """The arithmetic and the conversions of floats in an operand's formula."""
    nodes = tir.find(value, (tirx.Add, tirx.Sub, tirx.Mul, tirx.Div, tirx.Min, tirx.Max, tirx.Cast))
    return sum("float" in tir.dtype_of(each) for each in nodes)


def _has_fixed_image(func: tirx.PrimFunc, iterators: pattern.Iterators) -> bool:
    symbolic = [part for part in iterators.variables if part.is_symbolic]
    return not (has_symbolic_image(func) or any(p.divisor > 1 or iterators.is_summed(p) for p in symbolic))


def _with_missing_taps(
    predicates: Mapping[Role, TapPredicate], summed: tuple[Part, ...]
) -> tuple[tuple[Part, ...], MissingTaps | None]:
    """The order of summation that lets missing taps be skipped, and which they are."""
    for role, predicate in predicates.items():
        if predicate.exists:
            has_tap = predicate.table(order := predicate.taps_first(summed))
            length = math.prod(part.extent for part in order) // len(has_tap[0])
            if 0 < (missing := MissingTaps(role, length, has_tap)).share_present < 1:
                return order, missing
    return summed, None


def _least_stride(footprint: Footprint, parts: Sequence[Part]) -> float:
    return min(map(footprint.stride, parts), default=math.inf)


def _order_of_summation(
    summed: Sequence[Part], own: Sequence[Sequence[Part]], inputs: Sequence[Footprint], sizes: Sequence[int]
) -> tuple[Part, ...]:
    """One operand's order in memory: whichever lets the two move in fewer and denser vectors."""

    def cost(order: tuple[Part, ...]) -> float:
        total = 0.0
        for footprint, outer, size in zip(inputs, own, sizes, strict=True):
            axes = [axis for axis in (order, footprint.in_memory_order(outer)) if axis]
            total += min((1 / footprint.width(a, size) / footprint.density(a) for a in axes), default=0)
        return total

    orders = list(dict.fromkeys(footprint.in_memory_order(summed) for footprint in inputs))
    return orders[0] if len(orders) == 1 else min(orders, key=cost)


def _read_from_global(sch: Schedule, block: SBlockRV, load: ir.TensorLoad) -> tirx.Expr:
    """`load` in terms of the kernel's inputs, once its producers are inlined."""
    scratch = sch.copy()
    copy = scratch.cache_read(block, read_index(scratch, block, load.source), "local")
    inlining.inline_producers(scratch, copy)
    store = scratch.get(copy).body
    return tir.substitute(store.value, _bindings(store.indices, load.indices))


def _written_to_global(
    sch: Schedule, block: SBlockRV, iterators: pattern.Iterators
) -> tuple[Epilogue, Footprint]:
    """The fused epilogue in terms of the block's iterators, and everything that it touches."""
    scratch = sch.copy()
    copy = scratch.cache_write(block, 0, "local")
    bindings = _bindings(scratch.get(copy).body.indices, sch.get(block).body.indices)
    fuse_epilogue(scratch, copy)
    fused = scratch.get(copy)
    stores = with_followers(scratch.mod[scratch.func_working_on], fused).epilogue.stores
    epilogue, accumulators = Epilogue(tir.substitute(stores, bindings)), scratch.get(block).body.buffer
    inside = [tir.substitute(each, bindings) for each in clipping.conditions(fused)]
    written = [(tirx.BufferLoad(each.buffer, each.indices), inside) for each in epilogue.stores]
    reads = [each for each in epilogue.loads if not each[0].source.same_as(accumulators)]
    return epilogue, Footprint([*written, *reads], iterators)


def _bindings(variables: Sequence[tirx.Expr], values: Sequence[tirx.Expr]) -> dict[tirx.Var, tirx.Expr]:
    pairs = zip(variables, values, strict=True)
    return {var: value.astype(tir.dtype_of(var)) for var, value in pairs if isinstance(var, tirx.Var)}


def _largest_first(
    accesses: list[tuple[ir.TensorLoad, list[tirx.Expr]]],
) -> list[tuple[ir.TensorLoad, list[tirx.Expr]]]:
    return sorted(accesses, key=lambda access: len(tir.find(access[0].indices, tirx.Var)), reverse=True)


def main_load(value: tirx.Expr) -> ir.TensorLoad:
    """The expression's largest load, which a `Footprint` has first."""
    return _largest_first(tir.predicated_loads(value))[0][0]


def read_index(sch: Schedule, block: SBlockRV, buffer: tirx.Buffer) -> int:
    return next(i for i, region in enumerate(sch.get(block).reads) if region.source.same_as(buffer))


def _multiplied_as(conv: s_tir.SBlock, found: pattern.SumOfProducts) -> str:
    dtype = "int4" if found.packs_int4 else tir.dtype_of(found.factors[0])
    return "tfloat32" if dtype == "float32" and conv.annotations.get(annotations.ALLOW_TF32) else dtype


def _why_no_matrix_product(conv: s_tir.SBlock, found: pattern.SumOfProducts) -> str:
    first, second = found.factors
    if not tir.same(
        found.term, tir.product(first, second, _multiplied_as(conv, found), tir.dtype_of(found.term))
    ):
        return "it rounds each product before widening it; cast the two factors instead"
    return ""
