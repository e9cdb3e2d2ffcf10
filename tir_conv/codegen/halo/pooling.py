"""`Pooling`: the means of a layer's output over windows, with which a network's function may end.

They are two blocks, of sums and of quotients, and a schedule leaves each a launch. Where one block of the
layer's kernel has a whole window, our lowering moves both into that kernel.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tvm import ir, s_tir, tirx

from tir_conv import tir
from tir_conv.codegen.halo.stencil import Stencil, Tile
from tir_conv.tir import annotations

BLOCKS = 2


class Pooling(NamedTuple):
    window: Sequence[int]  # along each axis of the layer's output
    axes: Sequence[int]  # for each axis of the means, that of the output

    @property
    def annotation(self) -> Mapping[str, list[int]]:
        """For the block of the sums."""
        return {annotations.POOLING: [*self.window, *self.axes]}


class Found(NamedTuple):
    pooling: Pooling
    output: tirx.Buffer  # of the layer
    means: tirx.BufferStore

    @staticmethod
    def within(body: tirx.Stmt) -> "Found | None":
        for block in tir.find(body, s_tir.SBlock):
            if told := list(map(int, block.annotations.get(annotations.POOLING, ()))):
                pooling = Pooling(told[: len(told) // 2], told[len(told) // 2 :])
                return Found(
                    pooling, tir.loads(block.body.value.b)[0].source, tir.find(body, tirx.BufferStore)[-1]
                )
        return None

    def sides(self, layer: Stencil) -> Tile | None:
        """The window's rows and columns, if it runs along just those of the layer."""
        sizes = [int(each) if isinstance(each, tirx.IntImm) else 0 for each in self.output.shape]
        sides = {math.prod(sizes[i + 1 :]): side for i, side in enumerate(self.pooling.window) if side > 1}
        found = {axis.name: sides.pop(axis.y_pitch, 0) for axis in (layer.rows, layer.columns)}
        return found if all(found.values()) and not sides and layer.accumulator == "float32" else None

    def suits(self, layer: Stencil, tile: Tile) -> bool:
        """Whether each block of that tile has one whole window."""
        sides = self.sides(layer)
        return sides is not None and all(
            tile[axis.name] == sides[axis.name] or tile[axis.name] > sides[axis.name] == axis.extent
            for axis in (layer.rows, layer.columns)
        )

    def store(self, indices: Sequence[tirx.Expr], total: tirx.Expr) -> tirx.BufferStore:
        """That of the mean of the window which holds the output's element at those indices."""
        at = [indices[axis] // self.pooling.window[axis] for axis in self.pooling.axes]
        return tirx.BufferStore(
            self.means.buffer, tir.rewrite(self.means.value, ir.TensorLoad, lambda _: total), at
        )


def without_its_launches(func: tirx.PrimFunc) -> tirx.PrimFunc:
    nests = tir.nests_of(func)
    kept = nests[: next(i for i, nest in enumerate(nests) if Found.within(nest))]
    allocated = [each for each in func.body.block.alloc_buffers if tir.uses(kept, each)]
    return tir.with_root(func, body=tir.sequence(kept), alloc_buffers=allocated)
