"""`compile`: from a schedule to a `Kernel`, for any back end."""

from tvm import ir, s_tir, tirx

from tir_conv import targets, tir
from tir_conv.codegen import cuda, plugin, vulkan
from tir_conv.devices.cuda import CudaDevice
from tir_conv.devices.vulkan import VulkanDevice
from tir_conv.errors import TVM_ERRORS, ArgumentError, CompileError, Error, cause_of
from tir_conv.runtime.kernel import CudaKernel, Kernel, VulkanKernel


def compile(sch: s_tir.Schedule | ir.IRModule | tirx.PrimFunc, target: targets.TargetSpec) -> Kernel:
    """Compile a schedule, or the module or function that it holds."""
    func = tir.only_function("sch", sch.mod if isinstance(sch, s_tir.Schedule) else sch)
    if not any(loop.kind == tirx.ForKind.THREAD_BINDING for loop in tir.find(func.body, tirx.For)):
        raise ArgumentError(
            "sch is not scheduled for a GPU; pass what tir_conv.schedule(func, target) returns"
        )
    device = targets.device_of(target := targets.target(target))
    plugin.load()
    try:
        if isinstance(device, VulkanDevice):
            return VulkanKernel(vulkan.build(func, target, device))
        assert isinstance(device, CudaDevice)
        return CudaKernel(cuda.build(func, target, device))
    except Error:
        raise
    except TVM_ERRORS as error:
        raise CompileError(f"TVM cannot lower the schedule: {cause_of(error)}") from None
