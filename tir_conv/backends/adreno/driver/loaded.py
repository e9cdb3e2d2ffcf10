"""A program that the driver has built.

A function's buffers and images are freed when its call returns. A network keeps them for the next call.
"""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from tir_conv.backends.adreno.driver import memory
from tir_conv.backends.adreno.driver.gpu import Gpu
from tir_conv.backends.adreno.program import OpenClProgram
from tir_conv.errors import DeviceError
from tir_conv.runtime import timing
from tir_conv.runtime.arrays import Call
from tir_conv.runtime.linking import Linked
from tir_conv.runtime.plan import Launch, evaluate


class Loaded:
    def __init__(self, gpu: Gpu, program: Linked[OpenClProgram]) -> None:
        self.gpu, self._lock = gpu, threading.Lock()  # a kernel object holds its arguments
        with gpu.checked("building the kernel"), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers report their successes
            built = {id(part): cl.Program(gpu.context, part.source).build() for part in program.parts}
            steps = list(zip(program.of_launches(), program.plan.launches, strict=True))
            self._kernels = [cl.Kernel(built[id(part)], launch.name) for part, launch in steps]
            for kernel, launch in zip(self._kernels, program.plan.launches, strict=True):
                self._check_threads(kernel, launch)
        with gpu.checked("placing the kernel's weights"):
            self._weights = memory.upload_weights(gpu, program)
        self._kept: memory.Placed | None = None

    def run(self, call: Call) -> None:
        """Fills the call's outputs."""
        with self._placed(call) as placed:
            self._launch(call)
            placed.download(call)

    def time(self, call: Call) -> list[float]:
        """Measured seconds for one run, with warm caches, and with the gaps between its launches."""
        with self._placed(call):
            self._launch(call)
            return timing.samples(functools.partial(self._time, call))

    def _time(self, call: Call, count: int) -> float:
        with self._held_back():
            events = [event for _ in range(count) for event in self._launch(call)]
        cl.wait_for_events(events)
        return (events[-1].profile.end - events[0].profile.start) * 1e-9 / count

    @contextlib.contextmanager
    def _held_back(self) -> Iterator[None]:
        """Keeps what is enqueued from starting, so that the gaps are the device's and not Python's."""
        gate = cl.UserEvent(self.gpu.context)
        try:
            cl.enqueue_barrier(self.gpu.queue, wait_for=[gate])
            yield
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)

    def _launch(self, call: Call) -> list[Any]:
        events = []
        for kernel, launch in zip(self._kernels, call.plan.launches, strict=True):
            threads = [a * b for a, b in zip(launch.grid_at(call.symbols), launch.block, strict=True)]
            events.append(cl.enqueue_nd_range_kernel(self.gpu.queue, kernel, threads, launch.block))
        return events

    @contextlib.contextmanager
    def _placed(self, call: Call) -> Iterator[memory.Placed]:
        """Every tensor on the device, outputs and workspaces poisoned, and bound to the kernels."""
        with self.gpu.checked("running the kernel"), self._lock, contextlib.ExitStack() as cleanup:
            if not call.plan.is_network:
                cleanup.callback(self._release)
            cleanup.callback(self.gpu.queue.finish)
            if self._kept is None or self._kept.symbols != call.symbols:
                self._release()
                self._kept = self._bind(call)
            self._kept.upload(call)
            yield self._kept

    def _bind(self, call: Call) -> memory.Placed:
        placed = memory.Placed(self.gpu, call, self._weights)
        for kernel, launch in zip(self._kernels, call.plan.launches, strict=True):
            kernel.set_args(*(_argument(each, placed.held, call) for each in launch.arguments))
        return placed

    def _release(self) -> None:
        kept, self._kept = self._kept, None
        if kept is not None:
            kept.release()

    def _check_threads(self, kernel: Any, launch: Launch) -> None:
        """Refuses too large a work-group. The limit depends on the registers that the kernel got."""
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.gpu.device)
        if launch.threads > most:
            needs = f"the kernel needs {launch.threads} threads a work-group"
            raise DeviceError(f"{needs}, and {self.gpu.name} allows it {most}")


def _argument(argument: Any, held: Sequence[Any], call: Call) -> Any:
    if "tensor" in argument:
        return held[argument["tensor"]]
    return np.dtype(argument["dtype"]).type(evaluate(argument["size"], call.symbols))
