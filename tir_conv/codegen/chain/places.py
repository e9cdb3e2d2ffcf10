"""`Places`: which pixels and filters a block of a chain has, and its operands there."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tvm import tirx

from tir_conv import tir
from tir_conv.codegen.chain.design import DEPTHWISE, HEAD, TAIL, ChainDesign
from tir_conv.codegen.chain.formulas import CHANNEL, Formulas, Pixel
from tir_conv.codegen.halo.stencil import Axis


class Places:
    def __init__(self, design: ChainDesign, layers: Mapping[str, Formulas], block: tirx.Var) -> None:
        self._design, self._layers, self._stencil = design, layers, design.layers.stencil
        if self._stencil is None:
            counts = [(layers[TAIL].epilogue.extent("m") + design.pixels - 1) // design.pixels]
        else:
            counts = [layers[DEPTHWISE].epilogue.extent("b")]
            counts += [-(-axis.extent // side) for axis, side in zip(self._axes, design.block, strict=False)]
        *self._tiles, self.filter_tile = tir.unravelled(block, [*counts, design.filter_tiles])
        self.blocks = math.prod(counts) * design.filter_tiles

    def first_channel(self, chunk: Any) -> Any:
        """That of a chunk. With no tail, blocks share the chunks out."""
        design = self._design
        return chunk * design.chunk + self.filter_tile * design.block[2] * (TAIL not in design.products)

    def first_filter(self, number: Any) -> Any:
        """That of one of the tail's passes."""
        return self.filter_tile * self._design.block[2] + number * self._design.multipliers[TAIL].columns

    def channel_tile(self, role: str) -> int:
        """The length of the tiles that cover a layer's filters."""
        is_shared_out = role == TAIL or TAIL not in self._design.products
        return self._design.block[2] if is_shared_out else self._design.chunk

    def pixel(self, role: str, row: Any) -> Pixel:
        """The one that a row of a layer's product stands for."""
        design, count = self._design, self._design.multipliers[role].rows
        in_tile = [row < count] * (design.multipliers[role].padded_rows > count)
        if self._stencil is None:
            pixel = self._tiles[0] * design.pixels + row
            return Pixel({"m": pixel}, [*in_tile, *self._layers[role].epilogue.within("m", pixel, count)])
        found = self._input(row) if role == HEAD else self.output(*tir.unravelled(row, design.block[:2]))
        rows, columns = (axis.size if role == HEAD else axis.extent for axis in self._axes)
        return Pixel(
            {"m": (found.at["b"] * rows + found.at["p"]) * columns + found.at["q"]}, [*in_tile, *found.inside]
        )

    def output(self, row: Any, column: Any) -> Pixel:
        """The depthwise layer's pixel at that place in the block's tile."""
        at, inside = {"b": self._tiles[0]}, []
        for axis, tile, side, index in zip(
            self._axes, self._tiles[1:], self._design.block, (row, column), strict=False
        ):
            at[axis.name] = tile * side + index
            inside += [at[axis.name] < axis.extent] * (axis.extent % side > 0)
        return Pixel(at, inside)

    def image(self, role: str, chunk: Any, step: Any, row: Any, column: Any) -> tirx.Expr:
        """An element of the first layer's input tile."""
        formula = self._layers[role].image
        if role == HEAD:
            pixel, k = self.pixel(HEAD, row), step * self._design.depth + column
            return formula.value(
                {**pixel.at, "k": k}, [*pixel.inside, *formula.within("k", k, self._design.depth)]
            )
        pixel, channel = self._input(row), self.first_channel(chunk) + column
        load = formula.placed(tir.loads(formula.block.body.value)[0], {"b": pixel.at["b"], CHANNEL: channel})
        slid = dict(zip(self._design.layers.dimensions, "pq", strict=True))
        indices = [
            pixel.at[slid[i]].astype(tir.dtype_of(index)) if i in slid else index
            for i, index in enumerate(load.indices)
        ]
        inside = [*pixel.inside, *formula.within(CHANNEL, channel, self.channel_tile(role))]
        return tir.or_zero(inside, tirx.BufferLoad(load.source, indices))

    def weight(self, role: str, chunk: Any, step: Any, row: Any, column: Any) -> tirx.Expr:
        """An element of a layer's tile of weights."""
        design, formula = self._design, self._layers[role].weights
        if role == DEPTHWISE:
            at = dict(zip("rs", tir.unravelled(row, [axis.taps for axis in self._axes]), strict=True))
            at[CHANNEL], inside = self.first_channel(chunk) + column, []
        else:
            multiplier, depth = design.multipliers[role], design.inputs[role].columns
            n, k = (column, row) if multiplier.transposed else (multiplier.filter_at(row), column)
            first, turn = (
                (self.first_channel(chunk), step) if role == HEAD else (self.first_filter(step), chunk)
            )
            at = {CHANNEL: first + n, "k": turn * depth + k}
            inside = formula.within("k", at["k"], depth)
        return formula.value(at, [*inside, *formula.within(CHANNEL, at[CHANNEL], self.channel_tile(role))])

    @property
    def _axes(self) -> Sequence[Axis]:
        assert self._stencil is not None
        return self._stencil.rows, self._stencil.columns

    def _input(self, row: Any) -> Pixel:
        """The pixel at that place in the depthwise layer's patch."""
        at, inside, design = {"b": self._tiles[0]}, [], self._design
        places = tir.unravelled(row, design.patch)
        for axis, tile, side, index in zip(self._axes, self._tiles[1:], design.block, places, strict=False):
            at[axis.name] = tile * (side * axis.stride) + axis.start + index
            box = axis.side({axis.name: side}, axis.span(side), 0)
            inside += box.holds(at[axis.name], tirx.const(axis.size, "int32"))
        return Pixel(at, inside)
