"""TVM's importer of `torch.export` programs, with half-precision products and PyTorch's own resizing."""

import fractions
import functools
from collections.abc import Callable
from typing import Any

from tvm import ir, relax, tirx
from tvm.relax.frontend.torch import from_exported_program

from tir_conv.errors import TVM_ERRORS, ArgumentError, cause_of
from tir_conv.relax.graph import HALVES, as_type, has_shape, shape_of
from tir_conv.relax.importers.sizes import check_whole, in_multiples
from tir_conv.relax.layers import dtype_of

# TVM gives each a result in fp32, and then cannot add a half-precision bias to that.
_PRODUCTS = {"convolution": "_convolution", "addmm": "_addmm", "linear": "_linear"}


def imported(program: Any) -> ir.IRModule:
    converters: dict[str, Callable[..., Any]] = {
        f"{name}.default": functools.partial(_in_fp32, method) for name, method in _PRODUCTS.items()
    }
    converters |= {"upsample_nearest2d.vec": _nearest, "upsample_bilinear2d.vec": _bilinear}
    converters["empty.memory_format"] = _empty
    try:
        return from_exported_program(program, unwrap_unit_return_tuple=True, custom_convert_map=converters)
    except ArgumentError:
        raise
    except (*TVM_ERRORS, AssertionError) as error:
        raise ArgumentError(f"TVM cannot import it: {cause_of(error)}") from None


def _in_fp32(method: str, node: Any, importer: Any) -> Any:
    builder, known = importer.block_builder, importer.env
    halves = {
        each: known[each]
        for each in node.all_input_nodes
        if has_shape(known[each]) and dtype_of(known[each]) in HALVES
    }
    known.update({each: as_type(builder, value, "float32") for each, value in halves.items()})
    result = builder.normalize(getattr(importer, method)(node))
    known.update(halves)
    return as_type(builder, result, dtype_of(next(iter(halves.values())))) if halves else result


def _empty(node: Any, importer: Any) -> Any:
    """What circular padding starts from. TVM takes only fixed sizes."""
    dtype = str(node.meta["val"].dtype).removeprefix("torch.")
    return importer.block_builder.emit(relax.op.zeros(list(importer.retrieve_args(node)[0]), dtype))


def _nearest(node: Any, importer: Any) -> Any:
    """PyTorch rounds the pixel's corner down, where TVM rounds its centre."""
    modes = {"coordinate_transformation_mode": "asymmetric", "rounding_method": "floor"}
    x, sizes, scales = importer.retrieve_args(node)
    return _resized(importer.block_builder, x, sizes, scales, method="nearest_neighbor", **modes)


def _bilinear(node: Any, importer: Any) -> Any:
    x, sizes, aligns_corners, scales = importer.retrieve_args(node)
    mode = "align_corners" if aligns_corners else "half_pixel"
    return _resized(
        importer.block_builder, x, sizes, scales, method="linear", coordinate_transformation_mode=mode
    )


def _resized(builder: relax.BlockBuilder, x: Any, sizes: Any, scales: Any, **modes: str) -> Any:
    if sizes is None:
        if modes["coordinate_transformation_mode"] != "align_corners":
            x = in_multiples(builder, x, check_whole(x, [1, 1, *scales]))
        ratios = (fractions.Fraction(each).limit_denominator(1024) for each in scales)
        sizes = [size * k.numerator // k.denominator for size, k in zip(shape_of(x)[2:], ratios, strict=True)]
    return builder.emit(
        relax.op.image.resize2d(
            x, relax.ShapeExpr([tirx.const(0, "int64") + each for each in sizes]), layout="NCHW", **modes
        )
    )
