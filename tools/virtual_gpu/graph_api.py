"""The functions of `libcuda` for capture, graphs and their user objects."""

import ctypes
from ctypes import c_int, c_uint64

from virtual_gpu.abi import Int, Refusal, Unsigned, export, require, write
from virtual_gpu.state import machine
from virtual_gpu.streams import Graph, RunnableGraph, UserObject

_NO_DESTRUCTOR_SYNC = _MOVE = _SET = 1
_LAST: dict[int, tuple[ctypes.Array, ctypes.Array]] = {}


@export("cuThreadExchangeStreamCaptureMode", needs="cuInit")
def exchange_capture_mode(address: int) -> None:
    require(address and (mode := c_int.from_address(address)).value in range(3))
    mode.value, machine().thread.capture_mode = machine().thread.capture_mode, mode.value


@export("cuStreamBeginCapture_v2", "cudaStreamBeginCapture")
def begin_capture(stream: int, mode: Int) -> None:
    capture = machine().stream(stream).begin_capture(mode)
    capture.handle = machine().add(capture.graph)


@export("cuStreamEndCapture", "cudaStreamEndCapture")
def end_capture(stream: int, graph: int) -> None:
    write(graph, c_uint64, 0)
    capture = machine().stream(stream).end_capture()
    if capture.error:
        destroy_graph(capture.handle)
        raise Refusal(capture.error)
    write(graph, c_uint64, capture.handle)


@export("cuStreamIsCapturing")
def capture_status(stream: int, status: int) -> None:
    require(status and not (queue := machine().stream(stream)).blocking_captures(), "STREAM_CAPTURE_IMPLICIT")
    write(status, c_int, 1 + queue.capture.is_spoiled if queue.capture else 0)


@export("cuStreamGetCaptureInfo_v3")
def capture_info(
    stream: int, status: int, number: int, graph: int, nodes: int, edges: int, count: int
) -> None:
    capture_status(stream, status)
    capture = machine().stream(stream).capture
    write(number, c_uint64, capture.number if capture else 0)
    write(graph, c_uint64, capture.handle if capture and not capture.is_spoiled else 0)
    # A node's handle is its position, plus one. Both arrays are good until the next call.
    last = sorted(machine().stream(stream).covers)
    _LAST[stream] = (c_uint64 * len(last))(*(each + 1 for each in last)), (c_uint64 * len(last))()
    for address, array in zip((nodes, edges), _LAST[stream], strict=True):
        write(address, c_uint64, ctypes.addressof(array) if last else 0)
    write(count, c_uint64, len(last))


@export("cuStreamUpdateCaptureDependencies_v2")
def update_dependencies(stream: int, nodes: int, edges: int, count: int, flags: Unsigned) -> None:
    require(capture := (queue := machine().stream(stream)).capture, "ILLEGAL_STATE")
    require(flags in (0, _SET) and not edges and (nodes or not count))
    given = frozenset(each - 1 for each in (c_uint64 * count).from_address(nodes)) if count else frozenset()
    require(len(given) == count and all(0 <= each < len(capture.graph.nodes) for each in given))
    capture.let_go |= queue.covers if flags == _SET else set()
    queue.covers = given if flags == _SET else queue.covers | given


@export("cuStreamGetCaptureInfo_v2")
def capture_info_without_edges(
    stream: int, status: int, number: int, graph: int, nodes: int, count: int
) -> None:
    capture_info(stream, status, number, graph, nodes, 0, count)


@export("cuGraphInstantiateWithFlags", "cudaGraphInstantiate", out=c_uint64)
def instantiate(handle: int, flags: int) -> int:
    graph = machine().get(handle, Graph, "INVALID_VALUE")
    (runnable := RunnableGraph(graph.context, list(graph.nodes))).retain(graph.user_objects)
    return machine().add(runnable)


@export("cuGraphLaunch", "cudaGraphLaunch")
def launch_graph(handle: int, stream: int) -> None:
    graph, queue = machine().get(handle, RunnableGraph, "INVALID_VALUE"), machine().stream(stream)
    require(graph.context is queue.context)
    # The latest node that is ready goes first, which is as far from the order of capture as a GPU may be.
    done: set[int] = set()
    while ready := [i for i, each in enumerate(graph.nodes) if i not in done and each.after <= done]:
        done.add(ready[-1])
        graph.last = queue.enqueue(graph.nodes[ready[-1]].action, graph.last)


@export("cuGraphDestroy", "cudaGraphDestroy")
def destroy_graph(handle: int) -> None:
    graph = machine().get(handle, Graph, "INVALID_VALUE")
    require(all(each.graph is not graph for each in graph.context.captures()), "ILLEGAL_STATE")
    machine().remove(handle, Graph).release()


@export("cuGraphExecDestroy", "cudaGraphExecDestroy")
def destroy_runnable_graph(handle: int) -> None:
    graph = machine().remove(handle, RunnableGraph, "INVALID_VALUE")
    if graph.last and not graph.last.is_done:
        graph.last.afterwards.append(graph.release)
    else:
        graph.release()


@export("cuUserObjectCreate", out=c_uint64)
def create_user_object(pointer: int, destructor: int, count: Unsigned, flags: Unsigned) -> int:
    require(destructor and 0 < count < 2**31 and flags == _NO_DESTRUCTOR_SYNC)

    def destroy() -> None:
        owner.remove(handle, UserObject)
        owner.thread.is_in_callback = True
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destructor)(pointer)
        owner.thread.is_in_callback = False

    handle = (owner := machine()).add(UserObject(destroy, of_callers=count, references=count))
    return handle


@export("cuUserObjectRelease")
def release_user_object(handle: int, count: Unsigned) -> None:
    require(0 < count <= (thing := machine().get(handle, UserObject, "INVALID_VALUE")).of_callers)
    thing.of_callers -= count
    thing.release(count)


@export("cuGraphRetainUserObject")
def retain_user_object(graph: int, handle: int, count: Unsigned, flags: Unsigned) -> None:
    holder = machine().get(graph, Graph, "INVALID_VALUE")
    thing = machine().get(handle, UserObject, "INVALID_VALUE")
    require(0 < count < 2**31 and flags in (0, _MOVE))
    require(not flags or count <= thing.of_callers)
    holder.retain([thing] * count)
    if flags:
        release_user_object(handle, count)
