"""`compile`: from a schedule to a `Kernel`, by way of plain `tvm.compile` and NVRTC."""

import tvm
from tvm import ir, s_tir, tirx
from tvm.target import Target

from tir_conv import targets, tir
from tir_conv.codegen import names, plugin
from tir_conv.codegen.launch_plan import HostCapture, read_plan
from tir_conv.codegen.nvrtc import compile_cuda
from tir_conv.devices import Device
from tir_conv.errors import TVM_ERRORS, ArgumentError, CompileError, Error, cause_of
from tir_conv.runtime.kernel import Kernel
from tir_conv.runtime.plan import Plan
from tir_conv.runtime.program import Program


def compile(sch: s_tir.Schedule | ir.IRModule | tirx.PrimFunc, target: targets.TargetSpec) -> Kernel:
    """Compile a schedule, or the module or function that it holds."""
    func = tir.only_function("sch", sch.mod if isinstance(sch, s_tir.Schedule) else sch)
    if not any(loop.kind == tirx.ForKind.THREAD_BINDING for loop in tir.find(func.body, tirx.For)):
        raise ArgumentError(
            "sch is not scheduled for a GPU; pass what tir_conv.schedule(func, target) returns"
        )
    target = targets.target(target)
    plugin.load()
    return Kernel(build_program(func, target))


def build_program(func: tirx.PrimFunc, target: Target) -> Program:
    device = targets.device_of(target)
    source, plan = _lower(func, target)
    _check_limits(plan, device)
    binary = compile_cuda(source, device.arch)
    return Program(
        device.arch, source, binary.ptx, binary.cubin, plan, binary.registers, binary.spilled_bytes
    )


def _lower(func: tirx.PrimFunc, target: Target) -> tuple[str, Plan]:
    mod = ir.IRModule({"main": names.make_safe(func).with_attr("global_symbol", "main")})
    capture = HostCapture()
    try:
        with tvm.transform.PassContext(
            instruments=[capture], config=dict(tvm.transform.PassContext.current().config)
        ):
            built = tvm.compile(mod, target)
    except Error:
        raise
    except TVM_ERRORS as error:
        raise CompileError(f"TVM cannot lower the schedule: {cause_of(error)}") from None
    return built.mod.imports[0].inspect_source(), read_plan(func, capture.modules[0])


def _check_limits(plan: Plan, device: Device) -> None:
    for launch in plan.launches:
        for what, needed, limit in (
            ("bytes of shared memory", launch.shared_bytes, device.shared_per_block),
            ("threads a block", launch.threads, device.threads_per_block),
        ):
            if needed > limit:
                raise CompileError(f"the schedule needs {needed} {what}, and {device.model} allows {limit}")
