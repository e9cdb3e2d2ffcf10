"""An operand's copy from global into shared memory, as the statements that a pipeline places."""

from collections.abc import Iterable, Mapping

from tvm import ir, sym, tirx

from tir_conv import tir
from tir_conv.codegen import notes
from tir_conv.codegen.mainloop import addresses
from tir_conv.codegen.mainloop.base import AsyncCopy, Operand
from tir_conv.codegen.mainloop.buffers import StageBuffers
from tir_conv.tir import annotations


def is_copy(statement: tirx.Stmt) -> bool:
    return isinstance(statement, tirx.For) and annotations.OPERAND in statement.annotations


def loops_in(mainloop: tirx.For) -> list[tirx.For]:
    """Each operand's loop over the vectors that one thread copies."""
    return list(filter(is_copy, tir.statements_of(mainloop.body)))


def store_of(copy: tirx.For) -> tirx.BufferStore:
    return tir.find(copy, tirx.BufferStore)[-1]


def is_plain(copy: tirx.For) -> bool:
    return bool(notes.read(copy.annotations[annotations.OPERAND])["is_plain"])


def vector_of(copy: tirx.For) -> int:
    return tir.lanes(store_of(copy).indices[0])


class Copy:
    """One operand's copy in two halves, between which the multiplication goes."""

    def __init__(self, loop: tirx.For, operand: Operand, engine: AsyncCopy | None) -> None:
        self._loop, self._store, self.operand = loop, store_of(loop), operand
        self.tile = self._store.buffer
        self._engine = engine if engine and engine.can_be_async(self._store) else None
        self.held = tir.registers("in_flight", int(loop.extent) * operand.vector, str(self.tile.dtype))
        self._held_at = [tir.ramp(loop.loop_var * operand.vector, operand.vector)]

    @property
    def is_async(self) -> bool:
        return self._engine is not None

    def hoist_predicate(
        self, mainloop: tirx.For, threads: Mapping[tirx.Var, int], bits: int
    ) -> list[tirx.Stmt]:
        """The statements that work out a bit for each tap ahead of the loop, which then only tests it."""
        copy, predicate, k_tile = tir.as_copy(self._store.value), _predicate_of(self._loop), mainloop.loop_var
        if copy is None or not tir.uses(predicate, k_tile) or tir.loads(predicate):
            return []
        if not isinstance(mainloop.extent, tirx.IntImm):
            return []
        extents = {**threads, self._loop.loop_var: int(self._loop.extent), k_tile: int(mainloop.extent)}
        if not (period := _proved_period(predicate, k_tile, extents, bits)):
            return []
        masks, turn = tir.registers("inside", int(self._loop.extent), "uint32"), self._loop.loop_var
        tap, zero, one = tirx.Var("tap", k_tile.ty), tirx.const(0, "uint32"), tirx.const(1, "uint32")
        bit = tirx.Select(
            tir.substitute(predicate, {k_tile: tap * period}), one << tap.astype("uint32"), zero
        )
        each_tap = tirx.BufferStore(masks, masks[turn] | bit, [turn])
        taps = tir.unrolled_loop(tap, int(mainloop.extent) // period, each_tap)
        self._load_only_if((masks[turn] & (one << (k_tile // period).astype("uint32"))) != zero, copy[0])
        fill = tir.sequence([tirx.BufferStore(masks, zero, [turn]), taps])
        return [tirx.AllocBuffer(masks), tir.renew(self._each_turn(fill))]

    def separate_address(self, mainloop: tirx.For, threads: Iterable[tirx.Var]) -> None:
        def change(load: ir.TensorLoad) -> ir.TensorLoad:
            (index,) = load.indices
            if load.source.scope() != "global":
                return load
            first = index.base if isinstance(index, tirx.Ramp) else index
            first = addresses.separate(first, mainloop.loop_var, [self._loop.loop_var, *threads])
            return tirx.BufferLoad(load.source, [tir.ramp(first, tir.lanes(index))])

        if self.is_async:
            self._store = tir.rewrite(self._store, ir.TensorLoad, change)

    def start(self, buffers: StageBuffers, stage: tirx.Expr) -> tirx.Stmt:
        if self._engine:
            new = self._engine.start_async(buffers.in_stage(self._store, stage))
        else:
            new = tirx.BufferStore(self.held, self._store.value, self._held_at)

        def swap(store: tirx.BufferStore) -> tirx.Stmt:
            return new if store.buffer.same_as(self.tile) else store

        return self._each_turn(tir.rewrite(self._loop.body, tirx.BufferStore, swap))

    def finish(self, buffers: StageBuffers, stage: tirx.Expr) -> tirx.Stmt:
        store = tirx.BufferStore(self.tile, tirx.BufferLoad(self.held, self._held_at), self._store.indices)
        body = buffers.in_stage(store, stage)
        if isinstance(self._loop.body, tirx.IfThenElse):  # the threads do not divide the tile's vectors
            body = tirx.IfThenElse(self._loop.body.condition, body, None)
        return self._each_turn(body)

    def first_predicate(self, threads: Iterable[tirx.Var]) -> tirx.Expr:
        """The predicate of the tile's first element."""
        return tir.substitute(_predicate_of(self._loop), dict.fromkeys([self._loop.loop_var, *threads], 0))

    def _load_only_if(self, condition: tirx.Expr, load: ir.TensorLoad) -> None:
        zero, lanes = tirx.const(0, str(self.tile.dtype)), self.operand.vector
        value = tirx.if_then_else(condition, load, tirx.Broadcast(zero, lanes) if lanes > 1 else zero)
        self._store = tirx.BufferStore(self.tile, value, self._store.indices)

    def _each_turn(self, body: tirx.Stmt) -> tirx.Stmt:
        return tir.unrolled_loop(self._loop.loop_var, self._loop.extent, body)


def _predicate_of(copy: tirx.For) -> tirx.Expr:
    found = tir.as_copy(store_of(copy).value)
    return tirx.all(*found[1]) if found and found[1] else tirx.const(True, "bool")


def _proved_period(
    predicate: tirx.Expr, k_tile: tirx.Var, extents: Mapping[tirx.Var, int], most_runs: int
) -> int:
    """The longest runs of k-tiles within which the predicate cannot change, or 0 if there are too many."""
    k_tiles = extents[k_tile]
    run, within = tirx.Var("run", k_tile.ty), tirx.Var("within", k_tile.ty)
    for runs in (count for count in range(1, min(most_runs, k_tiles) + 1) if k_tiles % count == 0):
        analyzer, period = sym.Analyzer(), k_tiles // runs
        for var, count in ((run, runs), (within, period), *extents.items()):
            analyzer.bind(var, ir.Range(tir.like(var, 0), tir.like(var, count)))
        if not tir.uses(
            analyzer.simplify(tir.substitute(predicate, {k_tile: run * period + within})), within
        ):
            return period
    return 0
