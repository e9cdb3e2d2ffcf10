"""Runs and times a program on a Vulkan device.

The binding is optional, and importing it fails without a loader. So only this module may be imported
before `find_gpu` has found a device.
"""

import functools
import os
from typing import TYPE_CHECKING

from tir_conv.backends.vulkan import probes
from tir_conv.backends.vulkan.program import VulkanProgram
from tir_conv.errors import DeviceError
from tir_conv.runtime import saving
from tir_conv.runtime.linking import Linked

if TYPE_CHECKING:
    from tir_conv.backends.vulkan.driver.gpu import Gpu
    from tir_conv.backends.vulkan.driver.loaded import Loaded


@functools.cache
def find_gpu() -> "Gpu | str":
    """The device, or the reason that there is none."""
    try:
        from tir_conv.backends.vulkan.driver.gpu import Gpu
    except ImportError:
        return "the Vulkan binding is missing: pip install 'tir-conv[vulkan]'"
    except OSError:
        return "the Vulkan loader is missing: install libvulkan1 (Debian) or libvulkan-loader (conda-forge)"
    try:
        return Gpu()
    except DeviceError as error:
        return str(error)


def load(program: Linked[VulkanProgram]) -> "Loaded":
    gpu = find_gpu()
    if isinstance(gpu, str):
        raise DeviceError(f"the kernel cannot run: {gpu}")
    for part in program.parts:
        if reason := gpu.why_not(part):
            raise DeviceError(f"the kernel is for {part.model} and cannot run here: {reason}")
    from tir_conv.backends.vulkan.driver.loaded import Loaded

    return Loaded(gpu, program)


def save_probe(path: str | os.PathLike[str]) -> None:
    """Describe this machine's Vulkan device in a `.json` file, for `tir_conv.target` on another machine."""
    if isinstance(gpu := find_gpu(), str):
        raise DeviceError(f"there is no device to probe: {gpu}")
    probes.write(gpu.device, saving.as_path("path", path, "file"))
