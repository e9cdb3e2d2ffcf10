"""Convolutions on GPU matrix and texture units, tuned by Apache TVM's MetaSchedule.

Importing the package is light: TVM loads when something first needs it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tir_conv.errors import (
    ArgumentError,
    CompileError,
    DatabaseError,
    DeviceError,
    Error,
    FormatError,
    KernelFault,
    NoGpuWarning,
    ScheduleError,
)
from tir_conv.threads import one_at_a_time

if TYPE_CHECKING:
    from tir_conv import extend, relax
    from tir_conv.backend import Backend
    from tir_conv.backends.adreno.postprocs import VerifyTextures
    from tir_conv.backends.vulkan.driver import save_probe
    from tir_conv.compiling import compile, declare_textures
    from tir_conv.explaining import explain
    from tir_conv.registration import (
        register_backend,
        register_chip,
        register_instruction,
        register_mainloop,
        register_rule,
    )
    from tir_conv.rules.base import Rule
    from tir_conv.runtime.kernel import Kernel, load
    from tir_conv.targets import target
    from tir_conv.tuning.best import tune
    from tir_conv.tuning.candidates import candidates
    from tir_conv.tuning.database.store import open_database
    from tir_conv.tuning.functions import annotate, specialize
    from tir_conv.tuning.options import tune_context, tune_options
    from tir_conv.tuning.registry import register
    from tir_conv.tuning.scheduling import schedule
    from tir_conv.workloads import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d

__version__ = "0.1.0.dev0"

_HOMES = {
    "Backend": "backend",
    "Conv1d": "workloads",
    "Conv2d": "workloads",
    "Conv3d": "workloads",
    "ConvTranspose1d": "workloads",
    "ConvTranspose2d": "workloads",
    "ConvTranspose3d": "workloads",
    "Kernel": "runtime.kernel",
    "Rule": "rules.base",
    "VerifyTextures": "backends.adreno.postprocs",
    "annotate": "tuning.functions",
    "candidates": "tuning.candidates",
    "compile": "compiling",
    "declare_textures": "compiling",
    "explain": "explaining",
    "load": "runtime.kernel",
    "open_database": "tuning.database.store",
    "register": "tuning.registry",
    "register_backend": "registration",
    "register_chip": "registration",
    "register_instruction": "registration",
    "register_mainloop": "registration",
    "register_rule": "registration",
    "save_probe": "backends.vulkan.driver",
    "schedule": "tuning.scheduling",
    "specialize": "tuning.functions",
    "target": "targets",
    "tune": "tuning.best",
    "tune_context": "tuning.options",
    "tune_options": "tuning.options",
}

# These use TVM from start to end, and never wait for a thread, so each call runs under its lock.
_LOCKED = ("annotate", "candidates", "compile", "declare_textures", "explain", "specialize", "tune_context")

__all__ = [
    "ArgumentError",
    "Backend",
    "CompileError",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "DatabaseError",
    "DeviceError",
    "Error",
    "FormatError",
    "Kernel",
    "KernelFault",
    "NoGpuWarning",
    "Rule",
    "ScheduleError",
    "VerifyTextures",
    "annotate",
    "candidates",
    "compile",
    "declare_textures",
    "explain",
    "extend",
    "load",
    "open_database",
    "register",
    "register_backend",
    "register_chip",
    "register_instruction",
    "register_mainloop",
    "register_rule",
    "relax",
    "save_probe",
    "schedule",
    "specialize",
    "target",
    "tune",
    "tune_context",
    "tune_options",
]


@one_at_a_time
def __getattr__(name: str) -> Any:
    if name in ("extend", "relax"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _HOMES[name].startswith(("runtime", "workloads", "backends.vulkan.driver")):
        importlib.import_module("tvm")  # before any part of it, as a thread outside the lock would
    found = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _LOCKED:
        found = one_at_a_time(found)
        found.__module__ = __name__  # where pickle must look for it
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return __all__
