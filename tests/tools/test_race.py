"""The race with cuDNN, but for the timing: on the interpreter, and behind a stand-in for the driver."""

import json
import subprocess
import sys
import tarfile
import types

import pytest

import fake_driver
import race
import save_race
import tir_conv as tc
import validate_cost_model
from support import run_python, small
from tir_conv import targets

H100 = "nvidia/nvidia-h100"
DEEP = {"height": 6, "width": 6, "in_channels": 64, "weight_layout": "OHWI"}
CASES = {
    "plain": small(**DEEP),
    "fused": small(**DEEP, batch=32, kernel=1, padding=0, bias=True, activation="relu"),
}
BARE = """
import runpy, sys
for name in ("tvm", "tvm_ffi", "rich", "filelock", "torch"):
    sys.modules[name] = None
sys.path.insert(0, sys.argv.pop(1))
runpy.run_path(sys.path[0] + "/race.py", run_name="__main__")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    save_race.save(CASES, H100, 2, made := tmp_path_factory.mktemp("race"))
    return made


def test_saved_folder_checks_itself_without_tvm(folder, tmp_path):
    command = [sys.executable, "-c", BARE, folder, "--check-only", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "race.md").read_text().count("| right |") == 2
    assert not (tmp_path / "race.csv").exists()


@pytest.fixture
def kernels(folder, tmp_path):
    with tarfile.open(folder / "kernels.tar.xz") as archive:
        archive.extractall(tmp_path / "kernels", filter="data")
    return tmp_path / "kernels"


@pytest.mark.parametrize("card", ["NVIDIA H100 80GB HBM3", "NVIDIA H200"])
def test_times_become_a_table_and_a_csv_that_the_model_can_be_scored_on(
    card, folder, kernels, tmp_path, monkeypatch
):
    programs = [tc.load(each).program for each in kernels.iterdir()]
    fake_driver.install(
        fake_driver.FakeDriver(*programs, name=card, version=90, shared=227 * 1024), monkeypatch.setattr
    )
    peer = types.SimpleNamespace(seconds=lambda *_: 1e-3, version=lambda: "a stand-in")
    monkeypatch.setitem(sys.modules, "cudnn_peer", peer)
    monkeypatch.setattr(sys, "argv", ["race.py", "--out", str(tmp_path)])
    assert race.main(folder) == 0
    table = (tmp_path / "race.md").read_text()
    assert card in table
    assert "Batch 32: 4.00x cuDNN's speed over 1 cases.\n" in table  # with no goal on sm_90
    rows = validate_cost_model.read(tmp_path / "race.csv", targets.device_of(H100))
    assert [row.conv for row in rows] == [CASES["plain"]] * 2
    assert [row.tiling.sketch for row in rows] == [
        each.sketch for each in save_race.favourites(save_race.Problem(*problem_arguments()), 2)
    ]


def problem_arguments():
    return save_race.functions.workload(CASES["plain"].prim_func()), targets.device_of(H100)


def test_wrong_kernel_is_reported_and_not_timed(folder, kernels):
    case = json.loads((folder / "race.json").read_text())["cases"][0]
    case["conv"]["activation"] = "relu"
    result = race.race(case, kernels, lambda *_: 1.0)
    assert (result.timed, result.faults) == ([], ["kernel 0_0 is wrong", "kernel 0_1 is wrong"])


def test_without_a_gpu_nothing_is_timed(monkeypatch):
    monkeypatch.setattr(race.cuda, "find_gpu", lambda: "there is none")
    with pytest.raises(SystemExit, match="nothing can be timed: there is none"):
        race.find_peer(check_only=False)


def test_loading_a_kernel_for_a_gpu_needs_no_ml_dtypes(kernels):
    code = "import sys; sys.modules['ml_dtypes'] = None; import tir_conv as tc; tc.Conv2d"
    assert "sm_90" in run_python(f"{code}; print(tc.load(sys.argv[1]).program.arch)", kernels / "0_0")
