"""Saves a folder of kernels, with all that its `race.py` needs to check and time them on a GPU's machine."""

import argparse
import subprocess
import sys
from pathlib import Path

import tir_conv as tc
from racing import contents
from racing.manifest import Manifest
from racing.saving import Saver
from tir_conv import targets
from tir_conv.backends.cuda.device import CudaDevice

MOST_BYTES = 50_000_000
# What the folder imports beyond PyTorch, NumPy and the cuda-bindings that come with PyTorch.
PACKAGES = ("cuda-core", "cuda-pathfinder", "ml_dtypes", "vulkan", "cffi", "pycparser")
CONSTRAINTS = Path(__file__).parent.parent / "constraints.txt"


def save(convs: dict[str, tc.Conv2d], batches: list[int], target: str, count: int, folder: Path) -> None:
    saver, device = Saver(target), targets.device_of(target)
    listed = Manifest(
        target,
        checks=[saver.check(*each) for each in contents.checks(device).items()],
        probes=[saver.probe(*each) for each in contents.probes(device).items()],
        vulkan=[saver.check(*each) for each in contents.vulkan().items()],
        cases=[saver.timed(name, conv, count) for name, conv in convs.items()],
        networks=[saver.network("resnet50", [batch, 3, 224, 224]) for batch in batches],
    )
    saver.finish(listed, folder)


def add_packages(python: str, folder: Path) -> None:
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--python-version", python]
    options += ["--constraint", str(CONSTRAINTS), "--target", str(folder / "packages")]
    if subprocess.run([sys.executable, "-m", "pip", "install", *options, *PACKAGES], check=False).returncode:
        sys.exit(f"--python {python}: pip cannot get {', '.join(PACKAGES)} for it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="such as nvidia/nvidia-h100")
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--candidates", type=int, default=6, choices=range(1, 17), metavar="1..16")
    parser.add_argument("--match", default="", help="time only the cases whose name contains this")
    parser.add_argument("--python", help="the version on the GPU's machine, to pack what PyTorch lacks for")
    options = parser.parse_args()
    try:
        device = targets.device_of(options.target)
        if not (isinstance(device, CudaDevice) and device.has_matrix_units):
            sys.exit(f"target must be for CUDA with tensor cores, not {options.target!r}")
        batches = [batch for batch in (1, 32) if options.match in f"resnet50 whole n{batch} at 224"]
        if not (convs := contents.timed(options.match)) and not batches:
            sys.exit(f"no case's name contains {options.match!r}")
        options.folder.mkdir(parents=True)
    except (tc.Error, OSError) as error:
        sys.exit(str(error))
    if options.python:
        add_packages(options.python, options.folder)
    save(convs, batches, options.target, options.candidates, options.folder)
    size = sum(each.stat().st_size for each in options.folder.rglob("*"))
    print(f"{size / 1e6:.1f} MB. Copy the folder to the GPU's machine, and run its race.py there.")
    sys.exit(f"that is over {MOST_BYTES // 10**6} MB: ask for fewer candidates" if size > MOST_BYTES else 0)


if __name__ == "__main__":
    main()
