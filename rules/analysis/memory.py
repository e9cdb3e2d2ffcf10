"""What an expression's indices imply for global memory: strides, vector widths and coalescing."""

import itertools
import math
from collections.abc import Mapping, Sequence

from tvm import ir, sym, tirx

from tir_conv import tir
from tir_conv.hardware.device import SECTOR_BYTES, VECTOR_BYTES, WARP
from tir_conv.hardware.dtypes import size_of
from tir_conv.rules.analysis.gemm import Access, Part
from tir_conv.rules.analysis.pattern import Iterators
from tir_conv.tir.evaluation import at_sizes


class Footprint:
    """The accesses that one element of an operand or of the output makes. The largest comes first."""

    def __init__(
        self, accesses: Sequence[tuple[ir.TensorLoad, Sequence[tirx.Expr]]], iterators: Iterators
    ) -> None:
        self.accesses, self._iterators = accesses, iterators
        self._buffers = list(dict.fromkeys(load.source for load, _ in accesses))
        self._offsets = [iterators.simplified(tir.offset_of(load)) for load, _ in accesses]
        self._offsets = self._offsets or [tirx.const(0, "int32")]  # a constant
        self._conditions = [
            iterators.simplified(predicate) for _, predicates in accesses for predicate in predicates
        ]
        self._strides = {part: self._stride(var) for part, var in iterators.variables.items()}

    @property
    def tensors(self) -> set[tirx.Buffer]:
        return set(self._buffers)

    def stride(self, part: Part) -> float:
        """The part's stride in elements. It is infinite for a symbolic batch, which must stay outermost."""
        return math.inf if part.is_symbolic and not self._is_inner(part) else self._strides[part]

    def is_predicated(self, part: Part) -> bool:
        return tir.uses(self._conditions, self._iterators.variables[part])

    def in_memory_order(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        return tuple(sorted(parts, key=self.stride, reverse=True))

    def describe(
        self, dtype: str, axes: Mapping[str, Sequence[Part]], is_copy: bool, arithmetic: int = 0
    ) -> Access:
        axes = {axis: parts for axis, parts in axes.items() if parts}
        unpredicated = itertools.takewhile(
            lambda part: not self.is_predicated(part), reversed(axes.get("k", ()))
        )
        return Access(
            dtype=dtype,
            bytes=sum(map(self.bytes_of, self._buffers)),
            widths={axis: self.width(parts, size_of(dtype)) for axis, parts in axes.items()},
            density={axis: self.density(parts) for axis, parts in axes.items()},
            is_copy=is_copy,
            arithmetic=arithmetic,
            loads=len(self._buffers),
            conditions=len(tir.find(self._conditions, tir.COMPARISONS)),
            predicate_run=math.prod(part.extent for part in unpredicated),
        )

    def width(self, parts: Sequence[Part], element_size: int) -> int:
        """The longest vector along the axis that fuses `parts`, as `annotations.VECTOR` defines it."""
        if not parts or self._strides[parts[-1]] != 1 or tir.loads([*self._offsets, *self._conditions]):
            return 1
        run, offsets = self._contiguous_run(parts)
        width = math.gcd(run, VECTOR_BYTES // element_size)
        while width > 1 and not self._moves_together(parts[-1], width, offsets):
            width //= 2
        return width

    def density(self, parts: Sequence[Part]) -> float:
        """The share of the sectors' bytes that are wanted, when each lane takes one element of the axis."""
        size = size_of(str(self._buffers[0].dtype)) if self._buffers else SECTOR_BYTES
        steps = [[i * self._strides[part] for i in range(min(part.extent, WARP))] for part in parts]
        offsets = {sum(point) for point in itertools.islice(itertools.product(*steps), WARP)}
        sectors = {offset * size // SECTOR_BYTES for offset in offsets}
        return len(offsets) * size / (len(sectors) * SECTOR_BYTES)

    def _is_inner(self, part: Part) -> bool:
        """Whether it indexes an axis other than the first."""
        indices = [index for load, _ in self.accesses[:1] for index in load.indices[1:]]
        return tir.uses(list(map(self._iterators.in_parts, indices)), self._iterators.variables[part])

    def _stride(self, var: tirx.Var) -> int:
        origin = dict.fromkeys(self._iterators.variables.values(), 0)
        step = tir.substitute(self._offsets[0], origin | {var: 1}) - tir.substitute(self._offsets[0], origin)
        sizes = self._iterators.sizes
        numbers = {each: sizes[each.name] for each in tir.find(step, tirx.Var) if each.name in sizes}
        step = self._iterators.analyzer.simplify(tir.substitute(step, numbers))
        return abs(int(step)) if isinstance(step, tirx.IntImm) else SECTOR_BYTES

    def bytes_of(self, buffer: tirx.Buffer) -> int:
        sizes = [at_sizes(size, self._iterators.sizes) for size in buffer.shape]
        (load, *others) = (each for each, _ in self.accesses if each.source.same_as(buffer))
        if all(tir.same(load, each) for each in others):
            sizes = list(map(self._slice_length, load.indices, sizes))
        return math.prod(sizes) * size_of(str(buffer.dtype))

    def _slice_length(self, index: tirx.Expr, size: int) -> int:
        """How much of an axis the index reaches, if that is a range within it, and else all of it."""
        index = self._iterators.simplified(index)
        parts = [part for part, var in self._iterators.variables.items() if tir.uses(index, var)]
        bound, points = self._iterators.analyzer.const_int_bound(index), math.prod(x.extent for x in parts)
        return min(size, points) if bound.max_value - bound.min_value + 1 == points else size

    def _contiguous_run(self, parts: Sequence[Part]) -> tuple[int, list[tirx.Expr]]:
        """The contiguous run's length and offsets, with the last part standing for those that continue it."""
        inner = self._iterators.variables[parts[-1]]
        run = 1 if parts[-1].is_symbolic else parts[-1].extent
        offsets = self._offsets
        for part in reversed(parts[:-1]):
            outer = self._iterators.variables[part]
            merged = {outer: 0, inner: outer * run + inner}
            is_predicated = tir.uses(self._conditions, outer) or tir.uses(self._conditions, inner)
            if (
                part.is_symbolic
                or is_predicated
                or not all(tir.is_equal(o, tir.substitute(o, merged)) for o in offsets)
            ):
                break
            run, offsets = run * part.extent, [tir.substitute(offset, {outer: 0}) for offset in offsets]
        return run, offsets

    def _moves_together(self, part: Part, width: int, offsets: Sequence[tirx.Expr]) -> bool:
        inner = self._iterators.variables[part]
        chunk, lane = tirx.Var("chunk", inner.ty), tirx.Var("lane", inner.ty)
        analyzer = sym.Analyzer()
        analyzer.bind(lane, ir.Range(tir.like(lane, 0), tir.like(lane, width)))
        first, any_lane = {inner: chunk * width}, {inner: chunk * width + lane}
        for offset in offsets:
            start = analyzer.simplify(tir.substitute(offset, first))
            step = analyzer.simplify(analyzer.simplify(tir.substitute(offset, any_lane)) - start)
            multiple = analyzer.modular_set(start)
            is_aligned = multiple.coeff % width == 0 and multiple.base % width == 0
            if not (tir.is_zero(step) or (step.same_as(lane) and is_aligned)):
                return False
        return not any(
            tir.uses(analyzer.simplify(tir.substitute(c, any_lane)), lane) for c in self._conditions
        )
