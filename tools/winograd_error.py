"""Measures each algorithm's error against float64, on normally distributed inputs."""

import argparse
import dataclasses

import numpy as np

import tir_conv as tc
from tir_conv.workloads import winograd

TYPES = {
    "fp32": {"dtype": "float32"},
    "fp16": {"dtype": "float16"},
    "fp16, fp16 sums": {"dtype": "float16", "accumulator": "float16"},
}


def normal_inputs(conv: tc.Conv2d, batch: int = 1) -> list[np.ndarray]:
    """Weights are scaled as a network's are, so that outputs are about as large as inputs."""
    if variant := conv.folded_for:
        plain = dataclasses.replace(conv, weight_layout="HWIO")
        x, w, *others = normal_inputs(plain, batch)
        return [x, plain.fold_weight(w, "winograd", variant.tile)[1], *others]
    rng, arrays = np.random.default_rng(0), []
    for name, like in zip(conv.input_shapes, conv.random_inputs(batch=batch), strict=True):
        scale = (conv.in_channels * np.prod(conv.kernel)) ** -0.5 if name == "w" else 1
        arrays.append(rng.normal(0, scale, like.shape).astype(like.dtype))
    return arrays


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def measure(variant: winograd.Variant | None, types: dict[str, str], target: str) -> float:
    kernel = variant.kernel if variant else 3
    sizes = {"height": 12, "width": 12, "in_channels": winograd.BOUND_CHANNELS, "out_channels": 16}
    conv = tc.Conv2d(batch=1, kernel=kernel, padding="same", **sizes, **types)
    func = conv.prim_func("winograd", variant.tile) if variant else conv.prim_func()
    inputs = normal_inputs(conv)
    return relative_error(tc.compile(tc.schedule(func, target), target)(*inputs), conv.reference(*inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["sm_80", "vulkan", "adreno"])
    targets = parser.parse_args().targets
    print(f"Relative L2 error, the worst of {', '.join(targets)} (measured)")
    print(f"{'':<14}" + "".join(f"{name:<18}" for name in TYPES))
    for variant in (None, *winograd.VARIANTS):
        errors = [max(measure(variant, types, each) for each in targets) for types in TYPES.values()]
        print(f"{variant or 'direct'!s:<14}" + "".join(f"{error:<18.1e}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
