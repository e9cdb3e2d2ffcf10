"""When a network's steps run: which of them side by side, and which wait for weights that are not in L2."""

import collections
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tir_conv.hardware.device import Device
from tir_conv.hardware.dtypes import size_of
from tir_conv.relax.network.choices import Fusion
from tir_conv.relax.network.scheduling import Summary
from tir_conv.relax.network.steps import Network, Step, Stored
from tir_conv.runtime import ordering
from tir_conv.tir.evaluation import at_sizes

MOST_BRANCHES = 4  # no activation's memory is shared between two that run side by side
LEAST_GAIN = 1.01  # below which branches are not worth that memory


class Timeline(NamedTuple):
    summaries: Sequence[Summary]  # of each step, as it runs within the network
    after: Mapping[int, Sequence[int]]  # the steps in the order of launch, and those that each waits for
    seconds: float


class _Placed(NamedTuple):
    start: float
    end: float
    share: float  # of the SMs, which it takes once it is launched


def of(network: Network, summaries: Mapping[str, Summary], device: Device) -> Timeline:
    is_cold = _working_set(network) > device.chip.l2_bytes and not device.is_cpu
    own = [replace(summaries[each.function], nodes=each.nodes) for each in network.steps]
    own = [_cold(network, *each, device) for each in zip(network.steps, own, strict=True)] if is_cold else own
    in_turn = Timeline(
        own, {i: [i - 1] * (i > 0) for i in range(len(own))}, sum(each.seconds for each in own)
    )
    if Fusion.BRANCHES not in network.fusions or device.join_seconds is None:
        return in_turn
    if not device.join_seconds:
        return _in_waves(_needs(network.steps), own, device)
    branched = _Branches(_needs(network.steps), own, device).timeline()
    return branched if branched.seconds * LEAST_GAIN < in_turn.seconds else in_turn


def _working_set(network: Network) -> int:
    """The least bytes that one run touches. If L2 has fewer, each weight is evicted before its next use."""

    def size(each: Stored) -> int:
        return math.prod(at_sizes(n, network.sizes) for n in each.shape) * size_of(each.dtype)

    steps = [{*each.arguments, *each.results} for each in network.steps]
    weights = {each for step in steps for each in step if each.constant is not None}
    return sum(map(size, weights)) + max(sum(map(size, step - weights)) for step in steps)


def _cold(network: Network, step: Step, summary: Summary, device: Device) -> Summary:
    """With the wait for its first weights, unless it asks for them under the launch before.

    A pipeline hides the later ones, and every estimate already takes its bytes from DRAM.
    """
    is_prefetched = Fusion.EARLY in network.fusions and summary.overlaps
    if summary.kind != "estimated" or is_prefetched or all(each.constant is None for each in step.arguments):
        return summary
    return replace(
        summary, seconds=summary.seconds + device.chip.architecture.miss / device.chip.clock_ghz * 1e-9
    )


def _needs(steps: Sequence[Step]) -> list[set[int]]:
    """The steps whose results each reads."""
    found, makers = [], collections.defaultdict[Stored, list[int]](list)
    for number, step in enumerate(steps):
        found.append({i for each in step.arguments for i in makers[each] if step.needs(steps[i])})
        for each in step.results:
            makers[each].append(number)
    return found


def _in_waves(needs: Sequence[set[int]], summaries: Sequence[Summary], device: Device) -> Timeline:
    """For a device whose barriers wait for everything: each step goes before the first one that it can."""
    waves, launch = ordering.waves(needs), device.launch_seconds
    after = {step: before for before, wave in zip([[], *waves], waves, strict=False) for step in wave}

    def seconds(own: Sequence[Summary]) -> float:
        shared = launch + sum((each.seconds - launch) * each.share for each in own)
        return min(max(shared, *(each.seconds for each in own)), sum(each.seconds for each in own))

    return Timeline(summaries, after, sum(seconds([summaries[i] for i in wave]) for wave in waves))


class _Branches:
    """Gives each step in turn to the branch on which it can start first."""

    def __init__(self, needs: Sequence[set[int]], summaries: Sequence[Summary], device: Device) -> None:
        self._needs, self._summaries = needs, summaries
        self._launch, self._join = device.launch_seconds, device.join_seconds or 0
        self._placed, self._after = list[_Placed](), list[list[int]]()
        self._ancestors: list[set[int]] = []  # of each step, with itself
        self._ends: list[int] = []  # the last step of each branch

    def timeline(self) -> Timeline:
        for number, needs in enumerate(self._needs):
            self._add(number, needs)
        end = max(each.end for each in self._placed) + self._join * (len(self._ends) > 1)
        return Timeline(self._summaries, dict(enumerate(self._after)), end)

    def _add(self, number: int, needs: set[int]) -> None:
        options = [self._latest({*needs, end}) for end in reversed(self._ends)]
        options += [self._latest(needs)] * (len(self._ends) < MOST_BRANCHES)
        starts = [self._start(number, each) for each in options]
        # A branch has to be joined again, so a step leaves the one before only if it gains more than that.
        best = min(range(len(options)), key=lambda i: starts[i] + self._join * (i > 0))
        after, summary = options[best], self._summaries[number]
        self._placed.append(_Placed(starts[best], starts[best] + summary.seconds, summary.share))
        self._after.append(after)
        self._ancestors.append({number}.union(*(self._ancestors[i] for i in after)))
        self._ends = [*(each for each in self._ends if each not in self._ancestors[number]), number]

    def _latest(self, steps: set[int]) -> list[int]:
        """Those that no other of them comes after."""
        return sorted(
            i for i in steps if not any(i != other and i in self._ancestors[other] for other in steps)
        )

    def _start(self, number: int, after: Sequence[int]) -> float:
        """The first time from which the SMs have room for it. Only a plain successor overlaps a launch."""
        is_plain = not number or (len(after) == 1 and after[0] in self._ends)
        ready = max((self._placed[i].end for i in after), default=0) + self._join * (not is_plain)
        summary, beside = self._summaries[number], [each for each in self._placed if each.end > ready]

        def has_room(start: float) -> bool:
            busy = (
                x
                for x in beside
                if x.end > start + self._launch and x.start + self._launch < start + summary.seconds
            )
            return summary.share + sum(each.share for each in busy) <= 1

        later = sorted(max(ready, each.end - self._launch * (1 - 1e-9)) for each in beside)
        return next(filter(has_room, [ready, *later]))
