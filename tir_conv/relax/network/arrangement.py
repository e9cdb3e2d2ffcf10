"""`Arrangement`: one way to run a model, as groups of operators and the storage of what lies between them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tir_conv.relax.functions.group import Group
from tir_conv.relax.graph import Graph
from tir_conv.relax.network import partition, storages
from tir_conv.relax.network.choices import Choices, Fusion
from tir_conv.relax.network.fusions import absorbing, pooling, shuffles, siblings
from tir_conv.relax.network.views import Views

Policy = Callable[[Fusion, Any], bool]  # the `Wants` of every kind


@dataclass(frozen=True)
class Arrangement:
    groups: Sequence[Group]
    storages: storages.Storages  # of the values that have no default one
    views: Views


class Arranger:
    def __init__(self, graph: Graph, choices: Choices) -> None:
        self._graph, self._form, self._device = graph, choices.form, choices.form.device
        self._products = partition.products(graph, choices.with_prologue, self._device)
        unfused = partition.with_the_rest(graph, self._products, self._device)
        self._stored = {each.result for each in unfused}
        self._shuffled = shuffles.by_concatenation(unfused, self._device)

    def arranged(self, wants: Policy) -> Arrangement:
        """With the wanted fusions, but for those whose slices would have to be stored differently."""
        refused: set[tuple[Fusion, Any]] = set()

        def may(fusion: Fusion, value: Any) -> bool:
            return (fusion, value) not in refused and wants(fusion, value)

        def may_view(value: Any) -> bool:
            is_shuffled = value in self._shuffled and may(Fusion.SHUFFLES, self._shuffled[value])
            return not is_shuffled and may(Fusion.VIEWS, value)

        while True:
            views = Views.of(self._graph, self._stored, may_view)
            groups = self._groups(views, may)
            chosen, unshared = dict(storages.needed(self._graph, groups, self._form)), []
            for whole, family in views.families().items():
                if storage := storages.shared(family, views, chosen, groups, self._form):
                    chosen |= dict.fromkeys(family, storage)
                else:
                    unshared += [
                        (Fusion.VIEWS if whole in self._graph.makers else Fusion.SIBLINGS, x) for x in family
                    ]
            if not unshared:
                return Arrangement(groups, storages.with_the_rest(chosen, groups, self._form), views)
            refused.update(unshared)

    def _groups(self, views: Views, wants: Policy) -> list[Group]:
        graph, device, outputs = self._graph, self._device, set(partition.outputs_of(self._graph))
        asks = {each: functools.partial(wants, each) for each in Fusion}

        def sliced() -> set[Any]:
            return {value for family in views.families().values() for value in family}

        groups = partition.with_the_rest(graph, self._products, device, views.free)
        groups = absorbing.with_moves(graph, groups, outputs | sliced(), device, asks[Fusion.MOVES])
        groups = siblings.merged(graph, groups, views, outputs, device, asks[Fusion.SIBLINGS])
        groups = shuffles.with_shuffles(groups, outputs | sliced(), device, asks[Fusion.SHUFFLES])
        # Before the prologues, so that a second output is weighed against the prologue that it replaces.
        groups = absorbing.with_outputs(graph, groups, sliced(), device, asks[Fusion.OUTPUTS])
        groups = absorbing.with_prologues(graph, groups, outputs | sliced(), device, asks)
        return pooling.with_means(graph, groups, sliced(), device, asks[Fusion.MEANS])
