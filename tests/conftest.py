import os

import pytest

# One BLAS thread for each test process, and the verifier after every pass.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["LETREC_VERIFY"] = "1"

pytest.register_assert_rewrite("support")

import letrec  # noqa: E402


@pytest.fixture(autouse=True)
def no_native_object_outlives_a_test():
    before = letrec.live_objects()
    yield
    assert letrec.live_objects() == before


@pytest.fixture(params=["interpret", "native"])
def target(request):
    return request.param
