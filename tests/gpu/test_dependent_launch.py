"""Launches that may start under the one before, and split-K's counters from one launch to the next."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import tvm
from cuda.bindings import driver

import tir_conv as tc
from device_array import DeviceArray
from support import assert_right, check_kernel, run_python, small
from tir_conv.backends.cuda import driver as cuda
from tir_conv.backends.cuda.driver import streams
from tir_conv.backends.cuda.driver.calls import call
from tir_conv.backends.cuda.kernel import CudaKernel
from tir_conv.runtime import arrays

CONV = small(height=4, in_channels=32, layout="NCHW", bias=True)
TILES = "mma_m16n8k16_f16_f32 block=16x32x32 warp=16x16 split=3 fixup=1 repack=1"


@pytest.fixture(autouse=True)
def _on_a_hopper_or_later(request):
    if cuda.find_gpu().version < 90:
        request.getfixturevalue("plug_in")("nvidia-h100")


@pytest.fixture(scope="module")
def schedule():
    return tc.schedule(CONV.prim_func(), "sm_90", tiling=TILES)


@pytest.fixture(scope="module")
def program(schedule):
    return tc.compile(schedule, "sm_90").program


def job(seed):
    inputs = CONV.random_inputs(seed)
    return [*inputs, arrays.poisoned(CONV.output_shape, CONV.out_dtype)], CONV.reference(*inputs)


def test_every_kernel_waits_and_reads_nothing_as_constant(program):
    assert [program.is_dependent(each.name) for each in program.plan.launches] == [True] * 3
    assert ".nc" not in program.ptx


def test_driver_is_asked_to_overlap_them_and_a_late_wait_is_caught(program, virtual, capfd, monkeypatch):
    wait, end = "griddepcontrol.wait;", "ret;"
    late = dataclasses.replace(program, ptx=program.ptx.replace(wait, "").replace(end, wait + end))
    with pytest.raises(tc.KernelFault, match=r"missing griddepcontrol\.wait"):
        CudaKernel(late).interpret(*CONV.random_inputs())
    # As PTX for an older GPU, so that the driver is given the edited text and not the cubin.
    with monkeypatch.context() as patch:
        patch.setenv("TIR_CONV_OVERLAP_LAUNCHES", "0")
        inputs = CONV.random_inputs()
        assert_right(CudaKernel(dataclasses.replace(late, arch="sm_80"))(*inputs), CONV.reference(*inputs))
    with pytest.raises(tc.DeviceError, match="LAUNCH_FAILED"):
        CudaKernel(dataclasses.replace(late, arch="sm_80"))(*CONV.random_inputs())
    assert "missing griddepcontrol.wait" in capfd.readouterr().err


def test_code_for_an_older_gpu_is_launched_in_plain_order():
    kernel = tc.compile(tc.schedule(CONV.prim_func(), "sm_80", tiling=TILES), "sm_80")
    assert "griddepcontrol" not in kernel.ptx
    check_kernel(kernel, CONV)


def test_graph_replays_on_a_workspace_of_any_bits(program):
    kernel, rng = CudaKernel(program), np.random.default_rng(0)
    tensors = list(map(DeviceArray, job(0)[0]))
    workspace = DeviceArray(np.zeros(kernel.workspace_bytes(), "uint8"))
    with cuda.gpu_at(0):
        stream = call(driver.cuStreamCreate, 1)
        call(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        kernel.launch(*tensors, stream=stream, workspace=workspace)
        graph = call(driver.cuGraphInstantiate, call(driver.cuStreamEndCapture, stream), 0)
        for seed in range(4):
            given, expected = job(seed)
            for tensor, array in zip(tensors, given, strict=True):
                tensor.write(array)
            if seed % 2 == 0:  # else it is as the last replay left it
                workspace.write(rng.integers(0, 256, kernel.workspace_bytes(), "uint8"))
            call(driver.cuGraphLaunch, graph, stream)
            assert_right(tensors[-1].numpy(), expected)


def test_branches_are_captured_side_by_side_and_joined_before_the_graphs_next_node(monkeypatch):
    folder, told = Path(__file__).parents[1] / "stored" / "v5", []
    kernel, (x, y) = tc.load(folder / "cuda_network"), (np.load(folder / f"network_{n}.npy") for n in "xy")
    given, *outputs = map(DeviceArray, (x, *[arrays.poisoned(y.shape, "float32")] * 2))
    tell = streams.set_last_nodes
    monkeypatch.setattr(streams, "set_last_nodes", lambda *x: told.append(x[1]) or tell(*x))
    with cuda.gpu_at(0):
        stream = call(driver.cuStreamCreate, 1)
        call(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        for each in outputs:  # which share a workspace
            kernel.launch(given, each, stream=stream)
        graph = call(driver.cuGraphInstantiate, call(driver.cuStreamEndCapture, stream), 0)
        call(driver.cuGraphLaunch, graph, stream)
    np.testing.assert_allclose([each.numpy() for each in outputs], [y, y], atol=1e-3)
    assert list(map(len, told)) == [0, 1, 1, 2, 1, 1, 1, 1, 2, 1]
    assert (told[1], told[5]) == (told[2], told[4])


RUN = """
import sys, numpy as np, tvm
module, (*inputs, poison) = tvm.runtime.load_module(sys.argv[1]), np.load(sys.argv[2]).values()
outputs = [tvm.runtime.tensor(poison, tvm.cuda(0)) for _ in range(3)]
for y in outputs:
    module["main"](*(tvm.runtime.tensor(each, tvm.cuda(0)) for each in inputs), y)
np.save(sys.argv[3], [y.numpy() for y in outputs])
"""


def test_plain_compile_runs_again_and_again_on_tvms_workspace(schedule, tmp_path):
    """In a process of its own, since TVM keeps a workspace for longer than a card stays plugged in."""
    built, (given, expected) = tvm.compile(schedule.mod, tc.target("sm_90")), job(0)
    assert "is_last_to_arrive" in built.mod.imports[0].inspect_source()
    library, inputs, outputs = (tmp_path / name for name in ("conv.so", "given.npz", "y.npy"))
    built.export_library(str(library))
    np.savez(inputs, *given)
    run_python(RUN, library, inputs, outputs, VIRTUAL_GPU_CHIPS="nvidia-h100")
    assert_right(np.load(outputs), np.stack([expected] * 3))
