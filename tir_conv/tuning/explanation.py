"""`explain`: what `schedule` would choose, what that wastes, and why the alternatives lost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tir_conv.errors import DatabaseError, ScheduleError
from tir_conv.hardware.device import Device
from tir_conv.rules.base import Declined
from tir_conv.rules.problem import Choice, Problem
from tir_conv.rules.ranking import Ranked, Ranking
from tir_conv.rules.tiling import Tiling
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import Sizes
from tir_conv.tuning import picks
from tir_conv.tuning.request import Candidate, Request

SHOWN = 3  # tilings of each rule


@dataclass(frozen=True)
class BlockReport:
    block: str
    gemm: str
    rule: str
    instruction: str | None
    tiling: str  # without its first word; `chosen` has the whole text
    extra_work: float  # (executed - useful) / useful multiply-adds
    declined: Sequence[Declined]
    memory: Sequence[str] = ()  # where the texture rule keeps each tensor
    mainloop: Sequence[str] = ()
    chosen: Candidate | None = None
    best: Sequence[Candidate] = ()  # the first few of each rule

    def __str__(self) -> str:
        rows = {
            "rule": [self.rule],
            "instruction": [self.instruction or "none"],
            "tiling": [str(self.chosen or self.tiling)],
            "bound by": [f"{self.chosen.bound} (estimated)"] if self.chosen else [],
            "main loop": self.mainloop,
            "padding": [f"{self.extra_work:.2f}x extra work (counted)"],
            "memory": self.memory,
            "not chosen": list(map(str, self.declined)),
            "estimates": as_table(self.best),
        }
        lines = [
            f"  {'' if i else label:<12} {text}" for label, row in rows.items() for i, text in enumerate(row)
        ]
        return "\n".join([f"{self.block}: {self.gemm}", *lines])


def as_table(candidates: Sequence[Candidate]) -> list[str]:
    """A line for each: its estimated time, its rule, what bounds it, and its text."""
    cells = [(f"{each.seconds * 1e6:,.1f} us", each.rule, each.bound, each.tiling) for each in candidates]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [f"{a:>{widths[0]}}  {b:<{widths[1]}}  {c:<{widths[2]}}  {text}" for a, b, c, text in cells]


@dataclass(frozen=True)
class Explanation:
    """The result of `explain` for a function. Print it, or read its fields."""

    blocks: Sequence[BlockReport]  # one for each convolution, or for each chain of them
    seconds: float
    kind: str  # "measured" or "estimated"
    flops: int
    device: Device
    batch: int | None  # the one that the figures are for, if the function's is symbolic
    max_batch: int | None = None  # that its textures can hold
    transforms: Sequence[str] = ()  # Winograd's, which are a launch each
    plain: Sequence[Declined] = ()  # the blocks that run as written, a launch each, and why
    sizes: Sizes = field(default_factory=dict)  # that the figures are for, of each symbolic size

    @property
    def speed(self) -> str:
        """The time and the GFLOPS, with where they come from."""
        if not self.blocks:
            return "No convolution is tiled, so there is no estimate."
        model, chip = self.device.model, self.device.chip.name
        source = f"{self.kind} for {model}" + (
            f" as if {chip}" if self.kind == "estimated" and model != chip else ""
        )
        source += ", a CPU driver" if self.device.is_cpu else ""
        rate = self.flops / self.seconds / 1e9
        return f"{self.seconds * 1e6:.1f} us, {rate:,.0f} GFLOPS ({source}{self._at_sizes})"

    @property
    def _at_sizes(self) -> str:
        if len(self.sizes) > bool(self.batch):
            return " at " + ", ".join(f"{name}={size}" for name, size in self.sizes.items())
        serves = f"batches up to {self.max_batch}" if self.max_batch else "any batch"
        return f" at batch {self.batch}; the kernel serves {serves}" if self.batch else ""

    def __str__(self) -> str:
        around = (
            f"Winograd transforms, a launch each: {', '.join(self.transforms)}. FLOPS are the direct ones."
        )
        plain = [
            f"{each.subject} runs as written, in a launch of its own: {each.reason}" for each in self.plain
        ]
        return "\n".join([*map(str, self.blocks), *[around] * bool(self.transforms), *plain, self.speed])

    __repr__ = __str__


def of_request(request: Request) -> Explanation:
    problem, entry = request.problem, request.entry
    if entry and not problem.is_whole(entry.choice):
        raise DatabaseError("database's best record was not made by our rules, so only its trace explains it")
    pairs = problem.kernels(request.choice)
    batches = [conv.rule_of(each).report(each).max_batch for conv, each in pairs]
    seconds, kind = time_of(request)
    return Explanation(
        blocks=[_report(conv, each, _others(request, conv, each)) for conv, each in pairs],
        seconds=seconds,
        kind=kind,
        flops=_flops(request) or sum(conv.gemm.flops for conv in problem.convolutions),
        device=problem.device,
        batch=request.batch,
        sizes=request.sizes,
        max_batch=min(filter(None, batches), default=None),
        transforms=[each.name for each in problem.transforms],
        plain=problem.plain_blocks(request.choice),
    )


def time_of(request: Request) -> tuple[float, str]:
    """The record's seconds or an estimate, and which. A stored estimate may be for another stand-in chip."""
    if (entry := request.entry) and (entry.kind == "measured" or request.device.has_fixed_chip):
        return entry.seconds, entry.kind
    return picks.estimate(request.problem, request.choice).seconds, "estimated"


