"""`Tiling`: one program for a convolution as a plain value, and its text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

MAX_TEXT = 1000  # characters of one tiling


class Fields:
    """A tiling's text, `name key=value ...`, being read. A malformed part is a `ValueError`."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEXT:
            raise ValueError(f"it has over {MAX_TEXT} characters")
        self.name, *words = text.split() or [""]
        self.unread: dict[str, str] = {}
        for word in words:
            key, _, value = word.partition("=")
            if not value or key in self.unread:
                raise ValueError(f"it has {key} twice" if value else f"{word!r} is not of the form key=value")
            self.unread[key] = value

    def text(self, key: str) -> str:
        if key not in self.unread:
            raise ValueError(f"it lacks {key}=")
        return self.unread.pop(key)

    def sizes(self, key: str, count: int, separator: str = "x") -> tuple[int, ...]:
        """A value such as `64x64x32`, of that many positive numbers."""
        parts = (text := self.text(key)).split(separator)
        if len(parts) != count or not all(re.fullmatch("[1-9][0-9]{0,8}", part) for part in parts):
            raise ValueError(f"{key} must be like {separator.join('8' * count)}, not {text!r}")
        return tuple(map(int, parts))

    def number(self, key: str, default: int | None = None) -> int:
        if default is not None and key not in self.unread:
            return default
        if not re.fullmatch("[0-9]{1,9}", text := self.text(key)):
            raise ValueError(f"{key} must be a whole number, not {text!r}")
        return int(text)


@dataclass(frozen=True, kw_only=True)
class Tiling(ABC):
    """One program for a convolution.

    Its *sketch* fixes the structure of the trace. Its *knobs* are fields that become `sample_categorical`
    decisions in that trace, so any combination of their choices must be legal.
    """

    rule: ClassVar[str]  # the name of its `Rule`
    knob_names: ClassVar[tuple[str, ...]] = ()  # each has a default. The first is the one that matters most.

    @property
    @abstractmethod
    def sketch(self) -> str:
        """The text `name key=value ...` of all but the knobs. Databases hold it, so it never changes."""

    @property
    def layers(self) -> int:
        """The convolutions that it schedules, from its own on."""
        return 1

    @property
    def needs_measuring(self) -> bool:
        """Whether the cost model knows too little of its kind to pick it. A search still tries it."""
        return False

    @property
    def genes(self) -> tuple[object, ...]:
        """The sketch as separate choices, any instruction first. Neighbours differ in few of them."""
        return tuple(self.sketch.split())

    @property
    def knobs(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.knob_names}

    def with_knobs(self, **values: int) -> Self:
        # Several times quicker than `replace`, and it keeps cached properties, which are the sketch's.
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **values)
        return changed

    def read_knobs(self, fields: Fields) -> dict[str, int]:
        """The knobs that a text gives, as `str` writes them."""
        return {name: fields.number(name) for name in self.knob_names if name in fields.unread}

    def __str__(self) -> str:
        return " ".join([self.sketch, *(f"{name}={value}" for name, value in self.knobs.items())])


@dataclass(frozen=True, kw_only=True)
class VectorTiling(Tiling):
    """A tiling with the four knobs that the stored traces of the built-in rules have."""

    stages: int = 1  # k-tiles whose operands are in flight or in use
    vector_a: int = 1  # elements that move together
    vector_b: int = 1
    vector_out: int = 1

    knob_names = ("stages", "vector_a", "vector_b", "vector_out")

    @property
    def vectors(self) -> tuple[int, int, int]:
        return self.vector_a, self.vector_b, self.vector_out

    def read_knobs(self, fields: Fields) -> dict[str, int]:
        vectors = fields.sizes("vectors", 3, ",") if "vectors" in fields.unread else ()
        named = super().read_knobs(fields)
        if vectors and named.keys() - {"stages"}:
            raise ValueError("it gives a vector both by name and in vectors=")
        return dict(zip(self.knob_names[1:], vectors, strict=False)) | named

    def __str__(self) -> str:
        return f"{self.sketch} stages={self.stages} vectors={','.join(map(str, self.vectors))}"


def layers_of(tilings: Iterable[Tiling]) -> int:
    return sum(each.layers for each in tilings)


def doublings(first: int, last: int, enough: int | None = None) -> Iterator[int]:
    """`first`, twice that and so on up to `last`, stopping at the first that reaches `enough`."""
    while first <= last:
        yield first
        if enough is not None and first >= enough:
            return
        first *= 2


def even_sides(extent: int, limits: Iterable[int], multiple: int = 1) -> list[int]:
    """For each limit, the shortest side that covers the extent in as few tiles as the limit does."""
    sides = (-(-extent // -(-extent // limit)) for limit in limits)
    return sorted({side + -side % multiple for side in sides})


def narrower(widest: int, narrowest: int) -> list[int]:
    """`widest` and up to two halvings of it."""
    return [widest, *(width for width in (widest // 2, widest // 4) if width >= max(1, narrowest))]


def dimensions(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def either(options: Iterable[object]) -> str:
    return " or ".join(map(str, options))
