"""Whole networks, where there is a GPU."""

import copy
import gc

import numpy as np
import pytest
import tvm
from tvm import relax

import networks
import tir_conv as tc
from accuracy import relative_error
from checks.networks.trial import every_chain
from device_array import DeviceArray
from networks import assert_agrees, drawn
from onnx_text import model_of


@pytest.fixture(scope="module")
def model():
    net = networks.Network(["n", 8, 4, 4])
    skip = net.node("Relu", net.conv("x", 8, 16, 1))
    return net.model(net.node("Add", net.conv(net.conv(skip, 16, 16, 3), 16, 16, 1), skip))


@pytest.fixture(scope="module")
def compiled(model):
    return networks.built(model, "sm_75", dtype="float16")


def test_later_call_sends_only_its_own_tensors_and_one_graph(compiled, model, plug_in):
    machine, kernel = plug_in("nvidia-a100"), copy.copy(compiled)
    assert_agrees(kernel, model, (2, 8, 4, 4))
    machine.calls.clear()
    assert_agrees(kernel, model, (2, 8, 4, 4), seed=1)
    work = [
        each.removesuffix("_v2")
        for each in machine.calls
        if any(word in each for word in ("Mem", "Launch", "Module"))
    ]
    assert work == ["cuMemcpyHtoDAsync", "cuMemcpyHtoDAsync", "cuGraphLaunch", "cuMemcpyDtoHAsync"]
    assert_agrees(kernel, model, (3, 8, 4, 4))
    del kernel
    gc.collect()
    assert not machine.contexts[0].memory.allocations


def test_network_is_launched_on_device_tensors(compiled, model):
    x = drawn((2, 8, 4, 4))
    for workspace in (None, DeviceArray(np.zeros(compiled.workspace_bytes(n=2), "uint8"))):
        y = DeviceArray(np.full((2, 16, 4, 4), np.nan, "float32"))
        compiled.launch(DeviceArray(x), y, workspace=workspace)
        assert relative_error(y.numpy(), networks.run(model, x)) < 3e-3


def test_launch_spoils_its_outputs_for_an_index_outside_the_tensor():
    model = model_of(
        "float[4,3] x, int32[2] i", "rows = Gather(x, i) y = ArgMax<axis=1>(rows)", outputs="rows y"
    )
    kernel, x = networks.built(model, "sm_75"), np.arange(12, dtype="f").reshape(4, 3)
    workspace = DeviceArray(np.zeros(kernel.workspace_bytes(), "uint8"))
    for index, expected in (([4, 0], (np.nan, -(2**63))), ([3, 0], (x[[3, 0]], 2))):
        outputs = DeviceArray(np.zeros((2, 3), "f")), DeviceArray(np.zeros((2, 1), "int64"))
        kernel.launch(DeviceArray(x), DeviceArray(np.array(index, "int32")), *outputs, workspace=workspace)
        for ours, theirs in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(ours.numpy(), theirs)
    with pytest.raises(tc.ArgumentError, match="index outside"):
        kernel(x, np.array([0, -5], "int32"))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (networks.unet, (1, 3, 4, 6)),
        pytest.param(networks.residual_network, (2, 3, 12, 12), marks=pytest.mark.long),
        pytest.param(networks.vae_decoder, (1, 4, 3, 5), marks=pytest.mark.long),
    ],
)
def test_pipelines_module_runs_on_tvms_machine(make, shape):
    model, target, x = make(), tc.target("cuda"), drawn(shape)
    mod = tc.relax.pipeline(target, dtype="float16")(tc.relax.from_onnx(model))
    main = relax.VirtualMachine(tvm.compile(mod, target), tvm.cuda(0))["main"]
    assert relative_error(main(tvm.runtime.tensor(x, tvm.cuda(0))).numpy(), networks.run(model, x)) < 3e-3
    if make is networks.unet:
        with pytest.raises(AssertionError, match="sizes do not suit the model"):
            main(tvm.runtime.tensor(drawn((1, 3, 5, 6)), tvm.cuda(0)))


@pytest.mark.long
def test_pipelines_module_loses_no_slice_to_a_chain_with_two_results():
    nodes = """s = Conv(x, w) d = Conv<group=16, pads=[1, 1, 1, 1]>(s, k) r = Relu(d) c = Conv(r, w)
        j = Concat<axis=1>(s, c) a = Conv<strides=[2, 2]>(j, v) b = Conv<strides=[2, 2]>(r, w)
        y = Add(a, b)"""
    rng, shapes = np.random.default_rng(0), {"w": (16, 16, 1, 1), "k": (16, 1, 3, 3), "v": (16, 32, 1, 1)}
    weights = {name: rng.normal(0, 0.2, shape).astype("f") for name, shape in shapes.items()}
    source, target, x = (
        model_of("float[1,16,4,4] x", nodes, **weights),
        tc.target("cuda"),
        drawn((1, 16, 4, 4)),
    )
    with every_chain():
        mod = tc.relax.pipeline(target, dtype="float16")(tc.relax.from_onnx(source))
    main = relax.VirtualMachine(tvm.compile(mod, target), tvm.cuda())["main"]
    assert relative_error(main(tvm.runtime.tensor(x, tvm.cuda())).numpy(), networks.run(source, x)) < 3e-3


@pytest.mark.long
def test_pipelines_module_fills_a_concatenation_in_place():
    nodes = """t = Conv(x, w) a = Conv(t, w) c = Concat<axis=1>(t, a) b = Conv(c, v)
        d = Concat<axis=1>(t, a, b) e = Conv(d, u) f = Conv(e, w)
        g = Tanh(b) h = Conv(g, w) y = Sum(f, a, h)"""
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(0, 0.2, (16, n, 1, 1)).astype("f")
        for name, n in zip("wvu", (16, 32, 48), strict=True)
    }
    source, target = model_of("float[1,16,4,4] x", nodes, **weights), tc.target("cuda")
    mod = tc.relax.pipeline(target)(tc.relax.from_onnx(source))
    assert "inplace_indices=[2, -1]" in str(mod["main"]), "the Tanh is a second output"
    machine, x = (
        relax.VirtualMachine(tvm.compile(mod, target), tvm.cuda()),
        rng.normal(size=(1, 16, 4, 4)).astype("f"),
    )
    np.testing.assert_allclose(
        machine["main"](tvm.runtime.tensor(x, tvm.cuda())).numpy(), networks.run(source, x), atol=1e-4
    )
