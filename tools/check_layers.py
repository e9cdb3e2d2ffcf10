"""Compiles whole layers in NHWC and NCHW, runs them, and compares them exactly.

CUDA kernels run in the interpreter, and Vulkan and Adreno kernels on this machine's device.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import layers
import tir_conv as tc
from tir_conv.runtime.kernel import CudaKernel, OpenClKernel


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a JSON list of layers (default: tools/layers.py)")
    parser.add_argument("--target", default="nvidia/nvidia-a100")
    parser.add_argument("--dtype", default="float16")
    parser.add_argument("--accumulator", default="")
    parser.add_argument("--match", default="", help="only layers whose name contains this")
    parser.add_argument("--layouts", nargs="+", default=["NHWC", "NCHW"])
    options = parser.parse_args()
    print(f"{'layer':<30}{'layout':<8}{'result':<8}matrix or texture units (counted)")
    results = []
    for layout in options.layouts:
        changes = {"layout": layout, "dtype": options.dtype, "accumulator": options.accumulator}
        found = layers.read(options.file, **changes) if options.file else layers.networks(**changes)
        results += [
            check(name, conv, options.target) for name, conv in found.items() if options.match in name
        ]
    print(f"{sum(results)} of {len(results)} are exact")
    return 0 if results and all(results) else 1


def check(name: str, conv: layers.Layer, target: str) -> bool:
    kernel = tc.compile(tc.schedule(conv.prim_func(), target), target)
    inputs = conv.random_inputs()
    if isinstance(kernel, CudaKernel):
        y, counted = kernel.interpret(*inputs)
        use = counted.matrix_macs and f"{2 * counted.matrix_macs / conv.flops:.2f}x the useful multiply-adds"
        use = use and use + ", with cp.async" * bool(counted.async_copy_bytes)
    elif isinstance(kernel, OpenClKernel):
        images = sum(tensor.scope != "global" for tensor in kernel.program.plan.tensors)
        y, use = (
            kernel(*inputs),
            images and f"{images} textures, {len(kernel.program.plan.launches)} launches",
        )
    else:
        y, use = kernel(*inputs), ", ".join(map(str, kernel.program.matrices))
    is_exact = np.array_equal(y, conv.reference(*inputs).astype(y.dtype))
    print(f"{name:<30}{conv.layout:<8}{'exact' if is_exact else 'WRONG':<8}{use or 'none'}", flush=True)
    return is_exact


if __name__ == "__main__":
    sys.exit(main())
