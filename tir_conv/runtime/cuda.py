"""Runs and times a program on an NVIDIA GPU, through the driver API."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from cuda.bindings import driver

from tir_conv.devices.cuda import arch_version
from tir_conv.errors import DeviceError
from tir_conv.runtime import timing
from tir_conv.runtime.arrays import Call
from tir_conv.runtime.plan import Launch, evaluate
from tir_conv.runtime.program import CudaProgram

OLDEST_DRIVER = 13000  # NVRTC 13's binaries need a CUDA 13 driver


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


class Gpu:
    """The first device that the driver lists. `CUDA_VISIBLE_DEVICES` chooses it."""

    def __init__(self) -> None:
        _call(driver.cuInit, 0)
        if (version := _call(driver.cuDriverGetVersion)) < OLDEST_DRIVER:
            raise DeviceError(f"the driver is for CUDA {version // 1000}, and CUDA 13 is needed")
        self._device = _call(driver.cuDeviceGet, 0)
        self.name = _call(driver.cuDeviceGetName, 256, self._device).split(b"\0")[0].decode()
        self.version = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR") + self._attribute(
            "COMPUTE_CAPABILITY_MINOR"
        )
        self.shared_per_block = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")

    def why_not(self, program: CudaProgram) -> str:
        """Empty if the program can run here."""
        version = arch_version(program.arch)
        is_portable = program.arch[-1].isdigit()
        if version > self.version or (version < self.version and not is_portable):
            return f"the {self.name} is sm_{self.version} and cannot run code for {program.arch}"
        needed = max(launch.shared_bytes for launch in program.plan.launches)
        if needed > self.shared_per_block:
            return f"the {self.name} has {self.shared_per_block} bytes of shared memory, not {needed}"
        return ""

    def run(self, program: CudaProgram, call: Call) -> None:
        """Fills the call's outputs."""
        with self._session(program, call) as session:
            session.launch()
            session.download()

    def time(self, program: CudaProgram, call: Call) -> list[float]:
        """Measured seconds for one run, with warm caches. A graph keeps Python's launch time out of it."""
        with self._session(program, call) as session:
            count = timing.runs_per_sample(session.time_graph(1, 2)[-1])
            return session.time_graph(count, timing.SAMPLES + 1)[1:]

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return _call(driver.cuDeviceGetAttribute, attribute, self._device)

    @functools.cached_property
    def _context(self) -> Any:
        return _call(driver.cuDevicePrimaryCtxRetain, self._device)

    @contextlib.contextmanager
    def _session(self, program: CudaProgram, call: Call) -> Iterator["_Session"]:
        # A cubin runs within its major version. Beyond that the driver compiles the PTX.
        is_native = arch_version(program.arch) // 10 == self.version // 10
        with contextlib.ExitStack() as cleanup:
            _call(driver.cuCtxPushCurrent, self._context)
            cleanup.callback(driver.cuCtxPopCurrent)
            yield _Session(program.cubin if is_native else program.ptx.encode() + b"\0", call, cleanup)


class _Session:
    """A program and a call's tensors on the device, until `cleanup` closes."""

    def __init__(self, image: bytes, call: Call, cleanup: contextlib.ExitStack) -> None:
        self._call, self._cleanup = call, cleanup
        self._stream = self._own(driver.cuStreamDestroy, driver.cuStreamCreate, 0)
        module = self._own(driver.cuModuleUnload, driver.cuModuleLoadData, image)
        self._functions = [self._function(module, launch) for launch in call.plan.launches]
        self._pointers = [self._upload(array) for array in call.arrays]

    def launch(self) -> None:
        for function, launch in zip(self._functions, self._call.plan.launches, strict=True):
            values = [self._argument(argument) for argument in launch.arguments]
            addresses = np.array([value.ctypes.data for value in values], np.uint64)
            shape = (*launch.grid_at(self._call.symbols), *launch.block, launch.shared_bytes)
            _call(driver.cuLaunchKernel, function, *shape, self._stream, addresses.ctypes.data, 0)

    def download(self) -> None:
        _call(driver.cuStreamSynchronize, self._stream)
        for tensor, array, pointer in zip(
            self._call.plan.tensors, self._call.arrays, self._pointers, strict=True
        ):
            if tensor.role == "output":
                _call(driver.cuMemcpyDtoH, array.ctypes.data, pointer, array.nbytes)

    def time_graph(self, count: int, samples: int) -> list[float]:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _call(driver.cuStreamBeginCapture, self._stream, mode)
        for _ in range(count):
            self.launch()
        graph = self._own(driver.cuGraphDestroy, driver.cuStreamEndCapture, self._stream)
        runnable = self._own(driver.cuGraphExecDestroy, driver.cuGraphInstantiate, graph, 0)
        start, end = (self._own(driver.cuEventDestroy, driver.cuEventCreate, 0) for _ in range(2))
        seconds = []
        for _ in range(samples):
            _call(driver.cuEventRecord, start, self._stream)
            _call(driver.cuGraphLaunch, runnable, self._stream)
            _call(driver.cuEventRecord, end, self._stream)
            _call(driver.cuEventSynchronize, end)
            seconds.append(_call(driver.cuEventElapsedTime, start, end) / 1e3 / count)
        return seconds

    def _own(self, destroy: Callable[..., Any], create: Callable[..., Any], *arguments: Any) -> Any:
        handle = _call(create, *arguments)
        self._cleanup.callback(destroy, handle)
        return handle

    def _function(self, module: Any, launch: Launch) -> Any:
        function = _call(driver.cuModuleGetFunction, module, launch.name.encode())
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _call(
            driver.cuFuncSetAttribute, function, limit, launch.shared_bytes
        )  # past 48 KB, a kernel must ask
        return function

    def _upload(self, array: np.ndarray) -> Any:
        """Outputs go up too, with their poison."""
        pointer = self._own(driver.cuMemFree, driver.cuMemAlloc, array.nbytes)
        _call(driver.cuMemcpyHtoD, pointer, array.ctypes.data, array.nbytes)
        return pointer

    def _argument(self, argument: Any) -> np.ndarray:
        if "tensor" in argument:
            return np.array([int(self._pointers[argument["tensor"]])], np.uint64)
        return np.array([evaluate(argument["size"], self._call.symbols)], argument["dtype"])


@functools.cache
def find_gpu() -> Gpu | str:
    """The GPU, or the reason that there is none."""
    try:
        return Gpu()
    except DeviceError as error:
        return f"no GPU is usable ({error})"
    except (RuntimeError, OSError):  # cuda-bindings cannot load libcuda
        return "no NVIDIA driver is installed"
