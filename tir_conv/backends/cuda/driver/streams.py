"""The caller's stream: its handle, its capture, and its order with others."""

import ctypes
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from cuda.bindings import driver

from tir_conv.backends.cuda.driver.calls import call
from tir_conv.errors import ArgumentError, DeviceError

LEGACY = 1  # the default stream by the number that DLPack knows too, where 0 would be ambiguous


def handle_of(stream: Any) -> int:
    handle = stream if type(stream) is int else _unwrap(stream)
    if type(handle) is not int or not 0 <= handle < 2**63:
        raise ArgumentError(
            f"stream must be a CUDA stream's handle or a framework's stream, not {stream!r:.60}"
        )
    return handle or LEGACY


def _unwrap(stream: Any) -> Any:
    if isinstance(stream, numbers.Integral) and not isinstance(stream, bool):
        return int(stream)
    if callable(getattr(stream, "__cuda_stream__", None)):
        return int(stream.__cuda_stream__()[1])
    if isinstance(stream, ctypes.c_void_p):  # TVM's
        return stream.value or 0
    if type(stream).__name__ in ("CUstream", "cudaStream_t"):
        return int(stream)
    return getattr(stream, "cuda_stream", getattr(stream, "ptr", None))  # PyTorch's and CuPy's


def is_capturing(stream: int) -> bool:
    return stream != LEGACY and bool(call(driver.cuStreamIsCapturing, stream))


class Capture(NamedTuple):
    number: int  # which no other capture of the process has
    graph: Any


def capture_of(stream: int) -> Capture:
    status, state, number, graph, *_ = driver.cuStreamGetCaptureInfo(stream)
    if status or state != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE:
        raise DeviceError("the kernel cannot be launched: an earlier error has spoiled the stream's capture")
    return Capture(int(number), graph)


def last_nodes(stream: Any) -> list[int]:
    """Those of the graph that the next node of a capturing stream would wait for."""
    status, _, _, _, nodes, *_ = driver.cuStreamGetCaptureInfo(stream)
    if status:
        raise DeviceError("the kernel cannot be launched: an earlier error has spoiled the stream's capture")
    return list(map(int, nodes))


def set_last_nodes(stream: Any, nodes: Sequence[int]) -> None:
    handles = list(map(driver.CUgraphNode, nodes))
    replace = driver.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
    # Before version 13 of the bindings, the plain name is that of a call with no edge data.
    update = getattr(driver, "cuStreamUpdateCaptureDependencies_v2", driver.cuStreamUpdateCaptureDependencies)
    call(update, stream, handles, None, len(handles), replace)


def number_of(stream: int) -> int:
    """A handle is reused, and the per-thread stream has one handle for all threads. A number is neither."""
    return int(call(driver.cuStreamGetId, stream))


def wait(stream: int, for_stream: int) -> None:
    """Has the first stream's later work wait for what is now on the second."""
    event = call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        call(driver.cuEventRecord, event, for_stream)
        call(driver.cuStreamWaitEvent, stream, event, 0)
    finally:
        driver.cuEventDestroy(event)


def finish(stream: int) -> None:
    """Waits for a launch on tensors that tell no stream."""
    try:
        call(driver.cuStreamSynchronize, stream)
    except DeviceError as error:
        if "STREAM_CAPTURE" not in str(error):
            raise
        raise ArgumentError("stream is needed during a capture, since these tensors tell none") from None
