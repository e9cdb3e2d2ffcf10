"""Compiles whole layers in NHWC and NCHW, runs them in the interpreter, and compares them exactly."""

import argparse
import sys
from pathlib import Path

import numpy as np

import layers
import tir_conv as tc


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a JSON list of layers (default: tools/layers.py)")
    parser.add_argument("--target", default="nvidia/nvidia-a100")
    parser.add_argument("--match", default="", help="only layers whose name contains this")
    options = parser.parse_args()
    print(f"{'layer':<30}{'layout':<8}{'matrix MACs / useful':<22}{'cp.async':<10}result (all counted)")
    results = []
    for layout in ("NHWC", "NCHW"):
        found = layers.read(options.file, layout=layout) if options.file else layers.networks(layout=layout)
        results += [
            check(name, conv, options.target) for name, conv in found.items() if options.match in name
        ]
    print(f"{sum(results)} of {len(results)} are exact")
    return 0 if results and all(results) else 1


def check(name: str, conv: layers.Layer, target: str) -> bool:
    kernel = tc.compile(tc.schedule(conv.prim_func(), target), target)
    inputs = conv.random_inputs()
    y, counted = kernel.interpret(*inputs)
    is_exact = np.array_equal(y, conv.reference(*inputs).astype(y.dtype))
    ratio = f"{2 * counted.matrix_macs / conv.flops:.2f}" if counted.matrix_macs else "direct rule"
    copies = "yes" if counted.async_copy_bytes else "no"
    print(f"{name:<30}{conv.layout:<8}{ratio:<22}{copies:<10}{'exact' if is_exact else 'WRONG'}", flush=True)
    return is_exact


if __name__ == "__main__":
    sys.exit(main())
