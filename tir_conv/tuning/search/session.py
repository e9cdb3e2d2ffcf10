"""What the parts of one tuning run share. MetaSchedule hands a builder or runner too little to work on."""

import threading
from dataclasses import dataclass

import tvm_ffi
from tvm import ir
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from tir_conv import targets, tir
from tir_conv.errors import ArgumentError
from tir_conv.hardware.device import Device
from tir_conv.rules import catalog
from tir_conv.rules.catalog import tilings_in
from tir_conv.rules.problem import Choice, Problem
from tir_conv.tir import annotations
from tir_conv.tuning import functions
from tir_conv.tuning.search import logs, stock
from tir_conv.tuning.search.learning import Correction

_ADVICE = "give both what tir_conv.target returns"


@dataclass(frozen=True)
class Trial:
    """What a scheduled module was made from."""

    mod: ir.IRModule
    problem: Problem | None = None  # unless TVM's own rules scheduled it
    choice: Choice = ()


class Session:
    def __init__(self, target: Target, max_extra_flops: float) -> None:
        self.target, self.device, self._max_extra_flops = target, targets.device_of(target), max_extra_flops
        self.built: dict[str, Trial] = {}  # by artifact path, from the builder to the runner
        self.correction = Correction()
        self._problems: dict[int, Problem] = {}
        self._lock = threading.Lock()  # stock search calls mutators from several threads

    def check_target(self, context: ms.TuneContext) -> None:
        logs.keep_quiet()
        self.check_device(targets.device_of(targets.with_lost_name(context.target, self.target)))
        if "max_shared_memory_per_block" not in context.target.attrs:
            raise ArgumentError(f"target lacks the limits that MetaSchedule checks: {_ADVICE}")

    def check_device(self, theirs: Device) -> None:
        if theirs != self.device:
            raise ArgumentError(
                f"target is {theirs}, but the tuning options were made for {self.device}: {_ADVICE}"
            )

    def problem(self, mod: ir.IRModule) -> Problem:
        key = tvm_ffi.structural_hash(mod)
        with self._lock:
            if key not in self._problems:
                workload = functions.workload(mod)
                if tir.symbols(workload["main"]):
                    raise ArgumentError("func has a symbolic size: tune tir_conv.specialize(func) instead")
                problem = Problem(workload, self.device, self._max_extra_flops)
                problem.check_tunable()
                problem.report_padding()
                self._problems[key] = problem
            return self._problems[key]

    def forget(self) -> None:
        """A problem holds thousands of tilings, which a caller who is done with it need not keep."""
        with self._lock:
            self._problems.clear()

    def describe(self, workload: ir.IRModule, sch: Schedule) -> Trial:
        if stock.is_stock(workload):
            return Trial(workload)
        problem, choice = self.problem(workload), tilings_in(sch.trace.as_json())
        if not problem.is_whole(choice):
            raise ArgumentError("space left a convolution of func untiled: tune tir_conv.annotate(func)")
        return Trial(problem.mod, problem, choice)

    def propose(self, problem: Problem, choice: Choice) -> Schedule:
        """The choice's schedule, whose module says what it was made from, since a builder gets only that."""
        proposal = {"workload": ms.database.Workload(problem.mod), "target": self.target}
        return problem.schedule(
            choice, {annotations.PROPOSAL: proposal | {"tilings": list(map(str, choice))}}
        )

    def read_proposal(self, scheduled: ir.IRModule) -> Trial | None:
        """The trial behind a module that any session proposed, or None for another module."""
        if (proposal := scheduled.get_attr(annotations.PROPOSAL)) is None:
            return None
        self.check_device(targets.device_of(proposal["target"]))
        if "tilings" not in proposal:
            return Trial(proposal["workload"].mod)
        tilings = (catalog.read(str(text)) for text in proposal["tilings"])
        choice = tuple(sketch.with_knobs(**knobs) for sketch, knobs in tilings)
        problem = self.problem(proposal["workload"].mod)
        return Trial(problem.mod, problem, choice)

    def take_built(self, path: str) -> Trial:
        if path not in self.built:
            raise ArgumentError("the runner of tune_options needs the builder that came with it")
        return self.built.pop(path)
