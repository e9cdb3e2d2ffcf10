"""One ONNX node as a workload.

A 1-D convolution of fixed length becomes one of height 1, which its saved kernel takes.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tir_conv.errors import ArgumentError
from tir_conv.models import onnx_quantization as quantization
from tir_conv.models.onnx_graph import UNKNOWN, Graph, ValueInfo
from tir_conv.notices import say_once
from tir_conv.workloads import arguments
from tir_conv.workloads.conv import OPS, Convolution, op_name
from tir_conv.workloads.spec import BYTES
from tir_conv.workloads.window import Window

SUPPORTED = ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv")
SYMBOLS = ("t", "hw", "dhw")  # for the sizes that a model leaves open, so that equal layers share a kernel
AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def workload(node: Any, graph: Graph) -> Convolution:
    if node.op_type not in SUPPORTED or node.domain not in ("", "ai.onnx"):
        raise ArgumentError(f"{node.op_type} is not supported: only {', '.join(SUPPORTED)} are")
    operands = quantization.operands(node, graph)
    x, w = operands.x, operands.w
    if w.shape is None or None in w.shape:
        raise ArgumentError(f"{node.op_type}'s weight has no known shape")
    if x.shape is None:  # as after an operator of another domain, or a reshape that the data decides
        say_once("shape inference lost track of some layers' inputs, so their sizes are taken as symbolic")
    shape = [None] * len(w.shape) if x.shape is None else x.shape
    if len(shape) not in (3, 4, 5) or len(w.shape) != len(shape):
        raise ArgumentError(
            f"{node.op_type} has {len(shape) - 2} spatial axes, and only 1 to 3 are supported"
        )
    x = ValueInfo(w.dtype if x.dtype == UNKNOWN and w.dtype not in BYTES else x.dtype, shape)
    return _described(node, x, w, operands.bias, operands.options)


def _described(node: Any, x: Any, w: Any, bias: ValueInfo | None, options: Mapping[str, Any]) -> Convolution:
    import onnx

    attrs = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    groups, is_transposed = arguments.integer("group", attrs.get("group", 1)), node.op_type == "ConvTranspose"
    out_channels = w.shape[1] * groups if is_transposed else w.shape[0]
    in_channels = w.shape[0] if is_transposed else w.shape[1] * groups
    _check_weight(attrs, x, w, groups, in_channels)
    _check_bias(bias, w, out_channels)
    _check_transposed_attributes(attrs, x, out_channels, is_transposed)
    sizes = [size or name for size, name in zip(x.shape[2:], SYMBOLS[len(x.shape) - 3], strict=True)]
    windows = windows_of(attrs, sizes, w.shape[2:], is_transposed)
    kind = OPS[op_name(len(windows), is_transposed)]
    more: dict[str, Any] = {name: each.size for name, each in zip(kind.size_names, windows, strict=True)}
    more |= {"output_padding": [each.extra for each in windows]} if is_transposed else {}
    if is_same := any(each.follows_size for each in windows):
        options = {name: value for name, value in options.items() if name != "folded_sums"}
    return kind(
        batch=x.shape[0] or "n",
        in_channels=in_channels,
        out_channels=out_channels,
        kernel=[each.kernel for each in windows],
        stride=[each.stride for each in windows],
        dilation=[each.dilation for each in windows],
        padding="same"
        if is_same
        else [*(each.before for each in windows), *(each.after for each in windows)],
        groups=groups,
        layout=f"NC{kind.axes}",
        dtype=x.dtype,
        bias=bias is not None,
        **more | dict(options),
    )


def _check_weight(attrs: Mapping[str, Any], x: Any, w: Any, groups: int, in_channels: int) -> None:
    """Refuses an attribute or an input that contradicts the weight."""
    if (kernel := attrs.get("kernel_shape") or list(w.shape[2:])) != list(w.shape[2:]):
        raise ArgumentError(f"kernel_shape is {kernel!r}, and the weight's kernel is {list(w.shape[2:])}")
    if (channels := x.shape[1] or in_channels) != in_channels or w.shape[0] % groups:
        raise ArgumentError(
            f"a weight of shape {w.shape} does not fit {channels} channels in {groups} groups"
        )
    if w.dtype not in (x.dtype, UNKNOWN) and not (x.dtype in BYTES and w.dtype in BYTES):
        raise ArgumentError(f"the weight has dtype {w.dtype}, and the input {x.dtype}")


def _check_bias(bias: ValueInfo | None, w: ValueInfo, channels: int) -> None:
    if bias is not None and bias.shape is not None and list(bias.shape) not in ([channels], [None]):
        raise ArgumentError(f"the bias has shape {bias.shape}, and the weight {channels} output channels")
    if bias is not None and bias.dtype not in ("int32" if w.dtype in BYTES else w.dtype, UNKNOWN):
        raise ArgumentError(f"the bias has dtype {bias.dtype}, and the weight {w.dtype}")


def _check_transposed_attributes(
    attrs: Mapping[str, Any], x: Any, channels: int, is_transposed: bool
) -> None:
    for name in ("output_shape", "output_padding"):
        if name in attrs and not is_transposed:
            raise ArgumentError(f"{name} is an attribute of ConvTranspose only")
    whole = attrs.get("output_shape")
    if isinstance(whole, list) and len(whole) == len(x.shape) and whole[1] != channels:
        raise ArgumentError(f"output_shape has {whole[1]} channels, and the weight {channels}")


def windows_of(
    attrs: Mapping[str, Any], sizes: list[int | str], kernel: list[int], is_transposed: bool
) -> list[Window]:
    rank = len(sizes)

    def listed(name: str, least: int, count: int = rank) -> list[int]:
        if not isinstance(values := attrs.get(name, [least] * count), list) or len(values) != count:
            raise ArgumentError(f"{name} must have {count} values, not {values!r}")
        return [arguments.integer(name, each, least) for each in values]

    strides, dilations, pads = listed("strides", 1), listed("dilations", 1), listed("pads", 0, 2 * rank)
    extras, mode = listed("output_padding", 0), attrs.get("auto_pad") or b"NOTSET"
    mode = arguments.choice(
        "auto_pad", mode.decode(errors="replace") if isinstance(mode, bytes) else mode, AUTO_PADS
    )
    is_whole = isinstance(given := attrs.get("output_shape"), list) and len(given) == rank + 2
    outputs = listed("output_shape", 0, rank + 2 * is_whole)[-rank:]
    windows = [
        Window(
            sizes[i], kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], extras[i], is_transposed
        )
        for i in range(rank)
    ]
    flat = [Window(1, 1, 1, 1, 0, 0, 0, is_transposed)] * (rank == 1 and not windows[0].is_symbolic)
    return [*flat, *(_padded(each, mode, size) for each, size in zip(windows, outputs, strict=True))]


def _padded(window: Window, mode: str, output: int) -> Window:
    """The window with the padding that `auto_pad` or an `output_shape` stands for."""
    if mode == "NOTSET" and not output:
        return window
    if output and window.is_symbolic:
        raise ArgumentError("output_shape is fixed, and the input's size is symbolic")
    if mode == "SAME_LOWER" and window.varies_when_same:
        raise ArgumentError(f"auto_pad SAME_LOWER would change with the symbolic size {window.size!r}")
    total = window.uncropped_size - output if output else 0 if mode == "VALID" else window.same_padding
    if total < 0:  # a transposed output that falls short is lengthened at its end
        return replace(window, before=0, after=0, extra=window.extra - total)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return replace(
        window, before=before, after=total - before, follows_size=mode != "VALID" and window.varies_when_same
    )
