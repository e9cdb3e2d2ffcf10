"""TVM's ONNX importer, with the quantized operators that it lacks and the shapes that it loses."""

import contextlib
import functools
import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import ir, relax, tirx
from tvm.relax.frontend.onnx import onnx_frontend

from tir_conv.errors import TVM_ERRORS, ArgumentError, cause_of
from tir_conv.models import onnx_nodes
from tir_conv.relax import graph
from tir_conv.relax.importers import leftovers, sizes
from tir_conv.relax.layers import dtype_of, name_of

# The operators of onnxruntime's quantizer. Each is another between dequantizing and quantizing.
_LINEAR = "Add AveragePool Concat Conv GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax"
_QUANTIZED = {f"QLinear{name}": name for name in _LINEAR.split()} | {"QGemm": "Gemm"}
_BROADCASTING = ("Add", "Div", "Max", "Min", "Mul", "Sub", "Sum")
_DOMAINS = ("", "ai.onnx", "com.microsoft")


def imported(model: Any) -> ir.IRModule:
    """The module of a model whose functions have been inlined."""
    if not model.graph.output:
        raise ArgumentError("it has no output")
    known = {*onnx_frontend._get_convert_map(), *_QUANTIZED, "ConvInteger"}
    nodes = [each for each in model.graph.node if each.op_type not in known or each.domain not in _DOMAINS]
    if names := sorted({each.op_type for each in nodes}):
        raise ArgumentError(f"nothing supports its operator{'s' * (len(names) > 1)} {', '.join(names)}")
    opset = next((each.version for each in model.opset_import if each.domain in _DOMAINS[:2]), 1)
    # It prints an operator that fails, and warns of each name that it changes.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            return _Importer(_input_shapes(model.graph), {}, sanitize=False).from_onnx(model.graph, opset)
        except ArgumentError:
            raise
        except (*TVM_ERRORS, AssertionError) as error:
            raise ArgumentError(f"TVM cannot import it: {cause_of(error)}") from None


def _input_shapes(model: Any) -> dict[str, list[Any]]:
    """A variable for each size. TVM would read `batch-size` as a difference, and leave some nameless."""
    variable = functools.cache(lambda name: tirx.Var(name, "int64"))
    return {
        each.name: [
            size.dim_value
            if size.dim_value > 0
            else variable(size.dim_param.strip("?") or f"{each.name}_{axis}")
            for axis, size in enumerate(each.type.tensor_type.shape.dim)
        ]
        for each in model.input
        if each.type.tensor_type.HasField("shape")
    }


