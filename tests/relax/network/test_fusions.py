"""Views, prologues and epilogues that move their values: each is right, and is used where it pays."""

import re

import numpy as np
import pytest
import tvm

import tir_conv as tc
from accuracy import relative_error
from checks.networks.trial import every_fusion
from networks import run
from onnx_text import assert_as_onnxruntime, built, drawn_inputs, model_of
from support import H100
from tir_conv import targets
from tir_conv.relax.network.preparing import Options, prepare
from tir_conv.runtime import arrays
from tir_conv.tuning.measure import checking

IMAGE = "float[2,16,6,5] x"
STEM = "t = Conv(x, w16)"
WIDE = "Conv<pads=[1, 1, 1, 1]>"
# The inputs, the nodes, and how many steps have no product once everything is fused.
CASES = {
    "concat": (
        IMAGE,
        f"{STEM} a = Conv(t, w16) b = {WIDE}(t, k16) r = Relu(b) c = Concat<axis=1>(a, r) y = Conv(c, w32)",
        1,
    ),
    "split": (IMAGE, f"{STEM} a, b = Split<axis=1, num_outputs=2>(t) c = {WIDE}(b, k8) y = Add(c, a)", 1),
    "dense": (
        IMAGE,
        f"{STEM} a = {WIDE}(t, k16) c = Concat<axis=1>(t, a) b = {WIDE}(c, k32) "
        "d = Concat<axis=1>(t, a, b) y = Conv(d, w48)",
        1,
    ),
    "cross_stage": (
        IMAGE,
        f"{STEM} a, b = Split<axis=1, num_outputs=2>(t) c = {WIDE}(b, k8) s = Add(c, b) e = {WIDE}(s, k8) "
        "d = Concat<axis=1>(a, b, s, e) y = Conv(d, w32)",
        1,
    ),
    "unaligned": (
        IMAGE,
        f"{STEM} a, b = Split<axis=1>(t, odd) c = Conv(b, w13) d = Concat<axis=1>(c, t) y = Conv(d, w32)",
        1,
    ),
    "pooled": (
        IMAGE,
        f"{STEM} a = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(t) c = Concat<axis=1>(a, t) "
        "y = Conv(c, w32)",
        2,
    ),
    "twice": (IMAGE, f"{STEM} c = Concat<axis=1>(t, t) y = Conv(c, w32)", 2),
    "swapped": (
        IMAGE,
        f"{STEM} a = Conv(t, w16) c = Concat<axis=1>(t, a) d = Concat<axis=1>(a, t) e = Conv(c, w32) "
        "f = Conv(d, w32) y = Sub(e, f)",
        2,
    ),
    "rows": (IMAGE, f"{STEM} a = Conv(t, w16) c = Concat<axis=2>(t, a) y = {WIDE}(c, k16)", 1),
    "normed": (
        IMAGE,
        f"{STEM} a = Conv(t, w16) c = Concat<axis=1>(t, a) "
        "n = GroupNormalization<num_groups=4>(c, v32, v32) y = Conv(n, w32)",
        2,
    ),
    "symbolic": (
        "float[n,16,h,5] x",
        f"{STEM} a = {WIDE}(t, k16) c = Concat<axis=1>(t, a) y = {WIDE}(c, k32)",
        1,
    ),
    "preactivation": (
        IMAGE,
        f"{STEM} m = Mul(t, scale) s = Add(m, scale) r = Relu(s) c = {WIDE}(r, k16) y = Add(c, t)",
        1,
    ),
    "gate": (
        "float[n,16,6,5] x",
        f"{STEM} p = GlobalAveragePool(t) g = Conv(p, w16) m = Mul(t, g) y = Conv(m, w16)",
        2,
    ),
    "tokens": (
        "float[2,6,16] x",
        "f = Reshape(x, flat) a = Gemm(f, m16) r = Reshape(a, tokens) g = Gelu(r) h = Reshape(g, flat) "
        "y = Gemm(h, m16)",
        1,
    ),
    "heads": (
        "float[2,6,16] x",
        "a = MatMul(x, m16) r = Reshape(a, heads) q = Transpose<perm=[0, 2, 1, 3]>(r) b = MatMul(x, n16) "
        "s = Reshape(b, heads) k = Transpose<perm=[0, 2, 3, 1]>(s) y = MatMul(q, k)",
        1,
    ),
    "before_dense": ("float[n,16] x", "a = Gemm(x, m16) r = Relu(a) b = Gemm(r, n16) y = Add(a, b)", 1),
    "siblings": (
        IMAGE,
        f"{STEM} a = {WIDE}(t, k16) r = Relu(a) b = {WIDE}(t, q16, v8) s = Relu(b) c = Conv(t, w16) "
        f"d = {WIDE}(t, j16, v16) e = Conv(r, w16) f = {WIDE}(s, p8) y = Sum(c, d, e, f)",
        1,
    ),
    "raw_and_activated": (
        "float[n,16,6,5] x",
        f"{STEM} m = Mul(t, scale) g = Sigmoid(m) h = Tanh(t) a = Conv(g, w16) "
        f"b = {WIDE}(h, k16) y = Sum(a, b, t)",
        1,
    ),
    "raw_in_a_slice": (
        IMAGE,
        f"{STEM} a = Conv(t, w16) g = Sigmoid(a) b = Conv(g, w16) c = Concat<axis=1>(t, a, b) "
        "y = Conv(c, w48)",
        1,
    ),
    "channel_shuffle": (
        IMAGE,
        f"{STEM} a, b = Split<axis=1, num_outputs=2>(t) c = {WIDE}(b, k8) r = Relu(c) "
        "d = Concat<axis=1>(a, r) e = Reshape(d, halves) f = Transpose<perm=[0, 2, 1, 3, 4]>(e) "
        "g = Reshape(f, whole) y = Conv(g, w16)",
        1,
    ),
    "shuffled_layers": (
        IMAGE,
        f"{STEM} a = {WIDE}(t, q16, v8) c = {WIDE}(a, k8) r = Relu(c) b = {WIDE}(r, k8) "
        "d = Concat<axis=1>(a, b) e = Reshape(d, halves) f = Transpose<perm=[0, 2, 1, 3, 4]>(e) "
        "g = Reshape(f, whole) y = Conv(g, w16)",
        1,
    ),
    "upsampled_transposed": (
        "float[n,16,h,5] x",
        f"{STEM} u = Resize(t, , longer) y = ConvTranspose(u, k16)",
        2,
    ),
    "one_row": (
        "float[1,16,6,5] x",
        f"{STEM} p = ReduceMean<keepdims=0>(t, image) g = Gemm(p, m16) u = Unsqueeze(g, image) "
        "a = Conv(t, w16) y = Add(a, u)",
        2,
    ),
    "symbolic_shuffle": (
        "float[n,16,h,w] x",
        f'{STEM} d = DepthToSpace<blocksize=2, mode="CRD">(t) y = Conv(d, w4)',
        1,
    ),
    "symbolic_tokens": (
        "float[n,t,16] x",
        "f = Reshape(x, rows) a = Gemm(f, m16) s = Shape(x) r = Reshape(a, s) b = Add(r, v16) g = Gelu(b) "
        "h = Reshape(g, rows) y = Gemm(h, m16)",
        1,
    ),
    "pixel_shuffle": (
        IMAGE,
        f'{STEM} d = DepthToSpace<blocksize=2, mode="CRD">(t) r = Relu(d) y = Conv(r, w4)',
        1,
    ),
}


