"""The matrix instructions of each CUDA architecture. A new instruction is a new row here."""

import itertools

from tir_conv.intrinsics.instruction import Instruction
from tir_conv.intrinsics.mma import Mma
from tir_conv.intrinsics.wgmma import Wgmma
from tir_conv.intrinsics.wmma import Wmma

_WMMA_SHAPES = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
_BYTE_PAIRS = tuple(itertools.product(("int8", "uint8"), repeat=2))

# What each architecture adds to those before it.
ADDED_BY: dict[int, tuple[Instruction, ...]] = {
    75: (
        Mma(16, 8, 8, "float16", "float32"),
        Mma(16, 8, 8, "float16", "float16"),
        *(Mma(8, 8, 16, a, "int32", b_dtype=b) for a, b in _BYTE_PAIRS),
        Mma(8, 8, 32, "int4", "int32"),
        *(Wmma(*shape, "float16", "float32") for shape in _WMMA_SHAPES),
        *(Wmma(*shape, "float16", "float16") for shape in _WMMA_SHAPES),
        *(Wmma(*shape, "int8", "int32") for shape in _WMMA_SHAPES),
    ),
    80: (
        Mma(16, 8, 16, "float16", "float32"),
        Mma(16, 8, 16, "float16", "float16"),
        Mma(16, 8, 8, "bfloat16", "float32"),
        Mma(16, 8, 16, "bfloat16", "float32"),
        Mma(16, 8, 8, "tfloat32", "float32"),
        *(Mma(16, 8, 32, a, "int32", b_dtype=b) for a, b in _BYTE_PAIRS),
        Mma(16, 8, 64, "int4", "int32"),
        *(Wmma(*shape, "bfloat16", "float32") for shape in _WMMA_SHAPES),
    ),
    89: (
        Mma(16, 8, 32, "float8_e4m3fn", "float32"),
        Mma(16, 8, 32, "float8_e5m2", "float32"),
    ),
}

_WGMMA_TYPES = (  # k, the types of `a` and `b`, and the accumulator
    (16, "float16", "float16", "float32"),
    (16, "float16", "float16", "float16"),
    (16, "bfloat16", "bfloat16", "float32"),
    (8, "tfloat32", "tfloat32", "float32"),
    *((32, a, b, "int32") for a, b in _BYTE_PAIRS),
    (32, "float8_e4m3fn", "float8_e4m3fn", "float32"),
    (32, "float8_e5m2", "float8_e5m2", "float32"),
)

# What one architecture has, and no later one.
ONLY_ON: dict[str, tuple[Instruction, ...]] = {
    "sm_90a": tuple(
        Wgmma(64, n, k, a, accumulator, b_dtype=b)
        for k, a, b, accumulator in _WGMMA_TYPES
        for n in (16, 32, 64, 96, 128, 192, 256)
    ),
}

# From here on PTX still accepts the type, but the matrix units no longer have it.
DROPPED_BY = {"int4": 90}
NEVER = 10**6

ALL = tuple(instruction for added in ADDED_BY.values() for instruction in added)


def versions_with(instruction: Instruction) -> range:
    """The architectures that have a row of the table, such as 80 for sm_80."""
    since = next(version for version, added in ADDED_BY.items() if instruction in added)
    return range(since, DROPPED_BY.get(instruction.dtype, NEVER))
