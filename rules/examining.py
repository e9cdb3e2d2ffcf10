"""Examines a schedule's annotated blocks: a `Ranking` for each, and for each chain among them."""

import itertools
from collections.abc import Sequence

from tvm import s_tir, tirx
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV

from tir_conv import tir
from tir_conv.errors import ScheduleError
from tir_conv.hardware.device import Device
from tir_conv.rules import plain
from tir_conv.rules.analysis import chains
from tir_conv.rules.analysis.block import analyse
from tir_conv.rules.base import Site
from tir_conv.rules.ranking import Ranking, parsed, pin_of
from tir_conv.rules.tiling import either
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import Sizes


def examine(
    sch: Schedule,
    blocks: Sequence[SBlockRV],
    device: Device,
    max_extra_flops: float,
    sizes: Sizes | None = None,
) -> tuple[list[Ranking], dict[range, Ranking]]:
    """The rankings for annotated blocks, and for the chains among them. The schedule is left as it is."""
    sch, sites = sch.copy() if len(blocks) > 1 else sch, list[Site]()
    names = [sch.get(each).name_hint for each in blocks]
    pins = {
        i: str(x)
        for i, block in enumerate(blocks)
        if (x := sch.get(block).annotations.get(annotations.TILING))
    }
    for block in blocks:
        sites.append(_site(sch, block, device, max_extra_flops, sizes))
        if len(blocks) > 1:  # what this one fuses decides what the next one reads
            plain.bind_fused(sch, block, device.threads_per_block)
    by_run = {range(i, i + parsed(text, pin_of(names[i]))[0].layers): text for i, text in pins.items()}
    singles = [Ranking(names[i], each, by_run.get(range(i, i + 1))) for i, each in enumerate(sites)]
    func, found = sch.mod[sch.func_working_on], {}
    for run in chains.runs(
        [each.accesses for each in sites], _follow_at_once(func, list(map(sch.get, blocks)))
    ):
        layers = sites[run.start : run.stop]
        gemm = chains.ChainGemm.of(func, [each.gemm for each in layers], [each.accesses for each in layers])
        site = Site(func, gemm, layers[-1].accesses, device, max_extra_flops, layers)
        found[run] = Ranking(" and ".join(names[run.start : run.stop]), site, by_run.get(run))
    for run in (each for each in by_run if len(each) > 1):
        if run not in found:
            raise ScheduleError(why_no_chain(names[run.start], len(run)))
        if taken := [names[i] for i in run[1:] if i in pins]:
            raise ScheduleError(
                f"{taken[0]} asks for a tiling of its own, and {names[run.start]} for a chain with it"
            )
    return singles, found


def _site(
    sch: Schedule, block: SBlockRV, device: Device, max_extra_flops: float, sizes: Sizes | None
) -> Site:
    gemm, accesses = analyse(sch, block, sizes)
    for access in (gemm.output, *gemm.operands.values()):
        if reason := device.why_no_dtype(access.dtype):
            raise ScheduleError(reason)
    return Site(sch.mod[sch.func_working_on], gemm, accesses, device, max_extra_flops)


def _follow_at_once(func: tirx.PrimFunc, blocks: Sequence[s_tir.SBlock]) -> list[bool]:
    """For each convolution, whether no launch lies between it and the one before."""
    launches = [tir.find(nest, s_tir.SBlock) for nest in tir.nests_of(func)]
    launches = [each for each in launches if not any(annotations.FOLLOWS in x.annotations for x in each)]
    places = [next(i for i, each in enumerate(launches) if any(map(block.same_as, each))) for block in blocks]
    return [False, *(after == before + 1 for before, after in itertools.pairwise(places))]


def why_no_chain(name: str, layers: int) -> str:
    lengths = either(chains.LENGTHS)
    return (
        f"{name} starts no chain of {layers} layers: a chain has {lengths}, each of which multiplies the "
        "result of the one before it, with no launch in between"
    )
