"""Applies a chain's tiling: a plain kernel for each layer, with the marks from which our lowering makes one.

So the schedule is right under any pipeline, and its trace can be replayed.
"""

from tvm.s_tir import Schedule
from tvm.s_tir.schedule import ExprRV, SBlockRV

from tir_conv.codegen.chain import marks
from tir_conv.codegen.chain.design import DEPTHWISE, ChainDesign
from tir_conv.rules import plain
from tir_conv.rules.canonical import normal_form
from tir_conv.rules.chain.analysis import Member, Reading
from tir_conv.rules.common.view import read_operand, regroup
from tir_conv.rules.fusion import inlining


def apply(sch: Schedule, first: SBlockRV, reading: Reading, design: ChainDesign, stages: ExprRV) -> None:
    blocks = normal_form.convolutions_in(sch)
    start = next(i for i, each in enumerate(blocks) if inlining.same_block(sch, each, first))
    epilogues = [
        _layer(sch, block, member) for block, member in zip(blocks[start:], reading.members, strict=False)
    ]
    marks.mark_start(sch, epilogues[0], design, stages)


def _layer(sch: Schedule, block: SBlockRV, member: Member) -> SBlockRV:
    """Gives each output a thread, and returns the epilogue."""
    image, weights, output = ("bpqnrs", "nrs", "bpqn") if member.role == DEPTHWISE else ("mk", "nk", "mn")
    layouts = {member.image: image, member.weights: weights}
    view, _ = regroup(sch, block, member.site.gemm, member.parts, layouts, output)
    gathers = [read_operand(sch, view, role, "local") for role in layouts]
    for part, each, axes in zip(
        marks.PARTS, (*gathers, view.write_back), (image, weights, output), strict=True
    ):
        marks.mark_part(sch, each, part, view.only(axes))
    threads = plain.bind_loops(sch, sch.get_loops(view.write_back), member.site.device.threads_per_block)
    sch.compute_at(view.product, threads, preserve_unit_loops=True)
    for each in gathers:
        sch.compute_at(each, sch.get_loops(view.product)[-1], preserve_unit_loops=True)
    return view.write_back
