"""Loads an ONNX file."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tir_conv.errors import ArgumentError

FIRST_BYTE = b"\x08"  # of a model's first field, its version
MOST_BYTES = 2**31 - 1  # protobuf's limit
SMALL_TENSOR = 64  # elements: it may be a shape or a zero point, so its values are needed


@contextlib.contextmanager
def blaming(path: Path | None) -> Iterator[None]:
    """Has the faults of a file name it, and those of a model that has no file say "model"."""
    name = "model" if path is None else repr(str(path))
    try:
        if path is not None and not path.is_file():  # a pipe or a device could have no end
            raise ArgumentError("it is not a file" if path.exists() else "there is no such file")
        yield
    except OSError as error:
        raise ArgumentError(f"{name} cannot be read: {error.strerror}") from None
    except ArgumentError as error:
        raise ArgumentError(f"{name} cannot be used: {error}") from None


def load(path: Path, with_weights: bool) -> Any:
    """The model. Without weights, only its small tensors have their values."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ArgumentError(f"it has {size:,} bytes, and an ONNX file may have {MOST_BYTES:,}")
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise ArgumentError("reading ONNX needs the extra: pip install 'tir-conv[onnx]'") from None
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise ArgumentError("it is not an ONNX model, or it is cut short") from None
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > SMALL_TENSOR and not with_weights:
            if len(tensor.dims) == 1:  # perhaps a zero point for each channel
                continue
            tensor.ClearField("raw_data")  # shape inference copies the model twice
        elif onnx.external_data_helper.uses_external_data(tensor):
            try:
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            except (OSError, ValueError, onnx.checker.ValidationError) as error:
                raise ArgumentError(f"the data of {tensor.name!r} cannot be read: {error}") from None
            tensor.data_location = onnx.TensorProto.DEFAULT
    return model


def inlined(model: Any) -> Any:
    """The model with no functions of its own."""
    import onnx.inliner

    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (onnx.checker.ValidationError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"its shapes cannot be worked out: {str(error).splitlines()[0]}") from None
