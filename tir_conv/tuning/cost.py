"""An analytical estimate of a kernel's time, from its work, traffic, occupancy and waves.

Its constants are round figures for recent NVIDIA chips, which stand in for other GPUs. It has
not been fitted to measurements.
"""

import math
from dataclasses import dataclass

from tir_conv.devices import SECTOR_BYTES, Device
from tir_conv.devices.adreno import AdrenoDevice
from tir_conv.dtypes import size_of
from tir_conv.intrinsics.instruction import ROLES
from tir_conv.rules.direct_tilings import DirectTiling
from tir_conv.rules.gemm import OUTER_AXIS, Access, Gemm
from tir_conv.rules.matrix_tilings import MatrixTiling
from tir_conv.rules.texture_tilings import TextureTiling
from tir_conv.rules.tiling import Tiling
from tir_conv.rules.winograd import Transform
from tir_conv.tuning import cpu_cost, texture_cost
from tir_conv.tuning.overlap import overlap

LAUNCH_SECONDS = 2e-6
SCHEDULERS = 4  # on one SM; each issues an instruction a clock and has its own matrix unit
SHARED_BYTES_PER_CLOCK = 128  # on one SM, and L1's too
L2_BYTES_PER_CLOCK = 32  # to one SM
GLOBAL_LATENCY = 500  # clocks
SHARED_LATENCY = 60  # a barrier, and the first load after it
TRANSFORM_INSTRUCTIONS = 8  # for each element that a transform loads or stores

# Multiply-adds a clock, relative to fp16.
_MATRIX_RATE = {"tfloat32": 0.5, "int8": 2, "uint8": 2, "int4": 4, "float8_e4m3fn": 2, "float8_e5m2": 2}


@dataclass(frozen=True)
class Work:
    """What one block does. Clocks are those of an SM whose schedulers all have a warp."""

    warps: int
    registers: int  # of one thread
    shared_bytes: int
    math_clocks: float  # this and the next three are for one step
    instructions: float  # of one warp
    shared_traffic: float
    l2_traffic: float
    prefetch: int  # steps by which loads run ahead of their use
    epilogue_instructions: float  # of one warp


