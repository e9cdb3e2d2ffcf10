"""Modules for Adreno. No runtime here runs one, so what each call is given is held against its kernel."""

import re

import pytest
import tvm
from tvm import relax

import networks
import tir_conv as tc
from support import ADRENO
from tir_conv import tir
from tir_conv.relax.layers import name_of


def packed(target, mod):
    mod = relax.transform.ConvertLayout({"relax.nn.conv2d": ["NCHW4c", "OIHW4o"]})(mod)
    return tc.relax.ScheduleConvs(target)(relax.transform.FoldConstant()(mod))


@pytest.mark.parametrize("prepare", [packed, lambda target, mod: tc.relax.pipeline(target)(mod)])
def test_each_tensor_reaches_a_kernel_in_the_scope_that_it_takes(prepare):
    net, target = networks.Network([1, 8, 4, 4]), tc.target(ADRENO)
    mod = prepare(
        target, tc.relax.from_onnx(net.model(net.conv(net.node("Relu", net.conv("x", 8, 8, 1)), 8, 8, 1)))
    )
    with target:
        lowered = relax.get_default_pipeline(target)(mod)
    scopes, textures = {}, 0
    for binding in (each for block in lowered["main"].body.blocks for each in block.bindings):
        if isinstance(call := binding.value, tvm.ir.Var):
            scopes[binding.var] = scopes.get(call, "global")
        elif isinstance(getattr(call, "op", None), tvm.ir.GlobalVar) and "conv2d" in call.op.name_hint:
            wanted = [each.scope() for each in tir.tensors(lowered[call.op])]
            assert [scopes.get(each, "global") for each in call.args] == wanted
            textures += sum(each != "global" for each in wanted)
        elif name_of(call) == "relax.vm.alloc_tensor":
            scopes[binding.var] = scopes[call.args[0]]
        elif found := re.findall(r'R\.str\("(global[^"]*)"\)', str(call)):
            scopes[binding.var] = found[0]
    assert textures >= 5
    assert "image2d" in tvm.compile(mod, target).mod.imports[0].imports[0].inspect_source()
