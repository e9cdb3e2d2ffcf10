"""Draws layers against what the target's memory and arithmetic allow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tir_conv.cli import plots
from tir_conv.cli.text import printable
from tir_conv.cli.tuning import Result
from tir_conv.hardware.device import Device
from tir_conv.intrinsics import catalog

MOST_LABELS = 30


def draw(results: Sequence[Result], device: Device, path: Path) -> None:
    from matplotlib.figure import Figure

    layers = [each for each in results if each.tflops and each.same_as is None]
    axes = (figure := Figure((9, 6), layout="constrained")).subplots()
    intensities = [each.flops_per_byte or 1 for each in layers]
    span = np.geomspace(min([1, *intensities]) / 2, max([1000, *intensities]) * 2, 200)
    for label, peak in _peaks(layers, device).items():
        axes.loglog(span, np.minimum(peak, span * device.chip.memory_gb_per_s / 1e3), label=label)
    for kind, marker in (("measured", "o"), ("estimated", "x")):
        if points := [(each.flops_per_byte, each.tflops) for each in layers if each.time_kind == kind]:
            axes.scatter(*zip(*points, strict=True), marker=marker, color="black", label=f"layers, {kind}")
    for each in layers if len(layers) <= MOST_LABELS else ():
        at = each.flops_per_byte, each.tflops
        axes.annotate(
            printable(each.name)[-30:], at, (4, 4), textcoords="offset points", size=6, parse_math=False
        )
    stand_in = f", with the roofs of {device.chip.name}" * (device.chip.name != device.model)
    axes.set_title(device.model + ", a CPU driver" * device.is_cpu + stand_in, parse_math=False)
    axes.set(xlabel="FLOPs for each byte of the inputs and the output", ylabel="TFLOPS")
    axes.legend()
    plots.save(figure, path)


def _peaks(layers: Sequence[Result], device: Device) -> dict[str, float]:
    chip = device.chip
    tera = 2 * chip.sms * chip.clock_ghz / 1e3
    peaks = {"fp32 lanes": chip.architecture.fp32_lanes * tera}
    for dtype in sorted({str(each.dtype) for each in layers if each.instruction and chip.matrix_macs}):
        multiplied = "tfloat32" if dtype == "float32" else dtype
        rate = max((each.rate for each in catalog.available(device) if each.dtype == multiplied), default=1)
        peaks[f"matrix units, {dtype}"] = chip.matrix_macs * rate * tera
    return peaks
