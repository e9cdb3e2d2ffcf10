"""What the commands' `--plot` options share."""

import importlib.util
import warnings
from pathlib import Path
from typing import Any

from tir_conv.errors import ArgumentError

SUFFIXES = (".png", ".svg", ".pdf")


def check(path: Path) -> None:
    """Refuses a plot that could not be drawn, before the long work and not after it."""
    if path.suffix.lower() not in SUFFIXES:
        raise ArgumentError(f"--plot must end in {', '.join(SUFFIXES)}, not {path.name!r}")
    if not path.parent.is_dir() or path.is_dir():
        raise ArgumentError(f"--plot {str(path)!r} must be a file in a folder that exists")
    if importlib.util.find_spec("matplotlib") is None:
        raise ArgumentError("--plot needs the extra: pip install 'tir-conv[plot]'")


def save(figure: Any, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(path, dpi=150)
