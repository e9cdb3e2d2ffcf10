"""`pipeline`: from an imported model to a module that is ready for `tvm.compile`."""

from collections.abc import Mapping
from typing import Any

import tvm
from tvm import ir, relax, tirx
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from tir_conv import targets
from tir_conv.evaluation import Sizes
from tir_conv.relax import scopes
from tir_conv.relax.fusing import OPAQUE
from tir_conv.relax.graph import MAIN
from tir_conv.relax.network import preparing, scheduling
from tir_conv.relax.network.preparing import Options
from tir_conv.relax.network.steps import Network, Stored
from tir_conv.tuning.functions import SCHEDULED


def pipeline(
    target: targets.TargetSpec,
    database: ms.Database | None = None,
    dtype: str | None = None,
    *,
    algorithm: str = "direct",
    allow_tf32: bool = False,
    batch: int | None = None,
    sizes: Sizes | None = None,
) -> ir.transform.Pass:
    """One pass that folds, fuses, lays out and schedules a whole model.

    `dtype` is what its tensors are stored in: by default what its convolutions take. Sums are in fp32.
    `algorithm` is "direct", "winograd" wherever that applies, or "fastest" by estimate.
    `batch` and `sizes`, by the model's own names, say where to choose the tilings.
    """
    target, device = targets.resolve(target)
    options = Options.checked(dtype, algorithm, allow_tf32, batch, sizes)

    def run(mod: ir.IRModule, _: Any) -> ir.IRModule:
        network = preparing.prepare(mod, device, options)
        functions = {
            name: scheduling.schedule(name, each, target, database)[0]
            for name, each in network.functions.items()
        }
        return _module(network, functions, target)

    return tvm.transform.module_pass(run, opt_level=0, name="tir_conv.pipeline")


def _module(network: Network, functions: Mapping[str, tirx.PrimFunc], target: Target) -> ir.IRModule:
    builder, places = relax.BlockBuilder(), scopes.Places(target)
    attrs = {SCHEDULED: True, "op_pattern": OPAQUE}
    names = {
        name: builder.add_func(f.without_attr("global_symbol").with_attr(attrs), name)
        for name, f in functions.items()
    }
    values = {each: relax.Var(each.name, relax.TensorType(each.shape, each.dtype)) for each in network.inputs}

    def value(stored: Stored) -> Any:
        if stored not in values:
            values[stored] = places.moved(builder, relax.const(stored.constant, stored.dtype), stored.scope)
        return values[stored]

    with builder.function(MAIN, list(values.values()), {"num_input": len(values)}):
        for a, b in network.equalities:
            builder.match_cast(relax.ShapeExpr([a]), relax.ShapeType([b]))
        with builder.dataflow():
            for step in network.steps:
                result = places.type(step.result.shape, step.result.dtype, step.result.scope)
                values[step.result] = builder.emit(
                    relax.call_tir(names[step.function], list(map(value, step.arguments)), result)
                )
            outputs = list(map(value, network.outputs))
            output = builder.emit_output(relax.Tuple(outputs) if network.is_tuple else outputs[0])
        builder.emit_func_output(output)
    return places.declared(builder.get())
