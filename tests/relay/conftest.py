import pytest

import letrec
from letrec.interpreter import eval_function


@pytest.fixture(params=["direct", "interpret", "native"])
def prepare(request):
    """Each way to run Relay: its own IR interpreted, the compiled IR interpreted, machine code."""
    if request.param == "direct":
        return lambda module, name="main": eval_function(module, name)
    return lambda module, name="main": letrec.jit(module[name], target=request.param)
