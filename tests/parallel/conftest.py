import pytest

import letrec


@pytest.fixture(autouse=True)
def restored():
    count, size = letrec.threads(), letrec.tape_limit()
    yield
    letrec.threads(count)
    letrec.tape_limit(size)
