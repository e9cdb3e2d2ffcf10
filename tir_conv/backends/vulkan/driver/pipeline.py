"""One shader as a compute pipeline, and its dispatch."""

import contextlib
from collections.abc import Mapping
from typing import Any

import vulkan as vk

from tir_conv.backends.vulkan.driver import float_modes
from tir_conv.backends.vulkan.driver.buffers import Buffers
from tir_conv.backends.vulkan.driver.gpu import Gpu
from tir_conv.backends.vulkan.driver.instance import checked
from tir_conv.backends.vulkan.program import Shader
from tir_conv.errors import DeviceError
from tir_conv.runtime.plan import Launch, evaluate

_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_FULL_SUBGROUPS = vk.lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT  # only `lib` has it
_INT_BYTES = 4


def barrier(commands: Any) -> None:
    """Makes all that copies and shaders have written so far visible to whatever comes next."""
    stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
    writes = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
    reads = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_HOST_READ_BIT
    memory = vk.VkMemoryBarrier(srcAccessMask=writes, dstAccessMask=reads | writes)
    later = stages | vk.VK_PIPELINE_STAGE_HOST_BIT
    vk.vkCmdPipelineBarrier(commands, stages, later, 0, 1, memory, 0, None, 0, None)


class Pipeline:
    """One kernel's compute pipeline, for every launch of it. It lasts until `cleanup` closes."""

    def __init__(self, gpu: Gpu, launch: Launch, shader: Shader, cleanup: contextlib.ExitStack) -> None:
        self._gpu = gpu
        # The layer's objection must stop us before the driver sees a bad module.
        with checked("loading the shader"):
            spirv = float_modes.keeping_nan(shader.spirv, gpu.physical.widths_that_keep_nan)
            code = vk.VkShaderModuleCreateInfo(codeSize=len(spirv), pCode=spirv)
            module = gpu.own(cleanup, "ShaderModule", code)
        with checked("compiling the shader"):
            self._set_layout, self._layout = self._layouts(launch, cleanup)
            stage = self._stage(module, shader.subgroup_size)
            info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
            (self._pipeline,) = vk.vkCreateComputePipelines(gpu.handle, None, 1, info, None)
            cleanup.callback(vk.vkDestroyPipeline, gpu.handle, self._pipeline, None)

    def bind(self, launch: Launch, buffers: Buffers, cleanup: contextlib.ExitStack) -> Any:
        """A descriptor set with the launch's tensors."""
        device, descriptors = self._gpu.handle, [buffers.descriptor(i) for i in launch.tensors]
        size = vk.VkDescriptorPoolSize(_STORAGE, len(descriptors))
        pool = self._gpu.own(
            cleanup, "DescriptorPool", vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=[size])
        )
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[self._set_layout])
        (bound,) = vk.vkAllocateDescriptorSets(device, wanted)
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=bound, dstBinding=i, descriptorCount=1, descriptorType=_STORAGE, pBufferInfo=[each]
            )
            for i, each in enumerate(descriptors)
        ]
        vk.vkUpdateDescriptorSets(device, len(writes), writes, 0, None)
        return bound

    def dispatch(self, commands: Any, launch: Launch, bound: Any, symbols: Mapping[str, int]) -> None:
        """Records the launch, a long grid in parts: a device may allow only 65,535 workgroups an axis."""
        x, y, z = launch.grid_at(symbols)
        most_x, most_y, most_z = self._gpu.physical.limits.maxComputeWorkGroupCount
        if y > most_y or z > most_z:
            limit = f"{self._gpu.name} allows {most_y} by {most_z}"
            raise DeviceError(f"the kernel needs {y} by {z} workgroups along y and z, and {limit}")
        vk.vkCmdBindPipeline(commands, _COMPUTE, self._pipeline)
        vk.vkCmdBindDescriptorSets(commands, _COMPUTE, self._layout, 0, 1, [bound], 0, None)
        sizes = [evaluate(size, symbols) for size in launch.sizes]
        for first in range(0, x, most_x):
            constants = vk.ffi.new("int32_t[]", [first, *sizes])
            vk.vkCmdPushConstants(commands, self._layout, _STAGE, 0, vk.ffi.sizeof(constants), constants)
            vk.vkCmdDispatch(commands, min(most_x, x - first), y, z)

    def _layouts(self, launch: Launch, cleanup: contextlib.ExitStack) -> tuple[Any, Any]:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(i, _STORAGE, 1, _STAGE) for i in range(len(launch.tensors))
        ]
        of_set = self._gpu.own(
            cleanup, "DescriptorSetLayout", vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        )
        constants = vk.VkPushConstantRange(_STAGE, 0, _INT_BYTES * (1 + len(launch.sizes)))
        info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=[of_set], pPushConstantRanges=[constants])
        return of_set, self._gpu.own(cleanup, "PipelineLayout", info)

    def _stage(self, module: Any, subgroup_size: int) -> Any:
        """The shader stage. A device that takes no required size has only one, which was checked."""
        required = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=subgroup_size)
        return vk.VkPipelineShaderStageCreateInfo(
            pNext=required if subgroup_size and self._gpu.physical.can_require_subgroup_size else None,
            flags=_FULL_SUBGROUPS if subgroup_size else 0,
            stage=_STAGE,
            module=module,
            pName="main",
        )
