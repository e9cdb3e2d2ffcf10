"""Which of a function's records serves it, and whether by its trace or by its tilings."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tvm import ir
from tvm.s_tir import Schedule

from tir_conv import tir
from tir_conv.errors import ScheduleError
from tir_conv.process.notices import say_once
from tir_conv.rules.canonical import normal_form
from tir_conv.rules.problem import Choice, Problem, readable_errors, text_of
from tir_conv.rules.tiling import layers_of
from tir_conv.tuning import functions
from tir_conv.tuning.database import records
from tir_conv.tuning.database.records import Entry


@dataclass(frozen=True)
class Served:
    """A record that serves a function."""

    entry: Entry
    mod: ir.IRModule  # in the form that the record is for
    fresh: Schedule | None  # its tilings under today's rules, or None if its trace is to be replayed

    def schedule(self) -> Schedule:
        return self.entry.schedule(self.mod) if self.fresh is None else self.fresh


def serve(entries: Sequence[Entry], mod: ir.IRModule, make_problem: Callable[[], Problem]) -> Served | None:
    """The best of the module's entries that can be used.

    A record of our rules is its tilings, and the schedule is made afresh. A trace is replayed only if it has
    stock decisions too, or if its tilings are no longer legal and a digest ties it to this very function.
    """
    problem, refused, served = functools.cache(make_problem), dict[Choice, str](), None
    for entry in records.in_order(entries):
        if entry.is_of(mod) and not _is_wholly_ours(entry, mod):
            served = Served(entry, mod, None)
            break
        if not has_every_tiling(entry, mod) or entry.choice in refused:
            continue
        ours = problem()  # whose own errors are no fault of the record
        try:
            served = Served(entry, mod, ours.schedule(legal_choice(ours, entry.choice)))
            break
        except ScheduleError as error:
            if entry.summary.digest and entry.is_of(mod):
                served = Served(entry, mod, None)
                break
            refused[entry.choice] = str(error)
    if refused:
        choice, reason = next(iter(refused.items()))
        instead = "the next record serves" if served else "no other record can"
        stored = f"the stored tiling {text_of(choice)} for ({shapes_of(mod)})"
        say_once(f"{stored} can no longer be applied, and {instead}: {reason}")
    return served


def has_every_tiling(entry: Entry, mod: ir.IRModule) -> bool:
    """Whether our rules tiled all the convolutions. There may once have been more of them."""
    return layers_of(entry.choice) >= max(1, len(normal_form.convolutions(mod["main"])))


def legal_choice(problem: Problem, stored: Choice) -> Choice:
    """Stored tilings with knobs that are legal now. A `ScheduleError` says why a sketch is not."""
    if not problem.is_whole(stored):
        raise ScheduleError(f"it is for {layers_of(stored)} convolutions, not {len(problem.convolutions)}")
    pairs = problem.kernels(stored)
    with readable_errors():
        for conv, tiling in pairs:
            if reason := conv.why_illegal(tiling):
                raise ScheduleError(reason)
        return tuple(conv.with_legal_knobs(each, each.knobs) for conv, each in pairs)


def shapes_of(mod: ir.IRModule) -> str:
    """How a message names a function."""
    return ", ".join(f"{each.name}{list(each.shape)}" for each in tir.tensors(mod["main"]))


def _is_wholly_ours(entry: Entry, mod: ir.IRModule) -> bool:
    return functions.lone(mod) is not None and has_every_tiling(entry, mod) and not entry.has_stock_decisions
