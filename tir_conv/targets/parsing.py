"""TVM's reading of a target, with an error of ours."""

from collections.abc import Mapping
from typing import Any

from tvm.target import Target

from tir_conv.errors import TVM_ERRORS, ArgumentError


def parse(config: str | Mapping[str, Any]) -> Target:
    try:
        return Target(config)
    except TVM_ERRORS as error:
        raise ArgumentError(f"target is not valid: {str(error).splitlines()[0]}") from None
