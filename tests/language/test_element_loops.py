"""Loops over elements become kernels, and keep their order where the order can be seen."""

import numpy as np
import pytest
from support import Programs, agrees

import letrec

X = np.random.default_rng(0).normal(size=100)
GRID = np.random.default_rng(1).normal(size=(30, 40))
programs = Programs()


@programs((X, X * 2, 0.5), (X, X[:60] * 2, 0.5), (X[:5], X[:5] + 1, 2.0))
def axpy(x, y, a):
    for i in range(len(x)):
        y[i] += a * x[i]


@programs(*((X, shift, step) for shift in (-120, -50, -1, 0, 1, 70) for step in (-1, 0, 1, 2)))
def shifted_in_place(x, shift, step):
    for i in range(40):
        x[i * step + shift] = 2 * x[i] + x[0]


@programs((GRID,), (GRID.T,))
def stencil(u):
    new = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            new[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] * u[i, j + 1]) / 4
            u[i, j] = max(new[i, j], u[i - 1, j])
    return new


@programs((GRID, GRID.T))
def product(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for k in range(len(b)):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@programs((X, 2**62), (X, 3))
def sieve(x, step):
    for i in range(30):
        x[np.int64(i) * step] = 1.0


@pytest.mark.parametrize(("function", "calls"), programs)
def test_loops_agree_with_cpython(function, calls, target):
    agrees(function, target, *calls)


@pytest.mark.parametrize("function", [axpy, shifted_in_place, product])
def test_the_loop_gains_a_kernel(function):
    args = next(each.values[1][0] for each in programs if each.values[0] is function)
    compiled = letrec.jit(function)
    assert "kernel" not in compiled.ir(*args, stage="batch")
    assert "kernel" in compiled.ir(*args, stage="vectorize")


def test_an_update_of_a_row_is_one_kernel(target):
    def sweep(grid):
        rows = np.ones(grid.shape)
        for i in range(len(rows)):
            rows[i] *= np.sin(rows[i]) + grid[i]
        return np.sum(rows[1:] * rows[:-1])

    assert agrees(sweep, target, (GRID,)).ir(GRID).count("= kernel") <= 2
    step = 1e-6 * np.cos(GRID)
    slope = np.vdot(letrec.jit(letrec.grad(sweep), target=target)(GRID), step)
    assert slope == pytest.approx((sweep(GRID + step) - sweep(GRID - step)) / 2, rel=1e-6)


def test_the_gradient_of_a_loop_that_became_a_kernel(target):
    def heat(u):
        new = np.zeros(len(u))
        for _ in range(3):
            for i in range(1, len(u) - 1):
                new[i] = new[i] * u[i] + np.sin(u[i - 1] * u[i + 1])
            u, new = new, u
        return u @ u

    got = letrec.jit(letrec.grad(heat), target=target)(X)
    want = [(heat(X + step) - heat(X - step)) / 2e-6 for step in 1e-6 * np.eye(len(X))[:9]]
    np.testing.assert_allclose(got[:9], want, rtol=1e-5, atol=1e-7)
