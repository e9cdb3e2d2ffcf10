"""What the parts of one tuning run share. MetaSchedule hands a builder or a runner too little to work on."""

import threading
from dataclasses import dataclass

import tvm_ffi
from tvm import ir
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from tir_conv import targets
from tir_conv.errors import ArgumentError
from tir_conv.rules.problem import Problem, tilings_in
from tir_conv.tuning import functions
from tir_conv.tuning.ranking import Choice


@dataclass(frozen=True)
class Candidate:
    problem: Problem
    choice: Choice


class Session:
    def __init__(self, target: Target, max_extra_flops: float) -> None:
        self.target, self.device, self._max_extra_flops = target, targets.device_of(target), max_extra_flops
        self.built: dict[str, Candidate | None] = {}  # by artifact path, from the builder to the runner
        self._problems: dict[int, Problem] = {}
        self._candidates: dict[int, Candidate] = {}
        self._lock = threading.Lock()  # stock search calls postprocs from several threads

    def check_target(self, context: ms.TuneContext) -> None:
        theirs = targets.device_of(targets.with_lost_name(context.target, self.target))
        if theirs != self.device:
            raise ArgumentError(f"target is {theirs}, but the tuning options were made for {self.device}")

    def problem(self, mod: ir.IRModule) -> Problem:
        key = tvm_ffi.structural_hash(mod)
        with self._lock:
            if key not in self._problems:
                workload = functions.workload(mod)
                if functions.symbolic_batch(workload["main"]) is not None:
                    raise ArgumentError(
                        "func has a symbolic batch; tune tir_conv.specialize(func, batch) instead"
                    )
                self._problems[key] = Problem(workload, self.device, self._max_extra_flops)
                self._problems[key].report_padding()
            return self._problems[key]

    def remember(self, workload: ir.IRModule, sch: Schedule) -> Candidate:
        candidate = Candidate(self.problem(workload), tuple(tilings_in(sch.trace.as_json())))
        self._candidates[tvm_ffi.structural_hash(sch.mod)] = candidate
        return candidate

    def recall(self, scheduled: ir.IRModule) -> Candidate | None:
        return self._candidates.get(tvm_ffi.structural_hash(scheduled))
