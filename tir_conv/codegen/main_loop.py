"""Turns the main loop into a software pipeline with one barrier a step.

    start the copies of the first steps
    for each step:
        wait for this step's copies; barrier
        start the copies of the step that is `stages - 1` ahead
        multiply this step's tiles
        finish the copies that went through registers

The one barrier both publishes this step's tiles and frees the slot that the last step read. TVM's own
pipeliner needs two, and emits `cp.async` only under a `PassContext` option.
"""

from collections.abc import Sequence

from tvm import tirx

from tir_conv import annotations, tir
from tir_conv.codegen import cuda_copies
from tir_conv.codegen.shared_tiles import Rings


def pipeline_main_loops(body: tirx.Stmt, has_async_copy: bool, has_one_ring: bool) -> tirx.Stmt:
    """Where memory has types, each operand needs a ring of its own to keep its own vectors."""
    threads = [axis.var for axis in tir.find(body, tirx.IterVar) if axis.thread_tag.startswith("threadIdx")]

    def pipeline(loop: tirx.For) -> tirx.Stmt:
        is_main = annotations.STAGES in loop.annotations
        return _MainLoop(loop, threads, has_async_copy, has_one_ring).build() if is_main else loop

    return tir.rewrite(body, tirx.For, pipeline)


class _Copy:
    """One operand's way into shared memory, in two halves with the multiplication between them."""

    def __init__(self, loop: tirx.For, has_async_copy: bool) -> None:
        self._loop = loop
        self._store = tir.find(loop, tirx.BufferStore)[-1]
        self.tile, self.row = self._store.buffer, int(loop.annotations[annotations.SHARED_COPY])
        self.taps_per_step = int(loop.annotations.get(annotations.TAPS_PER_STEP, 0))
        self.is_async = has_async_copy and cuda_copies.can_be_async(self._store)
        width = tir.lanes(self._store.indices[0])
        self.held = tir.registers("in_flight", int(loop.extent) * width, str(self.tile.dtype))
        self._held_at = [tir.ramp(loop.loop_var * width, width)]

    def start(self, rings: Rings, step: tirx.Expr) -> tirx.Stmt:
        if self.is_async:
            new = cuda_copies.start_async(rings.at_step(self._store, step))
        else:
            new = tirx.BufferStore(self.held, self._store.value, self._held_at)

        def swap(store: tirx.BufferStore) -> tirx.Stmt:
            return new if store.buffer.same_as(self.tile) else store

        return self._each_turn(tir.rewrite(self._loop.body, tirx.BufferStore, swap))

    def finish(self, rings: Rings, step: tirx.Expr) -> tirx.Stmt:
        store = tirx.BufferStore(self.tile, tirx.BufferLoad(self.held, self._held_at), self._store.indices)
        body = rings.at_step(store, step)
        if isinstance(self._loop.body, tirx.IfThenElse):  # the tile has fewer vectors than there are threads
            body = tirx.IfThenElse(self._loop.body.condition, body, None)
        return self._each_turn(body)

    def first_guard(self, threads: Sequence[tirx.Var]) -> tirx.Expr:
        """That of the tile's first element."""
        copy = tir.as_copy(self._store.value)
        guard = tirx.all(*copy[1]) if copy and copy[1] else tirx.const(True, "bool")
        return tir.substitute(guard, dict.fromkeys([self._loop.loop_var, *threads], 0))

    def _each_turn(self, body: tirx.Stmt) -> tirx.Stmt:
        return tir.loop(self._loop.loop_var, self._loop.extent, body, tirx.ForKind.UNROLLED)


