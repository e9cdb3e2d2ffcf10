"""Gives a function with no convolution its kernels."""

import functools
from collections.abc import Callable, Sequence

from tvm import tirx

from tir_conv import tir
from tir_conv.errors import ScheduleError
from tir_conv.hardware.device import Device
from tir_conv.hardware.textures import LANES
from tir_conv.rules.canonical import index_types, normal_form
from tir_conv.rules.cost.auxiliary import AuxiliaryKernel
from tir_conv.rules.plain import MAX_THREADS, kernel, stage
from tir_conv.rules.plain.kernel import Store
from tir_conv.rules.plain.rows import analysis, choosing
from tir_conv.rules.plain.rows.analysis import Definitions, Rows
from tir_conv.rules.plain.stage import Stage, count
from tir_conv.tir.evaluation import Sizes

Launch = tuple[Callable[[], tirx.Stmt], AuxiliaryKernel]  # what makes its kernel, and its work


def check(func: tirx.PrimFunc, device: Device) -> None:
    """Raises a `ScheduleError` if the function cannot be scheduled."""
    for each in stage.read(normal_form.without_dead_nests(func)):
        if (count := len(each.tensors)) > device.most_tensors:
            raise ScheduleError(
                f"it takes {count} tensors at once, and {device.model} binds {device.most_tensors}"
            )


def schedule(
    func: tirx.PrimFunc, device: Device, sizes: Sizes, may_share_rows: bool = True
) -> tuple[tirx.PrimFunc, list[AuxiliaryKernel]]:
    """The scheduled function, and the work of each launch."""
    func = _with_narrow_indices(normal_form.without_dead_nests(func))
    written = stage.read(func)
    stages = stage.inlined(written, device.most_tensors)
    definitions = {output: each for each in written for output in each.outputs}
    launches: list[Launch] = []
    while stages:
        rows = analysis.leading(stages, definitions) if may_share_rows else None
        taken, found = _leading(stages, rows, definitions, func, device, sizes)
        stages, launches = stages[taken:], launches + found
    body = [lower() for lower, _ in launches]
    stored = dict.fromkeys(each.buffer for each in tir.find(body, tirx.BufferStore))
    workspaces = [each for each in stored if each.scope() == "global" and each not in set(func.params)]
    func = tir.with_root(func, body=tir.sequence(body), alloc_buffers=workspaces)
    return func, [work for _, work in launches]


def _leading(
    stages: Sequence[Stage],
    rows: Rows | None,
    definitions: Definitions,
    func: tirx.PrimFunc,
    device: Device,
    sizes: Sizes,
) -> tuple[int, list[Launch]]:
    """How many of the first stages to take together, and their fastest launches."""

    def wanted(taken: int) -> set[tirx.Buffer]:
        return {*func.params, *(x for each in stages[taken:] for x in each.inputs - set(each.outputs))}

    def by_threads(taken: int) -> list[Launch]:
        return _by_threads(stages[:taken], wanted(taken), device, sizes)

    if rows is None:
        is_read_next = len(stages) == 2 and bool(stages[0].starts)
        return 1 + is_read_next, by_threads(1 + is_read_next)
    taken = len(rows.reductions)
    ways = [_by_blocks(rows.with_results_stored(wanted(taken)), device, sizes)]
    results = {each.result.source for each in rows.reductions}
    if not stages[taken:] or stages[taken].starts or results & wanted(taken + 1):
        return taken, _fastest([by_threads(taken), *ways], device)
    reader = _by_threads([stages[taken]], wanted(taken + 1), device, sizes)
    ways = [each + reader for each in ways if each]
    if whole := analysis.with_reader(rows, stages[taken], definitions):
        ways.append(_by_blocks(whole, device, sizes))
    return taken + 1, _fastest([by_threads(taken + 1), *ways], device)


def _fastest(ways: Sequence[list[Launch]], device: Device) -> list[Launch]:
    return min(filter(None, ways), key=lambda launches: sum(work.seconds(device) for _, work in launches))


def _by_blocks(rows: Rows, device: Device, sizes: Sizes) -> list[Launch]:
    return [(each.lowered, work) for each, work in choosing.fastest(rows, device, sizes)]


def _by_threads(
    wholes: Sequence[Stage], later: set[tirx.Buffer], device: Device, sizes: Sizes
) -> list[Launch]:
    """A thread for each element. `later` has the tensors that must outlive these stages."""
    stages = [each for whole in wholes for each in stage.sliced(whole, sizes)]
    kernels = [Store.of(each) if each.is_simple else each for each in stages]
    if _can_join(stages, sizes, device) and later.isdisjoint(stages[-2].outputs):
        kernels[-2:] = [Store(stages[-1].axes, stages[-1].body, stages[-2])]
    threads = min(MAX_THREADS, device.threads_per_block)
    # TVM would shrink a workspace that only one launch uses, by an analysis that symbolic sizes mislead.
    wanted = later | {x for each in stages for x in each.inputs - set(each.outputs)}
    return [
        (functools.partial(each.lowered, threads), each.work(sizes))
        if isinstance(each, Store)
        else (functools.partial(kernel.as_written, each, threads, wanted), _work(each, sizes))
        for each in kernels
    ]


def _with_narrow_indices(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """Relax counts in int64, which a GPU divides slowly."""
    if any(str(each.dtype) in ("int64", "uint64") for each in tir.all_tensors(func)):
        return func
    return index_types.narrowed(func)


def _can_join(stages: Sequence[Stage], sizes: Sizes, device: Device) -> bool:
    """Whether the last stage can compute the reduction before it as it goes, and hardly any element twice."""
    if len(stages) < 2 or not all(each.is_simple for each in stages[-2:]) or not stages[-2].starts:
        return False
    reduction, last = stages[-2:]
    if len(reduction.tensors | last.tensors) - 1 > device.most_tensors:
        return False
    loads = [
        each for each in tir.predicated_loads(last.body.value) if each[0].source in set(reduction.outputs)
    ]
    is_one_place = all(tir.same(load, loads[0][0]) and not predicates for load, predicates in loads)
    is_few = count(last.axes, sizes) < LANES * count(reduction.axes, sizes)  # a texel may have spare lanes
    return bool(loads) and not last.starts and is_one_place and is_few and not tir.loads(loads[0][0].indices)


def _work(of: Stage, sizes: Sizes) -> AuxiliaryKernel:
    threads, terms = count(of.axes, sizes), count(of.summed, sizes)
    return AuxiliaryKernel(of.outputs[0].name, threads, terms * len(tir.loads(of.body)), threads * terms * 4)
