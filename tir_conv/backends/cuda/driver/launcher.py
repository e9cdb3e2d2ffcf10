"""Enqueues a program on the caller's device tensors and stream.

A warm launch has some tens of microseconds, so what depends only on the tensors' forms is remembered.
"""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from tir_conv.backends.cuda.driver import current_streams, find_gpu, gpu_at, graphs, streams, tensors
from tir_conv.backends.cuda.driver.gpu import Gpu
from tir_conv.backends.cuda.driver.module import Launches, Module
from tir_conv.backends.cuda.driver.workspaces import Workspaces
from tir_conv.backends.cuda.program import CudaProgram
from tir_conv.errors import ArgumentError, DeviceError
from tir_conv.runtime import arrays, views
from tir_conv.runtime.linking import Linked

MOST_SHAPES = 256  # whose launches are remembered


class _Prepared:
    """What every launch on tensors of the same forms has in common."""

    def __init__(
        self,
        module: Module,
        program: Linked[CudaProgram],
        symbols: dict[str, int],
        forms: Sequence[tensors.TensorType],
    ) -> None:
        self.launches, self.weights = Launches(module, program.plan, symbols), module.weights
        *self.offsets, self.workspace_bytes = arrays.workspace_offsets(program.plan, symbols)
        self.bytes = [*(form.bytes for form in forms), self.workspace_bytes]


class Launcher:
    """A program on every GPU that it has met."""

    def __init__(self, program: Linked[CudaProgram]) -> None:
        self._program = program
        self._parameters = tensors.Parameters(program)
        self._modules: dict[Gpu, Module] = {}
        self._workspaces = functools.cache(Workspaces)
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}
        # Two threads that share a stream share its workspace, so their launches must not interleave.
        self._lock = threading.RLock()
        # So that the memory of a kernel and graphs that were all deleted is free at once.
        weakref.finalize(self, graphs.sweep).atexit = False

    def module(self, gpu: Gpu) -> Module:
        with self._lock:
            if gpu not in self._modules:
                if reason := gpu.why_not(self._program):
                    raise DeviceError(f"the kernel cannot be launched: {reason}")
                with gpu:
                    self._modules[gpu] = Module(gpu, self._program)
            return self._modules[gpu]

    def launch(self, given: Sequence[Any], stream: Any, workspace: Any) -> None:
        handle = None if stream is None else streams.handle_of(stream)
        with (gpu := self._gpu_of(given)):
            if handle is None:
                self._launch_in_order(gpu, given, workspace)
            else:
                self._launch(gpu, given, workspace, handle, streams.is_capturing(handle))

    def _launch_in_order(self, gpu: Gpu, given: Sequence[Any], workspace: Any) -> None:
        """After what the tensors' frameworks have enqueued, and before what they enqueue next."""
        current = current_streams.of([*reversed(given), workspace], gpu.ordinal)  # an output's comes first
        captured = list(filter(streams.is_capturing, current.streams))
        stream, *others = captured or current.streams or [streams.LEGACY]
        if captured:  # a graph can wait only for its own branches
            others = [x for x in others if streams.capture_of(x).number == streams.capture_of(stream).number]
        for other in others:
            streams.wait(stream, other)
        self._launch(gpu, given, workspace, stream, bool(captured))
        for other in others:
            streams.wait(other, stream)
        if current.has_unknown and not captured:
            streams.finish(stream)

    def _launch(self, gpu: Gpu, given: Sequence[Any], workspace: Any, stream: int, is_captured: bool) -> None:
        parameters = self._parameters
        with self._lock:
            # A graph cannot wait for work outside it, so there the tensors have to be ready.
            reader = views.UNORDERED if is_captured else stream
            seen = parameters.view(given, gpu.ordinal, reader)
            if (prepared := self._prepare(gpu, seen)) is None:
                return
            starts = [each.ptr for each in seen]
            if (size := prepared.workspace_bytes) and workspace is not None:
                starts.append(parameters.workspace_at(workspace, size, gpu.ordinal, reader))
            parameters.check_places(starts, prepared.bytes)
            lacking = size if workspace is None else 0
            if is_captured:
                starts += self._give_to_graph(gpu, streams.capture_of(stream), stream, lacking)
            elif lacking:
                starts.append(self._workspaces(gpu).of_stream(streams.number_of(stream), size).address)
            pointers = parameters.in_plans_order(starts, prepared.offsets, prepared.weights)
            self._enqueue(prepared.launches, pointers, stream, gpu, is_captured)

    def _give_to_graph(self, gpu: Gpu, capture: streams.Capture, stream: int, size: int) -> list[int]:
        """Ties the code, the weights and any workspace to the graph. Returns the address of the last."""
        memories = [self._workspaces(gpu).of_graph(capture.number, stream, size)] if size else []
        graphs.keep(*capture, self.module(gpu), *memories)
        return [each.address for each in memories]

    def _gpu_of(self, given: Sequence[Any]) -> Gpu:
        self._parameters.check_count(given)
        first = find_gpu()  # which starts the driver
        if isinstance(first, str) and not hasattr(given[0], "__array_interface__"):
            raise DeviceError(f"the kernel cannot be launched: {first}")
        place = next((i for i, each in enumerate(given) if not views.is_nowhere(each)), 0)
        return gpu_at(tensors.ordinal_of(self._parameters.names[place], given[place]))

    def _prepare(self, gpu: Gpu, seen: Sequence[Any]) -> _Prepared | None:
        """The remembered launches for tensors of those forms, or None for an empty batch."""
        key: tuple[Any, ...] = (gpu, *map(tensors.form_of, self._parameters.names, seen))
        if (prepared := self._prepared.get(key)) is None:
            forms = [tensors.TensorType(*each) for each in key[1:]]
            if arrays.is_empty(self._program.plan, symbols := self._parameters.find_sizes(forms)):
                return None
            if len(self._prepared) >= MOST_SHAPES:
                self._prepared.clear()
            prepared = self._prepared[key] = _Prepared(self.module(gpu), self._program, symbols, forms)
        return prepared

    def _enqueue(
        self, launches: Launches, pointers: Sequence[int], stream: int, gpu: Gpu, is_captured: bool
    ) -> None:
        try:
            launches.enqueue(pointers, stream, is_captured)
        except DeviceError:
            status, context = driver.cuStreamGetCtx(stream)
            if not status and int(context) != int(gpu.context):
                where = f"device {gpu.ordinal}, where {self._parameters.names[0]} is"
                raise ArgumentError(f"stream does not belong to the primary context of {where}") from None
            raise
