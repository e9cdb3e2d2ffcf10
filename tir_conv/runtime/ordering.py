"""The order of a plan's launches, where some may run side by side."""

from collections.abc import Iterable, Sequence

from tir_conv.runtime.plan import Plan


def predecessors(plan: Plan) -> list[Sequence[int]]:
    """The launches that each waits for."""
    return [[i - 1] * (i > 0) if each.after is None else each.after for i, each in enumerate(plan.launches)]


def ancestors(plan: Plan) -> list[int]:
    """For each launch, a bit for each other that has finished before it starts."""
    found: list[int] = []
    for before in predecessors(plan):
        found.append(0)
        for each in before:
            found[-1] |= found[each] | 1 << each
    return found


def waves(after: Iterable[Iterable[int]]) -> list[list[int]]:
    """Launches that wait for those others, in groups. Each group needs only the groups before it."""
    depths, found = list[int](), list[list[int]]()
    for i, before in enumerate(after):
        depths.append(max((depths[each] + 1 for each in before), default=0))
        found += [[]] * (depths[i] == len(found))
        found[depths[i]].append(i)
    return found
