"""`schedule`: the best record of a database, or else the cost model's pick."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tvm import ir, tirx
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from tir_conv import targets, tir
from tir_conv.notices import say_once
from tir_conv.rules import normal_form
from tir_conv.rules.problem import DEFAULT_MAX_EXTRA_FLOPS, Problem
from tir_conv.tuning import functions, ranking, records
from tir_conv.tuning.database import all_entries, matching, other_targets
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
    """The arguments that `schedule` and `explain` share, and the records that answer them."""

    mod: ir.IRModule
    target: Target
    max_extra_flops: float
    batch: int
    entries: Sequence[Entry]

    @staticmethod
    def checked(func: Any, target: Any, database: Any, max_extra_flops: Any, batch: Any) -> "Request":
        register()
        mod, target = functions.workload(func), targets.target(target)
        max_extra_flops = arguments.non_negative("max_extra_flops", max_extra_flops)
        if batch is not None:
            functions.at_batch(mod["main"], batch := arguments.integer("batch", batch))  # which checks it
        entries, tuned_batch = ([], None) if database is None else _entries(database, mod, target, batch)
        request = Request(mod, target, max_extra_flops, tuned_batch or batch or 1, entries)
        if database is not None and request.entry is None:
            request._report_miss(database)
        return request

    @functools.cached_property
    def entry(self) -> Entry | None:
        return next(iter(records.best_first(self.entries)), None)

    @property
    def is_symbolic(self) -> bool:
        return functions.symbolic_batch(self.mod["main"]) is not None

    def problem(self) -> Problem:
        return Problem(self.mod, targets.device_of(self.target), self.max_extra_flops, self.batch)

    def choose(self, problem: Problem) -> ranking.Choice:
        """A trace is tied to its batch, so for a symbolic one the record's tilings are applied afresh."""
        if self.entry is None:
            return ranking.best_choice(problem, records.failed_choices(self.entries))
        pairs = zip(problem.convolutions, self.entry.choice, strict=True)
        return tuple(ranking.with_legal_knobs(conv, problem.device, each, each.knobs) for conv, each in pairs)

    def _report_miss(self, database: ms.Database) -> None:
        shapes = ", ".join(f"{each.name}{list(each.shape)}" for each in tir.tensors(self.mod["main"]))
        why = (
            f"; all {len(self.entries)} trials failed, as the tuning logs tell"
            if self.entries
            else other_targets(all_entries(database, None), self.mod)
        )
        model = self.target.attrs["model"]
        say_once(f"the cost model chooses for ({shapes}), as the database has no record for {model}{why}")


def _entries(
    database: ms.Database, mod: ir.IRModule, target: Target, batch: int | None
) -> tuple[list[Entry], int | None]:
    """The function's entries, and for a symbolic one the batch that they were tuned at."""
    entries, func = all_entries(database, target), mod["main"]
    if functions.symbolic_batch(func) is None:
        return matching(entries, mod), None
    count, found = len(normal_form.convolutions(func)), []
    for size in [batch] if batch else functions.batches_like(func, {entry.workload for entry in entries}):
        fixed = matching(entries, functions.as_stored(functions.at_batch(func, size)))
        if usable := [entry for entry in fixed if len(entry.choice) == count]:
            found.append((usable, size))

    def rank(pair: tuple[list[Entry], int]) -> tuple[bool, bool, int]:
        kinds = {entry.kind for entry in records.best_first(pair[0])}
        return "measured" in kinds, bool(kinds), pair[1]

    return max(found, key=rank, default=([], None))
