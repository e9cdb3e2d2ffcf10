"""Devices in plain numbers, without TVM. Each back end's module lists its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

KB = 1024
MB = 1024 * KB

VECTOR_BYTES = 16  # the widest load or store of one thread
SECTOR_BYTES = 32  # the least that global memory moves


@dataclass(frozen=True)
class Architecture:
    """What the chips of one generation share. An SM is whatever the vendor calls a core."""

    version: int  # 80 for sm_80, 3 for RDNA 3
    shared_per_block: int
    shared_per_sm: int
    threads_per_sm: int
    blocks_per_sm: int
    fp32_lanes: int  # multiply-adds a clock on one SM, outside the matrix units
    registers_per_sm: int = 65536
    registers_per_thread: int = 255


@dataclass(frozen=True)
class Chip:
    """One product, for estimates."""

    name: str
    architecture: Architecture
    sms: int
    clock_ghz: float
    memory_gb_per_s: float
    l2_bytes: int
    matrix_macs: int  # fp16 multiply-adds a clock on one SM's matrix units
    fp32_accumulate_rate: float = 1.0  # GeForce chips halve the rate for an fp32 accumulator


@dataclass(frozen=True, kw_only=True)
class Device(ABC):
    """What the rules and the cost model need to know of a target."""

    model: str  # the chip's name, or just its architecture
    shared_per_block: int
    threads_per_block: int
    warp_size: int

    @property
    @abstractmethod
    def chip(self) -> Chip:
        """The model's chip, or one that stands in for it."""

    @property
    def is_cpu(self) -> bool:
        """Whether a driver only plays the part of a GPU."""
        return False

    @property
    def has_async_copy(self) -> bool:
        return False

    @abstractmethod
    def why_no_dtype(self, dtype: str) -> str:
        """Empty if a tensor may have that type."""
