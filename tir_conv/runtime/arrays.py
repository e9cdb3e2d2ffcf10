"""Checks the arrays of a call against the plan, and lays out every tensor that the launches need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tir_conv.dtypes import INT4_PER_WORD, numpy_dtype
from tir_conv.errors import ArgumentError
from tir_conv.limits import check_size
from tir_conv.runtime.plan import Packing, Plan, Size, Tensor, evaluate


@dataclass(frozen=True)
class Call:
    plan: Plan
    arrays: Sequence[np.ndarray]  # one for each of the plan's tensors
    symbols: dict[str, int]

    @property
    def outputs(self) -> list[np.ndarray]:
        return [
            array
            for array, tensor in zip(self.arrays, self.plan.tensors, strict=True)
            if tensor.role == "output"
        ]


def bind(plan: Plan, given: Sequence[Any]) -> Call:
    inputs = [tensor for tensor in plan.tensors if tensor.role == "input"]
    if len(given) != len(inputs):
        names = ", ".join(tensor.name for tensor in inputs)
        raise ArgumentError(f"the kernel takes {len(inputs)} arrays ({names}), not {len(given)}")
    symbols: dict[str, int] = {}
    for tensor, array in zip(inputs, given, strict=True):
        _check(tensor, array, symbols)
    shapes = [shape_of(tensor, symbols) for tensor in plan.tensors]
    for tensor, shape in zip(plan.tensors, shapes, strict=True):
        check_size(tensor.name, shape)
    supplied = iter(given)
    arrays = [
        _as_stored(tensor, next(supplied)) if tensor.role == "input" else poisoned(shape, tensor.dtype)
        for tensor, shape in zip(plan.tensors, shapes, strict=True)
    ]
    return Call(plan, arrays, symbols)


def shape_of(tensor: Tensor, symbols: dict[str, int]) -> list[int]:
    return [evaluate(size, symbols) for size in tensor.shape]


def poisoned(shape: Sequence[int], dtype: str) -> np.ndarray:
    """Filled so that an element which no thread writes cannot pass for a result."""
    kind = numpy_dtype(dtype)
    return np.full(shape, np.iinfo(kind).max - 1 if kind.kind in "iu" else np.nan, kind)


def _check(tensor: Tensor, array: Any, symbols: dict[str, int]) -> None:
    shape, dtype = (tensor.packing.shape, "int4") if tensor.packing else (tensor.shape, tensor.dtype)
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"{tensor.name} must be a NumPy array, not {type(array).__name__}")
    if array.dtype != numpy_dtype(dtype):
        raise ArgumentError(f"{tensor.name} must have dtype {dtype}, not {array.dtype}")
    for size, actual in zip(shape, array.shape, strict=False):
        if isinstance(size, str) and actual > 0 and array.ndim == len(shape):
            symbols.setdefault(size, actual)
    expected = tuple(_known(size, symbols) for size in shape)
    if array.shape != expected:
        raise ArgumentError(f"{tensor.name} must have shape {expected}, not {array.shape}")


def _known(size: Size, symbols: dict[str, int]) -> Size:
    return symbols.get(size, size) if isinstance(size, str) else size


def _as_stored(tensor: Tensor, array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pack_int4(array, tensor.packing) if tensor.packing else array)


def pack_int4(array: np.ndarray, packing: Packing) -> np.ndarray:
    """Eight channels to an int32, the first in its lowest bits, and each group padded with zeros."""
    nibbles = np.moveaxis(
        array.astype(np.int8).view(np.uint8) & 0xF, packing.axis, -2 if packing.blocked else -1
    )
    rest = nibbles.shape[: -2 if packing.blocked else -1]
    groups = nibbles.reshape(*rest, packing.groups, -1)
    groups = np.pad(groups, [(0, 0)] * (groups.ndim - 1) + [(0, -groups.shape[-1] % INT4_PER_WORD)])
    pairs = np.ascontiguousarray(groups[..., 0::2] | groups[..., 1::2] << 4)
    return np.moveaxis(pairs.view("<i4").reshape(*rest, -1), -1, packing.axis)
