"""Chains, branches and early loads in whole models."""

import dataclasses
import itertools
import re

import numpy as np
import pytest

import tir_conv as tc
from accuracy import relative_error
from checks import drawn_chains
from checks.networks.trial import every_chain, every_fusion
from networks import run
from onnx_text import drawn_inputs, model_of
from racing.contrasts import network
from support import A100, ADRENO, H100, LAVAPIPE, marks_of
from tir_conv import targets
from tir_conv.relax import explaining
from tir_conv.relax.network.choices import Fusion
from tir_conv.relax.network.preparing import Options, prepare
from tir_conv.runtime import arrays, memory, ordering
from tir_conv.runtime.linking import Linked
from tir_conv.testing.checking import inputs_for
from tir_conv.tir import annotations
from tir_conv.tuning import functions
from tir_conv.tuning.search import trials

HALF = Options.checked("float16", "direct", False, None, None)


def two_layers(channels=16, side=8):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.2, (channels, channels, 1, 1)).astype("f") for name in "ab"}
    return model_of(
        f"float[1,{channels},{side},{side}] x", "t = Conv(x, a) r = Relu(t) y = Conv(r, b)", **weights
    )


def without(mod, target, *off):
    options = dataclasses.replace(HALF, fusions=[each for each in Fusion if each not in off])
    return explaining.explain(mod, target, None, options)


@pytest.fixture(scope="module")
def built():
    with every_fusion(), every_chain():
        return tc.relax.build(tc.relax.from_onnx(source := network(1, 16)), H100, dtype="float16"), source


def test_hopper_network_is_right_and_reads_only_weights_before_it_waits(built):
    kernel, source = built
    (x,) = drawn_inputs(source)
    assert relative_error(kernel.interpret(x)[0], run(source, x)) < 5e-3
    assert sum(each.name.startswith("conv2d_conv2d") for each in kernel.program.plan.launches) >= 2
    assert "prefetch.global.L2" in kernel.ptx


@pytest.mark.parametrize("kind", ["wgmma_m64n16k16_f16_f32 block=64x16x16 warp=64x16", "chain"])
def test_weights_are_loaded_before_the_wait_which_is_a_fault_unless_they_are_constants(kind):
    chain = "chain layers=2 instruction=wgmma block=1x64x16 chunk=16 depth=16 warps=4"
    layers = drawn_chains.mlp() if kind == "chain" else drawn_chains.Chain((drawn_chains.Link(16, (3, 3)),))
    func = layers.prim_func()
    scheduled = tc.schedule(func, H100, tiling=chain if kind == "chain" else kind).mod["main"]
    weights = [i for i, each in enumerate(func.params) if each.name.startswith("w")]
    kernel = tc.compile(scheduled.with_attr(annotations.CONSTANTS, weights), H100)
    with pytest.raises(tc.KernelFault, match=r"missing griddepcontrol\.wait"):
        kernel.interpret(*inputs_for(func, {}))


def test_table_that_is_looked_up_is_not_prefetched():
    tables = {"t": np.ones((400, 8), "f"), "b": np.arange(8, dtype="f")}
    source = model_of("int64[4] x", "g = Gather(t, x) y = Add(g, b)", **tables)
    kernel = tc.relax.build(tc.relax.from_onnx(source), H100)
    assert re.findall(r"  tir_conv_prefetch\(.*, (\d+), \d+\);", kernel.source) == ["1"]


def test_launches_that_may_run_together_share_no_memory_unless_both_were_given_it(built):
    plan = built[0].program.plan
    placed, before = memory.Placement(plan, shapes := arrays.shapes_at(plan, {})), ordering.ancestors(plan)
    pairs = [(a, b) for a, b in itertools.combinations(range(len(before)), 2) if not before[b] >> a & 1]
    assert pairs
    for a, b in pairs:
        for i, j in itertools.product(plan.launches[a].tensors, plan.launches[b].tensors):
            if i != j and {i, j} <= placed.offsets.keys():
                first, second = sorted((i, j), key=placed.offsets.get)
                size = np.prod(shapes[first]) * np.dtype(plan.tensors[first].dtype).itemsize
                assert placed.offsets[first] + size <= placed.offsets[second]


