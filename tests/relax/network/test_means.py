"""A depthwise layer's kernel takes the sums of the global pooling after it."""

import numpy as np
import pytest
from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st

import tir_conv as tc
from accuracy import relative_error
from checks.networks.trial import every_fusion
from networks import run
from onnx_text import drawn_inputs, model_of
from support import A100, H100, problem_of
from tir_conv import targets, testing
from tir_conv.relax.network.preparing import Options, prepare


def excited(batch=2, channels=24, height=7, width=7, stride=1, multiplier=1):
    rng, made = np.random.default_rng(0), channels * multiplier
    shapes = {"w": (channels, 4, 1, 1), "k": (made, 1, 3, 3), "b": made, "v": (made, made, 1, 1)}
    return model_of(
        f"float[{batch},4,{height * stride},{width * stride}] x",
        f"t = Conv(x, w) d = Conv<group={channels}, pads=[1, 1, 1, 1], strides={[stride] * 2}>(t, k, b) "
        "r = Relu(d) [pool] p = GlobalAveragePool(r) g = Conv(p, v) m = Mul(r, g) y = Conv(m, v)",
        **{name: rng.normal(0.1, 0.3, shape).astype("f") for name, shape in shapes.items()},
    )


@pytest.mark.parametrize(
    ("changes", "launches"), [({}, 0), ({"batch": "n", "height": 24, "channels": 10, "stride": 2}, 1)]
)
@pytest.mark.one_in(2)
def test_pooling_needs_a_launch_only_to_join_several_windows(changes, launches):
    source = excited(**changes)
    with every_fusion():
        mod = tc.relax.from_onnx(source)
        told, kernel = tc.explain(mod, H100, dtype="float16"), tc.relax.build(mod, H100, dtype="float16")
    assert [x.launches for _, x in told.steps if x.rule in ("sliding window", "chain")] == [1]
    assert sum(x.rule == "plain" for _, x in told.steps if "pool" in x.nodes) == launches
    assert len(kernel.program.plan.launches) == sum(each.launches for _, each in told.steps)
    (x,) = drawn_inputs(source, n=2)
    assert relative_error(kernel(x), run(source, x)) < 3e-3


@pytest.mark.long
@pytest.mark.parametrize("target", [A100, pytest.param("vulkan", marks=pytest.mark.vulkan)])
@seed(0)
@settings(max_examples=25, deadline=None, phases=[Phase.generate])
@given(st.data())
def test_drawn_tilings_take_the_means(target, data):
    choices = {"batch": [1, 2, "n"], "channels": [3, 8, 20], "stride": [1, 2], "multiplier": [1, 1, 2]}
    choices |= {"height": [4, 7, 13, 24], "width": [5, 8, 28]}
    source = excited(**{name: data.draw(st.sampled_from(each), name) for name, each in choices.items()})
    options = Options.checked(data.draw(st.sampled_from(["float16", "float32"])), "direct", False, None, None)
    with every_fusion():
        network = prepare(tc.relax.from_onnx(source), targets.resolve(target)[1], options)
    (func,) = (network.functions[x.function].func for x in network.steps if "relu_mean" in x.function)
    (conv,) = problem_of(func, target).convolutions
    note(tiling := str(data.draw(st.sampled_from(conv.offer("sliding window").tilings))))
    kernel = tc.compile(tc.schedule(func, target, tiling=tiling), target)
    assert len(kernel.program.plan.launches) == 1
    testing.check(func, kernel, target)


@pytest.mark.long
def test_tiling_of_the_layer_alone_does_not_undo_the_pooling(tmp_path):
    alone = tc.Conv2d(
        batch=2, height=24, width=24, in_channels=24, out_channels=24, kernel=3, padding=1, groups=24
    )
    tc.tune(alone, H100, trials=1, work_dir=tmp_path, measure=False)
    with every_fusion():
        mod = tc.relax.from_onnx(excited(height=24, width=24))
        told = tc.explain(mod, H100, tc.open_database(tmp_path), dtype="float16")
    assert [each.launches for name, each in told.steps if "relu_mean" in name] == [1]
