"""Lowers textures for TVM's OpenCL code generator, in place of the stock passes that are broken.

- The default pipeline ignores textures, and `pipeline="adreno"` raises. `lower` and `finish` go around the
  default one.
- A store to a texture is scalarized, and fills the texel with one value. Ours writes whole texels.
- A read uses the sampler only under OpenCL 2.0 and 3.0. Ours always does, so the border is zero.
- A function's own textures cannot be allocated. `images` does that.
"""

from tvm import ir, tirx

from tir_conv.codegen.textures import accesses, images, texels
from tir_conv.codegen.textures.images import allocated_by
from tir_conv.codegen.textures.scopes import check_sizes, check_target, declare, has_any, names_any

__all__ = [
    "allocated_by",
    "check_sizes",
    "check_target",
    "declare",
    "finish",
    "has_any",
    "lower",
    "names_any",
]


def lower(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """For a function with no blocks left, before its buffers are flattened."""
    return func.with_body(images.declare(accesses.lower(func.body)))


def finish(mod: ir.IRModule) -> ir.IRModule:
    """After the default pipeline, which has unrolled the kernels and split them from their host."""
    for name, func in list(mod.functions_items()):
        if isinstance(func, tirx.PrimFunc) and _involves_opencl(mod):
            mod[name] = func.with_body(images.allocate(texels.finish_reads(func.body)))
    return mod


def _involves_opencl(mod: ir.IRModule) -> bool:
    targets = [func.attrs.get("target") for func in mod.functions.values() if isinstance(func, tirx.PrimFunc)]
    return any(target is not None and target.kind.name == "opencl" for target in targets)
