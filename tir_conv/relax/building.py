"""`build`: a whole model as one `Kernel`."""

import contextlib
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tvm import ir, tirx
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.utils import cpu_count
from tvm.target import Target

from tir_conv import targets
from tir_conv.errors import ArgumentError
from tir_conv.process.threads import one_at_a_time
from tir_conv.relax.network import chaining, linking, preparing, scheduling, timeline
from tir_conv.relax.network.choices import Fusion
from tir_conv.relax.network.preparing import Options
from tir_conv.relax.network.scheduling import Summary
from tir_conv.relax.network.steps import Network
from tir_conv.runtime.kernel import Kernel
from tir_conv.targets import compiling
from tir_conv.targets.backend import backend_of
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import Sizes
from tir_conv.tuning.measure.workers import Failure, Workers

FUNCTIONS_A_WORKER = 8  # with fewer, starting it takes longer than it saves
TIMEOUT = 600  # seconds, for a worker to compile one function


@dataclass(frozen=True)
class Built:
    kernel: Kernel[Any]
    network: Network  # with its chains decided on
    # By each function's name:
    parts: Mapping[str, Kernel[Any]]
    summaries: Mapping[str, Summary]


def build(
    mod: ir.IRModule,
    target: targets.TargetSpec,
    database: ms.Database | None = None,
    dtype: str | None = None,
    *,
    algorithm: str = "direct",
    allow_tf32: bool = False,
    batch: int | None = None,
    sizes: Sizes | None = None,
) -> Kernel[Any]:
    """Compile a whole model and its weights into one kernel.

    The kernel takes and returns the model's own dtypes and layouts.

    Args:
        mod: A Relax module, such as `from_onnx` and `from_torch` return.
        target: A target, or anything that `tir_conv.target` takes.
        database: Tuning records. Without one, the cost model picks.
        dtype: The type that weights and activations are stored in. By default it is the one that the model's
            convolutions take.
        algorithm: `"direct"`, `"winograd"` wherever that applies, or `"fastest"` to choose by the estimates.
        allow_tf32: Whether the matrix units may round fp32 operands to TF32.
        batch: The value of a symbolic batch to choose the tilings for.
        sizes: The values of other symbolic sizes, by the model's own names.
    """
    target, device = targets.resolve(target)
    options = Options.checked(dtype, algorithm, allow_tf32, batch, sizes)
    network = preparing.prepare(mod, device, options, scheduling.served_by(database, target))
    return compile_network(network, target, database).kernel


def compile_network(
    network: Network, target: Target, database: ms.Database | None, on_progress: Callable[[str], object] = str
) -> Built:
    """Schedules the functions here while other processes compile them, and links them."""
    backend = backend_of(device := targets.device_of(target))
    backend.check_compiler()
    network, summaries, jobs = (
        chaining.decided(network, target, database),
        dict[str, Summary](),
        list[bytes](),
    )
    constants = _constants(network) if Fusion.EARLY in network.fusions else {}

    def scheduled() -> Iterator[tuple[bytes]]:
        for name, function in network.functions.items():
            func, summaries[name] = scheduling.schedule(name, function, target, database)
            jobs.append(_job(func, constants.get(name, ()), target, name))
            on_progress(name)
            yield (jobs[-1],)

    results = _in_workers(scheduled(), len(network.functions) // FUNCTIONS_A_WORKER)
    # What failed there is tried here, which has the caller's own extensions, and raises the true error.
    parts = {
        name: _compile(job) if isinstance(result, Failure) else result
        for name, job, result in zip(network.functions, jobs, results, strict=True)
    }
    if not (kind := type(next(iter(parts.values())))).runs_networks:
        raise ArgumentError(f"target is for {backend.title}, whose kernels cannot be joined into a network")
    programs, after = (
        {name: each.program for name, each in parts.items()},
        timeline.of(network, summaries, device).after,
    )
    return Built(kind(linking.link(network, programs, after)), network, parts, summaries)


def _constants(network: Network) -> dict[str, set[int]]:
    """The positions at which every call of each function passes a constant."""
    found: dict[str, set[int]] = {}
    for step in network.steps:
        own = {i for i, each in enumerate(step.arguments) if each.constant is not None}
        found[step.function] = own & found.get(step.function, own)
    return found


@one_at_a_time
def _job(func: tirx.PrimFunc, constants: Collection[int], target: Target, name: str) -> bytes:
    return pickle.dumps((func.with_attr(annotations.CONSTANTS, sorted(constants)), target, name))


def _in_workers(jobs: Iterator[tuple[bytes]], wanted: int) -> list[Any]:
    if (count := min(wanted, cpu_count())) < 2:
        return [_compile(*job) for job in jobs]
    with contextlib.closing(Workers(count, TIMEOUT)) as workers:
        return workers.map(_compile, jobs)


@one_at_a_time
def _compile(job: bytes) -> Kernel[Any]:
    func, target, name = pickle.loads(job)
    return compiling.compile(func, target, name=name)
