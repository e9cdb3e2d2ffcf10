"""A program on the device. Its pipelines last as long as it does, and buffers as long as a call."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import vulkan as vk

from tir_conv.errors import DeviceError
from tir_conv.runtime import timing
from tir_conv.runtime.arrays import Call
from tir_conv.runtime.program import VulkanProgram
from tir_conv.runtime.vulkan import pipeline
from tir_conv.runtime.vulkan.buffers import Buffers
from tir_conv.runtime.vulkan.gpu import Gpu
from tir_conv.runtime.vulkan.instance import checked


class Loaded:
    def __init__(self, gpu: Gpu, program: VulkanProgram) -> None:
        self.gpu = gpu
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(id, gpu)  # so that the device outlives the pipelines
            pairs = zip(program.plan.launches, program.shaders, strict=True)
            self.pipelines = [pipeline.Pipeline(gpu, launch, shader, cleanup) for launch, shader in pairs]
            weakref.finalize(self, cleanup.pop_all().close)

    def run(self, call: Call) -> None:
        """Fills the call's outputs."""
        with self._session(call) as session:
            self.gpu.execute(session.upload_launch_and_download)
            session.buffers.fill_outputs()

    def time(self, call: Call) -> list[float]:
        """Measured seconds for one run, with warm caches."""
        if not self.gpu.timestamp_bits:
            raise DeviceError(f"the kernel cannot be timed: {self.gpu.name} has no timestamps")
        with self._session(call) as session:
            self.gpu.execute(session.upload_launch_and_download)
            return timing.samples(session.time)

    @contextlib.contextmanager
    def _session(self, call: Call) -> Iterator["_Session"]:
        with checked("placing the kernel's tensors"), contextlib.ExitStack() as cleanup:
            yield _Session(self, call, cleanup)


class _Session:
    """A call's tensors on the device, until `cleanup` closes."""

    def __init__(self, loaded: Loaded, call: Call, cleanup: contextlib.ExitStack) -> None:
        self._gpu, self._symbols, self._cleanup = loaded.gpu, call.symbols, cleanup
        self.buffers = Buffers(loaded.gpu, call, cleanup)
        self._bound = [(each, each.bind(self.buffers, cleanup)) for each in loaded.pipelines]

    def upload_launch_and_download(self, commands: Any) -> None:
        self.buffers.upload(commands)
        pipeline.barrier(commands)
        self._launch(commands)
        self.buffers.download(commands)
        pipeline.barrier(commands)

    def time(self, count: int) -> float:
        """Seconds for one of that many runs."""
        info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        pool = self._gpu.own(self._cleanup, "QueryPool", info)

        def record(commands: Any) -> None:
            vk.vkCmdResetQueryPool(commands, pool, 0, 2)
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 0)
            for _ in range(count):
                self._launch(commands)
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 1)

        self._gpu.execute(record)
        ticks, flags = vk.ffi.new("uint64_t[2]"), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self._gpu.handle, pool, 0, 2, 16, ticks, 8, flags)
        period = self._gpu.physical.limits.timestampPeriod
        return seconds_between(ticks[0], ticks[1], self._gpu.timestamp_bits, period) / count

    def _launch(self, commands: Any) -> None:
        for each, bound in self._bound:
            each.dispatch(commands, bound, self._symbols)


def seconds_between(start: int, end: int, bits: int, nanoseconds_a_tick: float) -> float:
    """The counter may have wrapped."""
    return (end - start) % (1 << bits) * nanoseconds_a_tick * 1e-9
