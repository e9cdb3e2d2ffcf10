"""`candidates`, `explain` and `show`, for a layer that is given by flags, and `explain` for a model."""

from pathlib import Path
from typing import Any

import tir_conv as tc
from tir_conv.cli import plots, timeline
from tir_conv.errors import ArgumentError
from tir_conv.frontends.layer_lists import spelling
from tir_conv.tuning.explanation import as_table

_NOT_OF_THE_LAYER = ("target", "transposed", "algorithm", "tile", "database", "tiling", "tir", "sizes")
_NEEDED = ("in_channels", "out_channels", "kernel")
_OF_A_MODEL = ("target", "database", "dtype", "algorithm", "allow_tf32", "batch", "sizes")


def run(command: str, flags: dict[str, Any]) -> str:
    """What the command prints."""
    if command != "show" and flags["target"] is None:
        raise ArgumentError(f"{command} needs --target")
    model, plot = flags.pop("model"), flags.pop("plot")
    if model is not None:
        return _explain_model(command, model, flags, plot and Path(plot))
    if plot:
        raise ArgumentError("--plot draws the steps of a model, and is for explain with one")
    if lacking := [name for name in _NEEDED if flags[name] is None]:
        raise ArgumentError(f"Missing option '--{lacking[0].replace('_', '-')}'.")
    if command != "show" and flags["tir"]:
        raise ArgumentError("--tir is for show")
    for name in (each for each in ("database", "tiling") if flags[each] is not None):
        if command == "candidates" or flags["target"] is None:
            raise ArgumentError(
                f"--{name} {'is for explain and show' if flags['target'] else 'needs --target'}"
            )
    if flags["sizes"] and flags["target"] is None:
        raise ArgumentError("--size needs --target")
    return {"candidates": _candidates, "explain": _explain, "show": _show}[command](flags)


def _candidates(flags: dict[str, Any]) -> str:
    lines = as_table(tc.candidates(_function(flags), flags["target"], sizes=_sizes(flags)))
    return "\n".join(["Estimated time, rule, what bounds it, and the text for --tiling:", *lines])


def _explain(flags: dict[str, Any]) -> str:
    return str(
        tc.explain(_function(flags), flags["target"], open_database(flags["database"]), **_choosing(flags))
    )


def _explain_model(command: str, model: Path, flags: dict[str, Any], plot: Path | None) -> str:
    if command != "explain":
        raise ArgumentError(f"{command} takes one layer by its flags, and only explain takes a model")
    if stray := [name for name, value in flags.items() if value and name not in _OF_A_MODEL]:
        raise ArgumentError(f"--{stray[0].replace('_', '-')} is for one layer, and a model was given")
    if not flags["batch"].isdecimal():
        raise ArgumentError(f"--batch must be a number for a model, not {flags['batch']!r}")
    asked = {"dtype": spelling.dtype(flags["dtype"]), "algorithm": flags["algorithm"] or "direct"}
    asked |= {"allow_tf32": flags["allow_tf32"], "batch": int(flags["batch"]), "sizes": _sizes(flags)}
    if plot:
        plots.check(plot)
    told: Any = tc.explain(model, flags["target"], open_database(flags["database"]), **asked)
    if plot:
        timeline.draw(told.steps, told.total, plot)
    return str(told)


def _show(flags: dict[str, Any]) -> str:
    if flags["target"] is None:
        return _function(flags).script()
    sch = tc.schedule(_function(flags), flags["target"], open_database(flags["database"]), **_choosing(flags))
    return sch.mod.script() if flags["tir"] else tc.compile(sch, flags["target"]).source


def _sizes(flags: dict[str, Any]) -> dict[str, int]:
    return spelling.sizes(flags["sizes"] or [])


def _choosing(flags: dict[str, Any]) -> dict[str, Any]:
    return {"sizes": _sizes(flags), "tiling": flags["tiling"]}


def _function(flags: dict[str, Any]) -> Any:
    if flags["output_padding"] and not flags["transposed"]:
        raise ArgumentError("--output-padding needs --transposed")
    given = {name: value for name, value in flags.items() if name not in _NOT_OF_THE_LAYER}
    conv = spelling.workload(given | {"op": "convtranspose" if flags["transposed"] else "conv"})
    return conv.prim_func(flags["algorithm"], flags["tile"])


def open_database(folder: Path | None) -> Any:
    if folder is None:
        return None
    if not Path(folder).is_dir():  # opening would create it
        raise ArgumentError(f"--database {str(folder)!r} is not a folder")
    return tc.open_database(folder)
