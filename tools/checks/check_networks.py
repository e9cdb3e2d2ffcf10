"""Draws whole networks and holds them against onnxruntime, on the three back ends in turn.

Each has a number, which `--first NUMBER --count 1` runs again. Exits with 1 if any is wrong, fails or hangs.
"""

import argparse
import collections
import os
import sys

import hypothesis

from checks.conformance.verdicts import ERROR, WRONG, Verdict
from checks.networks import drawing, trial
from tir_conv.tuning.measure.workers import Failure, Workers

TARGETS = ("nvidia/nvidia-a100", "vulkan", "adreno", "nvidia/nvidia-h100", "vulkan", "adreno")
BATCH, TIMEOUT_SECONDS = 30, 120


def draw(number: int) -> drawing.Drawn:
    drawn = []

    @hypothesis.seed(number)
    @hypothesis.settings(
        max_examples=2, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(drawing.networks())
    def collect(network: drawing.Drawn) -> None:
        drawn.append(network)

    collect()
    return drawn[-1]  # since Hypothesis starts from the same simplest one


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    os.environ.setdefault("CL_CONFIG_USE_VECTORIZER", "False")  # Intel's can take minutes over one kernel
    workers, end = Workers(options.workers, TIMEOUT_SECONDS), options.first + options.count
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for start in range(options.first, end, BATCH):
        jobs = {
            number: (draw(number), TARGETS[number % len(TARGETS)])
            for number in range(start, min(start + BATCH, end))
        }
        for (number, (_, target)), outcome in zip(
            jobs.items(), workers.map(trial.run, jobs.values()), strict=True
        ):
            counts[target, "networks"] += 1
            for kind, detail in (
                [Verdict(ERROR, outcome.message)] if isinstance(outcome, Failure) else outcome
            ):
                counts[target, f"calls {kind}"] += 1
                if kind in (WRONG, ERROR):
                    print(f"{kind}: {number} on {target}: {detail:.300}", flush=True)
        print(f"{number + 1 - options.first} have run", file=sys.stderr, flush=True)
    print(*(f"{target}, {kind}: {count}" for (target, kind), count in sorted(counts.items())), sep="\n")
    return int(any(kind.endswith((WRONG, ERROR)) for _, kind in counts))


if __name__ == "__main__":
    sys.exit(main())
