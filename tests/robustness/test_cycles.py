"""Which programs make cycles, and how those are collected."""

from dataclasses import dataclass

import numpy as np
from robustness.allocating import check_churn, make_cycles
from robustness.support import memory

import letrec


def parity(n):
    def even(k):
        return k == 0 or odd(k - 1)

    def odd(k):
        return k != 0 and even(k - 1 + n - n)

    return [even, odd]


def make_closures(n):
    return sum(parity(i)[i % 2](3) for i in range(n))


def test_recursive_closures_make_no_cycles():
    run = letrec.jit(make_closures)
    assert run(10) == make_closures(10)
    assert "new_tracked" not in run.ir(10, stage="llvm")
    assert "new_tracked" in letrec.jit(make_cycles).ir(10, 0, stage="llvm")


def test_cycles_are_collected_during_a_call():
    run = letrec.jit(make_cycles)
    for kind, n in enumerate([10**7, 3 * 10**6, 3 * 10**6]):
        assert run(50_000, kind) == make_cycles(50_000, kind)
        with memory() as growth:
            assert run(n, kind) == [(n - 1) * (n - 2) // 2, n, 2 * n][kind]
        assert growth.peak < 16


@dataclass(eq=False)
class Hoarder:
    data: np.ndarray
    itself: "Hoarder | None"


def hoard(n):
    last = [Hoarder(np.ones(1), None)]
    for _ in range(n):
        last[0] = Hoarder(np.ones(100_000), None)
        last[0].itself = last[0]
    return last[0].itself.data.sum()


def test_a_few_cycles_that_hold_large_arrays_are_collected():
    run = letrec.jit(hoard)
    run(1)
    with memory() as growth:
        assert run(1000) == 100_000
    assert growth.peak < 32


def test_the_collector_frees_nothing_that_is_in_use():
    check_churn()
