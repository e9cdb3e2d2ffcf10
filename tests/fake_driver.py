"""A stand-in for `cuda.bindings.driver` that runs launches in the interpreter and tracks every handle.

It checks the order and the arguments of our calls. It says nothing about a real driver or about time.
"""

import ctypes
import functools
import itertools

import numpy as np
from cuda.bindings import driver as real

from tir_conv.runtime import cuda
from tir_conv.runtime.ptx import launch
from tir_conv.runtime.ptx.program import load

LAUNCH_MILLISECONDS = 0.25
DEFAULT_SHARED_LIMIT = 48 * 1024


class FakeDriver:
    """`programs` are those whose cubins it will be asked to load, since the interpreter needs their PTX."""

    def __init__(self, *programs, name="NVIDIA A100-SXM4-40GB", version=80, shared=163 * 1024, fails=""):
        self.ptx = {program.cubin: program.ptx for program in programs}
        self.name, self.version, self.shared, self.fails = name, version, shared, fails
        self.live, self.images, self.contexts = {}, [], 0
        self._handles, self._clock, self._captured, self._limits = itertools.count(1), 0.0, None, {}

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(real, name)
        is_release = name.endswith(("Destroy", "Unload", "Free"))
        action = self.live.pop if is_release else object.__getattribute__(self, f"_{name}")

        @functools.wraps(getattr(real, name))
        def call(*arguments):
            if name == self.fails:
                return (real.CUresult.CUDA_ERROR_OUT_OF_MEMORY,)
            result = action(*arguments)
            return (real.CUresult.CUDA_SUCCESS,) + (() if result is None or is_release else (result,))

        return call

    def _new(self, value):
        assert self.contexts
        self.live[handle := next(self._handles)] = value
        return handle

    def _cuInit(self, flags): ...
    def _cuStreamSynchronize(self, stream): ...
    def _cuEventSynchronize(self, event): ...

    def _cuDriverGetVersion(self):
        return 13000

    def _cuDeviceGet(self, index):
        return index

    def _cuDeviceGetName(self, size, device):
        return self.name.encode().ljust(size, b"\0")

    def _cuDeviceGetAttribute(self, attribute, device):
        known = {"MAJOR": self.version // 10, "MINOR": self.version % 10, "OPTIN": self.shared}
        return known[attribute.name.rpartition("_")[2]]

    def _cuDevicePrimaryCtxRetain(self, device):
        return "context"

    def _cuCtxPushCurrent(self, context):
        self.contexts += 1

    def _cuCtxPopCurrent(self):
        self.contexts -= 1

    def _cuStreamCreate(self, flags):
        return self._new("stream")

    def _cuModuleLoadData(self, image):
        self.images.append(image)
        return self._new(self.ptx.get(image) or image.decode().removesuffix("\0"))

    def _cuModuleGetFunction(self, module, name):
        return self.live[module], name.decode()

    def _cuFuncSetAttribute(self, function, attribute, value):
        self._limits[function] = value

    def _cuMemAlloc(self, size):
        return self._new(np.empty(size, np.uint8))

    def _cuMemcpyHtoD(self, pointer, host, size):
        ctypes.memmove(self.live[pointer].ctypes.data, host, size)

    def _cuMemcpyDtoH(self, host, pointer, size):
        ctypes.memmove(host, self.live[pointer].ctypes.data, size)

    def _cuLaunchKernel(self, function, *rest):
        *shape, shared, stream, addresses, _ = rest
        assert self.live[stream] == "stream"
        assert shared <= self._limits.get(function, DEFAULT_SHARED_LIMIT)
        if self._captured is not None:
            self._captured += 1
            return
        arguments = []
        for i, parameter in enumerate(load(*function).kernel.parameters):
            address = ctypes.c_uint64.from_address(addresses + 8 * i).value
            value = int.from_bytes(ctypes.string_at(address, parameter.size), "little")
            arguments.append(self.live[value] if parameter.size == 8 else value)
        launch(*function, tuple(shape[:3]), tuple(shape[3:]), shared, arguments)

    def _cuStreamBeginCapture(self, stream, mode):
        self._captured = 0

    def _cuStreamEndCapture(self, stream):
        launches, self._captured = self._captured, None
        return self._new(launches)

    def _cuGraphInstantiate(self, graph, flags):
        return self._new(self.live[graph])

    def _cuGraphLaunch(self, runnable, stream):
        self._clock += self.live[runnable] * LAUNCH_MILLISECONDS

    def _cuEventCreate(self, flags):
        return self._new(None)

    def _cuEventRecord(self, event, stream):
        self.live[event] = self._clock

    def _cuEventElapsedTime(self, start, end):
        return self.live[end] - self.live[start]


def install(fake, set_attribute=setattr):
    set_attribute(cuda, "driver", fake)
    set_attribute(cuda, "find_gpu", functools.cache(cuda.find_gpu.__wrapped__))
    return fake