class _MainLoop:
    def __init__(
        self, loop: tirx.For, threads: Sequence[tirx.Var], has_async_copy: bool, has_one_ring: bool
    ) -> None:
        self._threads = threads
        self._step, self._steps = loop.loop_var, int(loop.extent)
        self._stages = int(loop.annotations[annotations.STAGES])
        statements = tir.statements_of(loop.body)
        self._copies = [_Copy(statement, has_async_copy) for statement in statements if _is_copy(statement)]
        self._through_registers = [copy for copy in self._copies if not copy.is_async]
        self._rings = Rings({copy.tile: copy.row for copy in self._copies}, self._stages, has_one_ring)
        rest = [statement for statement in statements if not _is_copy(statement)]
        rest = [s for s in rest if not (isinstance(s, tirx.AllocBuffer) and self._rings.replaces(s.buffer))]
        self._multiply = self._rings.at_step(tir.sequence(rest), self._step)

    def build(self) -> tirx.Stmt:
        loop = self._pipelined() if self._stages > 1 else self._unpipelined()
        buffers = [*self._rings.buffers, *(copy.held for copy in self._through_registers)]
        # The attribute keeps TVM from adding barriers of its own.
        body = tirx.AttrStmt(0, "hand_threaded", 0, tir.sequence(loop))
        return tir.sequence([*map(tirx.AllocBuffer, buffers), body])

    def _pipelined(self) -> list[tirx.Stmt]:
        early = tirx.Var("early_step", self._step.ty)
        ahead = self._step + (self._stages - 1)

        def if_ahead_exists(statements: Sequence[tirx.Stmt]) -> list[tirx.Stmt]:
            return (
                [tirx.IfThenElse(ahead < self._steps, tir.sequence(statements), None)] if statements else []
            )

        fill = [*self._start(early), *self._if_async(cuda_copies.commit()), *self._finish(early)]
        body = [
            *self._if_async(cuda_copies.wait(self._stages - 2)),
            _barrier(),
            *if_ahead_exists(self._start(ahead)),
            *self._if_async(cuda_copies.commit()),  # even an empty group, so that the wait counts the same
            *self._unless_empty(self._step, [self._multiply]),
            *if_ahead_exists(self._finish(ahead)),
        ]
        return [
            tir.loop(early, self._stages - 1, tir.sequence(fill), tirx.ForKind.UNROLLED),
            tir.loop(self._step, self._steps, tir.sequence(body)),
            _barrier(),  # the sums are about to reuse the ring's memory
        ]

    def _unpipelined(self) -> list[tirx.Stmt]:
        body = [
            *self._start(self._step),
            *self._if_async(cuda_copies.commit()),
            *self._finish(self._step),
            *self._if_async(cuda_copies.wait(0)),
            _barrier(),
            *self._unless_empty(self._step, [self._multiply]),
            _barrier(),
        ]
        return [tir.loop(self._step, self._steps, tir.sequence(body))]

    def _start(self, step: tirx.Expr) -> list[tirx.Stmt]:
        starts = [copy.start(self._rings, self._step) for copy in self._copies]
        return self._unless_empty(step, [tir.renew(tir.substitute(s, {self._step: step})) for s in starts])

    def _finish(self, step: tirx.Expr) -> list[tirx.Stmt]:
        finishes = [tir.renew(copy.finish(self._rings, step)) for copy in self._through_registers]
        return self._unless_empty(step, finishes)

    def _unless_empty(self, step: tirx.Expr, statements: list[tirx.Stmt]) -> list[tirx.Stmt]:
        """A step that lies within taps which this block's phase lacks costs only its barrier."""
        sparse = next((copy for copy in self._copies if copy.taps_per_step), None)
        if sparse is None or not statements:
            return statements
        guard = sparse.first_guard(self._threads)
        has_work = tir.substitute(guard, {self._step: step})
        if sparse.taps_per_step == 2:
            next_has_work = tirx.all(step + 1 < self._steps, tir.substitute(guard, {self._step: step + 1}))
            has_work = tirx.any(has_work, next_has_work)
        return [tirx.IfThenElse(has_work, tir.sequence(statements), None)]

    def _if_async(self, statement: tirx.Stmt) -> list[tirx.Stmt]:
        return [statement] if any(copy.is_async for copy in self._copies) else []


def _is_copy(statement: tirx.Stmt) -> bool:
    return isinstance(statement, tirx.For) and annotations.SHARED_COPY in statement.annotations


def _barrier() -> tirx.Stmt:
    return tirx.Evaluate(tirx.call_intrin("int32", "tirx.tvm_storage_sync", "shared"))
