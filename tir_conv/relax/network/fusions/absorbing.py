"""Lets a product's launch take in a whole group of operators that would else have one of its own."""

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tvm import tirx

from tir_conv import tir
from tir_conv.hardware.device import Device
from tir_conv.relax import groups as kinds
from tir_conv.relax.functions import operators
from tir_conv.relax.functions.group import Group
from tir_conv.relax.functions.layer import with_runs_of_filters
from tir_conv.relax.graph import ASTYPE, WIDE, Graph, has_shape, shape_of, values_in
from tir_conv.relax.layers import dtype_of, name_of
from tir_conv.relax.network.choices import Fusion, Wants
from tir_conv.relax.network.partition import keeps_meaning_in_te
from tir_conv.rules.fusion.epilogue import MOST_STORES

# A prologue is worked out again for each tap and each block of filters, so it has only single instructions.
_NAMES = "add astype clip maximum minimum multiply subtract nn.leakyrelu nn.relu"
_CHEAP = {f"relax.{each}" for each in _NAMES.split()}
MOST_RESULTS = MOST_STORES - 1  # the rules count the accumulators as a store too


def with_moves(
    graph: Graph, groups: Sequence[Group], needed: set[Any], device: Device, wants: Wants
) -> list[Group]:
    """Each epilogue goes on through the reshapes and transposes after it. `needed` values stay stored."""
    found, readers = list(groups), readers_of(groups)
    for product in (each for each in groups if each.head and each.result not in needed):
        after, *others = readers[product.result] or [product]
        if others or after not in found or not _can_follow(graph, product, after, device):
            continue
        if wants(product.result):
            found[found.index(after)] = _followed(product, after)
            found.remove(product)
    return found


def with_prologues(
    graph: Graph, groups: Sequence[Group], needed: set[Any], device: Device, wants: Mapping[Fusion, Wants]
) -> list[Group]:
    """Each layer works out its input as it loads it, if only it reads that."""
    found, readers = list(groups), readers_of(groups)
    for before in (each for each in groups if not each.head and each.result not in needed):
        product, *others = readers[before.result] or [before]
        is_cast = {name_of(each.value) for each in before.bindings} == {ASTYPE}
        if is_cast and device.texture_limits:  # the layer would pack its input instead, in wider texels
            continue
        kind = Fusion.CONVERSIONS if is_cast else Fusion.PROLOGUES
        if not others and _can_lead(graph, before, product, device) and wants[kind](before.result):
            found[found.index(product)] = replace(product, prologue=before.bindings)
            found.remove(before)
    return found


def with_outputs(
    graph: Graph, groups: Sequence[Group], sliced: set[Any], device: Device, wants: Wants
) -> list[Group]:
    """Each epilogue also stores what is made elementwise from its result, where others need that as it is."""
    found, readers, ready = list(groups), readers_of(groups), set[Any]()
    for product in groups:
        longer = product
        for after in readers[product.result] if product.head else ():
            if after not in found or after.result in sliced or not _can_branch(graph, longer, after, ready):
                continue
            both = replace(longer, bindings=[*longer.bindings, *after.bindings], kept=longer.results)
            if both.fits(device) and wants(after.result):
                found[found.index(longer)] = longer = both
                found.remove(after)
        ready.update(product.results)
    return found


def _followed(product: Group, after: Group) -> Group:
    """Before a pixel shuffle, the filters get the order that they are stored in, so stores stay vectors."""
    layer, first = product.layer, next(filter(kinds.is_move, after.bindings))
    if layer and layer.axes.startswith("NC") and name_of(first.value) == kinds.RESHAPE:
        whole, cut, result = map(shape_of, (product.result, first.var, after.result))
        is_shuffle = len(whole) == len(result) < len(cut) and tir.same(
            [whole[0], *cut[:2]], [cut[0], *result[:2]]
        )
        if is_shuffle and isinstance(cut[1], tirx.IntImm):
            layer = with_runs_of_filters(layer, max(1, int(whole[1]) // int(cut[1])))
    return replace(product, layer=layer, bindings=[*product.bindings, *after.bindings])


def readers_of(groups: Sequence[Group]) -> dict[Any, list[Group]]:
    """A group that takes a value both as a factor and in its epilogue is there twice."""
    readers = collections.defaultdict(list)
    for group in groups:
        for value in group.reads:
            readers[value].append(group)
    return readers


def _can_follow(graph: Graph, product: Group, after: Group, device: Device) -> bool:
    if after.head or not after.moves or not has_open_end(product):
        return False
    values = [x for each in after.bindings for x in (each.var, *values_in(each.value))]
    if not all(has_shape(x) and _follows_from(shape_of(x), shape_of(product.result)) for x in values):
        return False
    is_formula = all(kinds.is_move(each) or _is_formula(graph, each) for each in after.bindings)
    counts = (
        math.prod(shape_of(each), start=tirx.const(1, "int64")) for each in (product.result, after.result)
    )
    bindings = [*product.bindings, *after.bindings]
    fits = len(bindings) <= kinds.LONGEST_EPILOGUE and replace(product, bindings=bindings).fits(device)
    return is_formula and tir.is_equal(*counts) and fits


def _can_branch(graph: Graph, product: Group, after: Group, ready: set[Any]) -> bool:
    """`ready` has the results of the launches before the product's."""
    if after.head or product.moves or product.whole is not None or not has_open_end(product):
        return False
    if not all(_is_formula(graph, each) for each in after.bindings) or len(product.results) == MOST_RESULTS:
        return False
    own = set(product.results)
    is_ready = all(x in own or x in ready or x not in graph.makers for x in after.operands)
    is_short = len(product.bindings) + len(after.bindings) <= kinds.LONGEST_EPILOGUE
    return is_ready and is_short and tir.same(shape_of(after.result), shape_of(product.result))


def _can_lead(graph: Graph, before: Group, product: Group, device: Device) -> bool:
    layer = product.layer
    if layer is None or not layer.x.same_as(before.result) or dtype_of(layer.x) != WIDE:
        return False
    names = {name_of(each.value) for each in before.bindings}
    if layer.is_blocked or max(layer.upsampling) > 1 or not names <= _CHEAP:
        return False
    inputs = operators.inputs_of(before.bindings)
    has_image = any(tir.same(shape_of(each), shape_of(layer.x)) for each in inputs)
    is_formula = all(_is_formula(graph, each) for each in before.bindings)
    is_short = len(before.bindings) <= kinds.LONGEST_EPILOGUE
    fits = replace(product, prologue=before.bindings).fits(device)
    return has_image and is_formula and is_short and fits


def has_open_end(product: Group) -> bool:
    """Whether its function ends with a plain store. Phases and blocks of channels have their own."""
    return not (product.layer and (product.layer.conv.transposed or product.layer.is_blocked))


def _is_formula(graph: Graph, binding: Any) -> bool:
    return kinds.is_elementwise(graph.mod, binding.value) and keeps_meaning_in_te(graph, binding.value)


def _follows_from(shape: Sequence[tirx.Expr], known: Sequence[tirx.Expr]) -> bool:
    return all(isinstance(size, tirx.IntImm) or kinds.multiple_in(known, size) for size in shape)
