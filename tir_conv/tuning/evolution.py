"""Evolutionary search over tilings as plain values, which are far cheaper to make than traces."""

import collections
import functools
import itertools
import random
from collections.abc import Iterable

from tir_conv.rules.problem import Problem
from tir_conv.tuning import ranking
from tir_conv.tuning.ranking import Choice

POPULATION = 48
GENERATIONS = 3
ELITES = 4  # the best trials so far, whose neighbours are tried whatever the model thinks of them
EXPLORATION = 0.25  # the share of a batch that goes to those neighbours
PER_SKETCH = 2  # in one batch, since knobs change a kernel less than tiles do


class Evolution:
    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._rng = problem, random.Random(seed)
        self._estimate = functools.cache(functools.partial(ranking.estimate_choice, problem))
        self._tried: set[Choice] = set()
        self._seconds: dict[Choice, float] = {}
        fields = [
            [tiling for _, tiling in ranking.ranked(conv, problem.device)] for conv in problem.convolutions
        ]
        self._favourites = [tuple(f[i % len(f)] for f in fields) for i in range(max(map(len, fields)))]

    def mark_tried(self, choice: Choice) -> None:
        self._tried.add(choice)

    def report(self, choice: Choice, seconds: float) -> None:
        self.mark_tried(choice)
        self._seconds[choice] = min(seconds, self._seconds.get(choice, seconds))

    def propose(self, count: int) -> list[Choice]:
        """Up to `count` untried choices, and none only when the space is exhausted."""
        elites = sorted(self._seconds, key=self._seconds.__getitem__)[:ELITES]
        neighbours = self._untried(self._mutate(elite) for elite in elites * count)[
            : int(count * EXPLORATION)
        ]
        best = _varied(self._untried(self._evolve(elites)))
        picks = self._untried([*best[: count - len(neighbours)], *neighbours, *best])[:count]
        if len(picks) < count:
            rest = (c for c in ranking.every_choice(self._problem) if c not in self._tried and c not in picks)
            picks += itertools.islice(rest, count - len(picks))
        return picks

    def _evolve(self, elites: list[Choice]) -> list[Choice]:
        """Everything that a few generations came across, the fastest by estimate first."""
        population = [*elites, *self._untried(self._favourites)[: POPULATION - len(elites)]]
        seen = dict.fromkeys(population)
        for _ in range(GENERATIONS):
            children = [self._mutate(parent) for parent in population]
            seen.update(dict.fromkeys(children))
            population = _varied(sorted(dict.fromkeys(population + children), key=self._estimate))[
                :POPULATION
            ]
        return sorted(seen, key=self._estimate)

    def _mutate(self, choice: Choice) -> Choice:
        return ranking.mutate(self._problem, choice, self._rng)

    def _untried(self, choices: Iterable[Choice]) -> list[Choice]:
        return [choice for choice in dict.fromkeys(choices) if choice not in self._tried]


def _varied(choices: Iterable[Choice]) -> list[Choice]:
    counts: collections.Counter[tuple[str, ...]] = collections.Counter()
    kept = []
    for choice in choices:
        counts[sketches := tuple(tiling.sketch for tiling in choice)] += 1
        if counts[sketches] <= PER_SKETCH:
            kept.append(choice)
    return kept
