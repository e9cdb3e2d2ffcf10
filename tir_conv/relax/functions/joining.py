"""Makes one function of the functions of several layers, each of which reads the result of the one before."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from tvm import s_tir, tirx

from tir_conv import tir
from tir_conv.hardware.textures import BUFFER
from tir_conv.tir import annotations


class Call(NamedTuple):
    func: tirx.PrimFunc
    arguments: Sequence[Any]
    results: Sequence[Any]


def joined(calls: Sequence[Call], needed: Container[Any]) -> Call | None:
    """The call that does them all as one chain, or None if two of them see a tensor in different shapes.

    A result that a later one reads stays a result only if it is `needed`.
    """
    inputs, outputs, links = list[tuple[Any, tirx.Buffer]](), dict[Any, tirx.Buffer](), set[Any]()
    nests, allocated = list[tirx.Stmt](), list[tirx.Buffer]()
    for number, call in enumerate(calls):
        if (func := _in_terms_of(_numbered(call.func, number), call.arguments, outputs)) is None:
            return None
        known: dict[tirx.Var, tirx.Var] = {}
        for argument, param in zip(call.arguments, func.params, strict=False):
            if argument in outputs:
                known[param] = outputs[argument]
                links.add(argument)
            else:
                inputs.append((argument, param))
        if not outputs.keys().isdisjoint(call.results) or len(set(call.results)) < len(call.results):
            return None
        outputs |= zip(call.results, func.params[len(call.arguments) :], strict=True)
        nests += tir.substitute(tir.nests_of(func), known)
        allocated += func.body.block.alloc_buffers
    dropped = {outputs.pop(each) for each in links if each not in needed}
    plain = {
        x: tirx.decl_buffer(x.shape, x.dtype, x.name, scope=BUFFER)
        for x in sorted(dropped, key=lambda x: x.name)
    }
    func = tir.with_root(
        calls[0].func,
        body=tir.substitute(tir.sequence(nests), plain),
        alloc_buffers=[*allocated, *plain.values()],
    )
    func = tir.with_parameters(func, [*(param for _, param in inputs), *outputs.values()])
    return Call(func.with_attr(annotations.AS_CHAIN, 1), [argument for argument, _ in inputs], list(outputs))


def _numbered(func: tirx.PrimFunc, number: int) -> tirx.PrimFunc:
    """With names for its tensors and its blocks that no other layer's have."""

    def rename(block: s_tir.SBlock) -> s_tir.SBlock:
        return tir.replace_block(block, name_hint=f"{block.name_hint}_of_{number}")

    func = tir.substitute(func, {x: tirx.Var(f"{x.name}_of_{number}", x.ty) for x in tir.all_tensors(func)})
    return tir.with_root(func, body=tir.rewrite(func.body.block.body, s_tir.SBlock, rename))


def _in_terms_of(
    func: tirx.PrimFunc, arguments: Sequence[Any], made: dict[Any, tirx.Buffer]
) -> tirx.PrimFunc | None:
    """The function with the symbolic sizes of those before it, whose results it takes."""
    taken = [(i, made[each]) for i, each in enumerate(arguments) if each in made]
    if any(len(func.params[i].shape) != len(tensor.shape) for i, tensor in taken):
        return None
    pairs = (pair for i, tensor in taken for pair in zip(func.params[i].shape, tensor.shape, strict=True))
    sizes = {own: theirs.astype(tir.dtype_of(own)) for own, theirs in pairs if isinstance(own, tirx.Var)}
    if made and not sizes.keys() >= set(tir.symbols(func)):
        return None
    func = tir.substitute(func, sizes)
    return func if all(tir.same(func.params[i].shape, tensor.shape) for i, tensor in taken) else None
