"""Has the layer that makes one part of a shuffled concatenation store all of it, as in a ShuffleNet."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from tvm import tirx

from tir_conv import tir
from tir_conv.hardware.device import Device
from tir_conv.relax.functions.group import Group
from tir_conv.relax.graph import WIDE, shape_of, values_in
from tir_conv.relax.groups import RESHAPE, TRANSPOSE
from tir_conv.relax.layers import dtype_of, name_of
from tir_conv.relax.network.choices import Wants
from tir_conv.relax.network.fusions import absorbing
from tir_conv.relax.network.views import CONCAT

CHANNELS = 1  # the axis


def with_shuffles(
    groups: Sequence[Group], needed: Container[Any], device: Device, wants: Wants
) -> list[Group]:
    """Each accumulator takes the other parts' elements at its place along. `needed` values stay stored."""
    found, readers = list(groups), absorbing.readers_of(groups)
    for product in groups if device.texture_limits is None else ():
        if not _is_plain_layer(product) or product.result in needed or len(readers[product.result]) != 1:
            continue
        (after,) = readers[product.result]
        parts = _parts(after) if after in found else []
        if sum(map(product.result.same_as, parts)) != 1:
            continue
        shuffling = replace(product, whole=after.result, parts=parts)
        if len(parts) <= absorbing.MOST_RESULTS and shuffling.fits(device) and wants(after.result):
            found[found.index(after)] = shuffling
            found.remove(product)
    return found


def by_concatenation(groups: Sequence[Group], device: Device) -> dict[Any, Any]:
    """The result of each shuffle that a layer could take, unless its concatenation became a view."""
    taken = {each.result for each in with_shuffles(groups, (), device, lambda _: True) if each.parts}
    return {each.bindings[0].var: each.result for each in groups if each.result in taken}


def _is_plain_layer(group: Group) -> bool:
    is_layer = group.layer is not None and group.layer.axes.index("C") == CHANNELS
    return is_layer and absorbing.has_open_end(group) and not group.moves and group.whole is None


def _parts(group: Group) -> list[Any]:
    """The tensors whose channels it takes in turn, if that is all that it does."""
    if group.head or [name_of(x.value) for x in group.bindings] != [CONCAT, RESHAPE, TRANSPOSE, RESHAPE]:
        return []
    joined, cut, swapped, result = group.bindings
    parts, order = list(values_in(joined.value)), swapped.value.attrs.axes
    batch, channels, *image = shape = shape_of(parts[0])
    is_joined = all(tir.same(shape_of(each), shape) and dtype_of(each) == WIDE for each in parts)
    is_cut = tir.same(shape_of(cut.var), [batch, tirx.const(len(parts), "int64"), channels, *image])
    is_swapped = order is not None and list(map(int, order)) == [0, 2, 1, *range(3, len(shape) + 1)]
    is_whole = tir.same(shape_of(result.var), shape_of(joined.var))
    is_along = int(joined.value.attrs.axis or 0) % len(shape) == CHANNELS
    return parts if is_joined and is_along and is_cut and is_swapped and is_whole else []
