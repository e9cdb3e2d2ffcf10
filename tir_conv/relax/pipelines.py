"""`pipeline`: from an imported model to a module that is ready for `tvm.compile`."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import tvm
from tvm import ir, relax, tirx
from tvm.s_tir import meta_schedule as ms

from tir_conv import targets, tir
from tir_conv.relax import scopes
from tir_conv.relax.graph import MAIN
from tir_conv.relax.network import chaining, preparing, scheduling
from tir_conv.relax.network.choices import Fusion
from tir_conv.relax.network.preparing import Options
from tir_conv.relax.network.steps import Network, Stored
from tir_conv.relax.simplify import conditions
from tir_conv.tir import annotations
from tir_conv.tir.evaluation import Sizes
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
    """Return a pass that folds, fuses, lays out and schedules a whole model for `tvm.compile`.

    The arguments are those of `build`.
    """
    target, device = targets.resolve(target)
    options = Options.checked(dtype, algorithm, allow_tf32, batch, sizes)
    # A call of Relax cannot store to one tensor through two parameters.
    options = replace(options, fusions=[each for each in Fusion if each is not Fusion.SHUFFLES])
    if device.texture_limits:  # `scopes` gives each call one whole tensor of its own to store
        options = replace(options, fusions=[Fusion.ROWS, Fusion.MOVES, Fusion.PROLOGUES])

    def run(mod: ir.IRModule, _: Any) -> ir.IRModule:
        network = preparing.prepare(mod, device, options, scheduling.served_by(database, target))
        network = chaining.decided(_with_callable_chains(network), target, database)
        functions = {
            name: scheduling.schedule(name, each, target, database)[0]
            for name, each in network.functions.items()
        }
        mod = _module(network, functions)
        return (
            scopes.with_textures(mod, list(functions), target, keeps_scopes=True)
            if device.texture_limits
            else mod
        )

    return tvm.transform.module_pass(run, opt_level=0, name="tir_conv.pipeline")


def _with_callable_chains(network: Network) -> Network:
    """A call passes the tensors that it stores in place before its new ones, so only its first can be one."""
    writers = collections.Counter(each for step in network.steps for each in step.results)
    chains = [each for each in network.chains if all(writers[x] == 1 for x in each.step.results[1:])]
    return replace(network, chains=chains)


def _module(network: Network, functions: Mapping[str, tirx.PrimFunc]) -> ir.IRModule:
    builder = relax.BlockBuilder()
    attrs = {SCHEDULED: True, **annotations.OPAQUE}
    names = {
        name: builder.add_func(f.without_attr("global_symbol").with_attr(attrs), name)
        for name, f in functions.items()
    }
    params = [relax.Var(each.name, relax.TensorType(each.shape, each.dtype)) for each in network.inputs]
    interface = network.interface
    symbols = {each.name: each for each in tir.find([each.shape for each in network.inputs], tirx.Var)}
    with builder.function(MAIN, params, {"num_input": len(params)}, pure=not interface.conditions):
        for each in interface.conditions:
            message = f"the inputs' sizes do not suit the model, which needs {each}"
            test = conditions.as_expr(each, symbols)
            builder.emit(relax.op.assert_op(test, format=message.replace("{", "{{").replace("}", "}}")))
        with builder.dataflow():
            outputs = emit_steps(builder, network, names, params, {})
            output = builder.emit_output(relax.Tuple(outputs) if interface.is_tuple else outputs[0])
        builder.emit_func_output(output)
    return builder.get()


def emit_steps(
    builder: relax.BlockBuilder,
    network: Network,
    functions: Mapping[str, ir.GlobalVar],
    inputs: Sequence[Any],
    sizes: Mapping[tirx.Var, tirx.Expr],
) -> list[Any]:
    """Emits each step's call on those inputs, and returns the outputs. A last step's is not bound yet."""
    values = dict(zip(network.inputs, inputs, strict=True))

    def value(stored: Stored) -> Any:
        return values[stored] if stored.constant is None else relax.const(stored.constant, stored.dtype)

    for step in network.steps:
        types = [relax.TensorType(tir.substitute(each.shape, sizes), each.dtype) for each in step.results]
        function, arguments = functions[step.function], list(map(value, step.arguments))
        if (first := step.results[0]) in values:  # an earlier step has stored another slice of it
            places = [len(arguments), *[-1] * (len(types) - 1)]
            call = relax.call_tir_inplace(function, [*arguments, values[first]], places, types)
        else:
            call = relax.call_tir(function, arguments, types)
        if len(types) == 1:
            values[first] = call if step is network.steps[-1] else builder.emit(call)
        else:
            made = builder.emit(call)
            values |= {each: builder.emit(relax.TupleGetItem(made, i)) for i, each in enumerate(step.results)}
    return list(map(value, network.outputs))
