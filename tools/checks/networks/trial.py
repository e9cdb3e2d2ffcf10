"""Builds one drawn network, and calls it at each of its sizes."""

import contextlib
import math
from unittest import mock

import numpy as np
import onnx

import tir_conv as tc
from checks.conformance.verdicts import ERROR, REFUSED, RIGHT, WRONG, Verdict
from checks.networks.drawing import session_of
from tir_conv.relax.network import chaining, weighing

# Of the largest error, as a share of the largest element or of 1.
TOLERANCES = {"float16": 2e-2, "float32": 2e-4}
BOTH_REFUSE, EMPTY = "refused by both", "refused for an empty tensor"


def every_fusion():
    """A context in which a model takes each fusion that can be built, whatever the estimates."""
    return mock.patch.object(weighing, "pays", lambda before, after: math.isfinite(after))


def every_chain():
    """The same for chains, of which it takes the longest."""
    return mock.patch.multiple(
        chaining, may_pay=lambda *_: True, estimated_saving=lambda chain, _: len(chain.members)
    )


def run(drawn, target):
    """A verdict for each size. At the first, a refusal is an error."""
    try:
        mod = tc.relax.from_onnx(onnx.load_from_string(drawn.model))
        with contextlib.ExitStack() as forced:
            for each in (every_fusion, every_chain) if drawn.is_eager else ():
                forced.enter_context(each())
            kernel = tc.relax.build(mod, target, dtype=drawn.dtype)
        verdicts = [_call(kernel, drawn, shape) for shape in drawn.shapes]
    except tc.Error as error:
        return [Verdict(ERROR, f"{type(error).__name__}: {error}")]
    return verdicts if verdicts[0].kind in (RIGHT, WRONG) else [Verdict(ERROR, verdicts[0].detail)]


def _call(kernel, drawn, shape):
    x = np.random.default_rng(shape).normal(size=shape).astype("float32")
    try:
        found = kernel(x)
    except tc.ArgumentError as error:
        if "to be at least 1 for" in str(error):  # onnxruntime may crash on an empty tensor
            return Verdict(EMPTY, str(error))
        return Verdict(BOTH_REFUSE if _expected(drawn, x) is None else REFUSED, str(error))
    if (expected := _expected(drawn, x)) is None:
        return Verdict(WRONG, f"at {shape} it gives numbers, and onnxruntime refuses")
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return Verdict(
                WRONG, f"at {shape} it gives {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            )
        error = np.abs(ours - theirs).max() / max(1, np.abs(theirs).max())
        if not error < TOLERANCES[drawn.dtype]:
            return Verdict(WRONG, f"at {shape} the error is {error:.2g}")
    return Verdict(RIGHT)


def _expected(drawn, x):
    try:
        return session_of(drawn.model).run(None, {"x": x})
    except Exception:  # its classes have no common base
        return None
