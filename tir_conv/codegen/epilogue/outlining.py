"""Reduces an epilogue that TMA is to store to its formula and its tensors, for the main loop to build."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvm import ir, s_tir, sym, tirx

from tir_conv import tir
from tir_conv.codegen import fingerprints
from tir_conv.errors import CompileError
from tir_conv.hardware.dtypes import size_of
from tir_conv.tir import annotations

WIDE = "float32"
_OUTLINED, _OPERAND = "tir_conv_outlined_epilogue", "tir_conv_epilogue_operand"


class Outline(NamedTuple):
    """The formula's operands are numbered: the accumulator, the residual, and then those by channel."""

    formula: tirx.Expr
    output: tirx.Buffer
    residual: tirx.Buffer | None  # which is read where the output is stored
    by_channel: Sequence[tirx.Buffer]  # each with one element for each place along the output's last axis

    @staticmethod
    def of(store: tirx.BufferStore, accumulators: tirx.Buffer | None = None) -> "Outline | str":
        """The store's, or why it has none. By default its accumulator is the load that is not from memory."""
        residuals, by_channel = dict[tirx.Buffer, None](), dict[tirx.Buffer, None]()
        for load in tir.loads(store.value):
            if _is_accumulator(load, accumulators):
                continue
            if _is_at(load, store):
                residuals[load.source] = None
            elif _is_by_channel(load, store):
                by_channel[load.source] = None
            else:
                return f"its epilogue reads {load.source.name} neither by channel nor where it stores"
        if size_of(str(store.buffer.dtype)) != 2 or len(residuals) > 1 or residuals.keys() & by_channel:
            return "TMA stores only outputs of 16 bits, with at most one residual"

        def number_of(load: ir.TensorLoad) -> int:
            return 2 + list(by_channel).index(load.source)

        def operand(load: ir.TensorLoad) -> tirx.Expr:
            if _is_accumulator(load, accumulators) or load.source in residuals:
                return _operand(int(load.source in residuals), tir.dtype_of(load))
            return _operand(number_of(load), WIDE).astype(tir.dtype_of(load))

        def widened(cast: tirx.Cast) -> tirx.Expr:
            """An operand by channel is held in 32 bits, which its own type converts to exactly."""
            load = cast.value
            is_held = isinstance(load, ir.TensorLoad) and load.source in by_channel
            return _operand(number_of(load), WIDE) if is_held and tir.dtype_of(cast) == WIDE else cast

        formula = tir.rewrite(tir.rewrite(store.value, tirx.Cast, widened), ir.TensorLoad, operand)
        if tir.find(formula, tirx.Var):
            return "its epilogue depends on an output's place"
        return Outline(formula, store.buffer, next(iter(residuals), None), list(by_channel))

    @staticmethod
    def within(statement: tirx.Stmt) -> "Outline | None":
        """The one that `outline_epilogues` left as that statement."""
        is_call = isinstance(statement, tirx.Evaluate) and tir.is_call(statement.value, "call_extern")
        if not (is_call and statement.value.args[0].value == _OUTLINED):
            return None
        _, formula, has_residual, *addresses = statement.value.args
        output, *others = (tir.loads(each)[0].source for each in addresses)
        return Outline(formula, output, others[0] if int(has_residual) else None, others[int(has_residual) :])

    def value(self, operands: Sequence[Any]) -> tirx.Expr:
        def given(call: ir.Call) -> tirx.Expr:
            is_operand = tir.is_call(call, "call_pure_extern") and call.args[0].value == _OPERAND
            return operands[int(call.args[1])] if is_operand else call

        return tir.rewrite(self.formula, ir.Call, given)


def outline_epilogues(func: tirx.PrimFunc) -> tirx.PrimFunc:
    """`func` with one statement in place of each marked epilogue's loops."""

    def change(sequence: tirx.SeqStmt) -> tirx.Stmt:
        *before, last = sequence.seq
        marked = [each for each in tir.find(last, s_tir.SBlock) if annotations.TMA_STORE in each.annotations]
        is_after_product = any(
            annotations.MAINLOOP in each.annotations for each in tir.find(before, tirx.For)
        )
        return tir.sequence([*before, _outlined(marked[0])]) if marked and is_after_product else sequence

    if not any(annotations.TMA_STORE in each.annotations for each in tir.find(func.body, s_tir.SBlock)):
        return func
    body = tir.rewrite(func.body.block.body, tirx.SeqStmt, change)
    return tir.with_root(
        func, body=body, alloc_buffers=[x for x in func.body.block.alloc_buffers if tir.uses(body, x)]
    )


def _outlined(write_back: s_tir.SBlock) -> tirx.Stmt:
    if not isinstance(write_back.body, tirx.BufferStore) or isinstance(
        found := Outline.of(write_back.body), str
    ):
        raise CompileError(fingerprints.ANOTHER_LAYER)
    tensors = [found.output, *([] if found.residual is None else [found.residual]), *found.by_channel]
    arguments = found.formula, int(found.residual is not None), *map(tir.first_address, tensors)
    return tirx.Evaluate(tirx.call_extern("int32", _OUTLINED, *arguments))


def _operand(number: int, dtype: str) -> tirx.Expr:
    return tirx.call_pure_extern(dtype, _OPERAND, number)


def _is_accumulator(load: ir.TensorLoad, accumulators: tirx.Buffer | None) -> bool:
    return (
        not load.source.scope().startswith("global")
        if accumulators is None
        else load.source.same_as(accumulators)
    )


def _is_at(load: ir.TensorLoad, store: tirx.BufferStore) -> bool:
    is_alike = load.source.dtype == store.buffer.dtype and tir.same(load.source.shape, store.buffer.shape)
    return is_alike and tir.is_compact(load.source) and all(map(tir.is_equal, load.indices, store.indices))


def _is_by_channel(load: ir.TensorLoad, store: tirx.BufferStore) -> bool:
    is_float = tir.dtype_of(load) in ("float16", "bfloat16", WIDE)
    offset = sym.Analyzer().simplify(tir.offset_of(load))
    return is_float and tir.is_equal(offset.astype(tir.dtype_of(store.indices[-1])), store.indices[-1])
