"""Joins the compiled functions of a network into one program, with one launch plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tir_conv.codegen.launch_plan import size_from
from tir_conv.relax.network.steps import Network, Step, Stored, sizes_of_call
from tir_conv.runtime.linking import Linked
from tir_conv.runtime.plan import Launch, Plan, Size, Tensor, substituted


def link(network: Network, programs: Mapping[str, Any], after: Mapping[int, Sequence[int]]) -> Linked[Any]:
    """`after` has the steps in the order of their launch, with those that each waits for."""
    linker, launches, ends = _Linker(network), list[Launch](), dict[int, list[int]]()
    for number, before in after.items():
        step, waits = network.steps[number], sorted({each for i in before for each in ends[i]})
        for launch in linker.launches(step, programs[step.function].plan):
            is_in_turn = waits == [len(launches) - 1] * bool(launches)
            launches.append(launch if is_in_turn else replace(launch, after=waits))
            waits = [len(launches) - 1]
        ends[number] = waits
    plan = Plan(linker.tensors, launches, network.interface.conditions, network.interface.index_checks)
    weights = {each.name: each.constant for each in linker.indices if each.constant is not None}
    return Linked(list(programs.values()), plan, weights)


class _Linker:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.tensors: list[Tensor] = []
        self.indices: dict[Stored, int] = {}
        for each in network.inputs:
            self._index(each, "input", each.name)
        for name, each in zip(network.interface.output_names, network.outputs, strict=True):
            self._index(each, "output", name)
        if network.flag:
            self._index(network.flag, "flag", "flag")

    def launches(self, step: Step, plan: Plan) -> list[Launch]:
        """A function's launches, on the network's tensors and in terms of its sizes."""
        func = self._network.functions[step.function].func
        sizes = {name: size_from(size) for name, size in sizes_of_call(func, step.arguments).items()}
        given = (*step.arguments, *step.results)

        def each_of(values: Any) -> list[Size]:
            return [substituted(each, sizes) for each in values]

        def argument(own: Mapping[str, Any]) -> dict[str, Any]:
            if "size" in own:
                return {**own, "size": substituted(own["size"], sizes)}
            if (index := own["tensor"]) not in places:
                tensor = plan.tensors[index]
                places[index] = (
                    self._of(given[index])
                    if index < len(given)
                    else self._workspace(step, tensor, each_of(tensor.shape))
                )
            tensor_map = (
                {"map": {**own["map"], "shape": each_of(own["map"]["shape"])}} if "map" in own else {}
            )
            return {"tensor": places[index], **tensor_map}

        places: dict[int, int] = {}
        return [
            replace(each, grid=each_of(each.grid), arguments=list(map(argument, each.arguments)))
            for each in plan.launches
        ]

    def _of(self, stored: Stored) -> int:
        return self._index(stored, "activation" if stored.constant is None else "constant", stored.name)

    def _index(self, stored: Stored, role: Any, name: str) -> int:
        if stored not in self.indices:
            self.indices[stored] = len(self.tensors)
            self.tensors.append(
                Tensor(name, list(map(size_from, stored.shape)), stored.dtype, role, scope=stored.scope)
            )
        return self.indices[stored]

    def _workspace(self, step: Step, own: Tensor, shape: list[Size]) -> int:
        self.tensors.append(replace(own, name=f"{step.function}.{own.name}", shape=shape, role="activation"))
        return len(self.tensors) - 1
