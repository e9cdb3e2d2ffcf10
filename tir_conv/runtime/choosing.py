"""Which of a machine's devices an environment variable asks for."""

from collections.abc import Sequence

from tir_conv.errors import DeviceError


def allowed(names: Sequence[str], wanted: str, variable: str, what: str) -> list[int]:
    """The positions that `wanted` allows: it is a device's number, part of its name, or empty."""
    numbers = range(len(names))
    is_digit = wanted.isdecimal() and len(wanted) == 1
    found = [i for i in numbers if wanted == str(i)] or [
        i for i in numbers if wanted.lower() in names[i].lower() and not is_digit
    ]
    if not found:
        listed = ", ".join(f"{i}: {name}" for i, name in enumerate(names))
        raise DeviceError(f"{variable} is {wanted!r}, and the {what} are {listed}")
    return found
