"""Compiled kernels against the reference, over drawn convolutions, targets and schedules."""

import pytest
from hypothesis import given, note, seed, settings
from hypothesis import strategies as st

import strategies
import tir_conv as tc
from support import check_kernel, problem_of
from tir_conv.rules.matrix_tilings import MatrixTiling

CASES_PER_SEED = 25


def check_drawn_case(data):
    conv = data.draw(strategies.convolutions())
    target = data.draw(strategies.targets_for(conv))
    max_extra_flops = data.draw(st.sampled_from([2, 2, 1000, 0]))
    problem = problem_of(conv.prim_func(), target, max_extra_flops, batch=data.draw(st.sampled_from([1, 16])))
    tiling = data.draw(strategies.tilings(problem))
    note(str(tiling))
    sch = problem.schedule([tiling])
    counted = check_kernel(tc.compile(sch, target), conv, batch=data.draw(st.integers(1, 5)))
    assert (counted.matrix_macs > 0) == isinstance(tiling, MatrixTiling)
    if counted.matrix_macs and conv.batch != "n":
        gemm = problem.convolutions[0].gemm
        assert 2 * counted.matrix_macs == pytest.approx(gemm.flops * (1 + tiling.extra_work(gemm)))
    # What a function's other blocks need, to be scheduled after this one.
    after = sch.copy()
    assert after.state._get_cached_flags(after.get_sref(after.get_sblock("root"))).stage_pipeline


@pytest.mark.parametrize(
    "number", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.long) for n in range(3, 43))]
)
def test_kernel_equals_reference(number):
    test = given(st.data())(check_drawn_case)
    seed(number)(settings(max_examples=CASES_PER_SEED, derandomize=False)(test))()