def model(inputs, nodes):
    rng = np.random.default_rng(0)
    shapes = {f"w{n}": (16, n, 1, 1) for n in (4, 13, 16, 32, 48)} | {"k8": (8, 8, 3, 3)}
    shapes |= {f"k{n}": (16, n, 3, 3) for n in (16, 32)}
    shapes |= {"j16": (16, 16, 3, 3), "q16": (8, 16, 3, 3), "p8": (16, 8, 3, 3), "v8": 8, "v16": 16}
    shapes |= {"v32": 32, "scale": (16, 1, 1), "m16": (16, 16), "n16": (16, 16)}
    constants = {name: rng.normal(0, 0.2, shape).astype("f") for name, shape in shapes.items()}
    sizes = {"odd": [3, 13], "flat": [12, 16], "tokens": [2, 6, 16], "heads": [2, 6, 2, 8]}
    sizes |= {
        "image": [2, 3],
        "rows": [-1, 16],
        "longer": [1.0, 1.0, 4.0, 1.0],
        "halves": [2, 2, 8, 6, 5],
        "whole": [2, 16, 6, 5],
    }
    return model_of(inputs, nodes, 21, **{k: v for k, v in (constants | sizes).items() if k in nodes})


@pytest.fixture
def eager():
    with every_fusion():
        yield


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sweep
@pytest.mark.one_in(2)
def test_fused_form_is_right(name, target, eager):
    source = model(*CASES[name][:2])
    assert_as_onnxruntime(built(source, target), source)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.one_in(4)
def test_fused_form_is_right_on_the_matrix_units_and_takes_no_launch(name, eager):
    source = model(*CASES[name][:2])
    steps = tc.explain(tc.relax.from_onnx(source), H100, dtype="float16").steps
    assert sum(each.rule == "plain" for _, each in steps) <= CASES[name][2]
    (x,) = drawn_inputs(source)
    assert relative_error(built(source, H100, dtype="float16")(x), run(source, x)) < 3e-3


