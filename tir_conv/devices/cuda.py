"""What each CUDA architecture and chip offers, from NVIDIA's programming guide and data sheets."""

import functools
from dataclasses import dataclass

from tir_conv.devices import KB, MB, Architecture, Chip, Device

SM75 = Architecture(75, 64 * KB, 64 * KB, threads_per_sm=1024, blocks_per_sm=16, fp32_lanes=64)
SM80 = Architecture(80, 163 * KB, 164 * KB, threads_per_sm=2048, blocks_per_sm=32, fp32_lanes=64)
SM86 = Architecture(86, 99 * KB, 100 * KB, threads_per_sm=1536, blocks_per_sm=16, fp32_lanes=128)
SM87 = Architecture(87, 163 * KB, 164 * KB, threads_per_sm=1536, blocks_per_sm=16, fp32_lanes=128)
SM89 = Architecture(89, 99 * KB, 100 * KB, threads_per_sm=1536, blocks_per_sm=24, fp32_lanes=128)
SM90 = Architecture(90, 227 * KB, 228 * KB, threads_per_sm=2048, blocks_per_sm=32, fp32_lanes=128)

# A chip's name is its TVM tag without the `nvidia/`, and its matrix rate is that of mma.sync.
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
ASYNC_COPY_VERSION = SM80.version


def oldest_version_with(dtype: str) -> int:
    """TVM's CUDA source declares some types only from an architecture on, matrix units or not."""
    return {"bfloat16": 80, "float8_e4m3fn": 89, "float8_e5m2": 89}.get(dtype, OLDEST_VERSION)


def find_chip(name: str, version: int) -> Chip:
    """The chip of that name, or else a typical one of its architecture."""
    # Every later architecture meets sm_89's limits, which cannot be said of sm_90's.
    family = [chip for chip in CHIPS if chip.architecture.version == version]
    family = family or [chip for chip in CHIPS if chip.architecture is SM89]
    return next((chip for chip in family if chip.name == name), family[0])


@dataclass(frozen=True, kw_only=True)
class CudaDevice(Device):
    arch: str  # as NVRTC takes it: "sm_80", "sm_90a"
    warp_size: int = 32

    def __str__(self) -> str:
        limits = f"{self.shared_per_block} bytes shared, {self.threads_per_block} threads"
        return f"{self.model} ({self.arch}, {limits})"

    @property
    def version(self) -> int:
        return arch_version(self.arch)

    @functools.cached_property
    def chip(self) -> Chip:
        return find_chip(self.model, self.version)

    @functools.cached_property
    def has_async_copy(self) -> bool:
        return self.version >= ASYNC_COPY_VERSION

    def why_no_dtype(self, dtype: str) -> str:
        if self.version >= (since := oldest_version_with(dtype)):
            return ""
        return f"dtype {dtype} needs sm_{since} or later, and the target is {self.arch}"


def arch_version(arch: str) -> int:
    """90 for `"sm_90a"`."""
    return int(arch.removeprefix("sm_").rstrip("af"))
