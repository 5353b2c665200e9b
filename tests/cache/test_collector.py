"""A first call leaves Python's garbage collector in the state that the user chose."""

import subprocess
import sys

import pytest

FIRST_CALL = """
import gc, sys, weakref, letrec

class Cycle:
    def __init__(self):
        self.own = self

if sys.argv[1] == "frozen":
    gc.freeze()
had_frozen, cycle = gc.get_freeze_count() > 0, Cycle()
dropped = weakref.ref(cycle)
assert letrec.jit(abs)(-2.0) == 2.0
assert gc.isenabled() and (gc.get_freeze_count() > 0) == had_frozen
del cycle
gc.collect()
assert dropped() is None
"""


@pytest.mark.slow
@pytest.mark.parametrize("state", ["plain", "frozen"])
def test_a_first_call_freezes_and_thaws_nothing(state):
    subprocess.run([sys.executable, "-c", FIRST_CALL, state], check=True)
