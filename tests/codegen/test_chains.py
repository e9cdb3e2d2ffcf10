"""Two or three layers of a user's own function in one kernel."""

import dataclasses

import numpy as np
import pytest
from tvm import te
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms

import tir_conv as tc
from checks.drawn_chains import Chain, Link, bottleneck, inverted_residual, mlp, separable
from support import A100, ADRENO, H100, LAVAPIPE, marks_of, problem_of, tune
from tir_conv import testing, tir
from tir_conv.rules.catalog import tilings_in
from tir_conv.rules.ranking import MARGIN
from tir_conv.tir import annotations

MMA = "chain layers=2 instruction=mma_m16n8k16_f16_f32"
IN_CHUNKS = f"{MMA} block=1x32x16 chunk=32 depth=16 warps=4"
STORED_TOO = Chain((Link(40, epilogue="bias residual clip", is_output=True), Link(72)), batch="n")


def check(func, target, tiling, **options):
    kernel = tc.compile(tc.schedule(func, target, tiling=tiling), target)
    assert len(kernel.program.plan.launches) == 1
    testing.check(func, kernel, target, **options)
    return kernel


def reasons(func, target=A100):
    found = (each for block in tc.explain(func, target).blocks for each in block.declined)
    return [each.reason for each in found if "chain" in each.subject]


@pytest.mark.parametrize(
    ("chain", "target", "tiling"),
    [
        pytest.param(*case, marks=marks_of(case[1]))
        for case in [
            (STORED_TOO, H100, "chain layers=2 instruction=wgmma block=1x64x32 chunk=16 depth=16 warps=4"),
            (bottleneck(), A100, f"{MMA} block=1x32x48 chunk=16 depth=32 passes=3 warps=2 stages=4"),
            (
                inverted_residual(stride=2),
                LAVAPIPE,
                "chain layers=3 instruction=coopmat_m8n8k8_f16_f32 "
                "block=2x4x16 chunk=16 depth=16 thread=4x1x2 warps=4",
            ),
            (
                separable(layout="NCHW4c"),
                ADRENO,
                "chain layers=2 instruction=none block=4x4x24 chunk=16 thread=4x1x2 warps=1",
            ),
        ]
    ],
)
def test_each_back_end_runs_a_chain_as_one_launch(chain, target, tiling):
    check(chain.prim_func(), target, tiling)


def test_value_between_the_layers_is_rounded_as_if_stored_and_never_is():
    func = Chain((Link(32, epilogue="bias"), Link(16, epilogue="bias")), size=(4, 4)).prim_func()
    x, w0, w1 = (np.zeros(each, "float16") for each in ((1, 4, 4, 16), (32, 1, 1, 16), (16, 1, 1, 32)))
    w1[..., :2] = 1, -1
    between = np.float32([2049, 2048] * 16)  # which are one number in 16 bits
    kernel = tc.compile(tc.schedule(func, A100, tiling=IN_CHUNKS), A100)
    y = kernel(x, w0, between, w1, np.ones(16, "float32"))
    assert (y == 1).all()
    assert [each.role for each in kernel.program.plan.tensors].count("workspace") == 0


def test_depthwise_padding_is_zero_and_not_the_first_layers_bias():
    func = inverted_residual(projects=False, size=(4, 4)).prim_func()
    x, w0, w1 = np.zeros((1, 4, 4, 16), "f2"), np.zeros((48, 1, 1, 16), "f2"), np.ones((3, 3, 1, 48), "f2")
    tiling = f"{MMA} block=4x4x16 chunk=16 depth=16 thread=2x1x2 warps=2"
    y = tc.compile(tc.schedule(func, A100, tiling=tiling), A100)(
        x, w0, np.ones(48, "f"), w1, np.zeros(48, "f")
    )
    assert y[0, :2, :2, 0].tolist() == [[4, 6], [6, 9]]


def test_pick_is_a_chain_only_where_it_wins_by_the_margin():
    for chain, is_chained in (
        (inverted_residual(24, 144, size=(56, 56), batch=32), True),
        (mlp(512, 2048), False),
    ):
        problem = problem_of(func := chain.prim_func(), H100)
        apart = sum(each.field[0].estimate.seconds for each in problem.convolutions)
        best = problem.chains[range(len(chain.links))].field[0].estimate.seconds
        assert (tc.explain(func, H100).blocks[0].rule == "chain") == is_chained == (best * MARGIN < apart)


@pytest.mark.long
def test_search_tries_both_forms_and_its_record_serves(tmp_path):
    database = tune(func := mlp().prim_func(), tmp_path, trials=4)
    forms = {len(tilings_in(each.trace.as_json())) for each in database.get_all_tuning_records()}
    assert forms == {1, 2}
    told = tc.explain(func, A100, database)
    assert [each.rule for each in told.blocks] == ["chain"]
    testing.check(func, tc.schedule(func, A100, database), A100)


