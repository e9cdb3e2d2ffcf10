"""`VK_KHR_cooperative_matrix`. There is no table: each device lists its own shapes and types."""

import re
from dataclasses import dataclass
from typing import Self

from tir_conv.devices.vulkan import COOPERATIVE_MATRIX, Matrix, VulkanDevice
from tir_conv.intrinsics.instruction import SHORT_NAMES
from tir_conv.intrinsics.wmma import Wmma

_LONG_NAMES = {short: dtype for dtype, short in SHORT_NAMES.items()}


@dataclass(frozen=True)
class CooperativeMatrix(Wmma):
    """The same four steps as WMMA, so it uses TVM's builtins for those, which our GLSL emitter reads."""

    family = "coopmat"
    operand_scope = sums_scope = "shared"
    sums_reuse_operands = False  # a GLSL array has one type
    multiply_instructions = 1
    tile_alignment = 1  # a row of the fragment, or 16 bytes of it, which every tile gives

    @classmethod
    def named(cls, name: str) -> Self | None:
        found = re.fullmatch(rf"{cls.family}_m(\d+)n(\d+)k(\d+)_([a-z0-9]+)_([a-z0-9]+)", name)
        if found is None:
            return None
        m, n, k, dtype, accumulator = found.groups()
        matrix = Matrix(int(m), int(n), int(k), _LONG_NAMES.get(dtype, ""), _LONG_NAMES.get(accumulator, ""))
        return cls(*matrix) if matrix.is_usable else None


def available(device: VulkanDevice) -> list[CooperativeMatrix]:
    has_feature = COOPERATIVE_MATRIX in device.features
    return [CooperativeMatrix(*matrix) for matrix in sorted(device.matrices) if has_feature]


def why_none(device: VulkanDevice, dtype: str, accumulator: str) -> str:
    if COOPERATIVE_MATRIX not in device.features:
        return f"{device.model} lacks the cooperativeMatrix feature of VK_KHR_cooperative_matrix"
    listed = ", ".join(sorted({f"{each.dtype} into {each.accumulator}" for each in device.matrices}))
    return f"{device.model} has no cooperative matrix for {dtype} into {accumulator}" + (
        listed and f", only {listed}"
    )
