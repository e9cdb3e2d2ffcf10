"""CUDA targets that carry their chip's name and true limits."""

import contextlib
import difflib
import functools
import re
from collections.abc import Mapping
from typing import Any

from tvm.target import Target, list_tags

from tir_conv.devices import KB
from tir_conv.devices import cuda as devices
from tir_conv.errors import ArgumentError
from tir_conv.runtime import cuda
from tir_conv.targets.parsing import parse

# Every stock tag claims this much shared memory, whatever its chip has.
STOCK_SHARED_BYTES = 48 * KB

_ARCH = re.compile(r"sm_\d{2,3}[af]?")
_EXAMPLES = "such as 'nvidia/nvidia-a100' or 'sm_80'"


def complete(config: dict[str, Any]) -> Target:
    """Limits that are given are kept."""
    arch = _checked_arch(config)
    config["model"] = config.get("model") or arch
    chip = devices.find_chip(config["model"], devices.arch_version(arch))
    limits = {
        "max_shared_memory_per_block": chip.architecture.shared_per_block,
        "max_threads_per_block": 1024,
    }
    config = limits | {"registers_per_block": chip.architecture.registers_per_sm} | config
    # Our rule is registered for each chip and arch too, which is how it learns the target in a stock space.
    has_true_limits = all(config[key] == most for key, most in limits.items())
    keys = [key for key in map(str, parse(config).keys) if key not in (chip.name, arch)]
    result = parse(config | {"keys": [chip.name if has_true_limits else arch, *keys]})
    for key, most in limits.items():
        if not 0 < result.attrs[key] <= most:
            raise ArgumentError(f"target's {key} must be from 1 to {most} on {arch}, not {result.attrs[key]}")
    return result


def device_of(target: Target) -> devices.CudaDevice:
    attrs = target.attrs
    return devices.CudaDevice(
        model=str(attrs["model"]),
        arch=str(attrs["arch"]),
        shared_per_block=int(attrs["max_shared_memory_per_block"]),
        threads_per_block=int(attrs["max_threads_per_block"]),
    )


def with_lost_name(spec: Target, named: Target | None) -> Target:
    """`named` if `spec` is what TVM makes of the same tag, forgetting which chip it was. Otherwise `spec`."""
    if named is None or "model" in spec.attrs:
        return spec
    return named if f"nvidia/{named.attrs.get('model')}" in _tags_like(spec) else spec


def why_not_local(device: devices.CudaDevice) -> str:
    gpu = cuda.find_gpu()
    if isinstance(gpu, str):
        return gpu
    is_same = gpu.version == device.version and device.model in (device.arch, _model_of(gpu.name))
    return "" if is_same else f"the GPU here is a {gpu.name} and the target is {device.model}"


def from_target(stock: Target) -> dict[str, Any]:
    tags = _tags_like(stock)
    return _without_stock_limit(stock) | (
        {"model": tags[0].removeprefix("nvidia/")} if len(tags) == 1 else {}
    )


def from_name(name: str) -> dict[str, Any]:
    if name == "cuda":
        return _probe()
    if _ARCH.fullmatch(name):
        return {"kind": "cuda", "arch": name}
    if name in (tags := _stock_tags()):
        return _without_stock_limit(tags[name]) | {"model": name.removeprefix("nvidia/")}
    ours = {f"nvidia/{chip.name}": chip for chip in devices.CHIPS}
    if name in ours:
        return {"kind": "cuda", "arch": f"sm_{ours[name].architecture.version}", "model": ours[name].name}
    short, known = name.lower().removeprefix("nvidia/"), [*ours, *tags]
    close = [tag for tag in known if tag.endswith((f"-{short}", f"/{short}"))]
    close = close or difflib.get_close_matches(f"nvidia/{short}", known, n=1, cutoff=0.8)
    hint = f"did you mean {close[0]!r}?" if close else f"use one {_EXAMPLES}, 'vulkan' or 'adreno'"
    raise ArgumentError(f"target {name!r} is not a CUDA tag or architecture, or a preset of ours: {hint}")


def _without_stock_limit(stock: Target) -> dict[str, Any]:
    config = dict(stock.export())
    # Our own targets have a model, and their limit is meant.
    if "model" not in config and config.get("max_shared_memory_per_block") == STOCK_SHARED_BYTES:
        del config["max_shared_memory_per_block"]
    if tag := config.pop("tag", ""):
        config.setdefault("model", tag.removeprefix("nvidia/"))
    return config


def _probe() -> dict[str, Any]:
    gpu = cuda.find_gpu()
    if isinstance(gpu, str):
        raise ArgumentError(f"target 'cuda' means this machine's GPU, but {gpu}; name one, {_EXAMPLES}")
    model = _model_of(gpu.name)
    with contextlib.suppress(ArgumentError):
        return from_name(f"nvidia/{model}")
    return {"kind": "cuda", "arch": f"sm_{gpu.version}", "model": model}


def _model_of(gpu_name: str) -> str:
    """`"nvidia-a100"` for `"NVIDIA A100-SXM4-40GB"`: the longest known name that is part of it."""
    words = re.sub(r"[^a-z0-9]+", "-", gpu_name.lower())
    if {"laptop", "mig"} & set(words.split("-")):  # a fraction of the chip whose name it bears
        return words
    known = [*(chip.name for chip in devices.CHIPS), *(tag.removeprefix("nvidia/") for tag in _stock_tags())]
    found = [name for name in known if f"-{name.removeprefix('nvidia-')}-" in f"-{words}-"]
    return max(found, key=len, default=words)


@functools.cache
def _stock_tags() -> dict[str, Target]:
    return {tag: Target(tag) for tag in list_tags() if tag.startswith("nvidia/")}


def _tags_like(stock: Target) -> list[str]:
    """The tags that TVM could have made this target from."""
    facts = _facts(stock)
    return [tag for tag, each in _facts_of_tags().items() if each == facts]


@functools.cache
def _facts_of_tags() -> dict[str, dict[str, str]]:
    return {tag: _facts(each) for tag, each in _stock_tags().items()}


def _facts(stock: Target) -> dict[str, str]:
    return {key: str(value) for key, value in stock.attrs.items()}


def _checked_arch(config: Mapping[str, Any]) -> str:
    arch = str(config.get("arch"))
    if not _ARCH.fullmatch(arch):
        raise ArgumentError(f"target needs an arch such as 'sm_80', not {config.get('arch')!r}")
    if devices.arch_version(arch) < devices.OLDEST_VERSION:
        raise ArgumentError(
            f"target's arch is {arch}, and the oldest supported is sm_{devices.OLDEST_VERSION}"
        )
    if arch not in devices.ARCHS:
        raise ArgumentError(f"target's arch must be one of {', '.join(devices.ARCHS)}, not {arch}")
    return arch
