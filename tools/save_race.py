"""Saves the cost model's favourite kernels for ResNet-50, with all that `race.py` needs to run them."""

import argparse
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import layers
import tir_conv as tc
from tir_conv import targets
from tir_conv.devices.cuda import CudaDevice
from tir_conv.rules.matrix_tilings import MatrixTiling
from tir_conv.rules.problem import Problem
from tir_conv.tuning import functions, ranking
from tir_conv.tuning.workers import Failure, Workers

FORMAT_VERSION = 1
MOST_BYTES = 50_000_000
EPILOGUES = {"plain": {}, "bias+relu": {"bias": True, "activation": "relu"}}


def cases(match: str) -> dict[str, tc.Conv2d]:
    """Weights are OHWI, which is what PyTorch's `channels_last` means."""
    every = {
        f"{name} n{batch} {epilogue}": conv
        for batch in (1, 32)
        for epilogue, options in EPILOGUES.items()
        for name, conv in layers.resnet50(batch=batch, weight_layout="OHWI", **options).items()
    }
    return {name: conv for name, conv in every.items() if match in name}


def favourites(problem: Problem, count: int) -> list[MatrixTiling]:
    """The pick of `schedule` first. The others each have a block tile or a split of their own."""
    (conv,), chosen = problem.convolutions, {}
    ranked = ranking.ranked(conv, problem.device)
    for tiling in (ranking.favourite(conv, problem.device, ranked), *(each for _, each in ranked)):
        if tiling.instruction.family == "mma":
            chosen.setdefault((tiling.block[:2], tiling.split, tiling.repack), tiling)
    return list(chosen.values())[:count]


def columns(tiling: MatrixTiling) -> dict[str, int]:
    """Those of `validate_cost_model.py`."""
    instruction = tiling.instruction
    sizes = {
        "block": tiling.block,
        "warps": (*tiling.warp_grid, 1),
        "mma": (instruction.m, instruction.n, instruction.k),
    }
    named = {f"{name}_{axis}": n for name, each in sizes.items() for axis, n in zip("mnk", each, strict=True)}
    knobs = {"stages": tiling.stages, "load_width": min(tiling.vectors[:2])}
    return named | knobs | {"split": tiling.split, "repack": tiling.repack}


def save(convs: dict[str, tc.Conv2d], target: str, count: int, folder: Path) -> None:
    tc.register()
    workers, listed = Workers(os.cpu_count() or 1, timeout=300), []
    with tempfile.TemporaryDirectory() as kernels:
        for name, conv in convs.items():
            problem = Problem(functions.workload(conv.prim_func()), targets.device_of(target))
            tilings = {f"{len(listed)}_{i}": each for i, each in enumerate(favourites(problem, count))}
            jobs = [
                (problem.schedule([each]).mod, target, Path(kernels, key)) for key, each in tilings.items()
            ]
            for outcome in workers.map(lambda mod, target, path: tc.compile(mod, target).save(path), jobs):
                if isinstance(outcome, Failure):
                    sys.exit(f"{name}: {outcome.message}")
            saved = {key: columns(each) for key, each in tilings.items()}
            listed.append({"name": name, "conv": dataclasses.asdict(conv), "kernels": saved})
            print(f"{len(listed)}/{len(convs)} {name}", flush=True)
        shutil.make_archive(str(folder / "kernels"), "xztar", kernels)
    _add_runner(folder, {"format": FORMAT_VERSION, "target": target, "cases": listed})


def _add_runner(folder: Path, manifest: dict[str, Any]) -> None:
    (folder / "race.json").write_text(json.dumps(manifest))
    shutil.copytree(
        Path(tc.__file__).parent, folder / "tir_conv", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("race.py", "cudnn_peer.py"):
        shutil.copy(Path(__file__).with_name(name), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="such as nvidia/nvidia-h100")
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--candidates", type=int, default=6, choices=range(1, 17), metavar="1..16")
    parser.add_argument("--match", default="", help="only cases whose name contains this")
    options = parser.parse_args()
    try:
        if not isinstance(targets.device_of(options.target), CudaDevice):
            sys.exit(f"target must be for CUDA, not {options.target!r}")
        if not (convs := cases(options.match)):
            sys.exit(f"no case's name contains {options.match!r}")
        options.folder.mkdir(parents=True)
    except (tc.Error, OSError) as error:
        sys.exit(str(error))
    save(convs, options.target, options.candidates, options.folder)
    size = sum(each.stat().st_size for each in options.folder.rglob("*"))
    print(f"{size / 1e6:.1f} MB. Copy the folder to the GPU's machine, and run its race.py there.")
    sys.exit(f"that is over {MOST_BYTES // 10**6} MB: ask for fewer candidates" if size > MOST_BYTES else 0)


if __name__ == "__main__":
    main()
