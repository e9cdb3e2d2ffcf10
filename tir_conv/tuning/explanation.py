"""`explain`: what `schedule` would choose, what that wastes, and why the alternatives lost."""

from collections.abc import Sequence
from dataclasses import dataclass

from tvm import ir, tirx
from tvm.s_tir import meta_schedule as ms

from tir_conv import targets
from tir_conv.devices import Device
from tir_conv.errors import DatabaseError
from tir_conv.rules.matrix_tilings import MatrixTiling
from tir_conv.rules.problem import DEFAULT_MAX_EXTRA_FLOPS, Convolution
from tir_conv.rules.tiling import Declined, Tiling
from tir_conv.tuning import ranking
from tir_conv.tuning.cost import estimate
from tir_conv.tuning.scheduling import Request


@dataclass(frozen=True)
class BlockReport:
    block: str
    gemm: str
    rule: str
    instruction: str | None
    tiling: str
    extra_work: float  # (executed - useful) / useful multiply-adds
    declined: Sequence[Declined]

    def __str__(self) -> str:
        rows = [
            ("rule", self.rule),
            ("instruction", self.instruction or "none"),
            ("tiling", self.tiling),
            ("padding", f"{self.extra_work:.2f}x extra work (counted)"),
            *(("" if i else "not chosen", str(each)) for i, each in enumerate(self.declined)),
        ]
        return "\n".join([f"{self.block}: {self.gemm}", *(f"  {label:<12} {text}" for label, text in rows)])


@dataclass(frozen=True)
class Explanation:
    """Print it, or read its fields."""

    blocks: Sequence[BlockReport]  # one for each convolution
    seconds: float
    kind: str  # "measured" or "estimated"
    flops: int
    device: Device
    batch: int | None  # the one that the figures are for, if the function's is symbolic

    def __str__(self) -> str:
        model, chip = self.device.model, self.device.chip.name
        source = f"{self.kind} for {model}" + (
            f" as if {chip}" if self.kind == "estimated" and model != chip else ""
        )
        source += ", a CPU driver" if self.device.is_cpu else ""
        source += f" at batch {self.batch}; the kernel serves any batch" if self.batch else ""
        speed = f"{self.seconds * 1e6:.1f} us, {self.flops / self.seconds / 1e9:,.0f} GFLOPS ({source})"
        return "\n".join([*map(str, self.blocks), speed])

    __repr__ = __str__


def explain(
    func: tirx.PrimFunc | ir.IRModule,
    target: targets.TargetSpec,
    database: ms.Database | None = None,
    *,
    max_extra_flops: float = DEFAULT_MAX_EXTRA_FLOPS,
    batch: int | None = None,
) -> Explanation:
    """Takes the same arguments as `schedule`."""
    request = Request.checked(func, target, database, max_extra_flops, batch)
    problem, entry = request.problem(), request.entry
    if entry and len(entry.choice) != len(problem.convolutions):
        raise DatabaseError("database's best record was not made by our rules, so only its trace explains it")
    choice = request.choose(problem)
    pairs = zip(problem.convolutions, choice, strict=True)
    return Explanation(
        blocks=[_report(conv, problem.device, tiling) for conv, tiling in pairs],
        seconds=entry.seconds if entry else ranking.estimate_choice(problem, choice),
        kind=entry.kind if entry else "estimated",
        flops=sum(conv.gemm.flops for conv in problem.convolutions),
        device=problem.device,
        batch=request.batch if request.is_symbolic else None,
    )


def _report(conv: Convolution, device: Device, tiling: Tiling) -> BlockReport:
    instruction = _instruction(tiling)
    seconds = estimate(conv.gemm, device, tiling)
    rivals: dict[str | None, float] = {}
    for theirs, other in ranking.ranked(conv, device):
        rivals.setdefault(_instruction(other), theirs / seconds)
    slower = [
        Declined(name, f"its best tiling is estimated to take {ratio:.2f}x the time")
        for name, ratio in rivals.items()
        if name and name != instruction
    ]
    return BlockReport(
        block=conv.name,
        gemm=str(conv.gemm),
        rule=tiling.rule,
        instruction=instruction,
        tiling=str(tiling).partition(" ")[2],
        extra_work=tiling.extra_work(conv.gemm),
        declined=[*slower, *conv.declined],
    )


def _instruction(tiling: Tiling) -> str | None:
    return tiling.instruction.name if isinstance(tiling, MatrixTiling) else None
