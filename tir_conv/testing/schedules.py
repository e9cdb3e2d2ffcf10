"""The strategies for whole functions, and for the tilings of any function."""

from collections.abc import Callable, Sequence

from hypothesis import strategies as st
from tvm import ir, script, tirx

from tir_conv import targets
from tir_conv.errors import ArgumentError
from tir_conv.rules import catalog
from tir_conv.rules.canonical import normal_form
from tir_conv.rules.problem import DEFAULT_MAX_EXTRA_FLOPS, Form, text_of
from tir_conv.rules.ranking import Ranking
from tir_conv.rules.tiling import Tiling
from tir_conv.testing import checking, evaluator
from tir_conv.testing.grammar import programs
from tir_conv.testing.grammar.index_maps import Draw, pick
from tir_conv.tuning.request import Request
from tir_conv.workloads import arguments

MOST_MULTIPLIES = 4  # in one k-tile on a CPU driver, which takes minutes to compile many more


def functions(*, symbolic_batch: bool = False) -> st.SearchStrategy[tirx.PrimFunc]:
    """A strategy for unscheduled PrimFuncs around one or two convolutions, written in unusual ways.

    They have flips, slices, reshapes, masks, casts, reductions and several outputs, and their convolutions
    are marked for our rules. Each has one exact answer on the inputs that `check` uses by default.

    Args:
        symbolic_batch: Whether the batch is sometimes the symbolic size `"n"`.
    """
    sources = programs.sources(arguments.flag("symbolic_batch", symbolic_batch))
    return sources.map(script.from_source).map(normal_form.annotate).filter(_has_one_answer)


def _has_one_answer(func: tirx.PrimFunc) -> bool:
    sizes = checking.sizes_for(func, None)
    try:
        return (
            normal_form.is_ours(func)
            and not evaluator.run(func, checking.inputs_for(func, sizes), sizes).rounding
        )
    except evaluator.Unspecified:
        return False


def tilings(
    func: tirx.PrimFunc | ir.IRModule,
    target: targets.TargetSpec,
    *,
    rule: str | None = None,
    max_extra_flops: float = DEFAULT_MAX_EXTRA_FLOPS,
) -> st.SearchStrategy[str | None]:
    """A strategy for a function's legal tilings, as the text that `schedule` takes for `tiling=`.

    It also draws their stages and vector widths. If no rule can tile the function, it gives only None.

    Args:
        func: A function that `schedule` takes.
        target: A target, or anything that `tir_conv.target` takes.
        rule: The name of the only rule to draw from, such as your own. If it offers nothing for this
            function, the strategy is empty, and Hypothesis draws another example. Hypothesis gives up if
            that happens often, so draw only the layers that a narrow rule takes.
        max_extra_flops: The limit on the work that padding may add, as for `schedule`.
    """
    problem = Request.checked(func, target, None, max_extra_flops, None, None).problem
    if not problem.convolutions:
        return st.none() if rule is None else st.nothing()
    if rule is not None and rule not in (names := [each.name for each in catalog.rules_for(problem.device)]):
        raise ArgumentError(f"rule must be one of {', '.join(map(repr, names))}, not {rule!r:.60}")
    forms = [each for each in problem.forms if rule is None or any(rule in conv.rules for conv in each)]

    def of_form(form: Form) -> st.SearchStrategy[str]:
        drawn = (of_convolution(conv, rule if rule in conv.rules else None, _is_quick(conv)) for conv in form)
        return st.tuples(*drawn).map(text_of)

    return st.one_of(list(map(of_form, forms)))


def of_convolution(
    conv: Ranking, rule: str | None = None, wanted: Callable[[Tiling], bool] = lambda _: True
) -> st.SearchStrategy[Tiling]:
    """Any sketch, and mostly the leading rule's. A rule that has some of those wanted gives only them."""

    def of_rule(name: str) -> st.SearchStrategy[Tiling]:
        offered = conv.offer(name).tilings
        return with_any_knobs(conv, list(filter(wanted, offered)) or offered) if offered else st.nothing()

    return of_rule(rule) if rule else st.sampled_from([conv.leader] * 4 + conv.applicable).flatmap(of_rule)


@st.composite
def with_any_knobs(draw: Draw, conv: Ranking, sketches: Sequence[Tiling]) -> Tiling:
    sketch = sketches[draw(st.integers(0, 1 << 20)) % len(sketches)]  # `sampled_from` would hash them all
    return sketch.with_knobs(**{name: pick(draw, each) for name, each in conv.choices(sketch).items()})


def _is_quick(conv: Ranking) -> Callable[[Tiling], bool]:
    return lambda tiling: not conv.device.is_cpu or getattr(tiling, "multiplies", 0) <= MOST_MULTIPLIES