@pytest.mark.long
def test_default_space_has_chains_that_pass_its_postprocs():
    tc.register()
    with (target := tc.target(A100)):
        context = ms.TuneContext(func := mlp().prim_func(), target=target, space_generator="post-order-apply")
        chained = [x for x in context.generate_design_space() if len(tilings_in(x.trace.as_json())) == 1]
    chained[0].enter_postproc()
    assert all(each.apply(chained[0]) for each in context.space_generator.postprocs)
    kernel = tc.compile(chained[0], A100)
    assert len(kernel.program.plan.launches) == 1
    testing.check(func, kernel, A100)


def test_annotation_pins_a_chain_and_its_trace_replays_on_no_other_function():
    sch = Schedule(mlp().prim_func())
    sch.annotate(sch.get_sblock("layer0"), annotations.TILING, IN_CHUNKS)
    assert tc.explain(sch.mod, A100).blocks[0].chosen.tiling.startswith(IN_CHUNKS)
    trace = tc.schedule(mlp().prim_func(), A100, tiling=IN_CHUNKS).trace
    trace.apply_to_schedule(same := Schedule(tc.tune_context(mlp().prim_func(), A100).mod), False)
    testing.check(mlp().prim_func(), same, A100)
    trace.apply_to_schedule(other := Schedule(tc.tune_context(mlp(hidden=96).prim_func(), A100).mod), False)
    with pytest.raises(tc.CompileError, match="made for another layer"):
        tc.compile(other, A100)


def two_products(read):
    """The second reads the first's result at `read(row, channel)`."""
    x, a, b = (te.placeholder((16, 16), "float16", name) for name in "xab")

    def product(name, left, w):
        k = te.reduce_axis((0, 16), "k")
        total = te.compute(
            x.shape,
            lambda i, j: te.sum(left(i, k).astype("float32") * w[j, k].astype("float32"), k),
            name,
            attrs={"schedule_rule": "tir_conv"},
        )
        return te.compute(x.shape, lambda i, j: total[i, j].astype("float16"), f"{name}_rounded")

    first = product("first", x, a)
    return te.create_prim_func([x, a, b, product("second", lambda i, k: first[read(i, k)], b)])


@pytest.mark.parametrize(
    "read", [lambda i, k: (15 - i, k), lambda i, k: (i, (k + 1) % 16), lambda i, k: (i // 2, k)]
)
def test_layer_that_reads_other_places_is_no_chain(read):
    assert not [each for each in tc.candidates(two_products(read), A100) if each.rule == "chain"]


def test_transposed_link_is_a_chain_with_the_first_layers_roles_swapped():
    check(two_products(lambda i, k: (k, i)), A100, IN_CHUNKS, seed=1)


@pytest.mark.parametrize(
    ("chain", "reason"),
    [
        (Chain((Link(16), Link(16, (3, 3)))), "does not read each pixel's channels just where"),
        (Chain((Link(16), Link(16, stride=2))), "does not read each pixel's channels just where"),
        (Chain((Link(16, is_output=True), Link(kernel=(3, 3)))), "must be stored, and blocks would overlap"),
        (
            Chain((Link(kernel=(3, 3)), Link(kernel=(3, 3)))),
            "a chain is two dense layers, or a depthwise one",
        ),
        (
            dataclasses.replace(mlp(), dtype="float32"),
            "no matrix instruction for two dense layers in float32",
        ),
    ],
)
@pytest.mark.one_in(2)
def test_explain_says_why_layers_are_no_chain(chain, reason):
    (found,) = reasons(chain.prim_func())
    assert reason in found


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("chunk=32", "chunk=24", "its chunk and its depth must be multiples of 16"),
        ("layers=2", "layers=3", "1 parts between semicolons, for 3 layers, and func has 2"),
        ("warps=4", "warps=4 passes=2", "one chunk must have all the channels"),
        ("warps=4", "warps=4 passes=0", "filters of each pass"),
        ("warps=4", "warps=64", "it needs 2048 threads"),
        ("layers=2", "layers=1", "a chain has at least 2 layers"),
        ("warps=4", "warps=4 wraps=4", "the chain rule has no wraps="),
        ("warps=4", "warps=4 thread=2x1x1", "thread= just if one is depthwise"),
        ("1x32x16", "1x4096x256", "do not fit the registers"),
        ("mma_m16n8k16_f16_f32", "wgmma", "its instruction must be mma_m16n8k16_f16_f32"),
        ("warps=4", "warps=4 stages=5", "its stages must be 2 or 3 or 4 or 6"),
    ],
)
def test_illegal_tiling_is_refused_with_its_reason(old, new, message):
    with pytest.raises((tc.ScheduleError, tc.ArgumentError), match=message):
        tc.schedule(MLP, A100, tiling=IN_CHUNKS.replace(old, new))


MLP = mlp().prim_func()


def test_symbolic_image_serves_every_size():
    h, w = te.var("h", "int32"), te.var("w", "int32")
    func = dataclasses.replace(mlp(), size=(h, w)).prim_func()
    assert len(tir.symbols(func)) == 2
    kernel = check(func, A100, IN_CHUNKS, sizes={"h": 3, "w": 7})
    testing.check(func, kernel, A100, sizes={"h": 9, "w": 2})
