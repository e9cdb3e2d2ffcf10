"""Qualcomm's Adreno under OpenCL, and how a tensor becomes one of its images."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tir_conv.devices import KB, MB, Architecture, Chip, Device

LANES = 4  # of a texel: red, green, blue and alpha
TEXEL_DTYPES = ("float16", "float32")
DTYPES = (*TEXEL_DTYPES, "bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))

BUFFER = "global"
PLANES, ROWS, WEIGHTS = SCOPES = ("global.texture", "global.texture-nhwc", "global.texture-weight")

# Round figures for the 700 series, whose "SM" is half of a shader processor.
_SEVEN_HUNDRED = Architecture(
    version=7,
    shared_per_block=32 * KB,
    shared_per_sm=32 * KB,
    threads_per_sm=2048,
    blocks_per_sm=16,
    fp32_lanes=128,
    registers_per_sm=32 * KB,
    registers_per_thread=192,
)
CHIP = Chip("adreno-740", _SEVEN_HUNDRED, 12, 0.68, memory_gb_per_s=67, l2_bytes=1 * MB, matrix_macs=0)


class Sides(NamedTuple):
    """One value for each side of an image array."""

    width: Any
    height: Any
    depth: Any


def is_texture(scope: str) -> bool:
    return scope in SCOPES


def by_side(scope: str, values: Sequence[Any]) -> Sides:
    """A value for each axis of a tensor, sorted by the side that the axis runs along. The last is lanes."""
    axes = list(values[:-1])
    first_of_width = max(1, {PLANES: len(axes) - 1, ROWS: 2, WEIGHTS: 1}[scope])
    return Sides(axes[first_of_width:], axes[first_of_width - 1 : first_of_width], axes[: first_of_width - 1])


def image_size(scope: str, shape: Sequence[Any]) -> Sides:
    """In texels."""
    return Sides(*map(math.prod, by_side(scope, shape)))


def why_too_large(scope: str, shape: Sequence[int], limits: Sides) -> str:
    """Empty if the tensor's image is within the limits."""
    for side, size, limit in zip(Sides._fields, image_size(scope, shape), limits, strict=True):
        if size > limit:
            return f"its {side} in {scope} would be {size:,}, and the limit is {limit:,}"
    return ""


def largest_batch(scope: str, shape_at: Callable[[int], Sequence[int]], limits: Sides) -> int | None:
    """Of a texture whose shape grows with the batch. None if the batch plays no part."""
    batches = range(1, max(limits) + 2)  # no side is shorter than a batch that it holds
    fitting = bisect.bisect(batches, False, key=lambda n: bool(why_too_large(scope, shape_at(n), limits)))
    return None if fitting == len(batches) else fitting


@dataclass(frozen=True, kw_only=True)
class AdrenoDevice(Device):
    has_textures: bool
    image_limits: Sides
    warp_size: int = 64

    @property
    def chip(self) -> Chip:
        return CHIP

    def why_no_dtype(self, dtype: str) -> str:
        return "" if dtype in DTYPES else f"dtype {dtype} is not supported on Adreno"

    def __str__(self) -> str:
        images = "x".join(map(str, self.image_limits))
        memory = f"images of up to {images}" if self.has_textures else "no textures"
        return f"{self.model} with {memory} and {self.threads_per_block} threads a work-group"
