"""Turns buffers into arrays of vectors, since GLSL cannot cast a pointer.

A tensor gets one view for each length of vector that moves through it. Any other array has one type, the
longest vector that all of its accesses are made of.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tvm import ir, sym, tirx

from tir_conv import tir
from tir_conv.codegen.glsl import matrices, types
from tir_conv.devices import VECTOR_BYTES
from tir_conv.dtypes import size_of
from tir_conv.errors import CompileError


@dataclass(frozen=True)
class View:
    """Of a kernel's tensor."""

    binding: int
    buffer: tirx.Buffer


def element_of(buffer: tirx.Buffer) -> tuple[str, int]:
    """The scalar type of an array's elements, and their lanes."""
    return tir.scalar_dtype(str(buffer.dtype)), int(buffer.dtype.lanes)


def vectorize(body: tirx.Stmt, tensors: Sequence[tirx.Var]) -> tuple[tirx.Stmt, list[View]]:
    """Each index then counts its array's elements. A matrix is loaded from and stored to an `address_of`."""
    arrays = _Arrays(body, tensors)
    body = tir.rewrite(body, (ir.TensorLoad, tirx.BufferStore, ir.Call, tirx.AllocBuffer), arrays.retype)
    return body, sorted(arrays.views.values(), key=lambda view: (view.binding, element_of(view.buffer)))


class _Arrays:
    def __init__(self, body: tirx.Stmt, tensors: Sequence[tirx.Var]) -> None:
        self._analyzer, self._bindings = sym.Analyzer(), {tensor: i for i, tensor in enumerate(tensors)}
        self._aliases = {each.buffer: tir.pointee(each.data) for each in tir.find(body, tirx.DeclBuffer)}
        self.views: dict[tuple[int, str, int], View] = {}
        widths: dict[tirx.Var, list[int]] = {each.buffer: [] for each in tir.find(body, tirx.AllocBuffer)}
        for access in tir.find(body, (ir.TensorLoad, tirx.BufferStore, ir.Call)):
            if found := self._access(access):
                widths.get(self._root(found[0]), []).append(found[1])
        self._own = {buffer: _with_width(buffer, math.gcd(*each) or 1) for buffer, each in widths.items()}

    def retype(self, node: Any) -> Any:
        if isinstance(node, tirx.AllocBuffer):
            return tirx.AllocBuffer(self._own[node.buffer])
        if not (found := self._access(node)):
            return node
        array = self._array(*found)
        width = element_of(array)[1]
        if isinstance(node, ir.Call):
            return matrices.with_array(node, array, self._divided(width))
        index = [self._index(node.indices[0], width)]
        if isinstance(node, tirx.BufferStore):
            return tirx.BufferStore(array, node.value, index)
        return tirx.BufferLoad(array, index)

    def _access(self, node: Any) -> tuple[tirx.Var, int, str] | None:
        """The buffer, the longest vector that the access is made of, and its scalar type."""
        if isinstance(node, ir.Call):
            return matrices.access(node, self._is_multiple) if matrices.is_transfer(node) else None
        buffer, index = node.source if isinstance(node, ir.TensorLoad) else node.buffer, node.indices[0]
        dtype, width = str(buffer.dtype), 1
        if isinstance(index, tirx.Ramp) and tir.same(index.stride, tir.like(index.stride, 1)):
            width = math.gcd(tir.lanes(index), VECTOR_BYTES // size_of(dtype))
        while width > 1 and not (types.is_vector(dtype, width) and self._is_multiple(index.base, width)):
            width //= 2
        return buffer, width, dtype

    def _array(self, buffer: tirx.Var, width: int, dtype: str) -> tirx.Buffer:
        root = self._root(buffer)
        if root in self._own:
            if element_of(self._own[root])[0] != dtype:
                raise CompileError(
                    f"{root.name!r} is used as {root.dtype} and as {dtype}, which GLSL cannot do"
                )
            return self._own[root]
        key = (self._bindings[root], dtype, width)
        if key not in self.views:
            name = root.name.removesuffix("_ptr")
            self.views[key] = View(key[0], tirx.decl_buffer((1,), tir.vector_dtype(dtype, width), name))
        return self.views[key].buffer

    def _root(self, buffer: tirx.Var) -> tirx.Var:
        return self._root(self._aliases[buffer]) if buffer in self._aliases else buffer

    def _index(self, index: tirx.Expr, width: int) -> tirx.Expr:
        return index if width == 1 else tir.ramp(self._divided(width)(index.base), tir.lanes(index) // width)

    def _divided(self, width: int) -> Callable[[tirx.Expr], tirx.Expr]:
        return lambda offset: self._analyzer.simplify(offset // width)

    def _is_multiple(self, offset: tirx.Expr, factor: int) -> bool:
        known = self._analyzer.modular_set(offset)
        return known.coeff % factor == 0 and known.base % factor == 0


def _with_width(buffer: tirx.Buffer, width: int) -> tirx.Buffer:
    if buffer.scope() in matrices.USES:
        return buffer
    if buffer.scope() not in ("local", "shared"):
        raise CompileError(f"{buffer.name!r} is in the scope {buffer.scope()!r}, which Vulkan lacks")
    if not all(isinstance(size, tirx.IntImm) for size in buffer.shape):
        raise CompileError(f"{buffer.name!r} has the shape {buffer.shape}, and GLSL needs a constant one")
    size = -(-math.prod(map(int, buffer.shape)) // width)
    return tirx.decl_buffer(
        (size,), tir.vector_dtype(str(buffer.dtype), width), buffer.name, scope=buffer.scope()
    )
