"""A program on the device: its pipelines, its weights, and its last call's buffers, to use again."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import vulkan as vk

from tir_conv.backends.vulkan.driver import buffers, pipeline
from tir_conv.backends.vulkan.driver.gpu import Gpu
from tir_conv.backends.vulkan.driver.instance import checked, free_with
from tir_conv.backends.vulkan.program import VulkanProgram, shaders_of
from tir_conv.errors import DeviceError
from tir_conv.runtime import ordering, timing
from tir_conv.runtime.arrays import Call
from tir_conv.runtime.linking import Linked


class Loaded:
    """A program's pipelines and buffers. All that it holds on the device is freed with it."""

    def __init__(self, gpu: Gpu, program: Linked[VulkanProgram]) -> None:
        self.gpu, self._lock = gpu, threading.Lock()
        self._last: _Session | None = None
        with contextlib.ExitStack() as cleanup:
            kernels = zip(program.plan.launches, shaders_of(program), strict=True)
            self._pipelines = {
                name: pipeline.Pipeline(gpu, *each, cleanup)
                for name, each in {launch.name: (launch, shader) for launch, shader in kernels}.items()
            }
            with checked("placing the kernel's weights"):
                self._weights = buffers.upload_weights(gpu, program.weights, cleanup)
            self._session_cleanup = cleanup.enter_context(contextlib.ExitStack())
            free_with(self, cleanup.pop_all().close, parent=gpu)

    def run(self, call: Call) -> None:
        """Fills the call's outputs."""
        with self._session(call) as session:
            session.run(call)

    def time(self, call: Call) -> list[float]:
        """Measured seconds for one run, with warm caches."""
        if not self.gpu.timestamp_bits:
            raise DeviceError(f"the kernel cannot be timed: {self.gpu.name} has no timestamps")
        with self._session(call) as session:
            session.run(call)
            return timing.samples(session.time)

    @contextlib.contextmanager
    def _session(self, call: Call) -> Iterator["_Session"]:
        buffers.check_sizes(self.gpu, call)
        with self._lock, checked("placing the kernel's tensors"):
            if self._last is None or self._last.symbols != call.symbols:
                self._last = None
                self._session_cleanup.close()
                with contextlib.ExitStack() as cleanup:  # which frees at once what a failure leaves
                    placed = buffers.Buffers(self.gpu, call, self._weights, cleanup)
                    self._last = _Session(self.gpu, self._pipelines, placed, call, cleanup)
                    self._session_cleanup.push(cleanup.pop_all())
            yield self._last


class _Session:
    """Tensors of a call's shapes on the device, and the commands of a run, until `cleanup` closes."""

    def __init__(
        self,
        gpu: Gpu,
        pipelines: Mapping[str, pipeline.Pipeline],
        placed: buffers.Buffers,
        call: Call,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._gpu, self._buffers, self.symbols = gpu, placed, call.symbols
        launches = [(pipelines[each.name], each) for each in call.plan.launches]
        self._bound = [(each, launch, each.bind(launch, placed, cleanup)) for each, launch in launches]
        self._waves = ordering.waves(ordering.predecessors(call.plan))
        self._commands = gpu.record(self._record_run, cleanup)

    def run(self, call: Call) -> None:
        self._buffers.take_inputs(call)
        self._gpu.submit(self._commands)
        self._buffers.fill_outputs(call)

    def time(self, count: int) -> float:
        """Seconds for one of that many runs."""
        info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        ticks, flags = vk.ffi.new("uint64_t[2]"), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        with contextlib.ExitStack() as cleanup:
            pool = self._gpu.own(cleanup, "QueryPool", info)
            self._gpu.execute(functools.partial(self._record_timed_runs, pool, count))
            vk.vkGetQueryPoolResults(self._gpu.handle, pool, 0, 2, 16, ticks, 8, flags)
        period = self._gpu.physical.limits.timestampPeriod
        return seconds_between(ticks[0], ticks[1], self._gpu.timestamp_bits, period) / count

    def _record_run(self, commands: Any) -> None:
        self._buffers.upload(commands)
        pipeline.barrier(commands)
        self._launch(commands)
        self._buffers.download(commands)
        pipeline.barrier(commands)

    def _record_timed_runs(self, pool: Any, count: int, commands: Any) -> None:
        vk.vkCmdResetQueryPool(commands, pool, 0, 2)
        vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 0)
        for _ in range(count):
            self._launch(commands)
        vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 1)

    def _launch(self, commands: Any) -> None:
        for wave in self._waves:
            for each, launch, bound in map(self._bound.__getitem__, wave):
                each.dispatch(commands, launch, bound, self.symbols)
            pipeline.barrier(commands)


def seconds_between(start: int, end: int, bits: int, nanoseconds_a_tick: float) -> float:
    """The seconds between two timestamps. The counter may have wrapped."""
    return (end - start) % (1 << bits) * nanoseconds_a_tick * 1e-9
