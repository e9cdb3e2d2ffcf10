"""What one block of an implicit GEMM does, counted from its `Collective`, and the time that it takes."""

import math

from tir_conv.rules.base import Estimate
from tir_conv.rules.cost import copies, cpu, gpu
from tir_conv.rules.implicit_gemm.warps.collective import Collective, vector_axis


def estimate(collective: Collective, registers: int | None = None) -> Estimate:
    """The main kernel's time."""
    gemm, device, tiling = collective.gemm, collective.device, collective.tiling
    blocks = gemm.blocks(tiling.block_tile)
    if device.is_cpu:
        main_loop = gemm.k_tiles(tiling.block[2], skips=True) * _cpu_clocks(collective)
        return cpu.estimate(device, blocks, main_loop, tiling.block[0] * tiling.block[1])
    # With an SM for every block, the phase that skips nothing decides the time.
    k_tiles = gemm.k_tiles(tiling.block[2], skips=blocks > device.chip.sms)
    return gpu.Model(device, count(collective, registers)).estimate(gemm, blocks, k_tiles)


def count(collective: Collective, registers: int | None = None) -> gpu.Work:
    tiling, mainloop, device = collective.tiling, collective.mainloop, collective.device
    instruction, multiplies = tiling.instruction, tiling.multiplies
    instructions, shared, l2 = float(copies.LOOP) + multiplies * instruction.multiply_instructions, 0.0, 0.0
    for load, operand, side in zip(collective.loads, mainloop.operands, tiling.warp, strict=True):
        loads = mainloop.k_blocks * side // (instruction.extent(load.role) * load.span)
        instructions += loads * instruction.load_instructions(load)
        instructions += copies.instructions(collective.gemm, mainloop, load.role, operand, vector_axis(load))
        shared += copies.shared_traffic(operand)
        shared += tiling.warps * side * tiling.block[2] * operand.layout.element_size
        l2 += copies.l2_traffic(collective.gemm, load.role, operand, vector_axis(load))
    rate = device.chip.matrix_macs * instruction.rate
    rate *= device.chip.fp32_accumulate_rate if instruction.accumulator == "float32" else 1
    return gpu.Work(
        warps=tiling.warps,
        registers=registers or collective.registers,
        shared_bytes=collective.shared_bytes(tiling.stages),
        math_clocks=tiling.warps * multiplies * instruction.m * instruction.n * instruction.k / rate,
        instructions=instructions,
        requests=sum(map(mainloop.copies, mainloop.operands)),
        wide_requests=copies.wide_requests(mainloop),
        shared_traffic=shared,
        l2_traffic=l2,
        prefetch=mainloop.prefetch,
        epilogue_instructions=gpu.epilogue_instructions(
            math.prod(tiling.warp) / device.warp_size, tiling.vector_out
        ),
    )


def _cpu_clocks(collective: Collective) -> float:
    """Clocks for one k-tile of one block, on a CPU driver."""
    tiling, mainloop = collective.tiling, collective.mainloop
    loaded = sum(tiling.warp) * tiling.block[2] * cpu.CLOCKS_PER_LOADED_ELEMENT
    copied = sum(map(mainloop.copies, mainloop.operands)) * cpu.CLOCKS_PER_COPY
    copied *= tiling.stages  # what is fetched ahead hides nothing, and is spilled while it waits
    macs = math.prod(tiling.block) * cpu.CLOCKS_PER_MAC[collective.gemm.accumulator]
    return macs + tiling.warps * (loaded + copied)
