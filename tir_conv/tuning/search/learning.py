"""Our counted work as features, and a correction of the cost model that XGBoost learns from measurements."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms

from tir_conv import targets
from tir_conv.rules.catalog import tilings_in
from tir_conv.rules.cost.gpu import Work
from tir_conv.rules.problem import Choice, Problem
from tir_conv.rules.ranking import Ranking
from tir_conv.rules.tiling import Tiling
from tir_conv.tuning import functions

FEATURES = ("seconds", "seconds_over_least", "launches", "blocks", "k_tiles", *Work._fields)
MOST_TIMES = 4096  # the latest, so that a fit takes no longer as a run goes on
# Shallow trees that start from no correction, since a run has few times and the estimate is close already.
TREES, PARAMETERS = 30, {"max_depth": 4, "eta": 0.2, "base_score": 0.0, "nthread": 1}


def features(conv: Ranking, tiling: Tiling) -> list[float]:
    """One value for each of `FEATURES`. What a rule does not count is 0."""
    seconds, _, launches, counts = conv.estimate(tiling)
    known = [seconds, seconds / conv.field[0].estimate.seconds, launches, *counts]
    return known + [0.0] * (len(FEATURES) - len(known))


@derived_object
class CountedWork(ms.feature_extractor.PyFeatureExtractor):
    """A feature extractor for stock cost models, as in `ms.cost_model.XGBModel(extractor=CountedWork())`.

    A candidate gets one row for each convolution. The row has the cost model's estimate, and what that is
    made from: the blocks, k-tiles, warps, registers, shared memory, instructions and traffic of the kernel.
    A function that has no convolution gets a row of zeros.
    """

    def __init__(self) -> None:
        self._problem = functools.lru_cache(maxsize=1)(_problem)

    def extract_from(self, context: ms.TuneContext, candidates: list[ms.MeasureCandidate]) -> list[Any]:
        """A matrix for each candidate."""
        return [tvm.runtime.tensor(self._rows(context, each)) for each in candidates]

    def _rows(self, context: ms.TuneContext, candidate: ms.MeasureCandidate) -> np.ndarray:
        if not (choice := tilings_in(candidate.sch.trace.as_json())):
            return np.zeros((1, len(FEATURES)), "float32")
        kernels = self._problem(context.mod, context.target).kernels(choice)
        return np.array([features(*pair) for pair in kernels], "float32")


def _problem(mod: Any, target: Any) -> Problem:
    return Problem(functions.workload(mod), targets.device_of(target))


class Correction:
    """The factor by which measured times differ from estimates, learnt from every layer of a run."""

    def __init__(self) -> None:
        self._times: collections.deque[tuple[list[float], float]] = collections.deque(maxlen=MOST_TIMES)
        self._booster: Any = None

    def add(self, problem: Problem, choice: Choice, seconds: float) -> None:
        """Notes a measured time. One of several kernels does not tell which estimate was off."""
        if len(choice) == 1 and not problem.transforms and seconds > 0:
            row = features(*problem.kernels(choice)[0])
            self._times.append((row, math.log(seconds / row[0])))
            self._booster = None

    def factor(self, problem: Problem, choice: Choice) -> float:
        if not self._times:
            return 1.0
        rows = np.array([features(*pair) for pair in problem.kernels(choice)])
        self._booster = self._booster or _fit(self._times)
        return float(np.average(np.exp(self._booster.inplace_predict(rows)), weights=rows[:, 0]))


def _fit(times: Sequence[tuple[list[float], float]]) -> Any:
    import xgboost  # which takes a second to import, and a run that only estimates never needs

    rows, errors = zip(*times, strict=True)
    return xgboost.train(PARAMETERS, xgboost.DMatrix(np.array(rows), errors, nthread=1), TREES)
