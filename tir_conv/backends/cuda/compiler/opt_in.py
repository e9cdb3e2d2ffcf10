"""Makes a kernel that needs over 48 KB of shared memory one that TVM's runtime can launch.

Such a kernel must opt in, and TVM does so only if the dynamic part alone reaches 48 KB. Where it takes the
static part too, as with WMMA's accumulator tile, that part moves to the end of the dynamic one.
"""

import itertools

from tvm import tirx

from tir_conv import tir
from tir_conv.hardware.device import STATIC_SHARED_BYTES
from tir_conv.hardware.dtypes import size_of

ALIGNMENT = 32  # which WMMA needs


def make_shared_dynamic(body: tirx.Stmt) -> tirx.Stmt:
    """Makes static shared memory dynamic where a kernel must opt in. It runs after buffers are flattened."""

    def change(launch: tirx.AttrStmt) -> tirx.Stmt:
        return _in_kernel(launch) if launch.attr_key == "thread_extent" else launch

    return _named_by_type(tir.rewrite(body, tirx.AttrStmt, change))


def _named_by_type(body: tirx.Stmt) -> tirx.Stmt:
    """A dynamic array is `extern`, so no other kernel of the module may give its name another type."""
    buffers = (each.buffer for each in tir.find(body, tirx.AllocBuffer))
    dynamic = [each for each in buffers if each.scope() == "shared.dyn"]
    return tir.substitute(body, {each: tirx.Var(f"{each.name}_{each.dtype}", each.ty) for each in dynamic})


def _in_kernel(kernel: tirx.Stmt) -> tirx.Stmt:
    buffers = [each.buffer for each in tir.find(kernel, tirx.AllocBuffer)]
    static, dynamic = (
        [each for each in buffers if each.scope() == scope] for scope in ("shared", "shared.dyn")
    )
    if len(dynamic) != 1:  # TVM merges several into a size of its own choosing
        return kernel
    *starts, total = itertools.accumulate(map(_bytes, [*dynamic, *static]))
    if not _bytes(old := dynamic[0]) < STATIC_SHARED_BYTES < total:
        return kernel
    size = size_of(str(old.dtype))
    whole = tirx.decl_buffer((total // size,), old.dtype, old.name, scope="shared.dyn")
    places = {
        buffer: tirx.address_of(whole[start // size]) for buffer, start in zip(static, starts, strict=True)
    }

    def declare(allocation: tirx.AllocBuffer) -> tirx.Stmt:
        buffer = allocation.buffer
        return tirx.DeclBuffer(buffer, data=places[buffer]) if buffer in places else allocation

    return tir.rewrite(tir.substitute(kernel, {old: whole}), tirx.AllocBuffer, declare)


def _bytes(buffer: tirx.Buffer) -> int:
    size = int(buffer.shape[0]) * size_of(str(buffer.dtype))
    return size + -size % ALIGNMENT
