"""The compiler runs calls on constants, within a budget and without moving an effect."""

import numpy as np
import pytest

import letrec


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def fall(n):
    return 1 // n + fall(n - 1)


def scratch(n, size):
    return np.ones(size).sum() if n == 0 else scratch(n - 1, size) + 1


def chatter(n):
    print(n)
    return 0 if n == 0 else chatter(n - 1) + 1


def test_small_calls_fold_and_long_or_large_ones_stay():
    small = letrec.jit(lambda x: x + fib(9) + scratch(3, 4), target="interpret")
    assert "call" not in small.ir(1) and small(1) == 1 + fib(9) + scratch(3, 4)
    assert "call" in letrec.jit(lambda x: x + fib(60)).ir(1)
    assert "call(@scratch" in letrec.jit(lambda x: x + scratch(3, 10**12)).ir(1)


def test_an_error_stays_in_its_place():
    def mark_then_fail(marks, fails):
        marks[0] = 1
        return fall(3) if fails > 0 else 0

    compiled, marks = letrec.jit(mark_then_fail, target="interpret"), np.zeros(1)
    with pytest.raises(ZeroDivisionError):
        compiled(marks, 1)
    assert marks[0] == 1 and compiled(marks, 0) == 0


def test_output_happens_on_each_call_and_not_while_compiling(capsys):
    compiled = letrec.jit(lambda: chatter(1), target="interpret")
    assert (compiled(), compiled()) == (1, 1)
    assert capsys.readouterr().out == "1\n0\n" * 2
