"""Sums that need an earlier reduction's result, and yet can be taken in the same pass as it.

Each is kept about a pivot that follows from the terms so far, and is moved when the pivot does. That is
Welford's and Chan's method for a variance, and Milakov and Gimelshein's for a softmax.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tvm import ir, tirx

from tir_conv import tir
from tir_conv.rules.plain.rows.analysis import ACCUMULATOR, Reduction, Rows

_LARGEST = float(np.finfo(ACCUMULATOR).max)


@dataclass(frozen=True, eq=False)
class Running(ABC):
    """`total` sums `self.of(first.term - centre)`, where the centre is one number for the row."""

    total: Reduction
    first: Reduction
    centre: tirx.Expr

    @property
    def needs(self) -> Sequence[Reduction]:
        """What the pivot follows from."""
        return [self.first]

    @property
    def about_pivot(self) -> Reduction:
        return replace(self.total, term=self.of(self.first.term - self.pivot))

    @property
    @abstractmethod
    def pivot(self) -> tirx.Expr: ...

    @abstractmethod
    def of(self, distance: tirx.Expr) -> tirx.Expr: ...

    @abstractmethod
    def moved(self, distance: tirx.Expr) -> tirx.Expr:
        """The sum about a point that is that far below the pivot."""


class _Exponentials(Running):
    @property
    def pivot(self) -> tirx.Expr:
        """A finite one, since a masked row may start with nothing but minus infinity."""
        most = self.first.result
        return tirx.min(tirx.max(most, tir.like(most, -_LARGEST)), tir.like(most, _LARGEST))

    def of(self, distance: tirx.Expr) -> tirx.Expr:
        return tirx.exp(distance)

    def moved(self, distance: tirx.Expr) -> tirx.Expr:
        return self.total.result * tirx.exp(distance)


@dataclass(frozen=True, eq=False)
class _Squares(Running):
    count: Reduction

    @property
    def needs(self) -> Sequence[Reduction]:
        return [self.first, self.count]

    @property
    def pivot(self) -> tirx.Expr:
        return self.first.result / tirx.max(self.count.result, self.count.term)

    def of(self, distance: tirx.Expr) -> tirx.Expr:
        return distance * distance

    def moved(self, distance: tirx.Expr) -> tirx.Expr:
        return self.total.result + self.count.result * distance * distance


def in_one_pass(rows: Rows) -> list[Running] | None:
    """A running sum for each reduction that reads an earlier one, or None if one has no such form."""
    found = [_running(each, rows) for each in rows.reductions if rows.reads_results(each.term)]
    return None if None in found else [each for each in found if each]


def in_slices(
    rows: Rows, running: Sequence[Running], own: tirx.Var, slices: int, width: int
) -> tuple[Rows, Rows]:
    """Rows that store the results of their `own` slice, and rows that combine all of those and go on.

    A row's slices lie side by side, unless a thread takes a vector of `width` rows.
    """

    def placed(piece: tirx.Expr, row: Sequence[tirx.Expr]) -> list[tirx.Expr]:
        return [piece, *row] if width > 1 else [*row, piece]

    by_total, each = {x.total: x for x in running}, tirx.Var("slice", "int32")
    counts = [x for sum_ in running for x in sum_.needs if x not in rows.reductions]
    first = [*counts, *(by_total[x].about_pivot if x in by_total else x for x in rows.reductions)]
    stored = {
        x.result.source: tirx.decl_buffer(
            placed(tir.like(own, slices), x.result.source.shape), ACCUMULATOR, "slices"
        )
        for x in first
    }

    def of_slice(load: ir.TensorLoad) -> ir.TensorLoad:
        return tirx.BufferLoad(stored[load.source], placed(each, load.indices))

    def term(reduction: Reduction) -> tirx.Expr:
        if (sum_ := by_total.get(reduction)) is None:
            return of_slice(reduction.result)
        moved = sum_.moved(sum_.pivot - (centre := tirx.Var("centre", ACCUMULATOR)))
        return tir.substitute(tir.rewrite(moved, ir.TensorLoad, of_slice), {centre: sum_.centre})

    stores = [
        tirx.BufferStore(stored[x.result.source], x.result, placed(own, x.result.indices)) for x in first
    ]
    second = [replace(x, term=term(x)) for x in rows.reductions]
    summed = {each: tir.like(each, slices), **rows.summed}
    return replace(rows, reductions=first, stores=stores), replace(rows, summed=summed, reductions=second)


def _running(total: Reduction, rows: Rows) -> Running | None:
    is_exponential = tir.is_call(total.term, "exp")
    distance = total.term.args[0] if is_exponential else _squared(total.term)
    if total.combine is not tirx.Add or not isinstance(distance, tirx.Sub) or rows.varies(distance.b):
        return None
    kind = tirx.Max if is_exponential else tirx.Add
    firsts = (each for each in rows.reductions if each.combine is kind and each.is_read_by(distance.b))
    first = next((each for each in firsts if tir.same(each.term, distance.a)), None)
    if first is None or rows.reads_results(first.term):
        return None
    if is_exponential:
        return _Exponentials(total, first, distance.b)
    counts = tirx.BufferLoad(
        tirx.decl_buffer(first.result.source.shape, ACCUMULATOR, "count"), first.result.indices
    )
    return _Squares(total, first, distance.b, replace(first, result=counts, term=tir.like(counts, 1)))


def _squared(term: tirx.Expr) -> tirx.Expr | None:
    if isinstance(term, tirx.Mul) and tir.same(term.a, term.b):
        return term.a
    return term.args[0] if tir.is_call(term, "pow") and tir.same(term.args[1], tir.like(term, 2)) else None
