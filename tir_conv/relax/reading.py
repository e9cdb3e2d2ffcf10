"""`from_onnx` and `from_torch`: a model as a Relax module."""

import os
from pathlib import Path
from typing import Any

from tvm import ir

from tir_conv.errors import ArgumentError
from tir_conv.models import onnx_files
from tir_conv.runtime.saving import as_path
from tir_conv.threads import one_at_a_time


@one_at_a_time
def from_onnx(model: Any) -> ir.IRModule:
    """What TVM's importer gives, also for quantized operators and for a U-Net's symbolic sizes.

    `model` is a `ModelProto` or a path. A size that it leaves open and nameless is named after its input.
    """
    is_path = isinstance(model, str | os.PathLike)
    if not is_path and type(model).__name__ != "ModelProto":
        raise ArgumentError(f"model must be an ONNX model or the path of one, not {type(model).__name__}")
    with onnx_files.blaming(as_path("model", model, "file") if is_path else None):
        whole = onnx_files.inlined(onnx_files.load(Path(model), with_weights=True) if is_path else model)
        from tir_conv.relax.importers.onnx import imported  # which needs `onnx`

        return imported(whole)


@one_at_a_time
def from_torch(program: Any) -> ir.IRModule:
    """What TVM's importer gives of a `torch.export` program, also in half precision, and resized rightly."""
    if type(program).__name__ != "ExportedProgram":
        raise ArgumentError(f"program must be what torch.export.export returns, not {type(program).__name__}")
    from tir_conv.relax.importers.torch import imported  # which needs PyTorch

    try:
        return imported(program)
    except ArgumentError as error:
        raise ArgumentError(f"program cannot be used: {error}") from None
