"""Slices and concatenations that take no launch, since their tensors lie within one another."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tvm import ir, relax, s_tir, sym, tirx

from tir_conv import tir
from tir_conv.relax.graph import CALL_TIR, WIDE, Graph, has_shape, shape_of, values_in
from tir_conv.relax.layers import dtype_of, name_of
from tir_conv.relax.network.choices import Wants
from tir_conv.rules.fusion import nests

CONCAT = "relax.concat"


class Place(NamedTuple):
    """Where a value lies in a larger one."""

    whole: Any
    axis: int
    offset: int


@dataclass
class Views:
    """Each element is still written once, by the launch that computes it, and so before anything reads it."""

    graph: Graph
    free: set[Any] = field(default_factory=set)  # the values that no launch makes
    _places: dict[Any, Place] = field(default_factory=dict)  # each in the next larger value
    _axes: dict[Any, int] = field(default_factory=dict)  # that each member of a family is cut along

    @staticmethod
    def of(graph: Graph, stored: Collection[Any], wants: Wants) -> "Views":
        """Those that are wanted and possible. `stored` has the values that are stored without any."""
        views = Views(graph)
        joins = [each for each in graph.bindings if _is_join(graph, each, stored) and wants(each.var)]
        parts = {part for each in joins for part in values_in(each.value)}
        for binding in (each for each in graph.bindings if each.var in stored or each.var in parts):
            place = _as_slice(graph, binding) if wants(binding.var) else None
            if place and place.whole in stored and views._runs_along(place.whole, place.axis):
                views._add(binding.var, {binding.var: place})
        # The last of a dense block has all the parts, and the earlier ones then lie in it.
        for binding in reversed(joins):
            views._join(binding.var, list(values_in(binding.value)), _axis_of(binding))
        return views

    def side_by_side(self, whole: Any, parts: Sequence[Any], axis: int) -> None:
        """Has the parts, which `can_place` allows, fill a tensor that one launch stores."""
        starts = itertools.accumulate((int(shape_of(each)[axis]) for each in parts), initial=0)
        self._place({part: Place(whole, axis, start) for part, start in zip(parts, starts, strict=False)})

    def can_place(self, value: Any, axis: int) -> bool:
        return value not in self._places and self._runs_along(value, axis)

    def place_of(self, value: Any) -> Place | None:
        """Its place in the tensor that is allocated, unless it is one itself."""
        place = self._places.get(value)
        while place and (outer := self._places.get(place.whole)):
            place = outer._replace(offset=outer.offset + place.offset)
        return place

    def whole_of(self, value: Any) -> Any:
        return place.whole if (place := self.place_of(value)) else value

    def families(self) -> Mapping[Any, Sequence[Any]]:
        """Each allocated value that holds others, with all of them and itself."""
        families: dict[Any, list[Any]] = {}
        for value in self._places:
            families.setdefault(whole := self.whole_of(value), [whole]).append(value)
        return families

    def _add(self, value: Any, places: Mapping[Any, Place]) -> None:
        self.free.add(value)
        self._place(places)

    def _place(self, places: Mapping[Any, Place]) -> None:
        self._places |= places
        self._axes |= {each: x.axis for part, x in places.items() for each in (part, x.whole)}

    def _runs_along(self, value: Any, axis: int) -> bool:
        """Whether its family, if it has one, is cut along that axis."""
        return self._axes.get(value, axis) == axis

    def _join(self, joined: Any, parts: Sequence[Any], axis: int) -> None:
        if not all(self._runs_along(each, axis) for each in (joined, *parts)):
            return
        lengths = [int(shape_of(each)[axis]) for each in parts]
        starts = itertools.accumulate(lengths, initial=0)
        # For each tensor that holds some parts: where it would start in the concatenation, and their length.
        held: dict[Any, tuple[int, int]] = {}
        for part, length, start in zip(parts, lengths, starts, strict=False):
            place = self.place_of(part) or Place(part, axis, 0)
            offset, covered = held.get(place.whole, (start - place.offset, 0))
            if offset != start - place.offset or place.whole.same_as(self.whole_of(joined)):
                return
            held[place.whole] = offset, covered + length
        if all(covered == int(shape_of(whole)[axis]) for whole, (_, covered) in held.items()):
            self._add(joined, {whole: Place(joined, axis, offset) for whole, (offset, _) in held.items()})
        elif len(held) == 1 and joined not in self._places:
            ((whole, (offset, _)),) = held.items()
            self._add(joined, {joined: Place(whole, axis, -offset)})


def _axis_of(binding: Any) -> int:
    return int(binding.value.attrs.axis) % binding.var.ty.ndim


def _is_join(graph: Graph, binding: Any, stored: Collection[Any]) -> bool:
    """Whether it concatenates floats that launches compute, of fixed lengths, and stores one anyway."""
    call = binding.value
    if name_of(call) != CONCAT or call.attrs.axis is None or not isinstance(call.args[0], relax.Tuple):
        return False
    parts = list(call.args[0].fields)
    is_computed = all(each in graph.makers and has_shape(each) and dtype_of(each) == WIDE for each in parts)
    is_fixed = is_computed and all(isinstance(shape_of(x)[_axis_of(binding)], tirx.IntImm) for x in parts)
    return is_fixed and any(each in stored for each in parts)


def _as_slice(graph: Graph, binding: Any) -> Place | None:
    """Its place in its operand, if it only copies a fixed range of one axis."""
    call = binding.value
    if name_of(call) != CALL_TIR or len(call.args[1].fields) != 1 or not has_shape(binding.var):
        return None
    (whole,), func = call.args[1].fields, graph.mod[call.args[0]]
    blocks = [each for each in tir.find(func.body, s_tir.SBlock) if each.writes]
    is_one_store = len(blocks) == 1 and isinstance(blocks[0].body, tirx.BufferStore)
    if not is_one_store or dtype_of(binding.var) != WIDE or whole.ty.ndim != binding.var.ty.ndim:
        return None
    nest, store = tir.nests_of(func)[0], blocks[0].body
    if nests.why_irregular(func, nest, is_read_later=True) or not isinstance(store.value, ir.TensorLoad):
        return None
    analyzer = sym.Analyzer()
    for var, each in tir.spatial_ranges(blocks[0]).items():
        analyzer.bind(var, each)
    offsets = [analyzer.simplify(a - b) for a, b in zip(store.value.indices, store.indices, strict=True)]
    sizes = zip(offsets, shape_of(binding.var), shape_of(whole), strict=True)
    cut = [axis for axis, (at, a, b) in enumerate(sizes) if not (tir.is_zero(at) and tir.is_equal(a, b))]
    if len(cut) != 1:
        return None
    numbers = [each[cut[0]] for each in (offsets, shape_of(binding.var), shape_of(whole))]
    is_fixed = all(isinstance(each, tirx.IntImm) for each in numbers)
    return Place(whole, cut[0], int(numbers[0])) if is_fixed else None