def estimate(gemm: Gemm, device: Device, tiling: Tiling, registers: int | None = None) -> float:
    """Estimated seconds. `registers` is the compiler's count, where the kernel has been compiled."""
    if device.is_cpu:
        return cpu_cost.estimate(gemm, device, tiling)
    if isinstance(tiling, TextureTiling):
        return texture_cost.estimate(gemm, device, tiling)
    chip, tile = device.chip, tiling.block_tile
    work = _work(gemm, device, tiling)
    blocks = math.prod(gemm.tiles(axis, tile.get(axis, 1)) for axis in "gmn")
    per_sm = -(-blocks // chip.sms)
    resident = min(per_sm, _occupancy(work, device, registers or work.registers))
    full_waves, rest = divmod(per_sm, resident)
    # With an SM for every block, the phase that skips nothing decides the time.
    steps = gemm.steps(tile["k"], tiling.skips_missing_taps and per_sm > 1)
    clocks = full_waves * _wave(work, resident, steps) + (_wave(work, rest, steps) if rest else 0)
    traffic = gemm.output.bytes + sum(operand.bytes for operand in gemm.operands.values())
    return LAUNCH_SECONDS + overlap(clocks / chip.clock_ghz, traffic / chip.memory_gb_per_s) * 1e-9


def estimate_transform(transform: Transform, device: Device) -> float:
    """Estimated seconds for one of Winograd's transforms."""
    if device.is_cpu:
        return cpu_cost.estimate_transform(transform, device)
    chip = device.chip
    warps_per_sm = -(-transform.threads // (device.warp_size * chip.sms))
    issue = transform.accesses * TRANSFORM_INSTRUCTIONS * -(-warps_per_sm // SCHEDULERS)
    nanoseconds = overlap(
        (issue + 2 * GLOBAL_LATENCY) / chip.clock_ghz, transform.bytes / chip.memory_gb_per_s
    )
    launch = texture_cost.LAUNCH_SECONDS if isinstance(device, AdrenoDevice) else LAUNCH_SECONDS
    return launch + nanoseconds * 1e-9


def _occupancy(work: Work, device: Device, registers: int) -> int:
    """Blocks that fit on one SM together."""
    sm, threads = device.chip.architecture, work.warps * device.warp_size
    reserved = sm.shared_per_sm - sm.shared_per_block
    by_registers = sm.registers_per_sm // (threads * -(-registers // 8) * 8)
    by_shared = sm.shared_per_sm // max(1, work.shared_bytes + reserved)
    return max(1, min(sm.blocks_per_sm, sm.threads_per_sm // threads, by_registers, by_shared))


def _wave(work: Work, blocks: int, steps: float) -> float:
    """Clocks for that many blocks sharing one SM."""
    warps_per_scheduler = -(-blocks * work.warps // SCHEDULERS)
    math_of_one_warp = work.math_clocks * SCHEDULERS / work.warps
    throughput = overlap(
        math_of_one_warp * warps_per_scheduler,
        work.instructions * warps_per_scheduler,
        blocks * work.shared_traffic / SHARED_BYTES_PER_CLOCK,
        blocks * work.l2_traffic / L2_BYTES_PER_CLOCK,
    )
    alone = math_of_one_warp + work.instructions + SHARED_LATENCY
    latency = max(alone, GLOBAL_LATENCY / work.prefetch) if work.prefetch else alone + GLOBAL_LATENCY
    ends = 2 * GLOBAL_LATENCY + work.epilogue_instructions * max(2, warps_per_scheduler)
    return steps * overlap(throughput, latency) + ends


def _work(gemm: Gemm, device: Device, tiling: Tiling) -> Work:
    if isinstance(tiling, MatrixTiling):
        return _matrix_work(gemm, device, tiling)
    assert isinstance(tiling, DirectTiling)
    return _direct_work(gemm, device, tiling)


def _matrix_work(gemm: Gemm, device: Device, tiling: MatrixTiling) -> Work:
    instruction, (warp_m, warp_n) = tiling.instruction, tiling.warp
    slabs = tiling.block[2] // instruction.depth
    multiplies = tiling.multiplies
    instructions, shared, l2 = 10.0 + multiplies * instruction.multiply_instructions, 0.0, 0.0
    for role, side, width in zip(ROLES, tiling.warp, tiling.vectors, strict=False):
        operand, tile = gemm.operands[role], tiling.shared_tile(gemm, role)
        loads = slabs * side // (instruction.extent(role) * tile.load.span)
        copy = _instructions_per_load(operand) + (0 if tiling.is_async(gemm, device, role) else 2)
        instructions += (
            loads * instruction.load_instructions(tile.load) + tiling.copies(gemm, device, role) * copy
        )
        tile_bytes = tile.rows * tile.columns * tile.element_size
        shared += tile_bytes * max(1, 4 / (width * tile.element_size))
        shared += tiling.warps * side * tiling.block[2] * tile.element_size
        used = operand.density[OUTER_AXIS[role] if tile.load.transposed else "k"]
        l2 += tile_bytes / min(used, tile.columns * tile.element_size / SECTOR_BYTES)
    macs = tiling.warps * multiplies * instruction.m * instruction.n * instruction.k
    is_async = all(tiling.is_async(gemm, device, role) for role in ROLES)
    sums = warp_m * warp_n / device.warp_size
    return Work(
        warps=tiling.warps,
        registers=tiling.registers(gemm, device),
        shared_bytes=tiling.shared_bytes(gemm),
        math_clocks=macs / _matrix_rate(device, tiling),
        instructions=instructions,
        shared_traffic=shared,
        l2_traffic=l2,
        prefetch=tiling.stages - 1 if is_async else min(1, tiling.stages - 1),
        epilogue_instructions=sums * (2 + 8 / tiling.vectors[2]),
    )


def _matrix_rate(device: Device, tiling: MatrixTiling) -> float:
    instruction = tiling.instruction
    rate = device.chip.matrix_macs * _MATRIX_RATE.get(instruction.dtype, 1)
    return rate * (device.chip.fp32_accumulate_rate if instruction.accumulator == "float32" else 1)


def _direct_work(gemm: Gemm, device: Device, tiling: DirectTiling) -> Work:
    threads, tile = math.prod(tiling.threads), tiling.block_tile
    warps = -(-threads // device.warp_size)
    macs = tiling.outputs * tiling.tile[3] * (16 if gemm.dtype == "int4" else 1)
    instructions, l1, l2 = 4.0 + macs, 0.0, 0.0
    for role, width in zip(ROLES, tiling.vectors, strict=False):
        operand, axes = gemm.operands[role], ("g", OUTER_AXIS[role], "k")
        elements = tiling.operand_elements(role)
        instructions += elements / width * _instructions_per_load(operand)
        instructions += elements * (operand.dtype != gemm.accumulator)
        l1 += warps * elements / width * SHARED_BYTES_PER_CLOCK * _lines_per_load(gemm, tiling, operand)
        runs = [
            tile[axis] * operand.element_size / SECTOR_BYTES
            for axis in axes
            if operand.density.get(axis, 0) > 0.3
        ]
        l2 += math.prod(tile[axis] for axis in axes) * operand.element_size / min(1, max(runs, default=0.25))
    stores = tiling.outputs / tiling.vectors[2] * _lines_per_load(gemm, tiling, gemm.output)
    return Work(
        warps=warps,
        registers=32 + tiling.outputs + sum(map(tiling.operand_elements, ROLES)),
        shared_bytes=0,
        math_clocks=warps * device.warp_size * macs / device.chip.architecture.fp32_lanes,
        instructions=instructions,
        shared_traffic=l1,
        l2_traffic=l2,
        prefetch=4 if tiling.is_unrolled(gemm) else 1,
        epilogue_instructions=2 * tiling.outputs + 8 * stores,
    )


def _lines_per_load(gemm: Gemm, tiling: DirectTiling, access: Access) -> float:
    """Cache lines that one warp's load or store touches: its lanes spread in the output's order."""
    lines, lanes = 1.0, 32
    for axis in reversed(gemm.output_order):
        along = min(lanes, tiling.threads["gmn".index(axis)])
        lanes //= along
        if axis in access.density:
            is_contiguous = access.density[axis] > 0.3
            span = along * tiling.thread_tile[axis] * size_of(access.dtype) / SHARED_BYTES_PER_CLOCK
            lines *= min(along, max(1, span)) if is_contiguous else along
    return lines


def _instructions_per_load(operand: Access) -> float:
    """The load, its address and its guards."""
    return 3 + operand.conditions + (0 if operand.is_copy else 4)
