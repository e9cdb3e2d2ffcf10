"""`Matrices`: each warp multiplies pixels by filters on the matrix units, with the patch as its im2col.

A group has fragments of its own. Several groups in one block-diagonal matrix would save multiplications,
which these layers have to spare, and would turn one group's infinity into its neighbours' NaN.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import tirx

from tir_conv import tir
from tir_conv.codegen.halo.boxes import Box
from tir_conv.codegen.halo.design import Block, Design, by_hand, move
from tir_conv.codegen.halo.fragments import Fragments, emit, part_of
from tir_conv.codegen.halo.spread import Spread
from tir_conv.codegen.halo.stencil import Tile
from tir_conv.errors import CompileError
from tir_conv.hardware.device import VECTOR_BYTES
from tir_conv.hardware.dtypes import size_of
from tir_conv.intrinsics import catalog
from tir_conv.intrinsics.instruction import Instruction, Load, Rows
from tir_conv.intrinsics.layout import ACCUMULATOR_PADDING, SharedLayout

SUMS_READ = 4  # by a lane at once


@dataclass(frozen=True)
class Matrices(Design):
    instruction_name: str
    warp: Sequence[int]  # its groups and its pixels. It has all of the block's filters.
    lanes: int
    is_unrolled: bool  # the reduction, so that the places of its taps are constants

    name = "matrices"

    @functools.cached_property
    def instruction(self) -> Instruction:
        if (found := catalog.named(self.instruction_name)) is None:
            raise CompileError(f"the schedule uses {self.instruction_name!r}, which is not registered")
        return found

    @property
    def pixels(self) -> int:
        return self.tile["p"] * self.tile["q"]

    @property
    def warp_grid(self) -> tuple[int, int]:
        return self.tile["g"] // self.warp[0], -(-self.pixels // self.warp[1])

    @property
    def warps(self) -> int:
        return math.prod(self.warp_grid)

    @property
    def threads(self) -> int:
        return self.warps * self.lanes

    @property
    def fragments(self) -> tuple[int, int, int]:
        """A warp's accumulators: along groups, pixels and filters."""
        return self.warp[0], self.warp[1] // self.instruction.m, -(-self.tile["n"] // self.instruction.n)

    @functools.cached_property
    def channels(self) -> int:
        """A group's channels, padded so that a fragment holds whole taps or a tap whole fragments."""
        count, instruction = self.layer.channels.extent, self.instruction
        if count < instruction.depth and instruction.depth.bit_count() == 1:
            return max(instruction.least_run, 1 << (count - 1).bit_length())
        return count + -count % instruction.depth

    @property
    def filters(self) -> int:
        return self.fragments[2] * self.instruction.n

    @property
    def depth(self) -> int:
        return self.layer.taps * self.channels

    @property
    def k_blocks(self) -> int:
        return -(-self.depth // self.instruction.depth)

    @functools.cached_property
    def patch(self) -> Box:
        """The patch by group, pixel and channel."""
        sides = self.layer.patch(self.tile, self.channels)
        is_short = self.channels * self._size <= VECTOR_BYTES
        pitches, pitch = {"c": 1}, self.channels if is_short else self._odd(self.channels)
        for side in sides[-2:0:-1]:
            pitches[side.name], pitch = pitch, pitch * side.extent
        pitches["g"] = self._odd(pitch)
        if self.layer.stored_dtype:
            return Box.scattered(sides, self.layer.x_start, size_of(self.layer.stored_dtype), pitches)
        return Box.into(sides, self.layer.x_start, self._size, pitches)

    @functools.cached_property
    def weights(self) -> Box:
        """A matrix for each group, after the patch."""
        sides = self.layer.weights(self.tile, self.channels, self.filters)
        if self.weight_load.transposed:
            pitches, pitch = {"n": 1}, self._odd(self.filters)
        else:
            pitches, pitch = {"n": self._odd(self.depth)}, 1
        for side in sides[:1:-1]:
            pitches[side.name], pitch = pitch, pitch * side.extent
        pitches["g"] = self._odd(max(pitch, self.filters * pitches["n"]))
        offset = self.tile["g"] * self.patch.pitches["g"]
        return Box.into(sides, self.layer.w_start, self._size, pitches, offset)

    @functools.cached_property
    def weight_load(self) -> Load:
        """Weights stay as they come, with their filters last, where a load can transpose them."""
        transposed = self.layer.filters.w_pitch == 1 and self._size == 2
        spans = self.instruction.spans("b", transposed)
        return Load("b", transposed, max(span for span in spans if self.fragments[2] % span == 0))

    @functools.cached_property
    def accumulators(self) -> SharedLayout:
        """One warp's tile for the epilogue, which takes a fragment's pixels at a time."""
        size = size_of(self.layer.accumulator)
        return SharedLayout(self.instruction.m, self.warp[0] * self.filters, size, ACCUMULATOR_PADDING)

    @property
    def shared_bytes(self) -> int:
        return self.instruction.shared_bytes(
            self._operand_count * self._size, self.warps * self.accumulators.bytes
        )

    @functools.cached_property
    def stored_tile(self) -> Tile:
        filters = math.gcd(SUMS_READ, self.tile["n"])
        if self.layer.store_axis != "q":
            return {"n": filters, "q": 1}
        a_lane = self.instruction.m * self.warp[0] * self.tile["n"] // (filters * self.lanes)
        most = 1 << max(0, a_lane.bit_length() - 1)  # longer vectors would leave lanes idle
        return {"n": filters, "q": math.gcd(most, self.layer.store_width, self.tile["q"], self.instruction.m)}

    @functools.cached_property
    def stored_tiles(self) -> Tile:
        """How many of those a warp's sums hold along each axis, the one that neighbours share first."""
        own = self.stored_tile
        counts = {"n": self.tile["n"] // own["n"], "g": self.warp[0], "q": self.instruction.m // own["q"]}
        return {axis.name: counts[axis.name] for axis in self.layer.outputs[::-1] if axis.name in counts}

    @property
    def storing(self) -> Spread:
        return Spread.of(list(self.stored_tiles.values()), self.lanes)

    def first_corners(self, lanes: np.ndarray) -> Mapping[str, Any]:
        return self._corner(self._in_band(self.storing.own(lanes % self.storing.threads)), 0, 0)

    def build(self, block: Block) -> tirx.Stmt:
        instruction, warp, lane = self.instruction, tirx.Var("warp", "int32"), tirx.Var("lane", "int32")
        along_groups, along_pixels = tir.unravelled(warp, self.warp_grid)
        group = along_groups * self.warp[0]
        pixel = along_pixels * self.warp[1]
        thread = warp * self.lanes + lane
        scope, count = instruction.operand_scope, math.prod(self.fragments)
        operands = tirx.decl_buffer((self._operand_count,), self.layer.x_dtype, "operands", scope=scope)
        c = Fragments("c", instruction, count)
        product = by_hand(
            tirx.AllocBuffer(operands),
            self.stage(block, operands, operands, thread),
            *self._clear_zeros(operands, thread),
            tir.unrolled([count], lambda i: emit(instruction.emit_fill, c.at(i))),
            tir.barrier(),
            self._reduce(operands, c, group, pixel),
        )
        body = tir.sequence(
            [tirx.AllocBuffer(c.buffer), product, self._store(block, c, warp, lane, group, pixel)]
        )
        return tir.thread_loop(
            warp, self.warps, "threadIdx.y", tir.thread_loop(lane, self.lanes, "threadIdx.x", body)
        )

    @property
    def _size(self) -> int:
        return size_of(self.layer.x_dtype)

    def _odd(self, elements: int) -> int:
        """A pitch of an odd number of vectors, with which eight rows touch every bank."""
        return SharedLayout.of_operand(1, elements, self._size, can_swizzle=False).pitch

    @property
    def _zeros(self) -> int:
        """The place of a vector of zeros, which both operands read where the last k-block has no tap."""
        return self.weights.offset + self.tile["g"] * self.weights.pitches["g"]

    @property
    def _operand_count(self) -> int:
        return self._zeros + VECTOR_BYTES // self._size

    def _clear_zeros(self, operands: tirx.Buffer, thread: tirx.Expr) -> list[tirx.Stmt]:
        clear = tirx.BufferStore(operands, tirx.const(0, self.layer.x_dtype), [self._zeros + thread])
        has_tail = self.depth % self.instruction.depth
        return [tir.only_if([thread < VECTOR_BYTES // self._size], clear)] if has_tail else []

    def _rows(self, operands: tirx.Buffer, place: Any, pitch: int, run: int, k: Any) -> Rows:
        """An operand's rows in the k-block at `k`, which is a number only for a last one that is short."""
        return Rows(operands, place, pitch, run, self.depth - k if isinstance(k, int) else 0, self._zeros)

    def _image_rows(self, operands: tirx.Buffer, group: Any, first_pixel: Any, k: Any) -> Rows:
        windows, pitches = self.layer.windows, self.patch.pitches
        steps = [axis.stride * pitches[axis.name] for axis in windows[-2:]]
        is_padded = self.warp_grid[1] * self.warp[1] > self.pixels

        def place(row: Any, column: Any) -> Any:
            # Rows past the tile are never stored, and read its first pixels again.
            pixel = (first_pixel + row) % self.pixels if is_padded else first_pixel + row
            p, q = tir.unravelled(pixel, self.block[2:])
            *taps, channel = tir.unravelled(k + column, [*(axis.taps for axis in windows), self.channels])
            pairs = zip(taps, windows, strict=True)
            at_tap = channel + sum(tap * (a.dilation * pitches[a.name]) for tap, a in pairs if a.taps > 1)
            return group * pitches["g"] + p * steps[0] + q * steps[1] + at_tap

        return self._rows(operands, place, steps[1], self.channels, k)

    def _weight_rows(self, operands: tirx.Buffer, group: Any, first_filter: Any, k: Any) -> Rows:
        pitches, transposed = self.weights.pitches, self.weight_load.transposed
        start = self.weights.offset + group * pitches["g"] + first_filter * pitches["n"] + k * pitches["c"]
        pitch, run = (pitches["c"], self.filters) if transposed else (pitches["n"], self.depth)
        return self._rows(operands, lambda row, column: start + row * pitch + column, pitch, run, k)

    def _reduce(self, operands: tirx.Buffer, c: Fragments, group: Any, pixel: Any) -> tirx.Stmt:
        """The loop over taps and channels, one fragment deep at a time, and a last k-block that is short."""
        depth, outer = self.instruction.depth, tirx.Var("k_tile", "int32")
        a, b = Fragments("a", self.instruction, 1), Fragments("b", self.instruction, self.fragments[2])
        (whole, rest), inner = divmod(self.depth, depth), max(1, self.channels // depth)

        def k_block(k: Any) -> tirx.Stmt:
            return tir.unrolled(
                [self.warp[0]], lambda g: self._multiply(operands, (a, b, c), g, group + g, pixel, k)
            )

        k_tile = tir.unrolled([inner], lambda i: k_block((outer * inner + i) * depth))
        loop = (tir.unrolled_loop if self.is_unrolled else tir.rolled_loop)(outer, whole // inner, k_tile)
        last = [k_block(whole * depth)] if rest else []
        return tir.sequence([*map(tirx.AllocBuffer, (a.buffer, b.buffer)), *[loop] * (whole > 0), *last])

    def _multiply(
        self, operands: tirx.Buffer, fragments: Sequence[Fragments], own: Any, group: Any, pixel: Any, k: Any
    ) -> tirx.Stmt:
        """One k-block of one group, which is the warp's `own` one."""
        instruction = self.instruction
        (a, b, c) = fragments
        (_, down, across) = self.fragments
        load = self.weight_load

        def load_weights(j: Any) -> tirx.Stmt:
            rows = self._weight_rows(operands, group, j * (load.span * instruction.n), k)
            return b.gather(j * load.span, load, rows)

        def use_pixels(i: Any) -> tirx.Stmt:
            rows = self._image_rows(operands, group, pixel + i * instruction.m, k)
            first = (own * down + i) * across
            products = tir.unrolled(
                [across], lambda j: emit(instruction.emit_multiply, a.at(0), b.at(j), c.at(first + j))
            )
            return tir.sequence([a.gather(0, Load("a", False, 1), rows), products])

        return tir.sequence(
            [tir.unrolled([across // load.span], load_weights), tir.unrolled([down], use_pixels)]
        )

    def _store(self, block: Block, c: Fragments, warp: Any, lane: Any, group: Any, pixel: Any) -> tirx.Stmt:
        """Takes the sums through shared memory a band at a time, so that a lane gets neighbours."""
        instruction, (groups, down, across) = self.instruction, self.fragments
        shape, top = (self.warps * instruction.m, self.accumulators.pitch), warp * instruction.m
        accumulators = tirx.decl_buffer(
            shape, self.layer.accumulator, "accumulators", scope=instruction.sums_scope
        )

        def band(i: Any) -> tirx.Stmt:
            def spill(g: Any, j: Any) -> tirx.Stmt:
                tile = part_of(
                    accumulators, (top, (g * across + j) * instruction.n), (instruction.m, instruction.n)
                )
                return emit(instruction.emit_store, c.at((g * down + i) * across + j), tile)

            finish = functools.partial(
                self._finish, block, accumulators, top, group, pixel + i * instruction.m
            )
            return tir.sequence(
                [
                    tir.barrier(),
                    tir.unrolled([groups, across], spill),
                    tir.barrier(),
                    self.storing.each(lane, finish),
                ]
            )

        return by_hand(tirx.AllocBuffer(accumulators), tir.unrolled([down], band))

    def _finish(
        self, block: Block, accumulators: tirx.Buffer, top: Any, group: Any, pixel: Any, point: list[Any]
    ) -> tirx.Stmt:
        """Reads one `stored_tile` of a band, and takes it through the epilogue."""
        at, (pixels, filters) = self._in_band(point), (self.stored_tile[axis] for axis in "qn")
        held = tir.registers("own_accumulators", pixels * filters, self.layer.accumulator)
        row, column = top + at["q"], at["g"] * self.filters + at["n"]
        read = tir.unrolled(
            [pixels], lambda q: move(held, q * filters, accumulators, [row + q, column], filters)
        )
        corner, inside = self._corner(at, group, pixel), [pixel + at["q"] < self.pixels]
        write = self.write_back(block, corner, lambda g, n, p, q: held[q * filters + n], inside)
        return tir.sequence([tirx.AllocBuffer(held), read, write])

    def _in_band(self, point: Sequence[Any]) -> dict[str, Any]:
        """The group, the filter and the pixel at which a point of `storing` starts."""
        return {
            axis: at * self.stored_tile.get(axis, 1)
            for axis, at in zip(self.stored_tiles, point, strict=True)
        }

    def _corner(self, in_band: Mapping[str, Any], group: Any, pixel: Any) -> dict[str, Any]:
        p, q = tir.unravelled(pixel + in_band["q"], self.block[2:])
        return {"g": group + in_band["g"], "n": in_band["n"], "p": p, "q": q}
