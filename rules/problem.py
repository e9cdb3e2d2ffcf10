"""`Problem`: a function's convolutions on one device, and scheduling it with a tiling for each."""

import contextlib
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tvm import ir, s_tir
from tvm.s_tir import Schedule
from tvm.s_tir.schedule import SBlockRV

from tir_conv import tir
from tir_conv.codegen.halo import pooling
from tir_conv.errors import TVM_ERRORS, Error, ScheduleError, cause_of
from tir_conv.hardware.device import Device
from tir_conv.process.notices import say_once
from tir_conv.rules import plain, winograd
from tir_conv.rules.analysis.block import analyse
from tir_conv.rules.base import Declined, Site
from tir_conv.rules.canonical import as_written, normal_form
from tir_conv.rules.canonical.named_sizes import NamedSizes
from tir_conv.rules.ranking import Ranking
from tir_conv.rules.tiling import Tiling
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import Sizes

DEFAULT_MAX_EXTRA_FLOPS = 2.0
SEPARATOR = "; "  # between the tilings of a choice, in its text

Choice = tuple[Tiling, ...]  # one tiling for each convolution of a function


class Problem:
    """A function on a device. `sizes` stand in for the symbolic ones wherever a number is needed."""

    def __init__(
        self,
        mod: ir.IRModule,
        device: Device,
        max_extra_flops: float = DEFAULT_MAX_EXTRA_FLOPS,
        sizes: Sizes | None = None,
    ) -> None:
        self.mod, self.device, self.sizes = mod, device, sizes or {}
        self.convolutions: list[Ranking] = []
        with readable_errors():
            self._named = NamedSizes(mod)
            (sch, blocks), sizes = _start(self._named.mod), self._named.values(sizes or {})
            self.transforms = [winograd.describe(sch, block, sizes) for block in winograd.find(sch)]
            for block in blocks:
                conv = examine(sch, block, device, max_extra_flops, sizes)
                self.convolutions.append(conv)
                if block is not blocks[-1]:  # what this one fuses decides what the next one reads
                    conv.apply(sch, block, conv.offer(conv.leader).tilings[0])

    def schedule(self, tilings: Sequence[Tiling], attrs: Mapping[str, Any] | None = None) -> Schedule:
        """The whole function scheduled, in a module that also has those attributes."""
        with readable_errors():
            mod = self._named.mod
            sch = self._with_kernels(mod.with_attrs(attrs) if attrs else mod, tilings)
            for block in plain.remaining(sch):
                plain.bind(sch, block, self.device.threads_per_block)
            return self._named.restore(sch)

    def plain_blocks(self, tilings: Sequence[Tiling]) -> list[Declined]:
        """The blocks that `schedule` gives a plain launch of their own, each with the reason."""
        with readable_errors():
            sch = self._with_kernels(self._named.mod, tilings)
            left = plain.remaining(sch)[: -pooling.BLOCKS if self.pools(tilings) else None]
            alone = (b for b in left if annotations.FOLLOWS not in sch.get(b).annotations)
            return [plain.why_remaining(sch, block) for block in alone]

    def pools(self, tilings: Sequence[Tiling]) -> bool:
        return any(
            conv.rule_of(each).pools(each) for conv, each in zip(self.convolutions, tilings, strict=False)
        )

    def report_padding(self) -> None:
        """Says so when the caller's function or limit, and not the hardware, idles the matrix units."""
        for declined in self._untiled():
            say_once(f"a convolution is not tiled, and so is slow: {declined}")
        for conv in self.convolutions:
            if conv.rules[conv.leader].report(conv.offer(conv.leader).tilings[0]).instruction:
                continue
            passed_over = list(conv.rules)[: list(conv.rules).index(conv.leader)]
            for declined in (each for rule in passed_over for each in conv.offer(rule).declined):
                if declined.is_policy:
                    say_once(f"{conv.name} ({conv.gemm}) uses the {conv.leader} rule: {declined.reason}")

    def check_tunable(self) -> None:
        if not self.convolutions:
            reasons = "; ".join(map(str, self._untiled()))
            raise ScheduleError(
                f"func has nothing to tune, and tir_conv.schedule runs it as written: {reasons}"
            )

    def _untiled(self) -> list[Declined]:
        blocks = tir.find(self.mod["main"].body, s_tir.SBlock)
        return [
            as_written.declined(each) for each in blocks if annotations.HAS_CONVOLUTION in each.annotations
        ]

    def _with_kernels(self, mod: ir.IRModule, tilings: Sequence[Tiling]) -> Schedule:
        sch, blocks = _start(mod)
        for block, conv, tiling in zip(blocks, self.convolutions, tilings, strict=True):
            conv.apply(sch, block, tiling)
        for block in winograd.find(sch) if self.transforms else ():
            winograd.apply(sch, block, self.device.threads_per_block)
        return sch


def examine(
    sch: Schedule, block: SBlockRV, device: Device, max_extra_flops: float, sizes: Sizes | None = None
) -> Ranking:
    """The ranking for one annotated block. The schedule is left as it is."""
    gemm, accesses = analyse(sch, block, sizes)
    for access in (gemm.output, *gemm.operands.values()):
        if reason := device.why_no_dtype(access.dtype):
            raise ScheduleError(reason)
    found, site = sch.get(block), Site(sch.mod[sch.func_working_on], gemm, accesses, device, max_extra_flops)
    pinned = found.annotations.get(annotations.TILING)
    return Ranking(found.name_hint, site, None if pinned is None else str(pinned))


def text_of(choice: Sequence[Tiling]) -> str:
    return SEPARATOR.join(map(str, choice))


@contextlib.contextmanager
def readable_errors() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except TVM_ERRORS as error:
        if place := _place_in_extension(error):
            cause = f"{type(error).__name__}: {cause_of(error)}"
            raise ScheduleError(f"an extension failed in {place}: {cause}") from error
        raise ScheduleError(f"TVM cannot schedule the function: {cause_of(error)}") from None


def _place_in_extension(error: BaseException) -> str:
    """The innermost line of someone else's code that the error passed through, or nothing."""
    known = {"tir_conv", "tvm", "tvm_ffi", "numpy", *sys.stdlib_module_names}
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "tvm").partition(".")[0] not in known:
            return f"{frame.f_code.co_filename}, line {line}"
    return ""


def _start(mod: ir.IRModule) -> tuple[Schedule, list[SBlockRV]]:
    """A new schedule, and its annotated blocks."""
    sch = Schedule(mod)
    found = sch.get_child_blocks(sch.get_sblock("root"))
    blocks = [block for block in found if normal_form.is_annotated(sch.get(block))]
    if not normal_form.is_ours(mod["main"]):
        raise ScheduleError(
            'func has no block with schedule_rule="tir_conv"; tir_conv.annotate(func) adds it'
        )
    if len(blocks) > 1:
        _give_each_its_own_inputs(sch, blocks)
    return sch, blocks


def _give_each_its_own_inputs(sch: Schedule, blocks: Sequence[SBlockRV]) -> None:
    """Copies each block's inputs, or inlining a padding that two share would put it inside a product."""
    for block in blocks:
        for index in range(len(sch.get(block).reads)):
            sch.cache_read(block, index, "global", consumer_blocks=[block])
