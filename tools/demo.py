"""Tunes a ResNet-50 layer, checks the best kernel, and says what was chosen. Then builds a whole network."""

import contextlib
import logging
import sys
import tempfile

import numpy as np
import onnx
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

import layers
import onnx_networks
import tir_conv as tc
from racing import architectures
from tir_conv import cli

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
    return whole_network(target) if is_exact else 1


def whole_network(target: Target) -> int:
    print("\nBuilding a whole ResNet-18 with drawn weights, for 64 pixels, in fp16...", flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        onnx.save(
            onnx_networks.of_nodes(architectures.resnet(18), [1, 3, 64, 64], "float32"), "resnet18.onnx"
        )
        options = ["--target", str(target), "--dtype", "fp16", "--out", "resnet18", "--check"]
        return cli.main(["build", "resnet18.onnx", *options])


def local_gpu_or(fallback: str) -> Target:
    try:
        return tc.target("cuda")
    except tc.ArgumentError:
        return tc.target(fallback)


if __name__ == "__main__":
    sys.exit(main())
