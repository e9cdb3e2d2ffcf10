"""The repaired texture pipeline, as a downstream compiler meets it."""

import tarfile

import numpy as np
import pytest
import tvm
from tvm import te, tirx
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms
from tvm.support import tar
from tvm.target import Target

import tir_conv as tc
from support import ADRENO, check, small
from tir_conv import tir

pytestmark = pytest.mark.opencl

PACKED = small(layout="NCHW4c")


def in_textures(func, scope="global.texture"):
    params = {each: tirx.decl_buffer(each.shape, each.dtype, each.name, scope=scope) for each in func.params}
    return tir.substitute(func, params)


def plus_lane(width=3, lanes="vectorize"):
    """A schedule that is not ours. Were its store scalarized, every lane would get one value."""
    x = te.placeholder((1, 2, 5, width, 4), "float32", "x")
    y = te.compute(x.shape, lambda *at: x(*at) + at[-1].astype("float32"), name="y")
    sch = Schedule(in_textures(te.create_prim_func([x, y])))
    *outer, last = sch.get_loops("y")
    sch.bind(sch.fuse(*outer), "blockIdx.x")
    sch.bind(last, "threadIdx.x") if lanes == "bind" else getattr(sch, lanes)(last)
    return sch


def passes_postproc(sch):
    postproc = tc.VerifyTextures()
    postproc._initialize_with_tune_context(ms.TuneContext(target=Target(ADRENO)))
    return postproc.clone().apply(sch)


@pytest.mark.parametrize("lanes", ["vectorize", "unroll"])
def test_someone_elses_texture_schedule_is_right(lanes):
    x = np.random.default_rng(0).normal(size=(1, 2, 5, 3, 4)).astype("float32")
    np.testing.assert_array_equal(tc.compile(plus_lane(lanes=lanes), ADRENO)(x), x + np.float32(range(4)))


def test_scalar_store_is_refused_by_the_postproc_and_the_compiler():
    sch = plus_lane(lanes="bind")
    assert not passes_postproc(sch)
    with pytest.raises(tc.CompileError, match="stores single elements of the texture y"):
        tc.compile(sch, ADRENO)


def test_postproc_refuses_an_image_just_past_the_limit():
    assert passes_postproc(plus_lane(16384))
    assert not passes_postproc(plus_lane(16385))


def test_function_that_declares_its_textures_keeps_their_scope():
    sch = tc.schedule(in_textures(PACKED.prim_func(), "global.texture-nhwc"), ADRENO)
    assert {each.scope for each in tc.compile(sch, ADRENO).program.plan.tensors} == {"global.texture-nhwc"}
    check(PACKED, ADRENO, sch)


def device_source(library):
    return library.mod.imports[0].inspect_source()


def test_plain_compile_gives_the_source_that_we_run():
    sch, target = tc.schedule(small().prim_func(), ADRENO), tc.target(ADRENO)
    assert device_source(tvm.compile(sch.mod, target)) == tc.compile(sch, target).source


def test_plain_compile_does_not_change_a_signature_unasked():
    sch, target = tc.schedule(PACKED.prim_func(), ADRENO), tc.target(ADRENO)
    with pytest.raises(tc.CompileError, match=r"takes x and w and y as textures.*declare_textures"):
        tvm.compile(sch.mod, target)
    assert device_source(tvm.compile(tc.declare_textures(sch), target)) == tc.compile(sch, target).source


def test_named_pipeline_builds_someone_elses_schedule():
    library = tvm.compile(plus_lane().mod, Target(ADRENO), tir_pipeline="tir_conv.adreno")
    assert device_source(library) == tc.compile(plus_lane(), ADRENO).source


def test_export_for_android_holds_arm_code_and_the_kernels(tmp_path):
    target = Target(tc.target(ADRENO), host={"kind": "llvm", "mtriple": "aarch64-linux-android"})
    library = tvm.compile(tc.schedule(small(batch="n").prim_func(), target).mod, target)
    library.export_library(str(tmp_path / "conv.tar"), fcompile=tar.tar)
    with tarfile.open(tmp_path / "conv.tar") as archive:
        objects = [archive.extractfile(each).read() for each in archive if each.isfile()]
    assert {int.from_bytes(each[18:20], "little") for each in objects} == {183}  # ELF's number for AArch64
    assert device_source(library).split("// Function")[-1].encode() in b"".join(objects)
    assert all(f"device_api.opencl.{call}".encode() in b"".join(objects) for call in ("alloc_nd", "free_nd"))
