"""Reads the convolutions of an ONNX model. Only their shapes matter, so weights in other files stay there."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tir_conv.errors import ArgumentError
from tir_conv.models.layer import Layer
from tir_conv.workloads import Conv2d, ConvTranspose2d, arguments
from tir_conv.workloads.conv import Convolution
from tir_conv.workloads.window import Window

FIRST_BYTE = b"\x08"  # of a model's first field, its version
MOST_BYTES = 2**31 - 1  # protobuf's limit
SMALL_TENSOR = 64  # elements: it may be a shape or a zero point, so its values are needed

SUPPORTED = ("Conv", "ConvTranspose", "ConvInteger")
AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class _Tensor:
    dtype: str
    shape: Sequence[int | None] | None  # None for what is not known
    is_zero: bool = False  # a constant of zeros


def read(path: Path) -> list[Layer]:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ArgumentError(f"it has {size:,} bytes, and an ONNX file may have {MOST_BYTES:,}")
    return list(layers_of(_load(path)))


def layers_of(model: Any) -> Iterator[Layer]:
    import onnx.inliner

    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        ValueError,
        RuntimeError,
    ) as error:
        raise ArgumentError(f"its shapes cannot be worked out: {str(error).splitlines()[0]}") from None
    return _walk(model.graph, {})


def _load(path: Path) -> Any:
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
        if math.prod(tensor.dims) > SMALL_TENSOR:
            tensor.ClearField("raw_data")  # shape inference copies the model twice
        elif onnx.external_data_helper.uses_external_data(tensor):
            try:
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            except (OSError, ValueError, onnx.checker.ValidationError) as error:
                raise ArgumentError(f"the data of {tensor.name!r} cannot be read: {error}") from None
            tensor.data_location = onnx.TensorProto.DEFAULT
    return model


def _walk(graph: Any, outer: Mapping[str, _Tensor]) -> Iterator[Layer]:
    """The bodies of If, Loop and Scan included."""
    tensors = {**outer, **_tensors(graph)}
    for node in graph.node:
        if "Conv" in node.op_type:
            name = node.name or next(iter(node.output), node.op_type)
            text = name if isinstance(name, str) else name.decode(errors="replace")
            yield Layer.of(text, functools.partial(_workload, node, tensors))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _walk(attribute.g, tensors)


def _tensors(graph: Any) -> dict[str, _Tensor]:
    tensors = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        kind = value.type.tensor_type
        shape = [each.dim_value if each.dim_value > 0 else None for each in kind.shape.dim]
        tensors[value.name] = _Tensor(_dtype(kind.elem_type), shape if kind.HasField("shape") else None)
    constants = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants.update(
                zip(node.output, (each.t for each in node.attribute if each.HasField("t")), strict=False)
            )
    for name, each in constants.items():
        data = each.raw_data or each.int32_data
        tensors[name] = _Tensor(_dtype(each.data_type), list(each.dims), is_zero=bool(data) and not any(data))
    return tensors


def _dtype(code: int) -> str:
    import onnx

    known = code in onnx.helper.get_all_tensor_dtypes()
    return onnx.helper.tensor_dtype_to_np_dtype(code).name if known else "unknown"


def _workload(node: Any, tensors: Mapping[str, _Tensor]) -> Convolution:
    if node.op_type not in SUPPORTED or node.domain not in ("", "ai.onnx"):
        raise ArgumentError(f"{node.op_type} is not supported: only {', '.join(SUPPORTED)} are")
    x, w, *others = (tensors.get(name) for name in [*node.input, "", ""])
    if x is None or w is None or x.shape is None or w.shape is None:
        raise ArgumentError(f"{node.op_type}'s input or weight has no known shape")
    if len(x.shape) not in (3, 4) or len(w.shape) != len(x.shape):
        raise ArgumentError(
            f"{node.op_type} has {len(x.shape) - 2} spatial axes, and only 1 or 2 are supported"
        )
    if None in (*x.shape[1:], *w.shape):
        raise ArgumentError(f"{node.op_type} has a symbolic size, and only the batch can be symbolic")
    given = [tensor for name, tensor in zip(node.input[2:], others, strict=False) if name]
    if node.op_type == "ConvInteger":
        if {x.dtype, w.dtype} != {"int8"} or not all(each and each.is_zero for each in given):
            raise ArgumentError("ConvInteger must multiply int8 by int8, with no zero point but a constant 0")
        given = []
    return _with_geometry(node, x, w, has_bias=bool(given))


def _with_geometry(node: Any, x: Any, w: Any, has_bias: bool) -> Convolution:
    """A 1-D convolution becomes one of height 1."""
    import onnx

    attrs = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    rank, is_transposed = len(x.shape) - 2, node.op_type == "ConvTranspose"

    def pair(name: str, default: int, values: Any = None) -> list[int]:
        values = attrs.get(name, [default] * rank) if values is None else values
        if not isinstance(values, list) or len(values) != rank:
            raise ArgumentError(f"{name} must have {rank} values, not {values!r}")
        return [arguments.integer(name, each, default) for each in [default, *values][-2:]]

    pads, groups = attrs.get("pads", [0] * 2 * rank), arguments.integer("group", attrs.get("group", 1))
    pads = pads if isinstance(pads, list) else [pads]
    columns = (
        *(pair("a shape", 1, list(each.shape[2:])) for each in (x, w)),
        *(pair(name, 1) for name in ("strides", "dilations")),
        *(pair("each half of pads", 0, half) for half in (pads[:rank], pads[rank:])),
        pair("output_padding", 0),
    )
    wanted = (
        pair("output_shape", 1, list(attrs["output_shape"])[-rank:]) if "output_shape" in attrs else [0, 0]
    )
    mode = attrs.get("auto_pad") or b"NOTSET"
    mode = arguments.choice(
        "auto_pad", mode.decode(errors="replace") if isinstance(mode, bytes) else mode, AUTO_PADS
    )
    rows, across = (
        _padded(Window(*each, is_transposed), mode, size)
        for *each, size in zip(*columns, wanted, strict=True)
    )
    if x.shape[1] != (w.shape[0] if is_transposed else w.shape[1] * groups):
        raise ArgumentError(
            f"a weight of shape {w.shape} does not fit {x.shape[1]} channels in {groups} groups"
        )
    return (ConvTranspose2d if is_transposed else Conv2d)(
        batch=x.shape[0] or "n",
        height=rows.size,
        width=across.size,
        in_channels=x.shape[1],
        out_channels=w.shape[1] * groups if is_transposed else w.shape[0],
        kernel=(rows.kernel, across.kernel),
        stride=(rows.stride, across.stride),
        dilation=(rows.dilation, across.dilation),
        padding=(rows.before, across.before, rows.after, across.after),
        groups=groups,
        layout="NCHW",
        dtype=x.dtype,
        bias=has_bias,
        **({"output_padding": (rows.extra, across.extra)} if is_transposed else {}),
    )


def _padded(window: Window, mode: str, output: int) -> Window:
    """With the padding that `auto_pad` or an `output_shape` stands for."""
    if mode == "NOTSET" and not output:
        return window
    total = window.uncropped_size - output if output else 0 if mode == "VALID" else window.same_padding
    if total < 0:  # a transposed output that falls short is lengthened at its end
        return replace(window, before=0, after=0, extra=window.extra - total)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return replace(window, before=before, after=total - before)
