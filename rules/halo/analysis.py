"""Reads a GEMM as windows that slide over one of its operands, from what `Addressing` proved of each."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tvm import tirx

from tir_conv import tir
from tir_conv.codegen.halo.stencil import Axis, Stencil
from tir_conv.hardware.dtypes import size_of
from tir_conv.intrinsics.instruction import ROLES, SHORT_NAMES, Role
from tir_conv.rules.analysis.addressing import Addressing, Dimension
from tir_conv.rules.analysis.gemm import OUTER_AXIS, Gemm, Part
from tir_conv.rules.analysis.pattern import Unproven
from tir_conv.rules.base import Site

OUTERMOST = 2**40  # the output pitch of a symbolic batch
LEADING = "ABCDEF"  # names for the windows before the rows
_COMPUTED = "an operand is computed, and not simply read"


class Reading(NamedTuple):
    layer: Stencil
    image: Role
    parts: Mapping[str, Part]  # of the output's axes that have an extent, by name
    tensors: Mapping[Role, tirx.Buffer]  # whose addresses the layer holds


class _Tensor(NamedTuple):
    """An operand's dimensions. A pitch is the elements by which an index moves through it."""

    dimensions: Sequence[Dimension]

    @property
    def sizes(self) -> list[int]:
        return [each.size or _stand_in(each) for each in self.dimensions]

    @property
    def pitches(self) -> list[int]:
        return [math.prod(self.sizes[i + 1 :]) for i in range(len(self.sizes))]

    def pitch(self, part: Part | None) -> int:
        pairs = zip(self.dimensions, self.pitches, strict=True)
        return sum(_step(each, part) * pitch for each, pitch in pairs if part in each.steps)


def read(site: Site) -> Reading:
    """The layer, or `Unproven` with the reason why it is not one."""
    gemm = site.gemm
    if reason := _why_not(site):
        raise Unproven(reason)
    tensors = _tensors(site)
    sliding = [r for r in ROLES if any(all(_in_window(gemm, r, each)) for each in tensors[r].dimensions)]
    if len(sliding) != 1:
        raise Unproven(
            "no operand is read through overlapping windows" if not sliding else "both operands slide"
        )
    image, other = ROLES if sliding == ["a"] else ROLES[::-1]
    if not gemm.operands[other].is_copy:
        raise Unproven(_COMPUTED)
    return _Reader(site, image, other, tensors[image], tensors[other]).read()


def _why_not(site: Site) -> str:
    gemm = site.gemm
    types = (*(each.dtype for each in gemm.operands.values()), gemm.accumulator)
    if gemm.dtype == "int4" or not all(each in SHORT_NAMES for each in types):
        return f"it has no code for {' by '.join(gemm.dtypes)} into {gemm.accumulator}"
    if size_of(gemm.accumulator) == 1:
        return f"it does not sum in {gemm.accumulator}"
    if not all(map(tir.as_converted_copy, site.accesses.values.values())):
        return _COMPUTED
    if gemm.missing:
        return "its phases have different taps"
    return gemm.why_no_matrix_product


def _tensors(site: Site) -> dict[Role, _Tensor]:
    found = {}
    for role in ROLES:
        try:
            dimensions = Addressing(site.accesses, (), ()).dimensions(site.accesses.operands[role])
        except Unproven as error:
            raise Unproven(f"an operand {error}") from None
        found[role] = _Tensor(dimensions)
    return found


def _stand_in(dimension: Dimension) -> int:
    """An odd number near a symbolic size's likely value. At 1 it would leave no trace in a pitch."""
    (part,) = (each for each in dimension.steps if each.is_symbolic)
    return max(3, part.extent * _step(dimension, part) - dimension.surplus) | 1


def _in_window(gemm: Gemm, role: Role, dimension: Dimension) -> tuple[list[Part], list[Part]]:
    """The operand's own parts in that index, and the summed ones."""
    own, summed = ([p for p in dimension.steps if p in gemm.parts[a]] for a in (OUTER_AXIS[role], "k"))
    return own, summed


def _step(dimension: Dimension, part: Part | None) -> int:
    if part is None:
        return 1
    if not isinstance(step := dimension.steps[part], int):
        raise Unproven("an operand is not read at evenly spaced places")
    return step


def _single(parts: Sequence[Part], what: str) -> Part | None:
    if len(parts) > 1:
        raise Unproven(f"its {what} are spread over several iterators")
    return parts[0] if parts else None


