"""Streams, events and graphs.

Work waits until something synchronises with it, and independent streams then take turns. So a caller who
leaves out a wait, or shares memory between streams, gets the wrong result that a GPU might give.
"""

import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from virtual_gpu.abi import Refusal, require

if TYPE_CHECKING:
    from virtual_gpu.state import Context

GLOBAL, THREAD_LOCAL, RELAXED = range(3)  # the modes of capture
_NUMBERS = itertools.count(1)

Action = Callable[[], None]


class Work:
    def __init__(self, context: "Context", action: Action, after: Iterable["Work | None"]) -> None:
        self.context, self.action = context, action
        self.after = [each for each in after if each and not each.is_done]
        self.turn = (1 + max((each.turn[0] for each in self.after), default=0), next(_NUMBERS))
        self.afterwards: list[Action] = []
        self.is_done = False


def finish(wanted: Iterable[Work | None]) -> None:
    """Does that work and all that it waits for. After a fault, a context's work is dropped."""
    pending, unseen = set(), [each for each in wanted if each]
    while unseen:
        if not (work := unseen.pop()).is_done and work not in pending:
            pending.add(work)
            unseen += work.after
    for work in sorted(pending, key=lambda each: each.turn):
        action, work.action, work.after, work.is_done = work.action, nothing, [], True
        if not work.context.fault:
            action()
        while work.afterwards:
            work.afterwards.pop()()


def nothing() -> None:
    pass


@dataclass(eq=False)
class UserObject:
    destroy: Action
    references: int
    of_callers: int  # those of the references that no graph has

    def release(self, count: int) -> None:
        self.references -= count
        if not self.references:
            self.destroy()


class Node(NamedTuple):
    action: Action
    after: frozenset[int]  # the positions of the nodes that it waits for


@dataclass(eq=False)
class Graph:
    context: "Context"
    nodes: list["Node"] = field(default_factory=list)
    user_objects: list[UserObject] = field(default_factory=list)  # each as often as it is retained

    def retain(self, things: list[UserObject]) -> None:
        for thing in things:
            thing.references += 1
            self.user_objects.append(thing)

    def release(self) -> None:
        while self.user_objects:
            self.user_objects.pop().release(1)


class RunnableGraph(Graph):
    last: Work | None = None  # a graph never runs beside itself


@dataclass(eq=False)
class Capture:
    """A graph in the making."""

    origin: "Stream"
    mode: int
    graph: Graph
    handle: int = 0  # the graph's
    thread: int = field(default_factory=threading.get_ident)
    number: int = field(default_factory=lambda: next(_NUMBERS))
    error: str = ""  # why it gives no graph
    let_go: set[int] = field(default_factory=set)  # nodes that were taken out of a stream's dependencies

    def with_ancestors(self, nodes: Iterable[int]) -> set[int]:
        found = set(nodes)
        for position in reversed(range(len(self.graph.nodes))):
            found |= self.graph.nodes[position].after if position in found else set()
        return found

    @property
    def is_spoiled(self) -> bool:
        return bool(self.error)

    def spoil(self, error: str) -> Refusal:
        self.error = "STREAM_CAPTURE_INVALIDATED"
        return Refusal(error)

    def bars(self, thread_mode: int) -> bool:
        """Whether this thread, in that mode, may not make a call that the graph would not replay."""
        if thread_mode == RELAXED:
            return False
        if self.thread == threading.get_ident():
            return self.mode != RELAXED
        return thread_mode == self.mode == GLOBAL


@dataclass(eq=False)
class Event:
    context: "Context"
    has_timing: bool
    work: Work | None = None
    milliseconds: float = 0.0
    capture: Capture | None = None  # in which it was last recorded
    covers: frozenset[int] = frozenset()  # the nodes of that capture that it waits for

    def check_not_captured(self) -> None:
        if self.capture:
            raise self.capture.spoil("CAPTURED_EVENT")


@dataclass(eq=False)
class Stream:
    context: "Context"
    is_blocking: bool = True  # whether it takes turns with the legacy default stream
    number: int = field(default_factory=lambda: next(_NUMBERS))
    last: Work | None = None
    capture: Capture | None = None
    covers: frozenset[int] = frozenset()  # the nodes of the capture that its next one waits for

    def enqueue(self, action: Action, *after: Work | None) -> Work | None:
        """None if it became a node of a graph."""
        if self.capture:
            self._check_capture()
            self.capture.graph.nodes.append(Node(action, self.covers))
            self.covers = frozenset([len(self.capture.graph.nodes) - 1])
            return None
        self.last = Work(self.context, action, [self.last, *after, *self._implicit()])
        return self.last

    def synchronise(self) -> None:
        self.check_not_capturing()
        finish([self.last, *self._implicit()] if self is self.context.legacy else [self.last])
        self.context.check()

    def check_not_capturing(self) -> None:
        if self.capture:
            raise self.capture.spoil("STREAM_CAPTURE_UNSUPPORTED")

    def blocking_captures(self) -> list[Capture]:
        """Those that make this stream unusable, if it is the legacy one."""
        others = self.context.streams if self is self.context.legacy else []
        return [each.capture for each in others if each.is_blocking and each.capture]

    def record(self, event: Event) -> None:
        require(event.context is self.context, "INVALID_HANDLE")
        self._check_capture()
        event.capture, event.covers = self.capture, self.covers
        if not self.capture:
            event.work = self.enqueue(lambda: setattr(event, "milliseconds", self.context.milliseconds))

    def wait(self, event: Event) -> None:
        self._check_capture()
        if event.capture is None:
            if self.capture and event.work:
                raise self.capture.spoil("STREAM_CAPTURE_ISOLATION")
            if not self.capture:
                self.enqueue(nothing, event.work)
            return
        require(event.capture.origin.capture is event.capture)
        if self is self.context.legacy:
            raise event.capture.spoil("STREAM_CAPTURE_IMPLICIT")
        if self.capture not in (None, event.capture):
            raise event.capture.spoil("STREAM_CAPTURE_MERGE")
        self.capture, self.covers = event.capture, self.covers | event.covers

    def begin_capture(self, mode: int) -> Capture:
        require(mode in (GLOBAL, THREAD_LOCAL, RELAXED))
        require(self is not self.context.legacy, "STREAM_CAPTURE_UNSUPPORTED")
        require(not self.capture, "ILLEGAL_STATE")
        self.capture = Capture(self, mode, Graph(self.context))
        return self.capture

    def end_capture(self) -> Capture:
        if (capture := self.capture) is None:
            raise Refusal("ILLEGAL_STATE")
        require(capture.origin is self, "STREAM_CAPTURE_UNMATCHED")
        require(
            capture.mode == RELAXED or capture.thread == threading.get_ident(), "STREAM_CAPTURE_WRONG_THREAD"
        )
        if len(capture.with_ancestors(self.covers | capture.let_go)) < len(capture.graph.nodes):
            capture.error = capture.error or "STREAM_CAPTURE_UNJOINED"
        for stream in self.context.streams:
            if stream.capture is capture:
                stream.capture, stream.covers = None, frozenset()
        return capture

    def _check_capture(self) -> None:
        require(not (self.capture and self.capture.is_spoiled), "STREAM_CAPTURE_INVALIDATED")

    def _implicit(self) -> list[Work | None]:
        """The legacy stream waits for every blocking one, and each of those for it."""
        if self is not self.context.legacy:
            return [self.context.legacy.last] if self.is_blocking else []
        if refusals := [each.spoil("STREAM_CAPTURE_IMPLICIT") for each in self.blocking_captures()]:
            raise refusals[0]
        return [each.last for each in self.context.streams if each.is_blocking]
