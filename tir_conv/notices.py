"""What users should hear once in a process, however many kernels it concerns."""

import functools
import logging
import warnings

from tir_conv.errors import NoGpuWarning

logger = logging.getLogger("tir_conv")


@functools.cache
def say_once(message: str) -> None:
    logger.warning("tir_conv: %s", message)


@functools.cache
def warn_no_gpu(reason: str, consequence: str) -> None:
    warnings.warn(f"{reason}, so {consequence}", NoGpuWarning, stacklevel=4)