def test_siblings_are_one_layer_unless_their_window_or_activation_differs():
    nodes = f"""{STEM} [left] a = {WIDE}(t, k16) r = Relu(a) [right] b = {WIDE}(t, q16, v8) s = Relu(b)
        [narrow] c = Conv(t, w16) u = Relu(c) [bare] d = {WIDE}(t, j16, v16)
        e = Conv(r, w16) f = {WIDE}(s, p8) y = Sum(e, f, u, d)"""
    told = tc.explain(tc.relax.from_onnx(model(IMAGE, nodes)), H100, dtype="float16")
    named = ({"left", "right", "narrow", "bare"}.intersection(each.nodes) for _, each in told.steps)
    assert sorted(map(sorted, filter(None, named))) == [["bare"], ["left", "right"], ["narrow"]]


@pytest.mark.long
def test_gate_with_symbolic_sizes_is_applied_to_the_tile_of_the_image(eager):
    nodes = "t = Conv(x, w) p = GlobalAveragePool(t) g = Conv(p, v) m = Mul(t, g) y = Conv(m, v)"
    shapes, rng = {"w": (64, 16, 1, 1), "v": (64, 64, 1, 1)}, np.random.default_rng(0)
    source = model_of(
        "float[n,16,h,w_] x", nodes, **{k: rng.normal(0, 0.2, s).astype("f") for k, s in shapes.items()}
    )
    told = tc.explain(tc.relax.from_onnx(source), H100, dtype="float16")
    assert "where the consumers apply its prologue" in str(told)
    (x,) = drawn_inputs(source, n=2)
    assert relative_error(built(source, H100, dtype="float16")(x), run(source, x)) < 3e-3


def test_siblings_that_a_half_precision_model_has_in_fp32_stay_so(eager):
    nodes = """a = Conv(x, w) b = Conv(x, v) c = Cast<to=1>(a) d = Cast<to=1>(b) p = Mul(c, c) q = Mul(d, d)
        r = ReduceSum(p) s = ReduceMean(q) z = Div(r, s) y = Cast<to=10>(z)"""
    source = model_of(
        "float16[1,8,2,2] x", nodes, w=np.ones((8, 8, 1, 1), "e"), v=np.full((8, 8, 1, 1), 2, "e")
    )
    assert built(source, H100)(np.full((1, 8, 2, 2), 400, "e")).item() == 8


def test_fusion_that_does_not_pay_is_declined_with_its_times():
    """A prologue would be worked out again for each tap and each block of filters."""
    weights = {"w": np.ones((512, 16, 1, 1), "f"), "k": np.ones((512, 512, 3, 3), "f")}
    nodes = f"t = Conv(x, w) [before] r = Relu(t) c = {WIDE}(r, k) y = Add(c, t)"
    source = model_of("float[32,16,28,28] x", nodes, **weights)
    told = tc.explain(tc.relax.from_onnx(source), H100, dtype="float16")
    (reason,) = told.declined
    after, before = map(float, re.findall(r"([\d.]+) us", reason))
    assert (reason.partition(":")[0], after > before) == ("a prologue, at before", True)
    assert f"Not fused: {reason}." in str(told)
    assert told.steps[-1][1].instruction.startswith("wgmma")


def test_explain_names_each_steps_nodes_and_counts_its_launches():
    nodes = """[first] a = Conv(x, w16) ["the\nscale"] m = Mul(a, scale) [activation] r = Relu(m)
        [weights] s = Softmax<axis=1>(r) [second] y = Conv(s, w16)"""
    mod = tc.relax.from_onnx(model(IMAGE, nodes))
    told, kernel = tc.explain(mod, H100, dtype="float16"), tc.relax.build(mod, H100, dtype="float16")
    named = [["first", "the\nscale", "activation"], ["weights"], ["second"]]
    assert [each.nodes for _, each in told.steps] == named
    assert sum(each.launches for _, each in told.steps) == len(kernel.program.plan.launches)
    assert "first, 'the\\nscale', activation" in str(told)
    assert f"{told.share_between_products:.0%} of the time is between products" in str(told)


def test_pixel_shuffle_is_stored_in_whole_vectors():
    source = model_of(
        "float[1,16,64,64] x",
        'a = Conv(x, w) d = DepthToSpace<blocksize=2, mode="CRD">(a) y = Conv(d, v)',
        w=np.ones((128, 16, 1, 1), "f"),
        v=np.ones((8, 32, 1, 1), "f"),
    )
    *_, (_, shuffling), _ = tc.explain(tc.relax.from_onnx(source), H100, dtype="float16").steps
    assert shuffling.tiling.endswith(",8")


def test_search_checks_a_layer_that_stores_a_slice(eager):
    options = Options.checked("float16", "direct", False, None, None)
    network = prepare(tc.relax.from_onnx(model(*CASES["concat"][:2])), targets.resolve(H100)[1], options)
    func = network.functions[network.steps[2].function].func
    example = checking.example(tvm.IRModule({"main": func}))
    assert np.isnan(example[-1]).mean() == 0.5
    kernel = tc.compile(tc.schedule(func, H100), H100)
    call = arrays.Call(kernel.program.plan, [*example[:-1], np.full_like(example[-1], np.nan)], {})
    kernel.run_call(call)
    checking.compare("y", *call.outputs, example[-1])
