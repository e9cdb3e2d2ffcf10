"""What a whole model's launches will be, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tvm import ir
from tvm.s_tir import meta_schedule as ms

from tir_conv import targets
from tir_conv.hardware.device import Device
from tir_conv.relax.graph import spelled_nodes
from tir_conv.relax.network import chaining, preparing, scheduling, timeline
from tir_conv.relax.network.preparing import Options
from tir_conv.relax.network.scheduling import Summary
from tir_conv.relax.network.steps import Network
from tir_conv.tir.evaluation import Sizes
from tir_conv.tuning import explanation
from tir_conv.tuning.explanation import Explanation
from tir_conv.tuning.functions import has_convolution


@dataclass(frozen=True)
class ModelExplanation:
    """Print it, or read its fields."""

    steps: Sequence[tuple[str, Summary]]  # each call's function in order, and what runs it
    layers: Mapping[str, Explanation]  # of each function with a product, by its name
    device: Device
    sizes: Sizes  # that the figures are for, of each symbolic size
    declined: Sequence[str] = ()  # why each fusion that was possible is not used
    overlapped: float = 0  # the seconds that are saved by running branches side by side

    @property
    def seconds(self) -> float:
        return sum(summary.seconds for _, summary in self.steps) - self.overlapped

    def __str__(self) -> str:
        rows = [("function", "dtype", "rule", "instruction", "launches", "time", "nodes")]
        rows += [
            (
                name,
                each.dtype,
                each.rule,
                each.instruction or "none",
                str(each.launches),
                f"{each.seconds * 1e6:,.1f} us ({each.kind})",
                spelled_nodes(each.nodes),
            )
            for name, each in self.steps
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        layers = (f"{name}\n{each}" for name, each in self.layers.items())
        return "\n\n".join([*layers, table, "\n".join([*self.not_fused, self.total])])

    __repr__ = __str__

    @property
    def share_between_products(self) -> float:
        """That of the time which goes to steps with no convolution, dense layer or matmul."""
        plain = sum(each.seconds for _, each in self.steps if each.rule == scheduling.PLAIN)
        return plain and plain / sum(each.seconds for _, each in self.steps)

    @property
    def total(self) -> str:
        """The sum of the functions' times, with where they come from."""
        summaries = [summary for _, summary in self.steps]
        kinds = " and ".join(sorted({each.kind for each in summaries}))
        at = "".join(f", at {name}={size}" for name, size in self.sizes.items())
        driver = ", a CPU driver, so they say nothing of a GPU" * self.device.is_cpu
        total = f"The times add up to {(self.seconds + self.overlapped) * 1e6:,.1f} us"
        beside = f" Branches side by side are estimated to save {self.overlapped * 1e6:,.1f} us of that."
        between = f"{self.share_between_products:.0%} of the time is between products."
        return (
            f"{between} {total}: {kinds} for {self.device.model}{driver}{at}.{beside * bool(self.overlapped)}"
        )

    @property
    def not_fused(self) -> list[str]:
        return [f"Not fused: {each}." for each in self.declined]


def of_network(
    network: Network, summaries: Mapping[str, Summary], layers: Mapping[str, Explanation], device: Device
) -> ModelExplanation:
    told = timeline.of(network, summaries, device)
    steps = [(step.function, summary) for step, summary in zip(network.steps, told.summaries, strict=True)]
    overlapped = round(sum(each.seconds for each in told.summaries) - told.seconds, 12)
    return ModelExplanation(steps, layers, device, network.sizes, network.declined, overlapped)


def explain(
    mod: ir.IRModule, target: targets.TargetSpec, database: ms.Database | None, options: Options
) -> ModelExplanation:
    target, device = targets.resolve(target)
    network = preparing.prepare(mod, device, options, scheduling.served_by(database, target))
    network = chaining.decided(network, target, database)
    summaries, layers = {}, {}
    for name, function in network.functions.items():
        if has_convolution(function.func):
            request = scheduling.request_for(function, target, database)
            summaries[name], layers[name] = scheduling.summary_of(request), explanation.of_request(request)
        else:
            summaries[name] = scheduling.schedule(name, function, target, database)[1]
    return of_network(network, summaries, layers, device)
