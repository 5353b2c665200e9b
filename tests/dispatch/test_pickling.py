"""Compiled functions go by name where they can, and otherwise by value."""

import copy
import pickle
import subprocess
import sys

import cloudpickle
import pytest

import letrec


@letrec.jit
def cube(x):
    return x**3


def square(x):
    return x * x


def test_pickles_and_copies():
    assert pickle.loads(pickle.dumps(cube)) is copy.deepcopy(cube) is cube
    assert pickle.loads(pickle.dumps(letrec.value_and_grad(square)))(3.0) == (9.0, 6.0)
    assert pickle.loads(pickle.dumps(letrec.grad(cube)))(2.0) == 12.0
    local = letrec.jit(lambda x: x + 1, target="interpret")
    assert local(1) == pickle.loads(cloudpickle.dumps(local))(1) == 2


MAIN = """
import multiprocessing, pickle, sys, cloudpickle, letrec

def less(n):
    return n - 1

@letrec.jit
def factorial(n):
    return n * factorial(less(n)) if n else 1

if __name__ == "__main__":
    print(factorial(4), pickle.loads(pickle.dumps(factorial)) is factorial)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(factorial, [5]))
    open(sys.argv[1], "wb").write(cloudpickle.dumps(factorial))
"""


@pytest.mark.slow
def test_a_function_of_a_script_reaches_other_processes(tmp_path):
    (script := tmp_path / "script.py").write_text(MAIN)
    command = [sys.executable, script, tmp_path / "sent"]
    assert subprocess.check_output(command, text=True).split() == ["24", "True", "120"]
    received = pickle.loads((tmp_path / "sent").read_bytes())
    assert (received(6), received.__qualname__) == (720, "factorial")
