"""`explain` and `show`, for a layer that is given by flags."""

from pathlib import Path
from typing import Any

import tir_conv as tc
from tir_conv.errors import ArgumentError
from tir_conv.models import spelling

_NOT_OF_THE_LAYER = ("target", "transposed", "algorithm", "tile", "database", "tir")


def explain(flags: dict[str, Any]) -> str:
    if flags["target"] is None:
        raise ArgumentError("explain needs --target")
    if flags["tir"]:
        raise ArgumentError("--tir is for show")
    return str(tc.explain(_function(flags), flags["target"], _database(flags)))


def show(flags: dict[str, Any]) -> str:
    if flags["target"] is None:
        if flags["database"]:
            raise ArgumentError("--database needs --target")
        return _function(flags).script()
    sch = tc.schedule(_function(flags), flags["target"], _database(flags))
    return sch.mod.script() if flags["tir"] else tc.compile(sch, flags["target"]).source


def _function(flags: dict[str, Any]) -> Any:
    if flags["output_padding"] and not flags["transposed"]:
        raise ArgumentError("--output-padding needs --transposed")
    given = {name: value for name, value in flags.items() if name not in _NOT_OF_THE_LAYER}
    conv = spelling.workload(given | {"op": "conv2d_transpose" if flags["transposed"] else "conv2d"})
    return conv.prim_func(flags["algorithm"], flags["tile"])


def _database(flags: dict[str, Any]) -> Any:
    if flags["database"] is None:
        return None
    if not Path(flags["database"]).is_dir():  # opening would create it
        raise ArgumentError(f"--database {str(flags['database'])!r} is not a folder")
    return tc.open_database(flags["database"])
