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

from tir_conv import tir
from tir_conv.errors import TVM_ERRORS, ArgumentError, cause_of
from tir_conv.relax import graph
from tir_conv.relax.importers.leftovers import with_whole_sizes
from tir_conv.relax.layers import dtype_of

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
        except ArgumentError:
            raise
        except (*TVM_ERRORS, AssertionError) as error:
            name = attrs["tvm_custom"]["name"]
            raise ArgumentError(f"TVM cannot import its {op} {name!r}: {cause_of(error)}") from None

    def _plain(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op in (*_BROADCASTING, "Concat") and all(map(graph.has_shape, inputs)):
            inputs = [self._matched(each, inputs[0], attrs.get("axis")) for each in inputs]
        value = super()._convert_operator(op, onnx_frontend.onnx_input(inputs), attrs, self.opset)
        if op == "Resize" and isinstance(value, ir.Call):  # before the next operator compares its sizes
            sizes = with_whole_sizes(list(value.args[1:]))
            return self.bb.normalize(ir.Call(value.op, [value.args[0], *sizes], value.attrs))
        return value

    def _matched(self, value: Any, first: Any, joined: int | None) -> Any:
        """The value with the first operand's sizes, such as a skip connection's `h` for `h // 2 * 2`.

        Relax gives up on a shape where it cannot prove two sizes equal. A call checks them instead.
        """
        shape, theirs = graph.shape_of(value), graph.shape_of(first)
        for axis in range(-min(len(shape), len(theirs)), 0):
            pair = shape[axis], theirs[axis]
            is_joined = joined is not None and joined % len(shape) == axis % len(shape)
            if not (is_joined or any(tir.is_constant(each, 1) for each in pair) or tir.is_equal(*pair)):
                shape[axis] = theirs[axis]
        if tir.same(shape, graph.shape_of(value)):
            return value
        return self.bb.match_cast(value, relax.TensorType(shape, dtype_of(value)))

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
            *given, scale, zero = [*given, None][: len(given) + (len(given) % 3 == 1)]
        axis = 0 if op == "QLinearConv" or attrs.get("transB") else -1
        operands = [
            self._dequantized(given[i], given[i + 1], given[i + 2], axis) for i in range(0, len(given), 3)
        ]
        if bias is not None:
            scales = self.bb.emit(relax.op.multiply(given[1], given[4]))
            operands.append(self.bb.emit(relax.op.astype(bias, "float32") * scales))
        value = self._plain(_QUANTIZED[op], operands, attrs)
        if scale is None:
            return value
        zero = relax.const(0, dtype_of(given[0])) if zero is None else zero
        return self.bb.emit(relax.op.quantize(value, scale, zero, 0, dtype_of(zero)))

    def _dequantized(self, value: Any, scale: Any, zero: Any, axis: int) -> Any:
        zero = relax.const(np.zeros((), dtype_of(value))) if zero is None else zero
        return self.bb.emit(relax.op.dequantize(value, scale, zero, axis, "float32"))
