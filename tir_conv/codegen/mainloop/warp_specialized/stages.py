"""`Stages`: the pipeline between a producer and its consumers, with two mbarriers for each stage."""

import itertools
from collections.abc import Sequence

from tvm import tirx

from tir_conv import tir
from tir_conv.codegen.mainloop.warp_specialized import ptx
from tir_conv.intrinsics.layout import SwizzledTile

ALIGNMENT = 1024  # of a tile, whose swizzle is a function of the address
BARRIER_BYTES = 8


def bytes_needed(tile_bytes: Sequence[int], count: int) -> int:
    """The shared memory for that many stages, wherever it starts."""
    return ALIGNMENT + count * (sum(map(_aligned, tile_bytes)) + 2 * BARRIER_BYTES)


class Stages:
    """The pipeline as one thread sees it. It goes through the stages in turn, across tiles."""

    def __init__(self, start: tirx.Expr, tiles: Sequence[SwizzledTile], count: int) -> None:
        self._start, self.count = start, count
        *self._offsets, self._bytes = itertools.accumulate(
            (_aligned(t.layout.bytes) for t in tiles), initial=0
        )
        self._loaded_bytes = sum(each.layout.bytes for each in tiles)
        self._state = tir.registers("stage", 2, "int32")
        self.stage, self._parity = self._state[0], self._state[1]

    def declare(self) -> list[tirx.Stmt]:
        zero = tirx.const(0, "int32")
        return [tirx.AllocBuffer(self._state), *(tirx.BufferStore(self._state, zero, [i]) for i in range(2))]

    def set_up(self, consumer_warps: int) -> tirx.Stmt:
        stage = tirx.Var("i", "int32")
        both = [ptx.init_barrier(self.full(stage), 1), ptx.init_barrier(self.empty(stage), consumer_warps)]
        each_stage = tir.unrolled_loop(stage, self.count, tir.sequence(both))
        return tir.sequence([each_stage, ptx.publish_barriers()])

    def tile(self, operand: int, stage: tirx.Expr | None = None) -> tirx.Expr:
        """The address of an operand's tile in this stage, or in that one."""
        return self._start + (self.stage if stage is None else stage) * self._bytes + self._offsets[operand]

    def descriptor_start(self, operand: int) -> tirx.Expr:
        """The same as a descriptor has it: within the block's own memory, in units of 16 bytes."""
        return self._start // 16 % 2**14 + self.stage * (self._bytes // 16) + self._offsets[operand] // 16

    def full(self, stage: tirx.Expr) -> tirx.Expr:
        return self._start + self.count * self._bytes + BARRIER_BYTES * stage

    def empty(self, stage: tirx.Expr) -> tirx.Expr:
        return self.full(stage + self.count)

    def wait_until_empty(self) -> tirx.Stmt:
        return ptx.wait_for_phase(self.empty(self.stage), self._parity ^ 1)

    def expect(self, stage: tirx.Expr) -> tirx.Stmt:
        """The producer's promise of a k-tile's bytes."""
        return ptx.expect_bytes(self.full(stage), self._loaded_bytes)

    def wait_until_full(self) -> tirx.Stmt:
        return ptx.wait_for_phase(self.full(self.stage), self._parity)

    def advance(self) -> list[tirx.Stmt]:
        is_last, state = self.stage == self.count - 1, self._state
        return [
            tirx.BufferStore(state, self._parity ^ is_last.astype("int32"), [1]),
            tirx.BufferStore(state, tirx.Select(is_last, tirx.const(0, "int32"), self.stage + 1), [0]),
        ]


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT
