import logging
import os

# Workers share two cores, and BLAS threads would only fight over them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis
import pytest

from tir_conv import notices
from tir_conv.runtime import cuda

pytest.register_assert_rewrite("support")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=hypothesis.HealthCheck
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _nothing_said_yet():
    notices.say_once.cache_clear()
    notices.warn_no_gpu.cache_clear()


@pytest.fixture(autouse=True)
def _tuning_log_is_reset():
    """pytest gives a logger that does not propagate a handler with no name, on which `tune_tir` throws."""
    yield
    logger = logging.getLogger("tvm.s_tir.meta_schedule")
    logger.handlers.clear()
    logger.propagate = True


@pytest.fixture
def no_gpu(monkeypatch):
    """For tests of what happens without one, on a machine that may have one."""
    monkeypatch.setattr(cuda, "find_gpu", lambda: "no NVIDIA driver is installed")
