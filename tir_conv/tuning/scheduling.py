"""`schedule`: the best record of a database, or else the cost model's pick."""

from dataclasses import dataclass
from typing import Any

from tvm import ir, tirx
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from tir_conv import targets
from tir_conv.notices import say_once
from tir_conv.rules.problem import DEFAULT_MAX_EXTRA_FLOPS, Problem, tilings_in
from tir_conv.tuning import functions, ranking, records
from tir_conv.tuning.database import all_entries, matching
from tir_conv.tuning.records import Entry
from tir_conv.tuning.registry import register
from tir_conv.workloads import arguments


def schedule(
    func: tirx.PrimFunc | ir.IRModule,
    target: targets.TargetSpec,
    database: ms.Database | None = None,
    *,
    max_extra_flops: float = DEFAULT_MAX_EXTRA_FLOPS,
    batch: int | None = None,
) -> Schedule:
    """Schedule every annotated convolution of `func`, with no search.

    A symbolic batch is scheduled as for `batch`: by default the largest that was tuned, or else 1.
    """
    request = Request.checked(func, target, database, max_extra_flops, batch)
    if request.entry and not request.is_symbolic:
        return request.entry.schedule(request.mod)
    problem = request.problem()
    problem.report_padding()
    return problem.schedule(request.choose(problem))


@dataclass(frozen=True)
class Request:
    """The arguments that `schedule` and `explain` share, and the record that answers them."""

    mod: ir.IRModule
    target: Target
    max_extra_flops: float
    batch: int
    entry: Entry | None

    @staticmethod
    def checked(func: Any, target: Any, database: Any, max_extra_flops: Any, batch: Any) -> "Request":
        register()
        mod, target = functions.workload(func), targets.target(target)
        max_extra_flops = arguments.non_negative("max_extra_flops", max_extra_flops)
        batch = None if batch is None else arguments.integer("batch", batch)
        if batch and functions.symbolic_batch(mod["main"]) is not None:
            functions.at_batch(mod["main"], batch)  # refuses one that is past the size limit
        entry, tuned_batch = (None, None) if database is None else _best_entry(database, mod, target, batch)
        if database is not None and entry is None:
            model = target.attrs["model"]
            say_once(
                f"the database has no record of a function for {model}, so the cost model chooses for it"
            )
        return Request(mod, target, max_extra_flops, tuned_batch or batch or 1, entry)

    @property
    def is_symbolic(self) -> bool:
        return functions.symbolic_batch(self.mod["main"]) is not None

    def problem(self) -> Problem:
        return Problem(self.mod, targets.device_of(self.target), self.max_extra_flops, self.batch)

    def choose(self, problem: Problem) -> ranking.Choice:
        """A trace is tied to its batch, so for a symbolic one the record's tilings are applied afresh."""
        tuned = tilings_in(self.entry.trace) if self.entry else []
        if len(tuned) != len(problem.convolutions):
            return tuple(
                ranking.favourite(c, ranking.ranked(c, problem.device)) for c in problem.convolutions
            )
        pairs = zip(problem.convolutions, tuned, strict=True)
        return tuple(ranking.with_legal_knobs(conv, problem.device, each, each.knobs) for conv, each in pairs)


def _best_entry(
    database: ms.Database, mod: ir.IRModule, target: Target, batch: int | None
) -> tuple[Entry | None, int | None]:
    """The entry, and for a symbolic function the batch that it was tuned at."""
    entries, func = all_entries(database, target), mod["main"]
    if functions.symbolic_batch(func) is None:
        return next(iter(records.best_first(matching(entries, mod))), None), None
    found = []
    for size in [batch] if batch else functions.batches_like(func, {entry.workload for entry in entries}):
        fixed = functions.as_stored(functions.at_batch(func, size))
        found += [(entry, size) for entry in records.best_first(matching(entries, fixed))[:1]]
    return max(found, key=lambda pair: (pair[0].kind == "measured", pair[1]), default=(None, None))
