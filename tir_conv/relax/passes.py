"""`LegalizeConvs` and `ScheduleConvs`."""

import functools
from collections.abc import Callable
from typing import Any

import tvm
from tvm import ir, relax, tirx
from tvm.s_tir import meta_schedule as ms

from tir_conv import targets, tir
from tir_conv.device import Device
from tir_conv.errors import ArgumentError, ScheduleError
from tir_conv.evaluation import Sizes
from tir_conv.notices import say_once
from tir_conv.relax import fusing, groups, layers, scopes
from tir_conv.relax.sizes import by_function
from tir_conv.rules.problem import DEFAULT_MAX_EXTRA_FLOPS, readable_errors
from tir_conv.tuning import weights
from tir_conv.tuning.functions import SCHEDULED, has_convolution
from tir_conv.tuning.registry import register
from tir_conv.tuning.request import has_record
from tir_conv.tuning.scheduling import schedule
from tir_conv.workloads import arguments, layouts
from tir_conv.workloads.conv import Convolution

IsTuned = Callable[[tirx.PrimFunc], bool]


def LegalizeConvs(*, allow_tf32: bool = False, target: targets.TargetSpec | None = None) -> ir.transform.Pass:
    """Each convolution, such as `nn.conv2d`, becomes a call of an annotated PrimFunc, epilogue and all.

    One that no workload fits stays as it is, with a warning that says why. Given a `target`, constant
    weights get the layout that its instructions need.
    """
    device = None if target is None else targets.device_of(target)
    return _legalizing(allow_tf32, device, is_tuned=lambda func: False)


def _legalizing(allow_tf32: bool, device: Device | None, is_tuned: IsTuned) -> ir.transform.Pass:
    allow_tf32 = arguments.flag("allow_tf32", allow_tf32)

    def legalize(mod: ir.IRModule, _: Any) -> ir.IRModule:
        register()
        legalizer = _Legalizer(mod, allow_tf32, device, is_tuned)
        with readable_errors():
            for name, func in mod.functions_items():
                if isinstance(func, relax.Function) and not any(
                    key in func.attrs for key in ("Codegen", "Composite")
                ):
                    legalizer.builder_.update_func(name, legalizer.rewrite(func))
        return legalizer.builder_.get()

    return tvm.transform.module_pass(legalize, opt_level=0, name="LegalizeConvs")


def ScheduleConvs(
    target: targets.TargetSpec,
    database: ms.Database | None = None,
    *,
    allow_tf32: bool = False,
    max_extra_flops: float = DEFAULT_MAX_EXTRA_FLOPS,
    batch: int | None = None,
    sizes: Sizes | None = None,
) -> ir.transform.Pass:
    """`LegalizeConvs`, and then `tir_conv.schedule` on each annotated PrimFunc that has no schedule yet.

    `sizes` goes by the model's own names. A function that cannot be scheduled stays as it is, with a warning.
    """
    target, device = targets.resolve(target)
    max_extra_flops = arguments.non_negative("max_extra_flops", max_extra_flops)
    batch = None if batch is None else arguments.integer("batch", batch)
    is_tuned = functools.partial(has_record, target=target, database=database, batch=batch)
    legalize = _through_tuples(_legalizing(allow_tf32, device, is_tuned), is_tuned)

    def scheduled(name: str, func: tirx.PrimFunc, own: Sizes) -> tirx.PrimFunc:
        try:
            sch = schedule(func, target, database, max_extra_flops=max_extra_flops, batch=batch, sizes=own)
        except ScheduleError as error:
            say_once(f"function {name!r} is left as it is, since it cannot be scheduled: {error}")
            return func
        done = sch.mod["main"].with_attr(SCHEDULED, True)
        return done if "global_symbol" in func.attrs else done.without_attr("global_symbol")

    def run(given: ir.IRModule, _: Any) -> ir.IRModule:
        mod = legalize(given).clone()
        ours = {name: func for name, func in mod.functions_items() if has_convolution(func)}
        if not ours and not _calls_convolutions(given):  # each of which has had a warning of its own
            say_once("ScheduleConvs found no convolution to schedule; it must run before LegalizeOps")
        within = {} if sizes is None else by_function(mod, sizes)
        for name, func in ours.items():
            if SCHEDULED not in func.attrs:
                mod[name] = scheduled(name.name_hint, func, within.get(name.name_hint, {}))
        names = [name.name_hint for name in ours if scopes.takes_textures(mod[name])]
        return scopes.with_textures(mod, names, target, keeps_scopes=False) if names else mod

    return tvm.transform.module_pass(run, opt_level=0, name="ScheduleConvs")


def _through_tuples(legalize: ir.transform.Pass, is_tuned: IsTuned) -> Callable[[ir.IRModule], ir.IRModule]:
    """Lets epilogues go past the tuple that a decomposed batch norm leaves, unless the shorter were tuned."""

    def run(mod: ir.IRModule) -> ir.IRModule:
        shorter, functions = legalize(mod), list(mod.functions.values())
        if not tir.find([each for each in functions if isinstance(each, relax.Function)], relax.TupleGetItem):
            return shorter
        longer = legalize(_without_tuples(mod))
        kept = list(longer.functions.values())
        lost = [
            each for each in shorter.functions.values() if not any(tir.same(each, other) for other in kept)
        ]
        return shorter if any(map(is_tuned, filter(has_convolution, lost))) else longer

    return run


