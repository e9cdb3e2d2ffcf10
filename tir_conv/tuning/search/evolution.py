"""Evolutionary search over tilings as plain values, which are far cheaper to make than traces."""

import collections
import functools
import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterable

from tir_conv.rules.problem import Choice, Form, Problem
from tir_conv.tuning import picks
from tir_conv.tuning.search.learning import Correction

POPULATION = 48
GENERATIONS = 3
ELITES = 4  # the best trials so far, whose neighbours are tried whatever the model thinks of them
EXPLORATION = 0.25  # the share of a batch that goes to those neighbours
PER_SKETCH = 2  # in one batch, since knobs change a kernel less than tiles do
OPENERS = 3  # trials that a competing rule is sure to get, if those before them fail

Rules = tuple[str, ...]  # the rule of each of a choice's tilings


class Evolution:
    """A search in which each rule is tried at once, and then gets trials as its reported times deserve."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        borrowed: Choice | None = None,
        correction: Correction | None = None,
    ) -> None:
        self._correction = correction or Correction()
        self._problem, self._rng = problem, random.Random(seed)
        self._estimate = functools.cache(functools.partial(picks.search_estimate, problem))
        self._tried: set[Choice] = set()
        self._seconds: dict[Choice, float] = {}
        self._favourites: dict[Rules, list[Choice]] = {}
        self._openers: dict[Rules, list[Choice]] = {}
        plainest, *chained = problem.forms
        for rule in dict.fromkeys([None, *(rule for conv in plainest for rule in conv.contenders[1:])]):
            self._enter(plainest, rule)
        for form in chained:
            self._enter(form, None)
        # These are tried first, so that a search never loses to none.
        self._picks = [each for each in (borrowed, picks.best_choice(problem)) if each]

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
        ahead = self._untried([*self._picks, *self._next_openers(), *best])
        batch = self._untried([*ahead[: count - len(neighbours)], *neighbours, *ahead])[:count]
        if len(batch) < count:
            rest = (c for c in picks.every_choice(self._problem) if c not in self._tried and c not in batch)
            batch += itertools.islice(rest, count - len(batch))
        return batch

    def _enter(self, convolutions: Form, rule: str | None) -> None:
        """Notes the best choices that use a rule wherever it applies, or with None the leaders."""
        fields = [conv.ranked(rule if rule in conv.contenders else None) for conv in convolutions]
        choices = [tuple(f[i % len(f)].tiling for f in fields) for i in range(max(map(len, fields)))]
        pick = tuple(conv.favourite(f) for conv, f in zip(convolutions, fields, strict=True))
        self._favourites[_rules(pick)] = choices
        self._openers[_rules(pick)] = list(dict.fromkeys([pick, *choices[:OPENERS]]))[:OPENERS]

    def _next_openers(self) -> list[Choice]:
        """A choice for each competing rule that has no time yet."""
        if len(self._openers) == 1:
            return []
        timed = set(map(_rules, self._seconds))
        waiting = [self._untried(each) for rules, each in self._openers.items() if rules not in timed]
        return [each[0] for each in sorted(waiting, key=len, reverse=True) if each]

    def _forecast(self) -> Callable[[Choice], float]:
        """The corrected estimate, scaled for each competing rule by its best time over its best estimate."""

        @functools.cache
        def corrected(choice: Choice) -> float:
            return self._estimate(choice) * self._correction.factor(self._problem, choice)

        if len(self._favourites) == 1 or not self._seconds:
            return corrected
        timed = collections.defaultdict(list)
        for choice in self._seconds:
            timed[_rules(choice)].append(choice)
        scales = {
            rules: min(map(self._seconds.__getitem__, choices)) / min(map(corrected, choices))
            for rules, choices in timed.items()
        }
        return lambda choice: corrected(choice) * scales.get(_rules(choice), math.inf)

    def _evolve(self, elites: list[Choice]) -> list[Choice]:
        """Everything that a few generations came across, the fastest by forecast first."""
        forecast, room = self._forecast(), POPULATION - len(elites)
        fields = [self._untried(each)[:room] for each in self._favourites.values()]
        population = [*elites, *itertools.islice(heapq.merge(*fields, key=forecast), room)]
        seen = dict.fromkeys(population)
        for _ in range(GENERATIONS):
            children = [self._mutate(parent) for parent in population]
            seen.update(dict.fromkeys(children))
            population = _varied(sorted(dict.fromkeys(population + children), key=forecast))[:POPULATION]
        return sorted(seen, key=forecast)

    def _mutate(self, choice: Choice) -> Choice:
        return picks.mutate(self._problem, choice, self._rng)

    def _untried(self, choices: Iterable[Choice]) -> list[Choice]:
        return [choice for choice in dict.fromkeys(choices) if choice not in self._tried]


def _rules(choice: Choice) -> Rules:
    return tuple(tiling.rule for tiling in choice)


def _varied(choices: Iterable[Choice]) -> list[Choice]:
    counts: collections.Counter[tuple[str, ...]] = collections.Counter()
    kept = []
    for choice in choices:
        counts[sketches := tuple(tiling.sketch for tiling in choice)] += 1
        if counts[sketches] <= PER_SKETCH:
            kept.append(choice)
    return kept
