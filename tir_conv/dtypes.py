"""Element types by name, without TVM."""

import functools

import ml_dtypes
import numpy as np

_EXTRA = {name: getattr(ml_dtypes, name) for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "int4")}

INT4_PER_WORD = 8


def numpy_dtype(name: str) -> np.dtype:
    return np.dtype(_EXTRA.get(name, name))


@functools.cache
def size_of(name: str) -> int:
    """Bytes in one element."""
    return numpy_dtype(name).itemsize