def _without_tuples(mod: ir.IRModule) -> ir.IRModule:
    mod = relax.transform.CanonicalizeBindings()(mod).clone()
    for name, func in mod.functions_items():
        if isinstance(func, relax.Function):
            mod[name] = relax.analysis.remove_all_unused(func)
    return mod


def _calls_convolutions(mod: ir.IRModule) -> bool:
    functions = [func for func in mod.functions.values() if isinstance(func, relax.Function)]
    return any(layers.name_of(call) in layers.KINDS for call in tir.find(functions, ir.Call))


@relax.expr_functor.mutator
class _Legalizer(relax.PyExprMutator):
    def __init__(self, mod: ir.IRModule, allow_tf32: bool, device: Device | None, is_tuned: IsTuned) -> None:
        super().__init__(mod.clone())
        self._mod, self._allow_tf32, self._device, self._is_tuned = mod, allow_tf32, device, is_tuned
        self._groups: dict[relax.Var, tuple[Convolution, list[Any]]] = {}  # by each member
        self._constants: dict[relax.Var, ir.GenericConst] = {}

    def rewrite(self, func: relax.Function) -> relax.Function:
        uses = groups.count_uses(func)
        for block in tir.find(func, relax.BindingBlock):
            bindings = list(block.bindings)
            self._constants |= {
                each.var: each.value for each in bindings if isinstance(each.value, ir.GenericConst)
            }
            for i, binding in enumerate(bindings):
                if layers.name_of(binding.value) in layers.KINDS and (conv := self._describe(binding)):
                    free = [each for each in bindings[i + 1 :] if each.var not in self._groups]
                    group = groups.epilogue(self._mod, binding, free, uses)
                    self._groups |= {member.var: (conv, group) for member in group}
        return self.visit_expr(func)

    def visit_var_binding_(self, binding: relax.VarBinding) -> None:
        if binding.var not in self._groups:
            super().visit_var_binding_(binding)
            return
        conv, group = self._groups[binding.var]
        if not binding.same_as(group[-1]):
            return
        conv = self._with_best_layout(conv, group)
        weight = self._weight(conv, call := group[0].value)
        func, given = fusing.fuse(self._mod, conv, [call.args[0], weight], group)
        steps = [layers.name_of(each.value) for each in group]
        named = [each.rpartition(".")[2] for each in steps if each not in (groups.TRANSPOSE, groups.CALL_TIR)]
        name = "_".join(named[:4])
        values = [each if each.same_as(weight) else self.visit_expr(each) for each in given]
        fused = self.builder_.normalize(
            relax.call_tir(self.builder_.add_func(func, name), values, binding.var.ty)
        )
        self.builder_.emit_normalized(relax.VarBinding(binding.var, fused))

    def _describe(self, binding: relax.VarBinding) -> Convolution | None:
        try:
            conv = layers.describe(binding.value, self._allow_tf32)
            may_have_record = len(conv.axes) != 2 and not any(window.is_symbolic for window in conv.windows)
            if may_have_record and self._is_tuned(fusing.as_tvm_legalizes(binding.value)):
                raise ArgumentError("the database has a record of it as LegalizeOps writes it, for annotate")
        except ArgumentError as error:
            say_once(f"{layers.name_of(binding.value)} {binding.var.name!r} is left as it is: {error}")
            return None
        return conv

    def _with_best_layout(self, conv: Convolution, group: list[Any]) -> Convolution:
        """The workload with a constant weight's best layout, or its usual one if that has been tuned."""
        call = group[0].value
        if not isinstance(self._constants.get(call.args[1], call.args[1]), ir.GenericConst):
            return conv
        usual = layers.for_constant_weight(conv)
        is_blocked = layouts.blocked_axis(usual.weight_layout) is not None
        if self._device is None or is_blocked or (best := weights.for_device(usual, self._device)) == usual:
            return usual
        func, _ = fusing.fuse(self._mod, usual, [call.args[0], self._weight(usual, call)], group)
        return usual if self._is_tuned(func) else best

    def _weight(self, conv: Convolution, call: ir.Call) -> Any:
        """The weight in the workload's layout. A constant is rearranged now, and others at run time."""
        weight, given = self._constants.get(call.args[1], call.args[1]), str(call.attrs.kernel_layout)
        if given == conv.weight_layout:
            return self.visit_expr(weight)
        order = [given.index(axis) for axis in conv.weight_layout]
        if isinstance(weight, ir.GenericConst):
            return relax.const(weight.value.numpy().transpose(order).copy(), conv.dtype)
        return self.builder_.emit(relax.op.permute_dims(self.visit_expr(weight), order))
