"""A sigmoid with no branch in it.

TVM's spelling divides, and a division that is exact calls a slow path for each element. That takes more
instructions than the rest of a SiLU, and keeps the compiler from interleaving neighbouring elements.
"""

from tvm import ir, tirx

from tir_conv import tir


def without_division(body: tirx.Stmt) -> tirx.Stmt:
    """Takes the hardware's reciprocal, which may be off in the last place, and is 0 below 2^-126."""

    def change(call: ir.Call) -> tirx.Expr:
        if not tir.is_call(call, "sigmoid") or tir.dtype_of(call) != "float32":
            return call
        reciprocal = 'asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(1.0f + expf(-x)));'
        return tir.float_from_cuda(
            "tir_conv_sigmoid", {"float x": call.args[0]}, "float y;", reciprocal, "return y;"
        )

    return tir.rewrite(body, ir.Call, change)
