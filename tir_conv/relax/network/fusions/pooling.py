"""Has a depthwise layer's launch take the means that a global pooling after it needs, as in an excitation."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from tvm import relax, tirx

from tir_conv import tir
from tir_conv.hardware.device import Device
from tir_conv.relax.functions.group import Group, Means
from tir_conv.relax.graph import WIDE, Graph, shape_of
from tir_conv.relax.layers import dtype_of, name_of
from tir_conv.relax.network.choices import Wants

SIDES = range(20, 3, -1)  # of a window. One block of the layer's kernel takes the whole of one.


def with_means(
    graph: Graph,
    groups: Sequence[Group],
    sliced: Container[Any],
    device: Device,
    wants: Wants,
) -> list[Group]:
    """Where an image has several windows, the pooling stays, and reads their means in place of the image."""
    found = list(groups)
    for product in groups if device.texture_limits is None else ():
        if product.result in sliced or (window := _window(product)) is None:
            continue
        readers = ((group, each) for group in found if not group.head for each in group.bindings)
        poolings = [
            (x, each) for x, each in readers if _is_pooling(each, product, window) and each.var not in sliced
        ]
        if not poolings:
            continue
        after, mean = poolings[0]
        pairs = zip(shape_of(product.result), window, strict=True)
        counts = [size if side == 1 else tir.like(size, int(size) // side) for size, side in pairs]
        if tir.same(counts, shape_of(mean.var)):
            value, rest = mean.var, []
        else:
            value = graph.derived("means", [product.result], counts)
            call = relax.op.mean(value, mean.value.attrs.axis, mean.value.attrs.keepdims)
            rest = [relax.VarBinding(mean.var, call)]
        pooling = replace(product, means=Means(value, window))
        if pooling.fits(device) and wants(mean.var):
            left = [x for each in after.bindings for x in (rest if each.var.same_as(mean.var) else [each])]
            found[found.index(product)] = pooling
            at = found.index(after)
            found[at : at + 1] = [replace(after, bindings=left)] if left else []
    return found


def _window(product: Group) -> list[int] | None:
    """The largest that fills the image of a layer whose kernel could take its means."""
    layer = product.layer
    if (
        layer is None
        or product.moves
        or len(product.results) > 1
        or product.prologue
        or dtype_of(product.result) != WIDE
    ):
        return None
    conv = layer.conv
    is_depthwise = conv.groups == conv.in_channels > 1 and not conv.transposed and not conv.is_integer
    if not is_depthwise or layer.is_blocked or len(conv.axes) != 2:
        return None
    sizes = zip(layer.axes, shape_of(product.result), strict=True)
    window = [1 if axis in "NC" else _side(size) for axis, size in sizes]
    return window if all(window) else None


def _side(size: tirx.Expr) -> int:
    return next((each for each in SIDES if isinstance(size, tirx.IntImm) and int(size) % each == 0), 0)


def _is_pooling(binding: Any, product: Group, window: Sequence[int]) -> bool:
    call = binding.value
    if name_of(call) != "relax.mean" or not call.args[0].same_as(product.result) or call.attrs.axis is None:
        return False
    return {int(x) % len(window) for x in call.attrs.axis} == {i for i, side in enumerate(window) if side > 1}
