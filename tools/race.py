"""Checks the kernels that `save_race.py` saved, and times them beside cuDNN.

It needs PyTorch, NumPy and what `save_race.py --python` packs, and no TVM and no network. It writes race.md,
race.csv for `validate_cost_model.py`, and vulkan_probe.json. Exits with 1 if a case fails or is not reached.
"""

import argparse
import math
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import tir_conv as tc
from racing import manifest
from racing.report import Report
from racing.stages import Run


def race(options: argparse.Namespace, kernels: Path) -> int:
    listed = manifest.read(options.folder)
    with tarfile.open(options.folder / manifest.KERNELS) as archive:
        archive.extractall(kernels, filter="data")
    models = [] if options.models is None else [x for x in listed.models if options.models in x["name"]]
    if options.models is not None and not models:
        sys.exit(f"--models: the folder has no model whose name contains {options.models!r}")
    run = Run(listed, kernels, 60 * options.minutes)
    if isinstance(gpu := run.gpu, str) and not options.check_only:
        sys.exit(f"nothing can be timed: {gpu}. --check-only runs the kernels in the interpreter")
    report = Report(options.out)
    report.say(
        f"# Kernels for {listed.target} on the {'PTX interpreter' if isinstance(gpu, str) else gpu.name}"
    )
    is_real = not isinstance(gpu, str) and not gpu.is_virtual
    sanitizer = options.sanitizer or (shutil.which("compute-sanitizer") if is_real else None)
    if models:
        run.models(report, models)
    else:
        run.all(report, sanitizer, is_timed=not options.check_only)
    report.say(f"\n{report.failures} cases failed.")
    return 1 if report.failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent, help="by default this file's")
    parser.add_argument("--out", type=Path, default=Path())
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--check-only", action="store_true", help="time nothing; this needs no GPU or PyTorch")
    only.add_argument(
        "--models",
        nargs="?",
        const="",
        metavar="TEXT",
        help="time only the whole models, or those whose names contain this",
    )
    parser.add_argument("--minutes", type=float, default=7.5, help="after which no further case is begun")
    parser.add_argument("--sanitizer", help="compute-sanitizer, where it is not on the PATH")
    options = parser.parse_args()
    if not 0 < options.minutes < math.inf:
        parser.error(f"--minutes must be more than 0, not {options.minutes}")
    sys.path.append(str(options.folder.absolute() / "packages"))  # the workers inherit it
    try:
        with tempfile.TemporaryDirectory() as kernels:
            return race(options, Path(kernels))
    except (tc.Error, OSError, tarfile.TarError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    sys.exit(main())
