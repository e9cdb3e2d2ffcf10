"""`Mainloop`: how one tiling's operands reach the matrix units. Legality, cost and lowering all read it."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from tvm import tirx

from tir_conv import tir
from tir_conv.intrinsics.instruction import ROLES, Instruction
from tir_conv.intrinsics.layout import SharedLayout
from tir_conv.process import plugins


class Transfer(enum.StrEnum):
    """How an operand gets from global into shared memory."""

    SCALAR = "scalar loads"
    VECTOR = "vector loads"
    CP_ASYNC = "cp.async"
    TILED_TMA = "tiled TMA"
    IM2COL_TMA = "im2col TMA"

    @property
    def is_async(self) -> bool:
        """Whether the data passes through no register."""
        return self not in _THROUGH_REGISTERS


_THROUGH_REGISTERS = frozenset((Transfer.SCALAR, Transfer.VECTOR))


class Operand(NamedTuple):
    """One k-tile of an operand, on its way into shared memory."""

    layout: SharedLayout
    vector: int  # elements that one thread moves together
    is_plain: bool  # whether it is a copy, with no arithmetic on the way
    # With 1, a k-tile is all zero if the predicate of its first element fails. With 2, it is so if the next
    # k-tile's fails as well. Such a k-tile is skipped. With 0 none is.
    taps_per_k_tile: int
    predicate_period: int = 1  # k-tiles in a row over which, at the least, no element's predicate changes


class AsyncCopy(Protocol):
    """A back end's copies that finish in groups, as `cp.async` does."""

    def can_be_async(self, store: tirx.BufferStore) -> bool: ...

    def start_async(self, store: tirx.BufferStore) -> tirx.Stmt: ...

    def commit(self) -> tirx.Stmt: ...

    def wait(self, groups: int) -> tirx.Stmt: ...


class Hardware(NamedTuple):
    """What a back end gives a main loop to be built from."""

    async_copy: AsyncCopy | None = None
    has_untyped_shared: bool = False  # whether one shared buffer can be read in vectors of any length
    constants: frozenset[str] = frozenset()  # the names of the tensors that no launch writes


@dataclass(frozen=True)
class Mainloop(ABC):
    """The loop over k-tiles, for one tiling. An `Instruction` names the kind that feeds it.

    A subclass's own fields travel in the trace, so they are numbers, text, and tuples or records of those.
    """

    operands: Sequence[Operand]
    stages: int  # k-tiles that shared memory holds
    k_tiles: int
    k_blocks: int  # in a k-tile, each one instruction deep
    threads: int
    has_async_copy: bool

    name: ClassVar[str]  # traces hold it, so it never changes

    @classmethod
    def from_trace(cls, **fields: Any) -> Self:
        """The main loop with those fields, in which each plain tuple has become a list."""
        return cls(**fields)

    @classmethod
    @abstractmethod
    def why_not(cls, instruction: Instruction) -> str:
        """Why it cannot feed that instruction, or nothing."""

    @abstractmethod
    def transfer(self, operand: Operand) -> Transfer: ...

    @abstractmethod
    def predicate_bits(self, operand: Operand) -> int:
        """The most values of one copy's predicate that it works out ahead of the loop."""

    @abstractmethod
    def stage_choices(self) -> Sequence[int]:
        """The numbers of stages that it can use, the likeliest to be best first."""

    @property
    @abstractmethod
    def prefetch(self) -> int:
        """The k-tiles by which loads run ahead of their use."""

    def lower(self, loop: tirx.For, threads: Mapping[tirx.Var, int], hardware: Hardware) -> tirx.Stmt:
        """The synchronised code for the scheduled loop, whose copies are in the order of `operands`.

        By default the loop stays as it is, with one stage, and TVM adds its barriers.
        """
        return loop

    def lower_kernel(self, kernel: tirx.AttrStmt, loop: tirx.For, hardware: Hardware) -> tirx.Stmt:
        """The whole launch, with the loop lowered. It may add threads, and host code before it."""
        threads = tir.threads_of(kernel)

        def change(each: tirx.For) -> tirx.Stmt:
            return self.lower(each, threads, hardware) if each.loop_var.same_as(loop.loop_var) else each

        return tir.rewrite(kernel, tirx.For, change)

    def copies(self, operand: Operand) -> int:
        """The vectors of an operand that each thread moves for one k-tile."""
        return -(-operand.layout.rows * operand.layout.columns // (operand.vector * self.threads))

    def hoists_predicates(self, operand: Operand) -> bool:
        return self.k_tiles // operand.predicate_period <= self.predicate_bits(operand)

    def shared_bytes(self, stages: int) -> int:
        a, b = self.operands
        return stages * (a.layout.bytes + b.layout.bytes)

    @property
    def heading(self) -> str:
        return f"{self.name}, with {self.stages} of its {self.k_tiles} k-tiles in shared memory"

    @property
    def description(self) -> list[str]:
        """The lines that `explain` shows."""
        return [
            self.heading,
            *(f"{r}: {self.describe(x)}" for r, x in zip(ROLES, self.operands, strict=True)),
        ]

    def describe(self, operand: Operand) -> str:
        size = operand.vector * operand.layout.element_size
        return f"{self.transfer(operand)} of {size} bytes into {operand.layout}"


_BY_NAME: dict[str, type[Mainloop]] = {}


def add(mainloop: type[Mainloop]) -> None:
    _BY_NAME[mainloop.name] = mainloop


def registered() -> Mapping[str, type[Mainloop]]:
    plugins.load()
    return _BY_NAME
