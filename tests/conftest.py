import os

# Workers share two cores, and BLAS threads would only fight over them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis
import pytest

pytest.register_assert_rewrite("support")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=hypothesis.HealthCheck
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _nothing_said_yet():
    from tir_conv import notices

    notices.say_once.cache_clear()
    notices.warn_no_gpu.cache_clear()
