"""Draws where a model's time goes: a bar for each step, in the order that they run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tir_conv.cli import plots
from tir_conv.cli.text import printable
from tir_conv.relax.network.scheduling import PLAIN, Summary

LABELLED = 5  # of the longest steps of each kind


def draw(steps: Sequence[tuple[str, Summary]], total: str, path: Path) -> None:
    """`total` is the sentence that says what the times are."""
    from matplotlib.figure import Figure

    axes = (figure := Figure((11, 6), layout="constrained")).subplots()
    micros = [summary.seconds * 1e6 for _, summary in steps]
    for is_plain, label, colour in (
        (False, "products", "tab:blue"),
        (True, "between products", "tab:orange"),
    ):
        if own := [i for i, (_, summary) in enumerate(steps) if (summary.rule == PLAIN) == is_plain]:
            axes.bar([i + 1 for i in own], [micros[i] for i in own], label=label, color=colour)
        for i in sorted(own, key=micros.__getitem__)[-LABELLED:]:
            style: dict[str, Any] = {"size": 7, "rotation": 90, "ha": "center", "parse_math": False}
            axes.annotate(
                printable(steps[i][0]), (i + 1, micros[i]), (0, 3), textcoords="offset points", **style
            )
    axes.set_title(total.replace(". ", ".\n", 1), size=10, parse_math=False)
    axes.set(xlabel="step", ylabel="microseconds", ylim=(0, 1.5 * max(micros)))
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside lower center", ncols=2)
    plots.save(figure, path)
