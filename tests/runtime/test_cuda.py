"""The driver code, against a fake driver, and against a real one where there is a GPU."""

import warnings

import pytest

import fake_driver
import tir_conv as tc
from fake_driver import FakeDriver
from support import A100, assert_right, schedule_where, small
from tir_conv.runtime import arrays, cuda

CONV = small(batch="n", height=8, in_channels=64, out_channels=64, bias=True)
INPUTS = CONV.random_inputs(batch=3)


@pytest.fixture(scope="module")
def kernel():
    sch = schedule_where(CONV.prim_func(), A100, lambda tiling: tiling.block == (64, 64, 64), stages=4)
    kernel = tc.compile(sch, A100)
    assert kernel.program.plan.launches[0].shared_bytes > fake_driver.DEFAULT_SHARED_LIMIT
    return kernel


@pytest.fixture
def gpu(kernel, monkeypatch):
    return lambda **facts: fake_driver.install(FakeDriver(kernel.program, **facts), monkeypatch.setattr)


def test_call_goes_through_the_driver_silently_and_frees_everything(kernel, gpu):
    driver = gpu()
    with warnings.catch_warnings(action="error"):
        assert_right(kernel(*INPUTS), CONV.reference(*INPUTS))
    assert kernel.device == "NVIDIA A100-SXM4-40GB"
    assert (driver.images, driver.live, driver.contexts) == ([kernel.program.cubin], {}, 0)


def test_later_architecture_is_given_the_ptx(kernel, gpu):
    driver = gpu(version=90)
    assert_right(kernel(*INPUTS), CONV.reference(*INPUTS))
    assert driver.images == [kernel.ptx.encode() + b"\0"]


@pytest.mark.parametrize(
    ("facts", "reason"),
    [({"version": 75}, "cannot run code for sm_80"), ({"shared": 49152}, "has 49152 bytes of shared memory")],
)
def test_unsuitable_gpu_is_named_and_the_interpreter_runs(kernel, gpu, facts, reason):
    driver = gpu(**facts)
    with pytest.warns(tc.NoGpuWarning, match=reason):
        assert_right(kernel(*INPUTS), CONV.reference(*INPUTS))
    assert not driver.images


@pytest.mark.parametrize(
    "call", ["cuModuleLoadData", "cuMemcpyHtoD", "cuLaunchKernel", "cuStreamSynchronize"]
)
def test_driver_error_is_named_and_leaks_nothing(kernel, gpu, call):
    driver = gpu(fails=call)
    with pytest.raises(tc.DeviceError, match=f"{call} failed with CUDA_ERROR_OUT_OF_MEMORY"):
        kernel(*INPUTS)
    assert (driver.live, driver.contexts) == ({}, 0)


def test_time_is_seconds_for_one_run(kernel, gpu):
    driver = gpu()
    seconds = cuda.find_gpu().time(kernel.program, arrays.bind(kernel.program.plan, INPUTS))
    assert seconds == pytest.approx([fake_driver.LAUNCH_MILLISECONDS / 1e3] * 3)
    assert driver.live == {}


@pytest.mark.parametrize(
    ("name", "version", "model"),
    [
        ("NVIDIA A100-SXM4-40GB", 80, "nvidia-a100"),
        ("NVIDIA A10", 86, "nvidia-a10"),
        ("Tesla T4", 75, "nvidia-t4"),
        ("NVIDIA H100 80GB HBM3", 90, "nvidia-h100"),
        ("NVIDIA GeForce RTX 3080 Ti", 86, "geforce-rtx-3080-ti"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", 89, "nvidia-geforce-rtx-4090-laptop-gpu"),
        ("NVIDIA Unheard Of", 120, "nvidia-unheard-of"),
    ],
)
def test_probe_names_the_chip(gpu, name, version, model):
    gpu(name=name, version=version)
    attrs = tc.target("cuda").attrs
    assert (attrs["model"], attrs["arch"].rstrip("a")) == (model, f"sm_{version}")


@pytest.mark.skipif(isinstance(cuda.find_gpu(), str), reason="needs an NVIDIA GPU")
def test_real_gpu():
    kernel = tc.compile(tc.schedule(CONV.prim_func(), "cuda"), "cuda")
    assert kernel.device == cuda.find_gpu().name
    assert_right(kernel(*INPUTS), CONV.reference(*INPUTS))
