"""A Vulkan kernel."""

import functools
from typing import TYPE_CHECKING

from tir_conv.backends.vulkan import driver
from tir_conv.backends.vulkan.program import VulkanProgram, shaders_of
from tir_conv.runtime import arrays
from tir_conv.runtime.kernel import Kernel

if TYPE_CHECKING:
    from tir_conv.backends.vulkan.driver.loaded import Loaded


class VulkanKernel(Kernel[VulkanProgram]):
    """Runs on this machine's Vulkan device. There is no interpreter to fall back on."""

    program_type, runs_networks = VulkanProgram, True

    @property
    def spirv(self) -> list[bytes]:
        """One module for each launch."""
        return [shader.spirv for shader in shaders_of(self.linked)]

    @property
    def device(self) -> str:
        return self._loaded.gpu.name

    def run_call(self, call: arrays.Call) -> None:
        self._loaded.run(call)

    def time_call(self, call: arrays.Call) -> list[float]:
        return self._loaded.time(call)

    def __repr__(self) -> str:
        return f"<{self._signature()} for Vulkan's {self.linked.parts[0].model}>"

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return VulkanKernel, (self.program,)  # a copy makes pipelines of its own

    @functools.cached_property
    def _loaded(self) -> "Loaded":
        return driver.load(self.linked)
