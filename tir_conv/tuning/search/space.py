"""The design space, with the mutator and cost model that let any search strategy explore it."""

import random
from typing import Any

import numpy as np
from tvm import ir
from tvm.ir.utils import derived_object
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.schedule import Trace

from tir_conv.rules.catalog import tilings_in
from tir_conv.targets.backend import backend_of
from tir_conv.tuning import picks
from tir_conv.tuning.search import stock
from tir_conv.tuning.search.session import Session


@derived_object
class Space(ms.space_generator.PySpaceGenerator):
    """One sketch a trace. Stages and vector widths are decisions in it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.sch_rules: list[Any] = []
        self.postprocs = [
            StockPostprocs(),
            ms.postproc.VerifyGPUCode(),
            *backend_of(session.device).postprocs(),
        ]
        self.mutator_probs = {MutateTiling(session): 1.0}

    def _initialize_with_tune_context(self, context: ms.TuneContext) -> None:
        self._session.check_target(context)
        if context.mod is not None and not stock.is_stock(context.mod):
            self._session.problem(context.mod)  # so that a bad function is refused before tuning starts
        for part in (*self.postprocs, *self.mutator_probs):
            part._initialize_with_tune_context(context)

    def generate_design_space(self, mod: ir.IRModule) -> list[Schedule]:
        if stock.is_stock(mod):
            return stock.sketches(stock.space_for(mod, self._session.target), mod)
        problem = self._session.problem(mod)
        found: list[Schedule] = []
        for form in problem.forms:
            sketches = list(map(picks.varied_sketches, form))
            count = min(max(map(len, sketches)), picks.CHAIN_SKETCHES if found else picks.SKETCHES)
            found += [problem.schedule([each[i % len(each)] for each in sketches]) for i in range(count)]
        return found

    def clone(self) -> ms.SpaceGenerator:
        return Space(self._session)


@derived_object
class StockPostprocs(ms.postproc.PyPostproc):
    """TVM's own postprocs, for a task that its rules schedule. They would undo ours."""

    def _initialize_with_tune_context(self, context: ms.TuneContext) -> None:
        is_stock = context.mod is not None and stock.is_stock(context.mod)
        self._postprocs = stock.space_for(context.mod, context.target).postprocs if is_stock else []

    def apply(self, sch: Schedule) -> bool:
        return all(each.apply(sch) for each in self._postprocs)

    def clone(self) -> ms.Postproc:
        return StockPostprocs()


@derived_object
class MutateTiling(ms.mutator.PyMutator):
    """Changes the instruction, a tile or a knob. Tiles shape the trace, so it writes a new one."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def _initialize_with_tune_context(self, context: ms.TuneContext) -> None:
        self._mod, self._rng = context.mod, random.Random(context.rand_state)

    def apply(self, trace: Trace, _: Any) -> Trace | None:
        if not (choice := tilings_in(trace.as_json())):
            return None
        problem = self._session.problem(self._mod)
        mutants = (picks.mutate(problem, choice, self._rng) for _ in range(8))
        mutant = next((mutant for mutant in mutants if mutant != choice), None)
        return None if mutant is None else problem.schedule(mutant).trace

    def clone(self) -> ms.Mutator:
        return MutateTiling(self._session)


@derived_object
class AnalyticalModel(ms.cost_model.PyCostModel):
    """The rules' estimates as a MetaSchedule cost model. It does not learn, so it has no state to save."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def predict(self, context: ms.TuneContext, candidates: list[ms.MeasureCandidate]) -> np.ndarray:
        """Scores in (0, 1], the fastest highest. Stock schedules all tie until they are compiled."""
        known = [self._session.describe(context.mod, candidate.sch) for candidate in candidates]
        seconds = np.array([picks.search_estimate(x.problem, x.choice) if x.problem else 1 for x in known])
        return seconds.min(initial=np.inf) / seconds

    def update(self, context: ms.TuneContext, candidates: Any, results: Any) -> None:
        pass

    def load(self, path: str) -> None:
        pass

    def save(self, path: str) -> None:
        pass
