"""Everything that compiling produces, and the versioned folder that it is saved as."""

import hashlib
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tir_conv.errors import ArgumentError, FormatError
from tir_conv.runtime.plan import Plan

FORMAT_VERSION = 1
MANIFEST = "kernel.json"
_SOURCE, _PTX, _CUBIN, _PLAN = _FILES = ("kernel.cu", "kernel.ptx", "kernel.cubin", "plan.json")


@dataclass(frozen=True)
class Program:
    arch: str
    source: str
    ptx: str
    cubin: bytes
    plan: Plan
    registers: int  # of one thread, as ptxas counted them
    spilled_bytes: int


def save(program: Program, path: str | os.PathLike[str]) -> None:
    """The folder appears whole or not at all. It may replace a saved kernel, and nothing else."""
    folder = as_path("path", path).resolve()
    try:
        if folder.exists() and folder.samefile(os.curdir):
            raise ArgumentError(
                "path is the working directory, which saving would replace: name a new folder"
            )
        if folder.exists() and not _can_be_replaced(folder):
            raise ArgumentError(f"path {str(folder)!r} exists and holds something other than a saved kernel")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".tir_conv-") as scratch:
            _write(program, new := Path(scratch, "new"))
            _replace(folder, new, Path(scratch, "old"))
    except OSError as error:
        raise ArgumentError(f"path {str(folder)!r} cannot be written: {error.strerror}") from None


def load(path: str | os.PathLike[str]) -> Program:
    folder = as_path("path", path)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format"]) != FORMAT_VERSION:
            raise FormatError(
                f"{folder} has format {version}, and this tir_conv reads {FORMAT_VERSION}: upgrade it"
            )
        files = {name: (folder / name).read_bytes() for name in _FILES}
        for name, data in files.items():
            if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
                raise FormatError(f"{folder / name} was cut short or changed after it was saved")
        facts = json.loads(files[_PLAN])
        facts["plan"] = Plan.from_json(facts["plan"])
        return Program(source=files[_SOURCE].decode(), ptx=files[_PTX].decode(), cubin=files[_CUBIN], **facts)
    except OSError as error:
        raise FormatError(f"{folder} is not a saved kernel: {error.filename}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise FormatError(f"{folder / MANIFEST} is damaged") from None


def as_path(name: str, path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise ArgumentError(f"{name} must be the path of a folder, not {path!r}")
    return Path(path)


def _can_be_replaced(folder: Path) -> bool:
    """Whether it is empty, or has a manifest and no file but those that the manifest lists."""
    try:
        if not (entries := list(folder.iterdir())):
            return True
        listed = {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["sha256"]}
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
        return False
    return all(entry.is_file() and entry.name in listed for entry in entries)


def _write(program: Program, folder: Path) -> None:
    facts = {name: getattr(program, name) for name in ("arch", "registers", "spilled_bytes")}
    files = {
        _SOURCE: program.source.encode(),
        _PTX: program.ptx.encode(),
        _CUBIN: program.cubin,
        _PLAN: json.dumps(facts | {"plan": program.plan.to_json()}).encode(),
    }
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    files[MANIFEST] = json.dumps({"format": FORMAT_VERSION, "sha256": hashes}, indent=2).encode()
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)


def _replace(folder: Path, new: Path, old: Path) -> None:
    if folder.exists():
        folder.rename(old)
    try:
        new.rename(folder)
    except OSError:
        if old.exists():
            shutil.move(old, folder)
        raise
