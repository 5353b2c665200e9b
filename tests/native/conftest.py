import pytest

from letrec.native import live_objects


@pytest.fixture(autouse=True)
def no_leaks():
    before = live_objects()
    yield
    assert live_objects() == before
