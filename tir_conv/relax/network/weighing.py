"""Keeps each fusion that is estimated to take no longer than the launches which it replaces."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from tir_conv.errors import ArgumentError, ScheduleError
from tir_conv.relax.functions.group import Group
from tir_conv.relax.graph import spelled_nodes
from tir_conv.relax.network import scheduling
from tir_conv.relax.network.arrangement import Arrangement, Arranger
from tir_conv.relax.network.choices import OF_GROUPS, Choices, Fusion
from tir_conv.relax.network.steps import Builder


def fastest(choices: Choices) -> tuple[Arrangement, list[str]]:
    """The arrangement, and why each declined fusion was."""
    arranger, scale = Arranger(choices.graph, choices), _Scale(choices)
    chosen: set[tuple[Fusion, Any]] = set()
    current, declined = arranger.arranged(lambda *_: False), []
    for fusion in (each for each in choices.fusions if each in OF_GROUPS):
        offered: list[Any] = []

        def wants(kind: Fusion, value: Any, tried: Fusion = fusion, asked: list[Any] = offered) -> bool:
            asked += [value] * (kind is tried)
            return kind is tried or (kind, value) in chosen

        trial = arranger.arranged(wants)
        if not offered:
            continue
        for region in _regions(scale.side(current), scale.side(trial), trial):
            before, after = scale.seconds(current, region.before), scale.seconds(trial, region.after)
            if pays(before, after):
                chosen.update((fusion, value) for value in offered if value in region.values)
            else:
                declined.append(_reason(choices, fusion, region, before, after))
        current = arranger.arranged(lambda kind, value: (kind, value) in chosen)
    return current, declined


def pays(before: float, after: float) -> bool:
    return after <= before and math.isfinite(after)


class _Region(NamedTuple):
    """Groups that change together, and the values that tie them."""

    before: list[Group]
    after: list[Group]
    values: set[Any]


class _Side(NamedTuple):
    groups: dict[Hashable, Group]  # by all that their functions depend on
    storages: dict[Any, Hashable]  # of each value that they read or write


class _Scale:
    def __init__(self, choices: Choices) -> None:
        self._choices = choices

    def side(self, arrangement: Arrangement) -> _Side:
        builder, (groups, storages) = Builder(arrangement, self._choices), _Side({}, {})
        for group in builder.groups:
            own = {x: (builder.storage_of(x), builder.slice_of(x)) for x in (*group.reads, *group.results)}
            groups[frozenset(each.var for each in group.operators), frozenset(own.items())] = group
            storages |= own
        return _Side(groups, storages)

    def seconds(self, arrangement: Arrangement, groups: Sequence[Group]) -> float:
        builder, total = Builder(arrangement, self._choices), 0.0
        try:
            for group in groups:
                name = builder.step(group).function
                total += scheduling.estimate(builder.functions[name], self._choices.form.device)
        except (ArgumentError, ScheduleError):
            return math.inf
        return total


def _regions(before: _Side, after: _Side, trial: Arrangement) -> Iterator[_Region]:
    def is_changed(value: Any) -> bool:
        return before.storages.get(value) != after.storages.get(value)

    def values(group: Group) -> set[Any]:
        return {*group.results, *(each.var for each in group.operators), *filter(is_changed, group.reads)}

    regions = [_Region([x], [], values(x)) for key, x in before.groups.items() if key not in after.groups]
    regions += [_Region([], [x], values(x)) for key, x in after.groups.items() if key not in before.groups]
    regions += [_Region([], [], set(each)) for each in trial.views.families().values()]
    while regions:
        region, size = regions.pop(0), -1
        while size != len(regions):
            size, others = len(regions), []
            for other in regions:
                if region.values.isdisjoint(other.values):
                    others.append(other)
                else:
                    region = _Region(
                        region.before + other.before, region.after + other.after, region.values | other.values
                    )
            regions = others
        if region.before or region.after:
            yield region


def _reason(choices: Choices, fusion: Fusion, region: _Region, before: float, after: float) -> str:
    graph, groups = choices.graph, [each for each in region.before if not each.head] or region.before
    names = [name for each in groups for name in graph.nodes(each.results, each.reads)]
    place = spelled_nodes(names or [graph.label(x) for each in groups for x in each.operators])
    times = f"it is estimated at {after * 1e6:,.1f} us, against {before * 1e6:,.1f} us"
    return f"{fusion.value}, at {place}: {'no kernel can take it' if math.isinf(after) else times}"
