"""Leaves a model's large weights out of its saved kernel, and draws them again where that is run.

The GPU's machine has no TVM to fold them. But with batch norms that scale by 1, nearly every constant is a
parameter with its axes in another order, so a name and that order are enough to make it again.
"""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

import tir_conv as tc
from tir_conv.runtime import linking, saving

Recipes = Mapping[str, tuple[str, list[int]]]  # by a constant's name: a parameter's, and an order of its axes


def save_without(kernel: tc.Kernel, model: torch.nn.Module, path: Path) -> Recipes:
    parameters, recipes = _parameters(model), {}
    for name, constant in kernel.linked.weights.items():
        flat = constant.ravel()
        alike = (x for x in parameters.items() if x[1].size == flat.size and x[1].flat[0] == flat[0])
        ways = ((*x, list(axes)) for x in alike for axes in itertools.permutations(range(x[1].ndim)))
        found = (
            (source, axes) for source, x, axes in ways if np.array_equal(x.transpose(axes).ravel(), flat)
        )
        if constant.dtype == np.float16 and (recipe := next(found, None)):
            recipes[name] = recipe
    kept = {name: each for name, each in kernel.linked.weights.items() if name not in recipes}
    saving.save(dataclasses.replace(kernel.linked, weights=kept), path)
    return recipes


def load_with(recipes: Recipes, model: torch.nn.Module, path: Path) -> tc.Kernel:
    """Completes the saved kernel for as long as it takes to load it."""
    parameters, manifest, file = _parameters(model), path / saving.MANIFEST, path / linking.WEIGHTS
    before = {each: each.read_bytes() for each in (manifest, file)}
    drawn = {name: parameters[source].transpose(axes).ravel() for name, (source, axes) in recipes.items()}
    data, listed = (
        safetensors.numpy.save(safetensors.numpy.load(before[file]) | drawn),
        json.loads(before[manifest]),
    )
    listed["sha256"][linking.WEIGHTS] = hashlib.sha256(data).hexdigest()
    try:
        file.write_bytes(data)
        manifest.write_text(json.dumps(listed))
        return tc.load(path)
    finally:
        for each, content in before.items():
            each.write_bytes(content)


def _parameters(model: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: each.detach().half().numpy() for name, each in model.named_parameters() if each.ndim > 1}
