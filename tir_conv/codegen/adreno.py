"""Builds for Adreno, by way of `tvm.compile` with the texture pipeline."""

import tvm
from tvm import tirx
from tvm.target import Target

from tir_conv import tir
from tir_conv.codegen import launch_plan, names, plugin, textures
from tir_conv.devices.adreno import AdrenoDevice
from tir_conv.errors import CompileError
from tir_conv.runtime.program import OpenClProgram


def build(func: tirx.PrimFunc, target: Target, device: AdrenoDevice) -> OpenClProgram:
    for tensor in tir.all_tensors(func):
        if reason := device.why_no_dtype(str(tensor.dtype)):
            raise CompileError(reason)
    func = textures.declare(func)
    with launch_plan.capture_host() as captured:
        built = tvm.compile(names.safe_module(func), target, tir_pipeline=plugin.TEXTURE_PIPELINE)
    plan = launch_plan.read_plan(func, captured[0])
    launch_plan.check_limits(plan, device)
    return OpenClProgram(device.model, built.mod.imports[0].inspect_source(), plan, device.image_limits)
