"""Which of a scheduled function's tensors are textures, and whether they fit."""

from tvm import s_tir, sym, tirx

from tir_conv import annotations, tir
from tir_conv.devices import adreno
from tir_conv.devices.adreno import LANES, Sides
from tir_conv.errors import CompileError
from tir_conv.targets.adreno import TEXTURE_KEY, TEXTURE_TAG, image_limits


def has_any(func: tirx.PrimFunc) -> bool:
    return any(adreno.is_texture(tensor.scope()) for tensor in tir.all_tensors(func))


def names_any(func: tirx.PrimFunc) -> bool:
    """A misspelt scope counts, so that it is refused."""
    return any("texture" in tensor.scope() for tensor in tir.all_tensors(func))


def declare(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` with each parameter in the scope that its schedule asks for."""
    if not (wanted := _wanted(func)):
        return func
    kept = {k: v for k, v in func.body.block.annotations.items() if annotations.TEXTURE_PARAMETER not in k}
    scoped = {old: tirx.decl_buffer(old.shape, old.dtype, old.name, scope=new) for old, new in wanted.items()}
    return tir.substitute(tir.with_root(func, annotations=kept), scoped)


def check_target(func: tirx.PrimFunc) -> None:
    """For a function that is being lowered, and so knows its target."""
    target = func.attrs["target"]
    for tensor in tir.all_tensors(func):
        if "texture" in tensor.scope() and not adreno.is_texture(tensor.scope()):
            scopes = ", ".join(adreno.SCOPES)
            raise CompileError(f"{tensor.name} has the scope {tensor.scope()!r}, which is none of {scopes}")
    if not (has_any(func) or _wanted(func)):
        return
    if target.kind.name != "opencl" or TEXTURE_KEY not in target.keys:
        raise CompileError(f"the schedule uses textures, and target has none: compile for {TEXTURE_TAG!r}")
    _check_declared(func)
    check_sizes(func, image_limits(target))
    _check_one_way(func)


def _check_one_way(func: tirx.PrimFunc) -> None:
    for nest in tir.statements_of(func.body.block.body if _has_root(func) else func.body):
        written = {store.buffer for store in tir.find(nest, tirx.BufferStore)}
        for tensor in written & {load.source for load in tir.loads(nest)}:
            if adreno.is_texture(tensor.scope()):
                raise CompileError(
                    f"one kernel reads and writes the texture {tensor.name}, and no image allows that"
                )


def _has_root(func: tirx.PrimFunc) -> bool:
    return isinstance(func.body, s_tir.SBlockRealize)


def _check_declared(func: tirx.PrimFunc) -> None:
    """A caller who did not ask for another signature would pass buffers where the kernel takes images."""
    if wanted := _wanted(func):
        names = " and ".join(parameter.name for parameter in wanted)
        raise CompileError(
            f"the schedule takes {names} as textures, and its function declares buffers: "
            "compile tir_conv.declare_textures(sch.mod) instead"
        )


def check_sizes(func: tirx.PrimFunc, limits: Sides) -> None:
    """A symbolic batch counts as 1 here, and is checked again by each call."""
    for tensor in tir.all_tensors(func):
        if adreno.is_texture(tensor.scope()):
            ones = dict.fromkeys(tir.find(tensor.shape, tirx.Var), 1)
            shape = [int(sym.Analyzer().simplify(tir.substitute(size, ones))) for size in tensor.shape]
            reason = _why_no_texels(tensor, is_parameter=any(map(tensor.same_as, func.params)))
            if reason := reason or adreno.why_too_large(tensor.scope(), shape, limits):
                raise CompileError(f"{tensor.name} cannot be a texture: {reason}")


def _why_no_texels(tensor: tirx.Buffer, is_parameter: bool) -> str:
    """A function's own texture may leave channels unused."""
    if str(tensor.dtype) not in adreno.TEXEL_DTYPES:
        return f"a texel cannot hold {tensor.dtype}"
    counts = [LANES] if is_parameter else range(1, LANES + 1)
    if not any(tir.is_constant(size, count) for size in tensor.shape[-1:] for count in counts):
        return f"its shape is {list(tensor.shape)}, and the last axis must be a texel's {LANES} channels"
    return ""


def _wanted(func: tirx.PrimFunc) -> dict[tirx.Buffer, str]:
    root = func.body.block.annotations if _has_root(func) else {}
    asked = ((param, root.get(f"{annotations.TEXTURE_PARAMETER}{i}")) for i, param in enumerate(func.params))
    return {param: str(scope) for param, scope in asked if scope is not None}
