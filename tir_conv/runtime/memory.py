"""Lets a network's activations share memory, wherever no launch needs two of them at once."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tir_conv.hardware import textures
from tir_conv.hardware.dtypes import size_of
from tir_conv.hardware.textures import LANES, Sides
from tir_conv.runtime import ordering
from tir_conv.runtime.plan import Plan

ALIGNMENT = 256  # of each tensor within a workspace, as a device's allocator would place it

Shapes = Sequence[Sequence[int]]  # of each of a plan's tensors


class Allocations(NamedTuple):
    """What a device asks of memory that several tensors share.

    Offsets run on from one allocation to the next, and no tensor lies across two.
    """

    most_bytes: int = 1 << 62
    alignment: int = ALIGNMENT

    def first_start(self, free: int, size: int) -> int:
        """The least offset from `free` on at which a tensor of that size can lie."""
        start = aligned(free, self.alignment)
        within = self.locate(start)[1]
        return aligned(start, self._pitch) if within + size > self.most_bytes else start

    def locate(self, offset: int) -> tuple[int, int]:
        """An allocation's number, and the offset within it."""
        return divmod(offset, self._pitch)

    def sizes(self, spans: Iterable[tuple[int, int]]) -> dict[int, int]:
        """By its number, the bytes of each allocation that holds one of these starts and sizes."""
        sizes: dict[int, int] = {}
        for start, size in spans:
            number, within = self.locate(start)
            sizes[number] = max(sizes.get(number, 0), within + size)
        return sizes

    @property
    def _pitch(self) -> int:
        return aligned(self.most_bytes, self.alignment)


UNLIMITED = Allocations()


class Life(NamedTuple):
    """A bit for each launch that a tensor is given to, and for each that has finished before all of those."""

    uses: int
    after: int

    def meets(self, other: "Life") -> bool:
        return bool(self.uses & ~other.after and other.uses & ~self.after)


@dataclass
class SharedImage:
    """An image that holds several textures in turn, each in its corner."""

    dtype: str
    sides: Sides
    tensors: list[int] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return self.bytes_holding(self.sides)

    def bytes_holding(self, sides: Sides) -> int:
        return math.prod(self.holding(sides)) * LANES * size_of(self.dtype)

    def holding(self, sides: Sides) -> Sides:
        return Sides(*map(max, self.sides, sides))

    def growth(self, sides: Sides) -> int:
        return math.prod(self.holding(sides)) - math.prod(self.sides)


class Placement:
    """Where a plan's activations lie at given shapes: buffers in an arena, and textures in a few images."""

    def __init__(self, plan: Plan, shapes: Shapes, allocations: Allocations = UNLIMITED) -> None:
        self._lives, self._allocations = _lives(plan), allocations
        self._sizes = {i: math.prod(shapes[i]) * size_of(plan.tensors[i].dtype) for i in self._lives}
        self.offsets: dict[int, int] = {}  # by the tensor's index in the plan
        pairs = zip(plan.tensors, shapes, strict=True)
        self._textures = {
            index: SharedImage(tensor.dtype, textures.image_size(tensor.scope, shape))
            for index, (tensor, shape) in enumerate(pairs)
            if index in self._lives and textures.is_texture(tensor.scope)
        }
        for index in self._largest_first(i for i in self._lives if i not in self._textures):
            self._place_buffer(index)
        # An image that is free may have the wrong shape, so the order of equal textures matters.
        orders = map(self._largest_first, (self._textures, reversed(self._textures)))
        self.images = min(
            map(self._shared_images, orders), key=lambda images: sum(each.bytes for each in images)
        )

    @property
    def arena_bytes(self) -> int:
        return max(map(self._end, self.offsets), default=0)

    @property
    def arena_parts(self) -> dict[int, int]:
        """The bytes of each of the arena's allocations, by its number."""
        return self._allocations.sizes((start, self._sizes[i]) for i, start in self.offsets.items())

    @property
    def bytes(self) -> int:
        """All that the activations take."""
        return self.arena_bytes + sum(each.bytes for each in self.images)

    @property
    def live_bytes(self) -> int:
        """The largest set that is live at once with the launches in turn, which no placement can go below."""
        firsts = {each.uses & -each.uses for each in self._lives.values()}
        live = ([i for i, x in self._lives.items() if x.uses & -x.uses <= at <= x.uses] for at in firsts)
        return max((sum(map(self._sizes.__getitem__, each)) for each in live), default=0)

    def _largest_first(self, indices: Iterable[int]) -> list[int]:
        """The order in which the small ones fill the gaps that the others leave."""
        return sorted(indices, key=self._sizes.__getitem__, reverse=True)

    def _place_buffer(self, index: int) -> None:
        start, size = 0, self._sizes[index]
        for other in sorted(self._live(self.offsets, self._lives[index]), key=self.offsets.__getitem__):
            if start + size <= self.offsets[other]:
                break
            start = self._allocations.first_start(max(start, self._end(other)), size)
        self.offsets[index] = start

    def _shared_images(self, order: Sequence[int]) -> list[SharedImage]:
        """Each texture in turn goes where it adds the fewest texels."""
        images: list[SharedImage] = []
        for index in order:
            own, life = self._textures[index], self._lives[index]
            free = [each for each in images if each.dtype == own.dtype and not self._live(each.tensors, life)]
            free = [each for each in free if each.bytes_holding(own.sides) <= self._allocations.most_bytes]
            # The busiest of those that hold it takes it, which leaves the others to those with less choice.
            free.sort(key=lambda each: len(each.tensors), reverse=True)
            new = SharedImage(own.dtype, Sides(0, 0, 0))
            image = min([new, *free], key=functools.partial(SharedImage.growth, sides=own.sides))
            if image is new:
                images.append(new)
            image.sides = image.holding(own.sides)
            image.tensors.append(index)
        return images

    def _live(self, indices: Mapping[int, object] | Sequence[int], life: Life) -> list[int]:
        return [index for index in indices if self._lives[index].meets(life)]

    def _end(self, index: int) -> int:
        return self.offsets[index] + aligned(self._sizes[index])


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return size + -size % alignment


def _lives(plan: Plan) -> dict[int, Life]:
    lives: dict[int, Life] = {}
    for number, (launch, before) in enumerate(zip(plan.launches, ordering.ancestors(plan), strict=True)):
        for index in (each for each in launch.tensors if plan.tensors[each].role == "activation"):
            uses, after = lives.get(index, (0, before))
            lives[index] = Life(uses | 1 << number, after & before)
    return lives
