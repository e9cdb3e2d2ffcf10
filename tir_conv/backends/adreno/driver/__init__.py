"""Runs and times a program on any OpenCL device that has images.

The binding is optional, so only this module may be imported before `find_gpu` has found a device.
"""

import functools
from typing import TYPE_CHECKING

from tir_conv.backends.adreno.program import OpenClProgram
from tir_conv.errors import DeviceError
from tir_conv.runtime.linking import Linked

if TYPE_CHECKING:
    from tir_conv.backends.adreno.driver.gpu import Gpu
    from tir_conv.backends.adreno.driver.loaded import Loaded


@functools.cache
def find_gpu() -> "Gpu | str":
    """The device, or the reason that there is none."""
    try:
        from tir_conv.backends.adreno.driver.gpu import Gpu
    except ImportError:
        return "the OpenCL binding is missing: pip install 'tir-conv[adreno]'"
    try:
        return Gpu()
    except DeviceError as error:
        return str(error)


def load(program: Linked[OpenClProgram]) -> "Loaded":
    gpu = find_gpu()
    if isinstance(gpu, str):
        raise DeviceError(f"the kernel cannot run: {gpu}")
    if reason := next(filter(None, map(gpu.why_not, program.parts)), ""):
        raise DeviceError(f"the kernel cannot run here: {reason}")
    from tir_conv.backends.adreno.driver.loaded import Loaded

    return Loaded(gpu, program)
