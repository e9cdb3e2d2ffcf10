"""Scores the choice of which launches overlap, on an H200's times of each kernel with that and without."""

import csv
from pathlib import Path

import numpy as np

import tir_conv as tc
from benchmarks import validate_cost_model as validation
from tir_conv import targets
from tir_conv.rules.cost import gpu

TIMES = Path(__file__).parents[2] / "measured" / "nvidia-h200" / "tilings.csv"
MUCH_SLOWER = 1.15


def main() -> None:
    tc.register()
    rows = validation.read(TIMES, device := targets.device_of("nvidia/nvidia-h200"))
    with TIMES.open(newline="") as file:
        off = np.array([float(line["without_overlap_ms"]) / 1e3 for line in csv.DictReader(file)])
    on = np.array([row.seconds for row in rows])
    wanted = [gpu.gains_from_overlap(device, row.ranking.estimate(row.tiling)) for row in rows]
    print(f"Of {len(rows):,} kernels, the time over the better of the two:")
    for name, seconds in {"never": off, "always": on, "as decided": np.where(wanted, on, off)}.items():
        ratios = seconds / np.minimum(on, off)
        mean, count = np.exp(np.log(ratios).mean()), (ratios > MUCH_SLOWER).sum()
        print(f"{name:<12}{mean:.3f}x, at worst {ratios.max():.2f}x, and over {MUCH_SLOWER}x for {count}")


if __name__ == "__main__":
    main()
