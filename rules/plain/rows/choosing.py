"""The launches that can take some `Rows`, what each costs, and the fastest of them."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tvm import tirx

from tir_conv import tir
from tir_conv.hardware.device import SECTOR_BYTES, Device
from tir_conv.hardware.dtypes import size_of
from tir_conv.rules.cost.auxiliary import AuxiliaryKernel
from tir_conv.rules.cost.gpu import SHARED_LATENCY
from tir_conv.rules.plain.rows import running
from tir_conv.rules.plain.rows.analysis import ACCUMULATOR, Rows
from tir_conv.rules.plain.rows.exchange import Exchange
from tir_conv.rules.plain.rows.kernel import RowKernel, Walk, operands_of, passes_of
from tir_conv.rules.plain.rows.layout import Layout, Order, powers_below
from tir_conv.rules.plain.stage import accesses_of, count, traffic
from tir_conv.tir.evaluation import Sizes

BLOCKS = (64, 128, 256, 512)  # threads
MOST_HELD = 64  # values in one thread's registers
IN_FLIGHT = 4  # vectors of one thread, where its rows are too long to keep
MOST_STRIDE = 2**16  # an index may pass a row's end by that, and the largest tensor leaves int32 that room
LINE_BYTES = 128


def fastest(rows: Rows, device: Device, sizes: Sizes) -> list[tuple[RowKernel, AuxiliaryKernel]]:
    """One launch, or two if blocks share a row. None if the rows cannot be laid out."""
    if (order := Order.of(rows, sizes)) is None or len(rows.tensors) > device.most_tensors:
        return []
    ways = _Ways(rows, order, device, sizes)
    if (layout := min(ways.layouts(), key=ways.rank, default=None)) is None:
        return []
    return list(zip(ways.kernels(layout), ways.work(layout), strict=True))


@dataclass(frozen=True)
class Work(AuxiliaryKernel):
    """Few blocks, or long loops, may take longer than the traffic and the instructions alone would."""

    blocks: int
    waits: float  # clocks of one block, in which it does nothing but wait
    sector_bytes: float  # that all the blocks take from L2

    def clocks(self, device: Device) -> float:
        """Those of the busiest SM."""
        sm, per_sm = device.chip.architecture, -(-self.blocks // device.chip.sms)
        resident = max(1, min(sm.blocks_per_sm, sm.threads_per_sm * self.blocks // self.threads))
        moving = self.sector_bytes / self.blocks * per_sm / sm.l2_bytes_per_clock
        return 0 if device.is_cpu else -(-per_sm // resident) * self.waits + moving

    def seconds(self, device: Device) -> float:
        waiting = device.launch_seconds + self.clocks(device) / device.chip.clock_ghz * 1e-9
        return max(super().seconds(device), waiting)


class _Ways:
    def __init__(self, rows: Rows, order: Order, device: Device, sizes: Sizes) -> None:
        self._rows, self._order, self._device = rows, order, device
        self._summed, self._slice = order.in_vectors(rows.summed), tirx.Var("slice", "int32")
        self._length, self._count = count(self._summed, sizes), count(order.in_vectors(rows.axes), sizes)
        self._run, self._neighbours = order.runs(rows, sizes)
        self._running, self._operands = running.in_one_pass(rows), operands_of(rows)
        self._is_whole, self._width = rows.stores_whole_rows, order.width(rows)
        self._passes = len(passes_of(rows.reductions))
        self._held = order.lanes * max(1, sum(map(rows.varies, self._operands)))
        terms = [each.term for each in rows.reductions]
        fetched = {each.source for each in tir.loads(terms)} & rows.tensors
        elements = self._length * self._count * order.lanes
        stored = elements if self._is_whole else self._count * self._width
        self._read = traffic([x for x in tir.loads(terms) if x.source in fetched], elements, sizes)
        others = [x for x in accesses_of(rows.stores) if x.source in rows.tensors - fetched]
        self._written, self._stores = traffic(others, stored, sizes), len({x.source for x in others})

    def layouts(self) -> Iterator[Layout]:
        is_fixed = all(isinstance(each, tirx.IntImm) for each in self._summed.values())
        for threads in filter(self._fits, BLOCKS):
            for along in powers_below(min(2 * self._length, threads + 1)):
                inner = along if self._run == self._length else math.gcd(along, self._run)
                layout = Layout(along // inner, threads // along, inner, -(-self._length // along))
                if is_fixed and layout.turns * self._held <= MOST_HELD:
                    yield layout
                    continue
                for slices in powers_below(layout.turns if self._can_slice else 2):
                    turns = min(IN_FLIGHT, -(-layout.turns // slices))
                    if (sliced := replace(layout, turns=turns, slices=slices)).stride <= MOST_STRIDE:
                        yield sliced

    def rank(self, layout: Layout) -> tuple[float, ...]:
        """Where memory bounds several alike, longer runs suit it better, and then less waiting."""
        work = self.work(layout)
        seconds = sum(each.seconds(self._device) for each in work)
        waiting = sum(each.clocks(self._device) for each in work)
        return round(math.log(seconds), 2), -min(LINE_BYTES, self._run_bytes(layout)), waiting

    def work(self, layout: Layout) -> list[Work]:
        rounds, whole = -(-self._length // layout.stride), int(self._is_whole)
        if layout.slices == 1:
            reads = 1 if rounds == 1 else self._passes + whole
            return [self._work(layout, 1, reads, whole, self._passes, self._read * reads + self._written)]
        partials = len(self._partial.reductions) * layout.slices * self._count * self._width * 4
        first = self._work(layout, layout.slices, 1, 0, self._passes, self._read + partials)
        moved = self._read * whole + self._written + partials
        second = self._work(layout, layout.slices if whole else 1, whole, whole, self._passes, moved)
        gathering = self._passes * -(-layout.slices // (layout.along * IN_FLIGHT))
        again = partials * (layout.slices - 1) * whole
        return [
            first,
            replace(
                second,
                accesses=second.accesses + len(self._partial.reductions) * -(-layout.slices // layout.along),
                waits=second.waits + gathering * self._device.chip.architecture.latency,
                sector_bytes=second.sector_bytes + again,
            ),
        ]

    def kernels(self, layout: Layout) -> list[RowKernel]:
        walk = Walk(self._summed, layout.turns, layout.slices)
        kernel = functools.partial(RowKernel, self._order, layout, self._device, self._slice)
        storing = walk if self._is_whole else None
        if layout.slices == 1:
            return [kernel(self._rows, self._operands, walk, storing)]
        first, second = running.in_slices(
            self._rows, self._running or [], self._slice, layout.slices, self._width
        )
        (each,) = second.summed.keys() - self._rows.summed.keys()
        gathering = Walk({each: second.summed[each]}, min(IN_FLIGHT, -(-layout.slices // layout.along)), 1)
        return [
            kernel(first, self._operands, walk, None, self._running or []),
            kernel(second, [*operands_of(second), *self._operands * self._is_whole], gathering, storing),
        ]

    @functools.cached_property
    def _partial(self) -> Rows:
        return running.in_slices(self._rows, self._running or [], self._slice, 2, self._width)[0]

    @functools.cached_property
    def _can_slice(self) -> bool:
        if self._running is None:
            return False
        return len(self._rows.tensors) + len(self._partial.reductions) <= self._device.most_tensors

    def _fits(self, threads: int) -> bool:
        shared = threads * self._width * size_of(ACCUMULATOR)
        return threads <= self._device.threads_per_block and shared <= self._device.shared_per_block

    def _run_bytes(self, layout: Layout) -> int:
        """That neighbouring threads read side by side."""
        vectors = layout.inner if layout.inner < self._run else self._run * min(layout.rows, self._neighbours)
        return vectors * self._order.lanes * self._order.element_size

    def _work(self, layout: Layout, slices: int, reads: int, writes: int, passes: int, moved: int) -> Work:
        """Of a launch that reads the rows and writes them that many times."""
        rounds, exchange = -(-self._length // layout.stride), Exchange.of(layout, self._device)
        blocks, values = -(-self._count // layout.rows) * slices, len(self._rows.reductions) * self._width
        turns = rounds * layout.turns * (reads * self._held // self._order.lanes + writes * self._stores)
        exchanging = passes * (len(exchange.shuffled) / 2 + 2 * len(exchange.shared)) * SHARED_LATENCY
        waits = (1 + rounds * reads) * self._device.chip.architecture.latency + exchanging
        waste = max(1, min(SECTOR_BYTES / self._run_bytes(layout), self._run * self._neighbours))
        accesses = 1 + turns + values * exchange.accesses
        return Work("rows", blocks * layout.threads, accesses, moved, blocks, waits, moved * waste)
