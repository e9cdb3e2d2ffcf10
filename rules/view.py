"""The steps that every rule shares: seeing a block as a padded GEMM, and moving vectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tvm import tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import ExprRV, LoopRV, SBlockRV

from tir_conv import annotations, tir
from tir_conv.intrinsics.instruction import ROLES, Role
from tir_conv.rules import fusion, pattern, plain
from tir_conv.rules.analysis import read_index
from tir_conv.rules.gemm import AXES, Gemm, Part


@dataclass(frozen=True)
class View:
    """A block that multiplies padded matrices, which exist only until their blocks are placed."""

    gemm: Gemm
    product: SBlockRV  # iterates over `axes`
    write_back: SBlockRV  # from the sums to global memory, epilogue included; over `axes` but k
    axes: str  # those of the GEMM's that have an extent

    def only(self, axes: str) -> str:
        return "".join(axis for axis in axes if axis in self.axes)

    @property
    def grid_order(self) -> str:
        """The axes that blocks run over, outermost first.

        With the longer side first, blocks that run together share the larger operand's tile in L2. A
        symbolic batch goes before that, so that no thread divides by it.
        """
        gemm = self.gemm

        def rank(axis: str) -> tuple[bool, int]:
            return any(part.is_symbolic for part in gemm.parts[axis]), gemm.size(axis) * (axis != "g")

        return "".join(sorted(self.only("gmn"), key=rank, reverse=True))

    def loops(self, sch: Schedule, block: SBlockRV, axes: str = AXES) -> dict[str, LoopRV]:
        """The innermost loops of a block, which run over `axes`."""
        axes = self.only(axes)
        return dict(zip(axes, sch.get_loops(block)[-len(axes) :], strict=True))

    def read_index(self, sch: Schedule, role: Role) -> int:
        factors = pattern.match(sch.get(self.product)).factors
        return read_index(sch, self.product, factors[(role == "a") == self.gemm.form.b_first].source)

    def layout(self, sch: Schedule, axes: str) -> tirx.IndexMap:
        """From the product's iterators to an array over `axes`."""
        return index_map(sch, self.product, lambda *at: [at[self.axes.index(a)] for a in self.only(axes)])


def view_as_gemm(
    sch: Schedule, block: SBlockRV, gemm: Gemm, tile: Mapping[str, int], layouts: Mapping[Role, str]
) -> View:
    """Fuse the iterators into GEMM axes, and pad each to a multiple of its tile."""
    axes = "".join(axis for axis in AXES if gemm.parts[axis])
    _order_loops_like_iterators(sch, block)
    sch.transform_block_layout(
        block, index_map(sch, block, lambda *at: [_fuse(gemm.parts[axis], at) for axis in axes])
    )
    draft = View(gemm, block, block, axes)
    for role in ROLES:
        sch.reindex(block, ("read", draft.read_index(sch, role)))  # only this simplifies `(g * 4 + n) // 4`
        sch.reindex_cache_read(block, draft.read_index(sch, role), "global", draft.layout(sch, layouts[role]))
    write_back = sch.reindex_cache_write(block, 0, "local", draft.layout(sch, "gmn"))
    fusion.fuse_epilogue(sch, write_back)
    sch.pad_einsum(block, [tile.get(axis, 1) for axis in axes])
    # The split of write_back's loops will guard the edge, so the block that cuts the padding off can go.
    (consumer,) = sch.get_consumers(block)
    if not fusion.same_block(sch, consumer, write_back):
        sch.compute_inline(consumer)
    return View(gemm, block, write_back, axes)


def read_operand(sch: Schedule, view: View, role: Role, scope: str) -> SBlockRV:
    """A block that gathers the operand straight from the kernel's inputs, padding and all."""
    copy = sch.cache_read(view.product, view.read_index(sch, role), scope)
    fusion.inline_producers(sch, copy)
    return copy


def split_off_vector(sch: Schedule, loop: LoopRV, width: ExprRV) -> tuple[LoopRV, LoopRV]:
    """The loop over vectors, and the loop within one.

    `sch.vectorize` emits CUDA that does not compile when TVM cannot see that fused indices are
    contiguous. The analysis has already proved it, so the loop is marked for our own lowering.
    """
    vectors, lanes = sch.split(loop, [None, width])
    sch.annotate(lanes, annotations.VECTOR, 1)
    return vectors, lanes


def sample(sch: Schedule, choices: Sequence[int], chosen: int) -> ExprRV:
    """A decision that MetaSchedule can draw again, each choice half as likely as the one before."""
    weights = [0.5**rank for rank in range(len(choices))]
    probabilities = [weight / sum(weights) for weight in weights]
    return sch.sample_categorical(list(choices), probabilities, decision=list(choices).index(chosen))


def unroll(sch: Schedule, *loops: LoopRV) -> None:
    for loop in loops:
        sch.unroll(loop)


def index_map(sch: Schedule, block: SBlockRV, mapping: Callable[..., Sequence[Any]]) -> tirx.IndexMap:
    """An `IndexMap` over the block's iterators, in their own integer type."""
    at = [tirx.Var(f"i{i}", tir.dtype_of(axis.var)) for i, axis in enumerate(sch.get(block).iter_vars)]
    return tirx.IndexMap(at, list(mapping(*at)), None)


def _order_loops_like_iterators(sch: Schedule, block: SBlockRV) -> None:
    """`transform_block_layout` wants the two orders to agree."""
    loops = {sch.get(loop).loop_var: loop for loop in sch.get_loops(block)}
    values = list(plain.realize_of(sch, block).iter_values)
    if all(value in loops for value in values) and not tir.same(values, list(loops)):
        sch.reorder(*(loops[value] for value in values))


def _fuse(parts: Sequence[Part], iterators: Sequence[tirx.Var]) -> tirx.Expr:
    fused = pattern.value_of(parts[0], iterators)
    for part in parts[1:]:
        fused = fused * part.extent + pattern.value_of(part, iterators)
    return fused
