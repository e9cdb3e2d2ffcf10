"""Tells Relax which tensors are textures. It knows a scope only as that of a tensor's virtual device."""

from collections.abc import Sequence
from typing import Any

from tvm import ir, relax
from tvm.target import Target

from tir_conv.textures import BUFFER, SCOPES


class Places:
    """A target's scopes as virtual devices."""

    def __init__(self, target: Target) -> None:
        self._devices = {scope: relax.VDevice(target, 0, scope) for scope in (BUFFER, *SCOPES)}
        self._is_used = False

    def type(self, shape: Sequence[Any], dtype: str, scope: str) -> relax.TensorType:
        return relax.TensorType(shape, dtype, None if scope == BUFFER else self._device(scope))

    def moved(self, builder: relax.BlockBuilder, value: Any, scope: str) -> Any:
        """The value in that scope, by a copy if it is in another."""
        own = value.ty.vdevice.memory_scope if value.ty.vdevice else BUFFER
        return value if own == scope else builder.emit(relax.op.to_vdevice(value, self._device(scope)))

    def declared(self, mod: ir.IRModule) -> ir.IRModule:
        if self._is_used:
            mod.update_global_info("vdevice", list(self._devices.values()))
        return mod

    def _device(self, scope: str) -> relax.VDevice:
        self._is_used = True
        return self._devices[scope]