def _flops(request: Request) -> int:
    """Those that the function asks to have reported, or 0."""
    attrs = request.mod["main"].attrs
    if request.batch:
        return int(attrs.get(annotations.IMAGE_FLOPS, 0)) * request.batch
    return int(attrs.get(annotations.FLOPS, 0))


def _others(request: Request, conv: Ranking, chosen: Tiling) -> list[Declined]:
    """Why each other rule lost to the chosen tiling's, and each chain that starts with its convolution."""
    problem, rivals = request.problem, (each for each in conv.applicable if each != chosen.rule)
    found = [Declined(each, _why_lost(request, conv, each)) for each in rivals]
    for run, chain in problem.chains.items():
        if problem.convolutions[run.start] is conv:
            found += [Declined(f"a chain of {chain.name}", each) for each in _why_no_chain(request, run)]
    return found


def _why_no_chain(request: Request, run: range) -> list[str]:
    problem = request.problem
    if run not in problem.optional_chains:
        return [each.reason for each in problem.chains[run].declined]
    chain = problem.chains[run]
    if request.tiling is not None or request.entry is not None:
        return [_why_lost(request, chain, chain.leader)]
    apart = sum(problem.convolutions[i].field[0].estimate.seconds for i in run)
    return [picks.why_doubted(chain) or _compared(chain.field[0].estimate.seconds / apart)]


def _why_lost(request: Request, conv: Ranking, rule: str) -> str:
    problem, best = request.problem, request.entry
    if request.tiling is not None:
        return "another rule's tiling was asked for"
    trials = [each for each in request.entries if (conv, rule) in _rules_in(problem, each.choice)]
    if best and (times := [each.seconds for each in trials if each.kind == "measured"]):
        return f"its best trial took {min(times) / best.seconds:.2f}x the time (measured)"
    if trials and all(each.kind == "failed" for each in trials):
        return f"every trial of it failed ({len(trials)})"
    if rule == conv.leader:
        default = "it is the default here, but " * (conv.layers == 1)
        return f"{default}the database's best record is another rule's"
    reason = conv.rules[rule].why_doubted() or _by_estimate(conv, rule)
    return f"{reason}, and no trial of this rule has been measured" if rule in conv.contenders else reason


def _rules_in(problem: Problem, choice: Choice) -> list[tuple[Ranking, str]]:
    try:
        return (
            [(conv, each.rule) for conv, each in problem.kernels(choice)] if problem.is_whole(choice) else []
        )
    except ScheduleError:  # a stored chain that the function no longer has
        return []


def _by_estimate(conv: Ranking, rule: str) -> str:
    return _compared(conv.ranked(rule)[0].estimate.seconds / conv.ranked()[0].estimate.seconds)


def _compared(ratio: float) -> str:
    return _slower(ratio) + (", which is within the model's margin" if ratio < 1 else "")


def _slower(ratio: float) -> str:
    return f"its best tiling is estimated to take {ratio:.2f}x the time"


def _report(conv: Ranking, tiling: Tiling, other_rules: Sequence[Declined]) -> BlockReport:
    rule = conv.rule_of(tiling)
    report = rule.report(tiling)
    best = [each for name in conv.applicable for each in conv.ranked(name)[:SHOWN]]
    return BlockReport(
        block=conv.name,
        gemm=str(conv.gemm),
        rule=rule.name,
        instruction=report.instruction,
        tiling=str(tiling).partition(" ")[2],
        extra_work=rule.extra_work(tiling),
        declined=[*_other_instructions(conv, tiling), *other_rules, *conv.declined],
        memory=report.memory,
        mainloop=report.mainloop,
        chosen=Candidate.of((tiling,), conv.estimate(tiling)),
        best=[Candidate.of((each.tiling,), each.estimate) for each in best],
    )


def _other_instructions(conv: Ranking, chosen: Tiling) -> list[Declined]:
    """How the best tiling of each other instruction of the same rule compares."""
    rule, firsts = conv.rule_of(chosen), dict[object, Ranked]()
    for each in conv.ranked(rule.name):
        firsts.setdefault(each.tiling.genes[0], each)
    ratios: dict[str | None, float] = {}
    for estimate, tiling in firsts.values():
        ratios.setdefault(rule.report(tiling).instruction, estimate.seconds / conv.estimate(chosen).seconds)
    own = rule.report(chosen).instruction
    return [Declined(name, _slower(ratio)) for name, ratio in ratios.items() if name and name != own]
