"""`build`: compiles a whole model, saves it, checks it, and says what it launches."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tir_conv as tc
from tir_conv import targets
from tir_conv.cli import checking, plots, report, timeline
from tir_conv.cli.one_layer import open_database
from tir_conv.errors import ArgumentError
from tir_conv.frontends import reading
from tir_conv.hardware.dtypes import numpy_dtype
from tir_conv.process.notices import progress_bar
from tir_conv.relax import building, explaining
from tir_conv.relax.building import Built
from tir_conv.relax.graph import spelled_nodes
from tir_conv.relax.network import preparing, scheduling
from tir_conv.relax.network.preparing import Options
from tir_conv.relax.network.scheduling import Summary
from tir_conv.runtime import arrays, memory, saving
from tir_conv.targets.backend import backend_of
from tir_conv.tir.evaluation import Sizes

_COLUMNS = ("launch", "dtype", "rule", "instruction", "time, us", "kind", "nodes")


def run(
    model: Path,
    spec: str,
    out: Path,
    records: Path | None,
    options: Options,
    check: bool,
    measure: bool,
    plot: Path | None,
) -> bool:
    """Whether all went well. What is wrong with the arguments is refused before the long work."""
    target, device = targets.resolve(spec)
    saving.check_destination("--out", out)
    if plot:
        plots.check(plot)
    if measure and (reason := backend_of(device).why_not_local(device)):
        raise ArgumentError(f"--measure needs the target's device: {reason}")
    database, source = open_database(records), checking.source_of(model) if check else None
    with progress_bar(True) as bar:
        task = bar.add_task("reading", total=None)
        network = preparing.prepare(
            reading.from_any(model), device, options, scheduling.served_by(database, target)
        )
        bar.update(task, total=len(network.functions) + 1)
        built = building.compile_network(
            network, target, database, lambda name: bar.update(task, advance=1, description=name)
        )
        built.kernel.save(out)
        bar.update(task, completed=len(network.functions) + 1, description="saved")
    network = built.network
    told = explaining.of_network(network, _measured(built) if measure else built.summaries, {}, device)
    notes = [*told.not_fused, _contents(built.kernel, network.sizes, out), told.total]
    if measure:
        notes.append(
            f"The whole model takes {_seconds(built.kernel, network.sizes) * 1e6:,.1f} us: measured."
        )
    verdict = source.compare(tc.load(out), network) if source else None
    report.print_rows(_COLUMNS, _rows(built, told), [*notes, str(verdict)] if verdict else notes)
    if plot:
        timeline.draw(told.steps, told.total, plot)
    return verdict is None or verdict.has_passed


def _rows(built: Built, told: explaining.ModelExplanation) -> Iterator[list[str]]:
    for function, summary in told.steps:
        first, *others = (each.name for each in built.parts[function].program.plan.launches)
        cells = [summary.dtype, summary.rule, summary.instruction or "none"]
        yield [first, *cells, f"{summary.seconds * 1e6:,.1f}", summary.kind, spelled_nodes(summary.nodes)]
        yield from ([name, *cells, "in the above", "", ""] for name in others)


def _contents(kernel: tc.Kernel[Any], sizes: Sizes, out: Path) -> str:
    plan = kernel.program.plan
    activations = memory.Placement(plan, arrays.shapes_at(plan, sizes)).bytes
    weights = sum(each.nbytes for each in kernel.linked.weights.values())
    counts = f"Weights: {weights / 1e6:,.2f} MB. Activations: {activations / 1e6:,.2f} MB (counted)."
    return f"Launches: {len(plan.launches)}. {counts} Saved in {str(out)!r}."


def _measured(built: Built) -> dict[str, Summary]:
    """With each function's own time on this machine's device."""
    return {
        name: replace(
            each, seconds=_seconds(built.parts[name], built.network.functions[name].sizes), kind="measured"
        )
        for name, each in built.summaries.items()
    }


def _seconds(kernel: tc.Kernel[Any], sizes: Sizes) -> float:
    tensors = [each for each in kernel.program.plan.tensors if each.role == "input"]
    inputs = [checking.drawn(arrays.shape_of(each, sizes), numpy_dtype(each.dtype)) for each in tensors]
    return statistics.median(kernel.time(*inputs))
