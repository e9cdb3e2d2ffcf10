"""A file of JSON lines that survives being killed mid-write and being shared between processes."""

import json
import os
from pathlib import Path
from typing import Any

from tir_conv.notices import say_once


class Lines:
    """Reading needs no lock, since the file only grows. Whoever appends must hold the folder's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._values: list[Any] = []
        self._offset = 0  # of the first byte after the last newline that was read

    def read(self) -> list[Any]:
        """One value a line, None for a damaged line, and nothing for a last line that was cut short."""
        *whole, tail = self._unread().split(b"\n")
        for line in whole:
            self._offset += len(line) + 1
            self._values.append(_parse(line))
            if self._values[-1] is None and line.strip():
                say_once(f"line {len(self._values)} of {self.path} is damaged, and is skipped")
        last = _parse(tail)
        return [*self._values] if last is None else [*self._values, last]

    def append(self, value: Any, as_line: int = 0) -> None:
        """Drops a cut last line first. Empty lines fill any gap before line number `as_line`, from 0."""
        count = len(self.read())
        is_tail_whole = count > len(self._values)
        gap = b"\n" * (is_tail_whole + max(0, as_line - count))
        with self.path.open("ab") as file:
            if not is_tail_whole:
                file.truncate(self._offset)
            file.write(gap + json.dumps(value, separators=(",", ":")).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def _unread(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                if os.fstat(file.fileno()).st_size < self._offset:  # someone replaced the file
                    self._values, self._offset = [], 0
                file.seek(self._offset)
                return file.read()
        except FileNotFoundError:
            self._values, self._offset = [], 0
            return b""


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
