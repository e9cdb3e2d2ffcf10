"""The record of one matrix instruction, whatever its vendor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from tvm import tirx

from tir_conv.dtypes import INT4_PER_WORD

Role = Literal["a", "b"]
ROLES: tuple[Role, Role] = ("a", "b")

# As PTX spells them.
SHORT_NAMES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "tfloat32": "tf32",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int4": "s4",
    "int8": "s8",
    "uint8": "u8",
    "int32": "s32",
    "uint32": "u32",
}

_STORED_AS = {"tfloat32": "float32", "int4": "int32"}


@dataclass(frozen=True)
class Load:
    """One way to fill fragments from shared memory."""

    role: Role
    transposed: bool  # the tile is stored with the reduction as its rows
    span: int  # fragments filled at once, side by side along m or n


@dataclass(frozen=True)
class Instruction(ABC):
    """`c[m, n] += a[m, k] * b[n, k]`, by one warp, on fragments that only these methods look into.

    Each `emit_` method is given buffers that cover just its tile, and returns the statement to run.
    """

    m: int
    n: int
    k: int
    dtype: str
    accumulator: str

    family: ClassVar[str]
    scopes: ClassVar[dict[str, str]]  # of the fragments a, b and c
    operand_scope: ClassVar[str]  # of the tiles that fragments are loaded from
    sums_scope: ClassVar[str]  # of the tile that they are stored to
    sums_reuse_operands: ClassVar[bool]  # whether that tile may take the memory of the others
    # Whether each lane computes its own addresses. If not, a tile is padded and cannot be swizzled.
    can_swizzle: ClassVar[bool]
    multiply_instructions: ClassVar[int]  # machine instructions in one multiplication, for the cost model
    tile_alignment: ClassVar[int]  # bytes, of a fragment's first element in shared memory
    warps: ClassVar[int] = 1  # that issue it together: 4 for a warpgroup's

    def __post_init__(self) -> None:
        for dtype in (self.dtype, self.accumulator):
            if dtype not in SHORT_NAMES:
                raise ValueError(f"an instruction's types are among {', '.join(SHORT_NAMES)}, not {dtype!r}")
        if any(size < 4 or size & (size - 1) for size in (self.m, self.n, self.depth)):
            raise ValueError(f"{self.name}: m, n and k must be powers of two, of at least 4 stored elements")

    @property
    def name(self) -> str:
        """Tuning databases hold this name, so it never changes."""
        types = f"{SHORT_NAMES[self.dtype]}_{SHORT_NAMES[self.accumulator]}"
        return f"{self.family}_m{self.m}n{self.n}k{self.k}_{types}"

    @property
    def is_of_one_warp(self) -> bool:
        """A warpgroup's instruction reads an operand where it lies, so its scope is that of the tile."""
        return self.warps == 1 and all(self.scopes[role] != self.operand_scope for role in ROLES)

    @property
    def stored_dtype(self) -> str:
        return _STORED_AS.get(self.dtype, self.dtype)

    @property
    def depth(self) -> int:
        """`k` in stored elements, which for int4 are words."""
        return self.k // INT4_PER_WORD if self.dtype == "int4" else self.k

    def extent(self, role: Role) -> int:
        return self.m if role == "a" else self.n

    def spans(self, role: Role, transposed: bool) -> tuple[int, ...]:
        """How many fragments one load can fill. Empty if a tile stored that way cannot be loaded."""
        return (1,)

    @abstractmethod
    def load_instructions(self, load: Load) -> int:
        """About how many machine instructions a load takes, for the cost model."""

    @abstractmethod
    def emit_fill(self, c: tirx.Buffer) -> tirx.Stmt: ...

    @abstractmethod
    def emit_load(self, load: Load, fragments: tirx.Buffer, tile: tirx.Buffer) -> tirx.Stmt: ...

    @abstractmethod
    def emit_multiply(self, a: tirx.Buffer, b: tirx.Buffer, c: tirx.Buffer) -> tirx.Stmt: ...

    @abstractmethod
    def emit_store(self, c: tirx.Buffer, tile: tirx.Buffer) -> tirx.Stmt: ...
