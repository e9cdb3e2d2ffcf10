"""Split-K's fixup: the warp that is last to store its slice of a tile adds them all, and runs the epilogue.

The schedule still has a second kernel for that, whose warps take the same outputs as the main kernel's. The
back end's lowering then joins the two.
"""

import math
from collections.abc import Sequence

from tvm.s_tir import Schedule
from tvm.s_tir.schedule import LoopRV

from tir_conv import annotations
from tir_conv.device import Device
from tir_conv.dtypes import size_of
from tir_conv.rules.analysis.gemm import Gemm
from tir_conv.rules.base import Estimate
from tir_conv.rules.common.view import View, split_off_vector
from tir_conv.rules.cost import gpu
from tir_conv.rules.implicit_gemm.steps import Order, digits_in_order
from tir_conv.rules.implicit_gemm.tiling import MatrixTiling

ARRIVAL_LATENCIES = 11  # of global memory, for the atomics and the two fences; fitted on an H200


def why_not(gemm: Gemm, device: Device) -> str:
    if not device.has_fixup:
        return f"{device.model} adds the slices of split-K in a second kernel, so fixup must be 0"
    # A tile's slices must be neighbouring blocks, and a symbolic size has to lead a block's number.
    return "a symbolic number of groups cannot have a fixup" if gemm.is_symbolic("g") else ""


def vector_width(gemm: Gemm, device: Device, tiling: MatrixTiling) -> int:
    """The outputs that a lane takes at once. No lane may be left over, since it would read another warp's."""
    return math.gcd(gemm.output.widths["n"], tiling.warp[1], _outputs_per_lane(device, tiling))


def added_to(main: Estimate, gemm: Gemm, device: Device, tiling: MatrixTiling) -> Estimate:
    """The estimate with the fixup, in which one SM reads all of a tile's slices. `gemm` is not yet split."""
    chip, tiles = device.chip, gemm.blocks(tiling.block_tile)
    turns = _outputs_per_lane(device, tiling) // vector_width(gemm, device, tiling)
    sums = math.prod(map(gemm.size, "gmn")) * tiling.split * size_of(gemm.accumulator)
    moving = (sums + gemm.output.bytes) / tiles / chip.architecture.l2_bytes_per_clock
    adding = gpu.overlap(
        gpu.constants_for(device),
        turns * chip.architecture.latency,
        -(-tiles // chip.sms) * moving,
    )
    seconds = (ARRIVAL_LATENCIES * chip.architecture.latency + adding) / chip.clock_ghz * 1e-9
    bound = "split-K fixup" if seconds > main.seconds else main.bound
    return Estimate(main.seconds + seconds, bound)


def split_loops(
    sch: Schedule, view: View, device: Device, tiling: MatrixTiling, order: Order
) -> list[LoopRV]:
    """The write-back's loops: the grid's digits, the warps, and a warp's bands, rows and vectors."""
    instruction, (groups_m, groups_n) = tiling.instruction, tiling.warp_grid
    tiles = view.loops(sch, view.write_back, "gmn")
    rows = [tiling.warp[0] // instruction.m, instruction.warps, instruction.m // instruction.warps]
    tiles["m"], group_m, band, warp, row = sch.split(tiles["m"], [None, groups_m, *rows])
    tiles["n"], group_n, column = sch.split(tiles["n"], [None, groups_n, tiling.warp[1]])
    vectors, lanes = split_off_vector(sch, column, vector_width(view.gemm, device, tiling))
    loops = [*digits_in_order(sch, tiles, order), group_m, group_n, warp, band, row, vectors]
    sch.reorder(*loops, lanes)
    return loops


def bind_loops(sch: Schedule, loops: Sequence[LoopRV], device: Device, slices: int) -> None:
    *grid, group_m, group_n, warp, band, row, vectors = loops
    sch.bind(sch.fuse(*grid), "blockIdx.x")
    sch.bind(sch.fuse(group_m, group_n), "threadIdx.y")
    turn, lane = sch.split(sch.fuse(band, row, vectors), [None, device.warp_size])
    sch.reorder(turn, warp, lane)
    sch.bind(sch.fuse(warp, lane), "threadIdx.x")
    sch.annotate(turn, annotations.FIXUP, slices)


def _outputs_per_lane(device: Device, tiling: MatrixTiling) -> int:
    return math.prod(tiling.warp) // (tiling.instruction.warps * device.warp_size)
