"""The `tir-conv` command."""

import json
import subprocess
import sys

import onnx
import pytest

import networks
import tir_conv as tc
from support import check_kernel, run_python, small
from tir_conv import cli
from tir_conv.cli import tuning

LAYER = {"height": 9, "width": 8, "in_channels": 16, "out_channels": 24, "kernel": 3, "padding": 1}
FLAGS = [text for key, value in LAYER.items() for text in (f"--{key.replace('_', '-')}", str(value))]
TUNE = ["tune", "layers.json", "--target", "sm_80"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder of its own. Gives the exit status, the standard output and the standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, layers=(LAYER,)):
        (tmp_path / "layers.json").write_text(json.dumps(layers))
        return cli.main(list(arguments)), *capsys.readouterr()

    return run


def test_help_loads_neither_tvm_nor_numpy():
    code = "import sys; from tir_conv import cli; cli.main(['tune', '--help'])"
    printed = run_python(code + "; print({'tvm', 'numpy'} & {*sys.modules})")
    assert "--trials" in printed
    assert printed.endswith("set()\n")


def test_symbolic_sizes_are_tuned_and_checked_where_asked(command, tmp_path):
    layers = [LAYER | {"height": "h", "width": "w"}]
    assert command(*TUNE, "--trials", "0", "--check", "--size", "h=3", "--size", "w=4", layers=layers)[0] == 0
    (kernel,) = (tmp_path / "tir-conv-out/kernels").iterdir()
    check_kernel(tc.load(kernel), small(height=6, width=2))
    assert "at h=7" in command("explain", *FLAGS, "--height", "h", "--size", "h=7", "--target", "sm_80")[1]
    for text, message in (
        ("t=3", "--size has 't', but the symbolic sizes are h, w"),
        ("h", "must be NAME=N"),
    ):
        status, _, error = command(*TUNE, "--size", text, layers=layers)
        assert (status, message in error) == (2, True)


@pytest.mark.long
def test_every_convolution_of_a_voice_model_passes_its_check(command):
    from huggingface_hub import hf_hub_download

    model = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    options = ["--target", "sm_80", "--trials", "0", "--check", "--size", "t=50", "--json"]
    status, out, _ = command("tune", model, *options)
    assert (status, [each["check"] for each in json.loads(out)["layers"]]) == (0, ["passed"] * 132)


def test_unsupported_layer_is_reported_and_the_rest_is_tuned_once(command, tmp_path):
    layers = [LAYER | {"name": "[bold]a"}, LAYER | {"name": "odd", "groups": 5}, LAYER | {"name": "b"}]
    status, out, _ = command(*TUNE, "--trials", "0", "--check", "--plot", "roof.svg", layers=layers)
    assert status == 1
    assert "odd: groups=5 does not divide in_channels=16" in out
    row = next(line for line in out.splitlines() if "[bold]a" in line)
    assert all(cell in row for cell in ("implicit GEMM", "_f16_f32", "estimated", "passed"))
    results = json.loads((tmp_path / "tir-conv-out/results.json").read_text())["layers"]
    assert [each["same_as"] for each in results] == [None, None, "[bold]a"]
    (kernel,) = (tmp_path / "tir-conv-out/kernels").iterdir()
    check_kernel(tc.load(kernel), small())
    assert "layers, estimated" in (tmp_path / "roof.svg").read_text()


def test_onnx_model_is_retargeted_and_its_names_stay_text(command, tmp_path):
    net, names = networks.Network(["b", 16, 6, 6]), ["../../up", "/a/\"b'\n\x1b[2J$x^$", "../../up"]
    for outputs, name in zip((8, 16, 24), names, strict=True):
        last = net.conv("x", 16, outputs, 1, name=name)
    onnx.save(net.model(last), tmp_path / "m.onnx")
    options = ["--dtype", "fp16", "--trials", "0", "--batch", "2", "--out", "a/out", "--plot", "p.png"]
    status, out, err = command("tune", "m.onnx", "--target", "sm_80", "--json", "--check", *options)
    found = json.loads(out)["layers"]
    assert (status, [each["name"] for each in found]) == (0, names)
    assert {(each["dtype"], each["rule"], each["check"]) for each in found} == {
        ("float16", "implicit GEMM", "passed")
    }
    assert {each.parent.parent for each in tmp_path.rglob("kernel.json")} == {tmp_path / "a/out/kernels"}
    assert len({each["kernel"] for each in found}) == 3
    assert "\x1b[2J" not in err + command("tune", "m.onnx", "--target", "sm_80", *options)[1]


