"""Checks the kernels that `save_race.py` saved beside this file, and times them against cuDNN.

It needs cuda-bindings, NumPy and PyTorch, and no TVM. It writes race.md, and race.csv for
`validate_cost_model.py`. Exits with 1 if a kernel is wrong or the time runs out.
"""

import argparse
import csv
import json
import statistics
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tir_conv as tc
from tir_conv.runtime import cuda

FORMAT_VERSION = 1
GOALS = {1: 1.25, 32: 1.0}  # by batch
FIRST_WITH_WGMMA = 90  # from where the batch of 32 has no goal

Peer = Callable[[tc.Conv2d, list[np.ndarray], np.ndarray], float]


@dataclass
class Result:
    name: str
    conv: tc.Conv2d
    timed: list[tuple[float, dict[str, int]]] = field(default_factory=list)  # the no-search pick first
    faults: list[str] = field(default_factory=list)
    theirs: float | None = None

    @property
    def ours(self) -> float:
        return min(seconds for seconds, _ in self.timed)


def race(case: dict[str, Any], kernels: Path, peer: Peer | None) -> Result:
    """With no peer, kernels are only checked."""
    result = Result(case["name"], conv := tc.Conv2d(**case["conv"]))
    inputs = conv.random_inputs()
    expected = conv.reference(*inputs).astype(conv.out_dtype)
    for key, columns in case["kernels"].items():
        try:
            kernel = tc.load(kernels / key)
            if not np.array_equal(kernel(*inputs), expected):
                result.faults.append(f"kernel {key} is wrong")
            elif peer:
                result.timed.append((statistics.median(kernel.time(*inputs)), columns))
        except tc.Error as error:
            result.faults.append(f"kernel {key}: {error}")
    if peer:
        try:
            result.theirs = peer(conv, inputs, expected)
        except RuntimeError as error:
            result.faults.append(f"cuDNN: {str(error).splitlines()[0]}")
    return result


def line(result: Result) -> str:
    times = ["", "", ""]
    if result.timed and result.theirs:
        times = [
            f"{result.ours * 1e6:.1f}",
            f"{result.theirs * 1e6:.1f}",
            f"{result.theirs / result.ours:.2f}",
        ]
    return "| " + " | ".join([result.name, *times, "; ".join(result.faults) or "right"]) + " |"


def summary(results: list[Result], version: int) -> Iterator[str]:
    for batch, goal in GOALS.items():
        if timed := [each for each in results if each.conv.batch == batch and each.timed and each.theirs]:
            best = statistics.geometric_mean(each.theirs / each.ours for each in timed)
            first = statistics.geometric_mean(each.theirs / each.timed[0][0] for each in timed)
            aim = "" if batch > 1 and version >= FIRST_WITH_WGMMA else f", and the goal is {goal}x"
            yield f"\nBatch {batch}: {best:.2f}x cuDNN's speed over {len(timed)} cases{aim}."
            yield f"The first candidate alone has {first:.2f}x. Both are measured, and geometric means."


def write_csv(results: list[Result], path: Path) -> None:
    rows = [
        {
            name: getattr(each.conv, name)
            for name in ("batch", "height", "width", "in_channels", "out_channels")
        }
        | dict(zip(("kernel_h", "kernel_w"), each.conv.kernel, strict=True))
        | {
            "padding": each.conv.padding[0],
            "stride": each.conv.stride[0],
            "out_dtype": "f16",
            "accumulator": "f32",
        }
        | columns
        | {"runtime_ms": seconds * 1e3}
        for each in results
        for seconds, columns in each.timed
        if not each.conv.bias
    ]
    if rows:
        with path.open("w", newline="") as file:
            (writer := csv.DictWriter(file, rows[0])).writeheader()
            writer.writerows(rows)


def find_peer(check_only: bool) -> tuple[Peer | None, str, int]:
    """With a heading, and the GPU's architecture."""
    gpu = cuda.find_gpu()
    if check_only:
        return (
            None,
            f"Checked on the {'PTX interpreter' if isinstance(gpu, str) else gpu.name}, and not timed.",
            0,
        )
    if isinstance(gpu, str):
        sys.exit(f"nothing can be timed: {gpu}. --check-only runs the kernels in the interpreter")
    try:
        import cudnn_peer
    except ImportError as error:
        sys.exit(f"cuDNN is reached through PyTorch, which cannot be imported: {error}")
    return cudnn_peer.seconds, f"Measured on an {gpu.name}, with {cudnn_peer.version()}.", gpu.version


def main(folder: Path = Path(__file__).parent) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path())
    parser.add_argument(
        "--check-only", action="store_true", help="time nothing; this needs no GPU or PyTorch"
    )
    parser.add_argument("--minutes", type=float, default=7.5, help="after which no further case is begun")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    if not (listing := folder / "race.json").exists():
        sys.exit("run the race.py in a folder that save_race.py made")
    if (manifest := json.loads(listing.read_text()))["format"] != FORMAT_VERSION:
        sys.exit(f"{listing} has format {manifest['format']}: run the race.py that was saved with it")
    peer, heading, version = find_peer(options.check_only)
    options.out.mkdir(parents=True, exist_ok=True)
    lines = [
        f"Kernels for {manifest['target']}. {heading}\n",
        "| Case | Ours, us | cuDNN, us | Speed | Check |",
    ]
    print(*(lines := [*lines, "|---" * 5 + "|"]), sep="\n")
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as kernels, tarfile.open(folder / "kernels.tar.xz") as archive:
        archive.extractall(kernels, filter="data")
        for case in manifest["cases"]:
            if time.monotonic() < deadline:
                results.append(race(case, Path(kernels), peer))
                print(line(results[-1]), flush=True)
    left = len(manifest["cases"]) - len(results)
    print(
        *(ending := [*summary(results, version), *[f"\nTime ran out before {left} cases."] * bool(left)]),
        sep="\n",
    )
    (options.out / "race.md").write_text("\n".join([*lines, *map(line, results), *ending, ""]))
    write_csv(results, options.out / "race.csv")
    return 1 if left or any(each.faults for each in results) else 0


if __name__ == "__main__":
    sys.exit(main())
