"""From an imported model and a caller's arguments to a `Network`. All that is refused is refused here."""

from dataclasses import dataclass
from typing import Any

from tvm import ir, relax, tirx

from tir_conv import tir
from tir_conv.device import Device
from tir_conv.errors import TVM_ERRORS, ArgumentError, ScheduleError, cause_of
from tir_conv.evaluation import Sizes, at_sizes
from tir_conv.relax import graph
from tir_conv.relax.graph import FLOATS, Graph, has_shape, shape_of
from tir_conv.relax.groups import CALL_TIR
from tir_conv.relax.layers import name_of
from tir_conv.relax.network import canonical, steps
from tir_conv.relax.network.choices import ALGORITHMS, Choices
from tir_conv.relax.network.steps import Network
from tir_conv.relax.network.storage import Form
from tir_conv.rules.analysis.sizes import LIKELY_SIDES
from tir_conv.rules.stages import schedule as stages
from tir_conv.threads import one_at_a_time
from tir_conv.tuning.functions import SCHEDULED, has_convolution
from tir_conv.tuning.registry import register
from tir_conv.workloads import arguments


@dataclass(frozen=True)
class Options:
    """The arguments that `pipeline`, `build` and `explain` share."""

    dtype: str | None
    algorithm: str
    allow_tf32: bool
    batch: int | None
    sizes: Any  # which only the model can check

    @staticmethod
    def checked(dtype: Any, algorithm: Any, allow_tf32: Any, batch: Any, sizes: Any) -> "Options":
        return Options(
            None if dtype is None else arguments.dtype("dtype", dtype, FLOATS),
            arguments.choice("algorithm", algorithm, ALGORITHMS),
            arguments.flag("allow_tf32", allow_tf32),
            None if batch is None else arguments.integer("batch", batch),
            sizes,
        )


@one_at_a_time
def prepare(mod: Any, device: Device, options: Options) -> Network:
    register()
    graph.check_plain("mod", mod)
    _check_operators(given := Graph(mod))
    precision = options.dtype or canonical.own_precision(mod)
    allow_tf32 = options.allow_tf32 and precision == "float32"
    form = Form(device, precision, _sizes(given, options.batch, options.sizes), allow_tf32)
    if reason := device.why_no_dtype(form.precision):
        raise ArgumentError(f"dtype {form.precision!r} does not suit the target: {reason}")
    try:
        _check_shapes(model := Graph(canonical.canonical(mod)))
        network = steps.take_apart(model, Choices(model, form, options.algorithm))
    except ArgumentError:
        raise
    except TVM_ERRORS as error:
        raise ScheduleError(f"TVM cannot lower the model: {cause_of(error)}") from None
    for a, b in network.equalities if options.sizes else ():
        if at_sizes(a, form.sizes) != at_sizes(b, form.sizes):
            raise ArgumentError(
                f"sizes {dict(form.sizes)} do not suit the model, which needs {a} to equal {b}"
            )
    for name, function in network.functions.items():
        _check_function(name, function.func)
    return network


def _sizes(model: Graph, batch: Any, sizes: Any) -> Sizes:
    """A number for each symbolic size: the caller's, or a likely one."""
    names = [var.name for var in graph.symbols_of(model)]
    shapes = list(map(shape_of, model.inputs))
    inner = {var.name for var in tir.find([each[1:] for each in shapes], tirx.Var)}
    side = LIKELY_SIDES[min(len(inner), len(LIKELY_SIDES)) - 1]
    likely = {name: side if name in inner else batch or 1 for name in names}
    return likely | ({} if sizes is None else arguments.sizes("sizes", sizes, names))


def _check_operators(model: Graph) -> None:
    if any(SCHEDULED in (each.attrs or {}) for each in model.mod.functions.values()):
        raise ArgumentError("mod has scheduled functions: pass the model as it was imported")
    calls = [
        each.value
        for each in model.bindings
        if isinstance(each.value, ir.Call) and not ir.is_prim_expr(each.value)
    ]
    lacking = {
        name_of(call) or str(getattr(call.op, "name_hint", call.op)) for call in calls if not _is_known(call)
    }
    if lacking:
        raise ArgumentError(
            f"nothing supports the model's operator{'s' * (len(lacking) > 1)} {', '.join(sorted(lacking))}"
        )


def _is_known(call: ir.Call) -> bool:
    return name_of(call) in (CALL_TIR, "relax.shape_of") or (
        bool(name_of(call)) and call.op.get_attr("FLegalize") is not None
    )


def _check_shapes(model: Graph) -> None:
    known = set(graph.symbols_of(model))
    for binding in (each for each in model.bindings if isinstance(each.var.ty, relax.TensorType)):
        if not has_shape(binding.var) or not set(tir.find(shape_of(binding.var), tirx.Var)) <= known:
            raise ArgumentError(
                f"the shape that {model.label(binding)} gives does not follow from those of the inputs"
            )


def _check_function(name: str, func: tirx.PrimFunc) -> None:
    try:
        if not has_convolution(func):
            stages.check(func)
    except ScheduleError as error:
        operators = name.rpartition("_")[0]
        raise ArgumentError(f"nothing can schedule the model's {operators}, as {error}") from None