@pytest.mark.long
def test_interrupted_run_resumes_with_only_the_trials_that_are_left(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tir_conv.tuning.options._cores", lambda: 1)  # each worker starts cold
    layers = [LAYER, LAYER | {"kernel": 1}]
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "_bytes", interrupt)  # once the first layer is tuned
        status, _, err = command(*TUNE, "--trials", "2", layers=layers)
    assert (status, len(tc.open_database("tir-conv-out"))) == (130, 2)
    assert "the same command resumes" in err
    assert command(*TUNE, "--trials", "2", layers=layers)[0] == 0
    assert len(tc.open_database("tir-conv-out")) == 4


def test_wrong_kernel_fails_the_check(command, monkeypatch):
    reference = tc.Conv2d.reference
    monkeypatch.setattr(tc.Conv2d, "reference", lambda *arguments: reference(*arguments) + 1)
    status, out, _ = command(*TUNE, "--trials", "0", "--check")
    assert (status, "FAILED" in out, "wrong result: y[0, 0, 0, 0]" in out) == (1, True, True)


def test_folded_winograd_layer_passes_the_check(command):
    assert command(*TUNE, "--trials", "0", "--check", layers=[LAYER | {"weight_layout": "winograd4"}])[0] == 0


def test_lost_device_stops_the_run(command, monkeypatch):
    def lose(*_):
        raise tc.DeviceError("no server is left")

    monkeypatch.setattr(tuning.trials, "run", lose)
    status, out, err = command(*TUNE, layers=[LAYER, LAYER | {"kernel": 1}])
    assert (status, out, err.count("no server is left")) == (1, "", 1)


def test_a_model_may_mix_ranks_and_one_layout_retargets_them_all(command):
    line = {key: value for key, value in LAYER.items() if key not in ("height", "width")} | {"length": 9}
    status, printed, _ = command(
        *TUNE, "--trials=0", "--check", "--json", "--layout=nchw", layers=[line, LAYER | {"depth": 2}]
    )
    shapes = [
        tc.load(f"tir-conv-out/{each['kernel']}").program.plan.tensors[0].shape
        for each in json.loads(printed)["layers"]
    ]
    assert (status, shapes) == (0, [[1, 16, 9], [1, 16, 2, 9, 8]])


def test_explain_and_show(command):
    assert command("explain", *FLAGS, "--target", "sm_80")[:2] == (
        0,
        f"{tc.explain(small().prim_func(), 'sm_80')}\n",
    )
    assert (
        command("show", *FLAGS, "--batch", "n", "--layout", "nchw")[1].strip()
        == small(batch="n", layout="NCHW").prim_func().script().strip()
    )
    source = tc.compile(tc.schedule(small().prim_func(), "sm_80"), "sm_80").source
    assert command("show", *FLAGS, "--target", "sm_80")[1] == source + "\n"
    assert (
        "x_transformed" in command("show", *FLAGS, "--target", "sm_80", "--tir", "--algorithm", "winograd")[1]
    )


@pytest.mark.vulkan
@pytest.mark.opencl
def test_devices_says_what_runs_and_what_to_install(command):
    assert "--target vulkan" in command("devices")[1]
    code = "import sys; sys.modules.update(vulkan=None, pyopencl=None)"
    printed = run_python(code + "; from tir_conv import cli; cli.main(['devices'])", PATH="")
    assert all(advice in printed for advice in ("tir-conv[vulkan]", "tir-conv[adreno]", "install glslang"))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["tune", "absent.json", "--target", "sm_80"], "there is no such file"),
        (["tune", "layers.json"], "--target"),
        ([*TUNE[:-1], "a100x"], "target 'a100x' is not"),
        ([*TUNE, "--trials", "-1"], "--trials"),
        ([*TUNE, "--dtype", "fp64"], "--dtype must be one of"),
        ([*TUNE, "--plot", "roof.txt"], "--plot must end in"),
        ([*TUNE, "--out", "layers.json"], "layers.json"),
        ([*TUNE, "--key", "k"], "must be given together"),
        ([*TUNE, "--key", "k", "--tracker", "host"], "tracker must be HOST:PORT"),
        ([*TUNE, "--batch", "3000000000"], "--batch must be from 1"),
        (["explain", *FLAGS], "needs --target"),
        (["explain", *FLAGS, "--target", "sm_80", "--plot", "a.png"], "--plot draws the steps of a model"),
        (["show", *FLAGS, "--stride", "0"], "stride must be from 1"),
        (["serve", "--tracker", "127.0.0.1:1", "--key", "a b"], "key must be"),
        (["tunes"], "tunes"),
    ],
)
def test_error_is_one_line(command, arguments, reason, tmp_path):
    status, out, err = command(*arguments)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert reason in err
    assert not (tmp_path / "tir-conv-out").exists()


def test_installed_script_passes_the_status_on():
    done = subprocess.run([sys.executable, "-m", "tir_conv.cli", "explain"], capture_output=True, check=False)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
