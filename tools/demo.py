"""Tunes a ResNet-50 layer, checks the best kernel, and prints what was chosen."""

import logging
import sys
import tempfile

import numpy as np
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

import layers
import tir_conv as tc

TRIALS = 64


def main() -> int:
    conv = layers.square(56, 64, 64, 3, bias=True, activation="relu")
    func, target = conv.prim_func(), local_gpu_or("nvidia/nvidia-a100")
    print(
        f"Tuning ResNet-50's 56x56x64 3x3 layer for {target.attrs['model']}, {TRIALS} trials...", flush=True
    )
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as work_dir:
        database = ms.tune_tir(func, target, max_trials_global=TRIALS, **tc.tune_options(target, work_dir))
        print(tc.explain(func, target, database))
        kernel = tc.compile(tc.schedule(func, target, database), target)
    inputs = conv.random_inputs()
    is_exact = np.array_equal(kernel(*inputs), conv.reference(*inputs))
    print(f"On the {kernel.device}, the result {'equals' if is_exact else 'DIFFERS FROM'} the reference.")
    return 0 if is_exact else 1


def local_gpu_or(fallback: str) -> Target:
    try:
        return tc.target("cuda")
    except tc.ArgumentError:
        return tc.target(fallback)


if __name__ == "__main__":
    sys.exit(main())
