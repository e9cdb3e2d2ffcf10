"""A convolution as a batched matrix product, in plain numbers.

`out[g, m, n] = sum over k of a[g, m, k] * b[g, n, k]`, where each axis fuses some of the block's
iterators. The output is contiguous along `n` if it is along `m` or `n` at all, so in NHWC `a` is the
input and `b` the weight, and in NCHW it is the other way round.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from tir_conv.dtypes import INT4_PER_WORD, size_of
from tir_conv.intrinsics.instruction import Role
from tir_conv.intrinsics.tensor_intrins import Form

AXES = "gmnk"
OUTER_AXIS: dict[Role, str] = {"a": "m", "b": "n"}
VECTOR_BYTES = 16


@dataclass(frozen=True)
class Part:
    """`iterator // divisor % extent`: an iterator, or one side of an iterator that has two roles.

    The output channel of a grouped convolution is a group and a channel within it. The output row of
    a transposed one is an input row and a phase.
    """

    iterator: int  # its position among the block's
    divisor: int
    extent: int  # when symbolic, that of the batch being tuned
    is_outermost: bool  # of its iterator, so that no modulo is needed
    is_symbolic: bool = False


@dataclass(frozen=True)
class Access:
    """How an operand is read from global memory, or the output written to it."""

    dtype: str
    bytes: int  # of every tensor involved
    widths: Mapping[str, int]  # along each axis, the most elements that can move as one vector
    density: Mapping[str, float]  # along each axis, the share of a warp's sectors that it uses
    is_copy: bool  # no arithmetic on the way, so the copy engine can do it
    conditions: int  # comparisons that guard it

    @property
    def element_size(self) -> int:
        return size_of(self.dtype)

    def prefers(self, axis: str, other: str) -> bool:
        """Whether it moves in longer vectors along `axis`, or in equally long but denser ones."""
        return (self.widths[axis], self.density[axis]) > (self.widths[other], self.density[other])


@dataclass(frozen=True)
class Gemm:
    parts: Mapping[str, tuple[Part, ...]]  # of each axis, outermost first; none if its extent is one
    operands: Mapping[Role, Access]
    output: Access
    output_order: str  # its axes, outermost in memory first
    form: Form
    dtype: str  # as the multiplication sees it: "int4" for words, "tfloat32" where that is allowed
    accumulator: str
    why_no_matrix_product: str  # empty when the term is `a * b`, each cast to the accumulator

    def size(self, axis: str) -> int:
        return self._sizes[axis]

    @functools.cached_property
    def _sizes(self) -> dict[str, int]:
        return {axis: math.prod(part.extent for part in parts) for axis, parts in self.parts.items()}

    @property
    def macs(self) -> int:
        return math.prod(self.size(axis) for axis in AXES)

    @property
    def flops(self) -> int:
        return 2 * self.macs * (INT4_PER_WORD if self.dtype == "int4" else 1)

    def tiles(self, axis: str, tile: int) -> int:
        return -(-self.size(axis) // tile)

    def executed_macs(self, tile: Mapping[str, int]) -> int:
        """With each axis padded to a multiple of its tile."""
        return math.prod(self.tiles(axis, tile.get(axis, 1)) * tile.get(axis, 1) for axis in AXES)

    def extra_work(self, tile: Mapping[str, int]) -> float:
        """(executed - useful) / useful multiply-adds."""
        return self.executed_macs(tile) / self.macs - 1

    def __str__(self) -> str:
        batch = f"{self.size('g')} x " if self.size("g") > 1 else ""
        shape = f"M={self.size('m')}, N={self.size('n')}, K={self.size('k')}"
        return f"{batch}({shape}), {self.dtype} into {self.accumulator}"
