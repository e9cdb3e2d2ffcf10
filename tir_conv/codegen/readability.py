"""Changes that only make the device source easier to read."""

from tvm import ir, tirx

from tir_conv import annotations, tir

WARP = 32
_LOOP_NAMES = {annotations.STAGES: "step", annotations.SHARED_COPY: "turn"}
_FRAGMENT_NAMES = ("sums", "a_fragments", "b_fragments")  # the arguments of a multiplication


def tidy(body: tirx.Stmt) -> tirx.Stmt:
    """Give plain names, declare only a lane's share of the fragments, and leave unrolling to `#pragma`."""
    body = tir.substitute(body, _loop_names(body) | _fragments(body))
    return tirx.AttrStmt(0, "pragma_unroll_explicit", 0, body)


def _loop_names(body: tirx.Stmt) -> dict[tirx.Var, tirx.Var]:
    def name(loop: tirx.For) -> str:
        return next((name for key, name in _LOOP_NAMES.items() if key in loop.annotations), "i")

    return {loop.loop_var: tirx.Var(name(loop), loop.loop_var.ty) for loop in tir.find(body, tirx.For)}


def _fragments(body: tirx.Stmt) -> dict[tirx.Var, tirx.Var]:
    smaller = {}
    for call in tir.find(body, ir.Call):
        if tir.is_call(call, "func_call") and call.args[0].value.startswith("tir_conv_mma_"):
            for name, address in zip(_FRAGMENT_NAMES, call.args[1:], strict=False):
                whole = address.args[0].source
                smaller[whole] = tir.registers(name, int(whole.shape[0]) // WARP, str(whole.dtype))
    return smaller
