"""Drawn chains with drawn tilings, against the unscheduled function."""

import hypothesis
import pytest
from hypothesis import strategies as st

import tir_conv as tc
from checks import drawn_chains
from support import A100, ADRENO, H100, LAVAPIPE, SMALL_HOPPER, T4
from tir_conv import testing

ON_VULKAN, ON_ADRENO = (
    pytest.param(LAVAPIPE, marks=pytest.mark.vulkan),
    pytest.param(ADRENO, marks=pytest.mark.opencl),
)
BATCH = 20


def check_drawn(target, count, seed):
    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=count + 1, derandomize=False, phases=[hypothesis.Phase.generate])
    @hypothesis.given(st.data())
    def check(data):
        chain = data.draw(drawn_chains.chains(target))
        func = chain.prim_func()
        tiling = data.draw(testing.tilings(func, target, rule="chain", max_extra_flops=64))
        hypothesis.assume(f"layers={len(chain.links)}" in tiling)
        if (chain, tiling) != simplest.setdefault(target, (chain, tiling)) or not seed:
            kernel = tc.compile(tc.schedule(func, target, tiling=tiling, max_extra_flops=64), target)
            assert len(kernel.program.plan.launches) == 1
            testing.check(func, kernel, target)

    simplest = {}  # which Hypothesis starts every run with
    check()


@pytest.mark.parametrize("target", [A100, H100, ON_VULKAN, ON_ADRENO])
def test_a_few(target):
    check_drawn(target, 1, seed=100)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("target", [A100, H100, SMALL_HOPPER, ON_VULKAN, ON_ADRENO])
def test_a_thousand(target, seed, request):
    check_drawn(
        T4 if target == A100 and seed % 5 == 4 else target,
        BATCH,
        hash((seed, request.node.callspec.indices["target"])),
    )
