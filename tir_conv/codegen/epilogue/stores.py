"""`Epilogue`: all that a kernel stores for one accumulator. Legality, cost and lowering read it.

A schedule primitive can give a block only one store. So a rule schedules the first, and each further one
stays a block with a launch of its own, which is marked as a *follower*. That is right under any pipeline, and
a trace can say it. Our lowering then moves the followers into the kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tvm import ir, s_tir, tirx

from tir_conv import tir
from tir_conv.codegen.epilogue.view import View
from tir_conv.tir import annotations


class Epilogue(NamedTuple):
    stores: Sequence[tirx.BufferStore]  # none reads what another writes

    @staticmethod
    def of(statement: tirx.Stmt) -> "Epilogue":
        return Epilogue(tir.statements_of(statement))

    @property
    def tensors(self) -> list[tirx.Buffer]:
        return [each.buffer for each in self.stores]

    @property
    def loads(self) -> list[tuple[ir.TensorLoad, list[tirx.Expr]]]:
        """Each load with its predicates, the accumulator's among them."""
        return [each for store in self.stores for each in tir.predicated_loads(store.value)]

    def then(self, follower: s_tir.SBlock) -> "Epilogue | None":
        """The epilogue with that block's store too, if each point of the block reads one of its own.

        A block that loads none of it may still declare such a read, which then says where it is stored.
        """
        ranges, by_tensor = tir.spatial_ranges(follower), dict(zip(self.tensors, self.stores, strict=True))
        read = [load for load in tir.loads(follower.body) if load.source in by_tensor]
        declared = (x for x in follower.reads if all(tir.is_constant(each.extent, 1) for each in x.region))
        read = read or [
            x.source[tuple(each.min for each in x.region)] for x in declared if x.source in by_tensor
        ]
        views = [View.of(load.source, load.indices, ranges) for load in read]
        points = [v.point_at(by_tensor[v.tensor].indices) for v in views if v is not None and v.is_whole]
        if not read or len(points) < len(read):
            return None
        if not all(tir.same(list(each.values()), list(points[0].values())) for each in points):
            return None
        store = tir.rewrite(
            tir.substitute(follower.body, points[0]),
            ir.TensorLoad,
            lambda load: by_tensor[load.source].value if load.source in by_tensor else load,
        )
        return Epilogue([*self.stores, store])


class Joined(NamedTuple):
    epilogue: Epilogue
    followers: Sequence[tirx.Stmt]  # their loop nests
    dropped: Sequence[tirx.Buffer]  # the workspaces that only they read


def with_followers(func: tirx.PrimFunc, write_back: s_tir.SBlock) -> Joined:
    """The epilogue of the block that stores a kernel's accumulators."""
    nests, number = tir.nests_of(func), write_back.annotations.get(annotations.FOLLOWED)
    epilogue, followers = Epilogue.of(write_back.body), list[tirx.Stmt]()
    for nest in nests if number is not None else ():
        block, *others = tir.find(nest, s_tir.SBlock) or [write_back]
        is_marked = not others and block.annotations.get(annotations.FOLLOWS) == number
        if is_marked and (longer := epilogue.then(block)):
            epilogue, followers = longer, [*followers, nest]
    if not followers:
        return Joined(epilogue, [], [])
    rest = [nest for nest in nests if not any(map(nest.same_as, followers))]
    private = [each for each in epilogue.tensors if sum(tir.uses(nest, each) for nest in rest) < 2]
    dropped = dict.fromkeys(each for each in private if each not in set(func.params))
    return Joined(
        Epilogue([each for each in epilogue.stores if each.buffer not in dropped]), followers, [*dropped]
    )


def join_followers(func: tirx.PrimFunc, most_tensors: int) -> tirx.PrimFunc:
    """`func` with each follower's store in the kernel that it follows, if a launch can bind the tensors."""
    for block in tir.find(func.body, s_tir.SBlock):
        if annotations.FOLLOWED in block.annotations:
            joined = _joined(func, block, with_followers(func, block))
            func = joined if max(map(_tensor_count, tir.nests_of(joined))) <= most_tensors else func
    return func


def _tensor_count(kernel: tirx.Stmt) -> int:
    tensors = {each for each in tir.find(kernel, tirx.Var) if tirx.is_buffer_var(each)}
    return sum(each.scope().startswith("global") for each in tensors)


def _joined(func: tirx.PrimFunc, write_back: s_tir.SBlock, joined: Joined) -> tirx.PrimFunc:
    body = tir.sequence(stores := joined.epilogue.stores)
    writes = [tir.point(each.buffer, each.indices) for each in stores]
    new = tir.replace_block(write_back, body=body, reads=tir.points_read(body), writes=writes)
    rest = tir.sequence(nest for nest in tir.nests_of(func) if not any(map(nest.same_as, joined.followers)))
    return tir.with_root(
        func,
        body=tir.rewrite(rest, s_tir.SBlock, lambda block: new if block.same_as(write_back) else block),
        alloc_buffers=[each for each in func.body.block.alloc_buffers if each not in set(joined.dropped)],
    )
