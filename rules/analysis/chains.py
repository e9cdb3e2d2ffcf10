"""Finds the runs of a function's convolutions in which each reads the result of the one before."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tvm import tirx

from tir_conv import tir
from tir_conv.rules.analysis.block import Accesses
from tir_conv.rules.analysis.gemm import Gemm

LENGTHS = (2, 3)


@dataclass(frozen=True)
class ChainGemm(Gemm):
    """The last GEMM of a chain, with the work and the traffic of them all."""

    layers: Sequence[Gemm]
    moved: int  # bytes

    @staticmethod
    def of(func: tirx.PrimFunc, gemms: Sequence[Gemm], accesses: Sequence[Accesses]) -> "ChainGemm":
        """`func` has a kernel for each of them."""
        moved = sum(each.bytes for each in gemms)
        for before, after in itertools.pairwise(accesses):
            tensor = link(before, after)
            moved -= before.output.bytes_of(tensor) * (1 if is_kept(func, tensor) else 2)
        residuals = accesses[-1].output.tensors & {
            x for each in accesses[0].operands.values() for x in each.tensors
        }
        moved -= sum(map(accesses[-1].output.bytes_of, residuals))
        last = {each.name: getattr(gemms[-1], each.name) for each in dataclasses.fields(Gemm)}
        last["output"] = dataclasses.replace(gemms[-1].output, arithmetic=0)  # its rule counts each layer's
        return ChainGemm(**last, layers=gemms, moved=moved)

    @property
    def bytes(self) -> int:
        return self.moved

    @property
    def macs(self) -> int:
        return sum(each.macs for each in self.layers)

    def __str__(self) -> str:
        return ", then ".join(map(str, self.layers))


def link(before: Accesses, after: Accesses) -> tirx.Buffer | None:
    """The tensor that one layer stores and the next multiplies, if there is one."""
    factors = {tensor for each in after.operands.values() for tensor in each.tensors}
    return next((each for each in before.epilogue.tensors if each in factors), None)


def is_kept(func: tirx.PrimFunc, tensor: tirx.Buffer) -> bool:
    """Whether more than the two layers' kernels need their link."""
    return tensor in set(func.params) or sum(tir.uses(each, tensor) for each in tir.nests_of(func)) > 2


def runs(accesses: Sequence[Accesses], follows_at_once: Sequence[bool]) -> Iterator[range]:
    """Their positions. `follows_at_once` says of each layer that no other launch comes just before it."""
    for end in range(2, len(accesses) + 1):
        for run in (range(end - length, end) for length in LENGTHS if length <= end):
            if all(follows_at_once[i] and link(accesses[i - 1], accesses[i]) is not None for i in run[1:]):
                yield run
