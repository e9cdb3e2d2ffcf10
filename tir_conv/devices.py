"""What each CUDA architecture and chip offers, from NVIDIA's programming guide and data sheets."""

from dataclasses import dataclass

KB = 1024
MB = 1024 * KB

VECTOR_BYTES = 16  # the widest load or store of one thread
SECTOR_BYTES = 32  # the least that global memory moves


@dataclass(frozen=True)
class Architecture:
    """The limits that all chips of one compute capability share."""

    version: int  # 80 for sm_80
    shared_per_block: int
    shared_per_sm: int
    threads_per_sm: int
    blocks_per_sm: int
    fp32_lanes: int  # multiply-adds a clock on one SM, outside the matrix units
    registers_per_sm: int = 65536
    registers_per_thread: int = 255
    warp_size: int = 32

    @property
    def has_async_copy(self) -> bool:
        return self.version >= 80


SM75 = Architecture(75, 64 * KB, 64 * KB, threads_per_sm=1024, blocks_per_sm=16, fp32_lanes=64)
SM80 = Architecture(80, 163 * KB, 164 * KB, threads_per_sm=2048, blocks_per_sm=32, fp32_lanes=64)
SM86 = Architecture(86, 99 * KB, 100 * KB, threads_per_sm=1536, blocks_per_sm=16, fp32_lanes=128)
SM87 = Architecture(87, 163 * KB, 164 * KB, threads_per_sm=1536, blocks_per_sm=16, fp32_lanes=128)
SM89 = Architecture(89, 99 * KB, 100 * KB, threads_per_sm=1536, blocks_per_sm=24, fp32_lanes=128)
SM90 = Architecture(90, 227 * KB, 228 * KB, threads_per_sm=2048, blocks_per_sm=32, fp32_lanes=128)


@dataclass(frozen=True)
class Chip:
    """One product. Its name is its TVM tag without the `nvidia/`."""

    name: str
    architecture: Architecture
    sms: int
    clock_ghz: float
    memory_gb_per_s: float
    l2_bytes: int
    matrix_macs: int  # fp16 multiply-adds a clock on one SM, through mma.sync
    fp32_accumulate_rate: float = 1.0  # GeForce chips halve the rate for an fp32 accumulator


# The first chip of an architecture stands in for those of it that are not listed.
CHIPS = (
    Chip("nvidia-t4", SM75, 40, 1.59, 320, 4 * MB, 512),
    Chip("geforce-rtx-2080-ti", SM75, 68, 1.545, 616, 5632 * KB, 512, 0.5),
    Chip("nvidia-a100", SM80, 108, 1.41, 1555, 40 * MB, 1024),
    Chip("nvidia-a30", SM80, 56, 1.44, 933, 24 * MB, 1024),
    Chip("nvidia-a10", SM86, 72, 1.695, 600, 6 * MB, 512),
    Chip("nvidia-a10g", SM86, 80, 1.71, 600, 6 * MB, 512, 0.5),
    Chip("nvidia-a40", SM86, 84, 1.74, 696, 6 * MB, 512),
    Chip("rtx-a6000", SM86, 84, 1.8, 768, 6 * MB, 512),
    Chip("geforce-rtx-3070", SM86, 46, 1.725, 448, 4 * MB, 512, 0.5),
    Chip("geforce-rtx-3080", SM86, 68, 1.71, 760, 5 * MB, 512, 0.5),
    Chip("geforce-rtx-3090", SM86, 82, 1.695, 936, 6 * MB, 512, 0.5),
    Chip("jetson-agx-orin-64gb", SM87, 16, 1.3, 205, 4 * MB, 1024),
    Chip("nvidia-l4", SM89, 58, 2.04, 300, 48 * MB, 512),
    Chip("nvidia-l40s", SM89, 142, 2.52, 864, 96 * MB, 512),
    Chip("geforce-rtx-4090", SM89, 128, 2.52, 1008, 72 * MB, 512, 0.5),
    # Hopper's data-sheet rate of 2048 needs wgmma. That mma.sync gets 5/8 of it is an estimate.
    Chip("nvidia-h100", SM90, 132, 1.83, 3350, 50 * MB, 1280),
    Chip("nvidia-h200", SM90, 132, 1.83, 4800, 50 * MB, 1280),
)

# What NVRTC 13.0 compiles for.
ARCHS = (
    *("sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_90a"),
    *(f"sm_{version}{variant}" for version in (100, 103, 110, 120, 121) for variant in ("", "a", "f")),
)
OLDEST_VERSION = SM75.version


def oldest_version_with(dtype: str) -> int:
    """TVM's CUDA source declares some types only from an architecture on, matrix units or not."""
    return {"bfloat16": 80, "float8_e4m3fn": 89, "float8_e5m2": 89}.get(dtype, OLDEST_VERSION)


def find_chip(name: str, version: int) -> Chip:
    """The chip of that name, or else a typical one of its architecture."""
    # Every later architecture meets sm_89's limits, which cannot be said of sm_90's.
    family = [chip for chip in CHIPS if chip.architecture.version == version]
    family = family or [chip for chip in CHIPS if chip.architecture is SM89]
    return next((chip for chip in family if chip.name == name), family[0])


@dataclass(frozen=True)
class Device:
    """A target in plain numbers: what the rules and the cost model need to know of it."""

    model: str  # the chip's name, or just its architecture
    chip: Chip  # that chip, or one that stands in for it
    arch: str  # as NVRTC takes it: "sm_80", "sm_90a"
    shared_per_block: int
    threads_per_block: int

    def __str__(self) -> str:
        limits = f"{self.shared_per_block} bytes shared, {self.threads_per_block} threads"
        return f"{self.model} ({self.arch}, {limits})"

    @property
    def version(self) -> int:
        return arch_version(self.arch)

    @property
    def warp_size(self) -> int:
        return self.chip.architecture.warp_size


def arch_version(arch: str) -> int:
    """90 for `"sm_90a"`."""
    return int(arch.removeprefix("sm_").rstrip("af"))
