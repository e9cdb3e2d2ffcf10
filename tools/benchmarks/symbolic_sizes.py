"""Counts the main loop's SASS for sm_80 with and without a symbolic height and width, or zero points.

Both kernels of a pair have the same tiling. Exits with 1 if a figure misses its target.
"""

import logging
import sys
from dataclasses import replace

import layers
import tir_conv as tc
from benchmarks.counting import sass

TARGET = "nvidia/nvidia-a100"
MOST = 1.15


def loops(conv: tc.Conv2d) -> list[sass.Code | None]:
    """The fixed kernel's main loop and the symbolic one's, where they copy asynchronously."""
    symbolic, sizes = replace(conv, height="h", width="w").prim_func(), {"h": conv.height, "w": conv.width}
    tiling = tc.explain(symbolic, TARGET, sizes=sizes).blocks[0].chosen
    schedules = [
        tc.schedule(conv.prim_func(), TARGET, tiling=tiling),
        tc.schedule(symbolic, TARGET, sizes=sizes, tiling=tiling),
    ]
    return [sass.read(tc.compile(each, TARGET).program.cubin)[1] for each in schedules]


def added_by_zero_point(conv: tc.Conv2d) -> int | None:
    """The instructions that the activations' zero point adds to the main loop of a layer that requantizes."""
    plain = replace(
        conv, dtype="uint8", weight_dtype="int8", out_dtype="uint8", accumulator="", weight_layout="OHWI"
    )
    funcs = [plain.prim_func(), replace(plain, x_zero_point=True, folded_sums=True).prim_func()]
    tiling = tc.explain(funcs[1], TARGET).blocks[0].chosen
    kernels = [tc.compile(tc.schedule(func, TARGET, tiling=tiling), TARGET) for func in funcs]
    without, with_it = (sass.read(each.program.cubin)[1] for each in kernels)
    return len(with_it.instructions) - len(without.instructions) if without and with_it else None


def main() -> int:
    logging.disable(logging.INFO)
    ratios, divisions = {}, 0
    for name, conv in layers.resnet50(batch=32).items():
        fixed, symbolic = loops(conv)
        if fixed and symbolic:
            ratios[name] = len(symbolic.instructions) / len(fixed.instructions)
            # A division takes a reciprocal or a subroutine. A call that the fixed loop has too is neither.
            divisions += symbolic.count("MUFU") + max(0, symbolic.count("CALL") - fixed.count("CALL"))
            print(f"{name}: {len(symbolic.instructions)} against {len(fixed.instructions)}", flush=True)
    worst = max(ratios, key=ratios.__getitem__)
    is_missed = ratios[worst] > MOST
    print(f"largest ratio (counted): {ratios[worst]:.2f} for {worst}, at most {MOST}{', MISSED' * is_missed}")
    print(f"divisions in the symbolic loops (counted): {divisions}")
    added = [n for n in map(added_by_zero_point, layers.resnet50(batch=32).values()) if n is not None]
    print(
        f"instructions that a zero point adds to {len(added)} loops (counted): {min(added)} to {max(added)}"
    )
    return int(is_missed or divisions > 0 or max(added) > 0)


if __name__ == "__main__":
    sys.exit(main())