class _Reader:
    def __init__(self, site: Site, image: Role, other: Role, x: _Tensor, w: _Tensor) -> None:
        self._gemm, self._output = site.gemm, site.accesses.output
        self._tensors = {role: each.accesses[0][0].source for role, each in site.accesses.operands.items()}
        self._image, self._other, self._x, self._w = image, other, x, w
        self._pixels = site.gemm.parts[OUTER_AXIS[image]]
        self._parts: dict[str, Part] = {}
        self._taps: list[Part] = []
        self._w_start = _start(w, range(len(w.dimensions)))

    def read(self) -> Reading:
        gemm = self._gemm
        slid = [i for i, each in enumerate(self._x.dimensions) if set(each.steps) & set(self._pixels)]
        windows = self._windows(slid)
        channels = [part for part in gemm.parts["k"] if part not in self._taps]
        axes = (
            self._axis("g", _single(gemm.parts["g"], "groups")),
            self._axis("n", _single(gemm.parts[OUTER_AXIS[self._other]], "filters")),
            self._axis("c", _single(channels, "channels")),
        )
        self._parts.pop("c", None)
        x_start = _start(self._x, [i for i in range(len(self._x.dimensions)) if i not in slid])
        if any(each.is_symbolic for each in windows) and (x_start or self._has_diagonal()):
            raise Unproven("its image is symbolic, and its channels start late or run along a diagonal")
        types = gemm.operands[self._image].dtype, gemm.operands[self._other].dtype, gemm.accumulator
        stored = "" if gemm.operands[self._image].is_copy else str(self._tensors[self._image].dtype)
        layer = Stencil(*axes, windows, x_start, self._w_start, *types, *self._store(), stored)
        return Reading(layer, self._image, self._parts, self._tensors)

    def _has_diagonal(self) -> bool:
        parts = [part for each in self._x.dimensions for part in each.steps]
        return len(parts) > len(set(parts))

    def _windows(self, slid: Sequence[int]) -> tuple[Axis, ...]:
        """The last two are tiled, but never a batch: its images share no halo."""
        is_batch = slid[0] == 0 and len(self._x.dimensions[0].steps) == 1
        tiled = slid[is_batch:][-2:]
        if len(slid) - len(tiled) > len(LEADING):
            raise Unproven(f"it has over {len(LEADING) + 2} windows")
        names = LEADING[: len(slid) - len(tiled)] + "pq"[-len(tiled) :]
        *windows, columns = (self._window(name, i) for name, i in zip(names, slid, strict=True))
        return (*windows, *[Axis("p")] * (len(tiled) == 1), columns)

    def _window(self, name: str, position: int) -> Axis:
        dimension, pitch = self._x.dimensions[position], self._x.pitches[position]
        own, summed = _in_window(self._gemm, self._image, dimension)
        (output, *_), tap = own, _single(summed, "taps")
        elsewhere = [part for each in self._x.dimensions if each is not dimension for part in each.steps]
        if set(dimension.steps) - {output, tap} or {output, tap} & set(elsewhere):
            raise Unproven("an index of its image is more than one output and one tap")
        if (stride := _step(dimension, output)) < 0:
            raise Unproven("its windows slide backwards")
        taps = tap.extent if tap else 1
        dilation = _step(dimension, tap)
        start = dimension.start
        w_pitch = self._w.pitch(tap)
        if dilation < 0:  # a flipped filter: the same sum, from its last tap to its first
            start, self._w_start = start + dilation * (taps - 1), self._w_start + w_pitch * (taps - 1)
            dilation, w_pitch = -dilation, -w_pitch
        self._taps += summed
        self._parts[name] = output
        y_pitch = int(min(OUTERMOST, self._output.stride(output)))
        size = dimension.size or 0
        axis = Axis(name, output.extent, pitch, w_pitch, y_pitch, size, start, stride, taps, dilation)
        if size or self._is_outermost_batch(position, output):
            return axis
        return axis._replace(size=self._x.sizes[position], dimension=position, surplus=dimension.surplus)

    def _is_outermost_batch(self, position: int, part: Part) -> bool:
        """Whether a symbolic size leads both the image and a block's number, so that no code needs it."""
        leading = [each for each in self._pixels if self._output.stride(each) >= OUTERMOST]
        return position == 0 and self._x.dimensions[0].is_plain and leading == [part]

    def _axis(self, name: str, part: Part | None) -> Axis:
        if part is None:
            return Axis(name)
        self._parts[name] = part
        pitches = self._x.pitch(part), self._w.pitch(part), int(self._output.stride(part))
        return Axis(name, part.extent, *pitches, size=part.extent)

    def _store(self) -> tuple[str, int]:
        size = self._gemm.output.element_size
        widths = {a: self._output.width([self._parts[a]], size) for a in "qgn" if a in self._parts}
        return max(widths.items(), key=lambda each: each[1])


def _start(tensor: _Tensor, positions: Sequence[int]) -> int:
    """The offset that those dimensions start at. They may hold no padding, and no symbolic size."""
    for each in (tensor.dimensions[i] for i in positions):
        least, greatest = each.reach(each.steps)
        if each.size is None or least < 0 or greatest >= each.size:
            raise Unproven("its weights or its channels are padded or symbolic")
    return sum(tensor.dimensions[i].start * tensor.pitches[i] for i in positions)