def test_any_order_that_the_plan_allows_gives_the_same_bits(built):
    kernel, source = built
    plan, done = kernel.program.plan, []
    while ready := [
        i for i, x in enumerate(ordering.predecessors(plan)) if i not in done and set(x) <= set(done)
    ]:
        done.append(ready[-1])
    assert done != sorted(done)
    launches = [
        dataclasses.replace(plan.launches[i], after=[done.index(x) for x in ordering.predecessors(plan)[i]])
        for i in done
    ]
    other = Linked(kernel.linked.parts, dataclasses.replace(plan, launches=launches), kernel.linked.weights)
    (x,) = drawn_inputs(source)
    assert np.array_equal(type(kernel)(other).interpret(x)[0], kernel.interpret(x)[0])


@pytest.mark.parametrize("target", [pytest.param(x, marks=marks_of(x)) for x in (ADRENO, LAVAPIPE, A100)])
@pytest.mark.parametrize("batch", ["n", 2])
@pytest.mark.long
def test_other_back_ends_agree_with_onnxruntime(target, batch):
    with every_fusion(), every_chain():
        mod = tc.relax.from_onnx(source := network(batch, 16))
        kernel = tc.relax.build(mod, target, dtype="float16")
    (x,) = drawn_inputs(source, n=3)
    assert relative_error(kernel(x), run(source, x)) < 5e-3
    waves = ordering.waves(ordering.predecessors(kernel.program.plan))
    assert (len(waves) < len(kernel.program.plan.launches)) == (target != ADRENO)


@pytest.mark.long
def test_batch_that_fills_the_gpu_keeps_its_launches_in_turn():
    told = [tc.explain(tc.relax.from_onnx(network(batch, 56)), H100, dtype="float16") for batch in (1, 64)]
    assert [each.overlapped > 0 for each in told] == [True, False]
    assert "Branches side by side are estimated to save" in told[0].total


@pytest.mark.long
def test_weights_that_l2_cannot_hold_cost_a_miss_unless_they_are_asked_for_early():
    small, large = (tc.relax.from_onnx(two_layers(channels, 2)) for channels in (16, 3712))
    gains = [
        without(x, H100, Fusion.CHAINS, Fusion.EARLY).seconds - without(x, H100, Fusion.CHAINS).seconds
        for x in (small, large)
    ]
    assert gains == [0, pytest.approx(2 * 220 / 1.83e9)]


@pytest.mark.vulkan
@pytest.mark.long
def test_build_follows_the_measured_records(tmp_path, monkeypatch):
    mod, (target, device) = tc.relax.from_onnx(two_layers()), targets.resolve("vulkan")
    with every_chain():
        options, prepared = tc.tune_options(target, tmp_path, max_extra_flops=16), prepare(mod, device, HALF)
        (chain,) = prepared.chains
    monkeypatch.setattr("tir_conv.relax.network.chaining.may_pay", lambda *_: True)

    def tune(step):
        trials.run(
            functions.workload(prepared.functions[step.function].func), target, options, 1, lambda _: None
        )
        return tc.explain(mod, target, options["database"], dtype="float16")

    *_, told = (tune(prepared.steps[i]) for i in chain.members)
    assert "has records for its layers, and none for it" in told.declined[-1]
    apart, told = sum(each.seconds for _, each in told.steps if each.kind == "measured"), tune(chain.step)
    if chained := [each for _, each in told.steps if each.rule == "chain"]:
        assert (chained[0].kind, chained[0].seconds < apart) == ("measured", True)
    else:
        together, separate = map(float, re.findall(r"([\d.]+) us", told.declined[-1].replace(",", "")))
        assert ("is measured at" in told.declined[-1], together >= separate) == (True, True)
