"""Derivatives of high order by one float, against Cauchy's integral formula."""

import math

import numpy as np
import pytest

import letrec

GRID = np.linspace(0, 1, 12)


def loop(x):
    a = b = c = x
    for i in range(6):
        # The three start alike, and part on different trips.
        a, b, c = np.sin(a) * x + 0.5, np.sin(b) * x + (0.5 if i < 3 else 0.2), np.sin(b) * x + 0.5
    return a + 2 * b - c * c


def pair(x, y, n):
    if n == 0:
        return x, y
    p, q = pair(x, y * x if n == 2 else y, n - 1)
    return np.sin(p) * x, np.sin(q) * x


def recursion(x):
    p, q = pair(x, x, 4)
    return p + np.exp(q)


def arrays(x):
    v = GRID * x
    for _ in range(len(GRID) // 4):
        v = np.sin(v * x) + v
    return v.sum()


def writes(x):
    u, v, total = GRID * x, GRID * x, 0.0
    for i in range(3):
        before = (u * x).sum()
        u[i] += x * x
        total += before * (u * x).sum() + (v * x).sum()
    return total


def by_cauchy(function, x, order, radius=0.2):
    turns = np.exp(2j * np.pi * np.arange(64) / 64)
    mean = np.mean([function(x + radius * turn) / turn**order for turn in turns])
    return mean.real * math.factorial(order) / radius**order


def derivative(function, order):
    return derivative(letrec.grad(function), order - 1) if order else function


@pytest.mark.parametrize("function", [loop, recursion, arrays, writes])
def test_fourth_derivative(function):
    assert derivative(function, 4)(0.3) == pytest.approx(by_cauchy(function, 0.3, 4), rel=1e-8)


@pytest.mark.parametrize("function", [loop, recursion, arrays])
def test_the_code_does_not_double_with_each_order(function):
    fifth, seventh = (len(derivative(function, k).ir(0.3, stage="optimize")) for k in (5, 7))
    assert seventh < 3.5 * fifth


def test_gradient_by_weights_of_a_second_derivative_by_the_input(check):
    def net(x, w):
        return np.tanh(w * x + w[::-1]).sum()

    def residual(w):
        return letrec.grad(letrec.grad(net))(0.4, w) ** 2

    check(residual, np.array([0.3, -0.8, 1.1]))
