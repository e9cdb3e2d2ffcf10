"""Builds candidates with NVRTC, so that one which does not compile fails here and not on a device."""

import os
import shutil
import tempfile
import weakref

from tvm import ir
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from tir_conv.codegen import build
from tir_conv.tuning.session import Session
from tir_conv.tuning.workers import Failure, Workers


@derived_object
class Builder(ms.builder.PyBuilder):
    """An artifact is a saved kernel."""

    def __init__(self, session: Session, workers: int, timeout: float) -> None:
        self._session, self._workers = session, Workers(workers, timeout)
        self._scratch = tempfile.mkdtemp(prefix="tir_conv-build-")
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)

    def build(self, inputs: list[ms.builder.BuilderInput]) -> list[ms.builder.BuilderResult]:
        # MetaSchedule deletes an artifact's parent folder when it is done with it.
        paths = [os.path.join(tempfile.mkdtemp(dir=self._scratch), "kernel") for _ in inputs]
        jobs = [
            (each.mod, self._session.target, path, self._scratch)
            for each, path in zip(inputs, paths, strict=True)
        ]
        results = []
        for each, path, outcome in zip(inputs, paths, self._workers.map(_build, jobs), strict=True):
            if isinstance(outcome, Failure):
                results.append(ms.builder.BuilderResult(None, outcome.message))
            else:
                self._session.built[path] = self._session.recall(each.mod)
                results.append(ms.builder.BuilderResult(path, None))
        return results


def _build(mod: ir.IRModule, target: Target, path: str, scratch: str) -> None:
    tempfile.tempdir = scratch  # workers are killed, and so cannot remove their precompiled headers
    build.compile(mod, target).save(path)