class _Importer(onnx_frontend.ONNXGraphImporter):
    def _check_for_unsupported_ops(self, _: Any) -> None:
        """`imported` has."""

    def _convert_operator(self, op: str, inputs: Any, attrs: dict[str, Any], opset: int) -> Any:
        try:
            if op == "ConvInteger":
                return self._conv_integer(inputs, attrs)
            return self._quantized(op, inputs, attrs) if op in _QUANTIZED else self._plain(op, inputs, attrs)
        except (*TVM_ERRORS, AssertionError) as error:
            node = f"its {op} {name!r}" if (name := attrs["tvm_custom"]["name"]) else f"one of its {op}s"
            raise ArgumentError(f"{node} cannot be imported: {cause_of(error)}") from None

    def _plain(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
        given = onnx_frontend.onnx_input(inputs)
        if op in (*_BROADCASTING, "Concat") and all(map(graph.has_shape, inputs)):
            given[:] = [sizes.like(self.bb, each, inputs[0], attrs.get("axis")) for each in inputs]
        elif op in ("Conv", "ConvTranspose") and ("auto_pad" in attrs or "output_shape" in attrs):
            given[0], attrs = self._with_pads(op, given[0], given[1], attrs)
        elif op == "Resize":
            return self._resize(given, attrs)
        value = super()._convert_operator(op, given, attrs, self.opset)
        return self.bb.normalize(leftovers.with_true_ends(value)) if op == "Slice" else value

    def _with_pads(self, op: str, x: Any, w: Any, attrs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The input and the attributes, with the padding in numbers. TVM ignores an `output_shape`."""
        rank, is_transposed = x.ty.ndim - 2, op == "ConvTranspose"
        given = {name: list(value) if isinstance(value, tuple) else value for name, value in attrs.items()}
        # "Same" padding is the same at every multiple of the stride.
        is_same = not is_transposed and attrs.get("auto_pad", b"").startswith(b"SAME")
        steps = given.get("strides", [1] * rank) if is_same else [1] * rank
        own = zip(graph.shape_of(x)[2:], steps, strict=True)
        image = [int(n) if isinstance(n, tirx.IntImm) else step if is_same else "size" for n, step in own]
        found = onnx_nodes.windows_of(given, image, list(map(int, graph.shape_of(w)[2:])), is_transposed)[
            -rank:
        ]
        attrs = {name: value for name, value in attrs.items() if name not in ("auto_pad", "output_shape")}
        attrs["pads"] = [*(each.before for each in found), *(each.after for each in found)]
        attrs["output_padding"] = [each.extra for each in found]
        return sizes.in_multiples(self.bb, x, [1, 1, *steps]), attrs

    def _resize(self, given: Any, attrs: dict[str, Any]) -> Any:
        if (scales := graph.array_of(given[2])) is not None and scales.size:
            given[0] = sizes.in_multiples(self.bb, given[0], sizes.check_whole(given[0], list(scales)))
        # TVM takes only fixed sizes, so the symbolic ones go in afterwards.
        if is_symbolic := isinstance(wanted := given[3], relax.ShapeExpr) and given[0].ty.ndim == 4:
            given[3] = relax.ShapeExpr([1] * 4)
        value = super()._convert_operator("Resize", given, attrs, self.opset)
        if name_of(value) != "relax.image.resize2d":
            return value
        image = relax.ShapeExpr(list(wanted.values)[2:]) if is_symbolic else value.args[1]
        return self.bb.normalize(
            ir.Call(value.op, [value.args[0], leftovers.with_whole_sizes(image)], value.attrs)
        )

    def _conv_integer(self, inputs: Any, attrs: dict[str, Any]) -> Any:
        one = relax.const(1, "float32")
        x, w = (self._dequantized(inputs[i], one, inputs[i + 2], axis=0) for i in (0, 1))
        return self.bb.emit(relax.op.astype(self._plain("Conv", [x, w], attrs), "int32"))

    def _quantized(self, op: str, inputs: Any, attrs: dict[str, Any]) -> Any:
        if attrs.get("channels_last"):
            raise ArgumentError(f"its {op} has channels_last, which only onnxruntime's own optimizer sets")
        given, bias = list(inputs), None
        if op == "QLinearConcat":
            scale, zero, *given = given
        elif op == "QGemm":
            given, (bias, scale, zero) = given[:6], (inputs[i] for i in (6, 7, 8))
        else:
            bias = given.pop() if op == "QLinearConv" and len(given) == 9 else None
            zero = given.pop() if len(given) % 3 == 2 else None  # after three inputs for each operand
            scale = given.pop()
        axis = 0 if op == "QLinearConv" or attrs.get("transB") else -1
        operands = [
            self._dequantized(given[i], given[i + 1], given[i + 2], axis) for i in range(0, len(given), 3)
        ]
        if bias is not None:
            scales = self.bb.emit(given[1] * given[4] * relax.const(attrs.get("alpha", 1), "float32"))
            operands.append(self.bb.emit(relax.op.astype(bias, "float32") * scales))
        value = self._plain(_QUANTIZED[op], operands, attrs)
        if scale is None:
            return value
        zero = relax.const(0, dtype_of(given[0])) if zero is None else zero
        return self.bb.emit(relax.op.quantize(value, scale, zero, 0, dtype_of(zero)))

    def _dequantized(self, value: Any, scale: Any, zero: Any, axis: int) -> Any:
        zero = relax.const(np.zeros((), dtype_of(value))) if zero is None else zero
        return self.bb.emit(relax.op.dequantize(value, scale, zero, axis, "float32"))
