"""Gradients through branches, loops, recursion, closures and exceptions."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec


@dataclass(frozen=True)
class Branch:
    weight: float
    left: "Branch | float | None"
    right: "Branch | float | None"
    label: int = 7


def test_break_continue_and_return_from_nested_loops(check):
    def f(x, limit):
        total = 1.0
        for i in range(5):
            if i == 1:
                continue
            for j in range(5):
                if j > i:
                    break
                total += math.sin(total * x[j]) + x[i] ** 2
                if total > limit:
                    return total * x[0]
            else:
                total *= x[1]
        return total

    x = np.array([0.3, -0.7, 1.1, 0.5, 0.9])
    check(f, x, 4.0)
    check(f, x, 1e9)


def test_loop_whose_length_depends_on_the_argument(check):
    def root(a):
        x = a
        while abs(x * x - a) > 1e-14:
            x = (x + a / x) / 2
        return x

    assert check(root, 2.0) == pytest.approx(0.5 / math.sqrt(2))


def test_loop_that_never_runs_and_loop_that_steps_down(check):
    def f(x, n):
        total = x[0]
        for i in range(n, 0, -2):
            total = total * x[i] + i
        return total

    check(f, np.linspace(0.5, 1.5, 6), 0)
    check(f, np.linspace(0.5, 1.5, 6), 5)


def test_accumulator_that_starts_as_an_int(check):
    def f(x, n):
        total = 0
        for i in range(n):
            total += x * i
        return total * x

    check(f, 1.5, 0)
    check(f, 1.5, 4)


def test_mutual_recursion(check):
    def f(x):
        def even(n, y):
            return y if n == 0 else math.cos(odd(n - 1, y * x)) + x

        def odd(n, y):
            return x if n == 0 else even(n - 1, y + x) * odd(n - 1, y)

        return even(6, x)

    check(f, 0.8)


def fold(tree):
    if tree is None:
        return 1.0
    if isinstance(tree, float):
        return tree * tree
    return tree.weight * fold(tree.left) + math.sin(fold(tree.right))


def test_gradient_of_a_tree_is_a_tree(check):
    check(fold, Branch(0.5, Branch(1.5, 2.0, None, 3), Branch(-0.3, Branch(0.1, None, 0.4), 0.7)))


def test_tree_built_inside(check):
    def grow(x, depth):
        if depth == 0:
            return x if x > 0.3 else None
        return Branch(x, grow(x * 0.7, depth - 1), grow(math.sin(x), depth - 1))

    check(lambda x: fold(grow(x, 3)), 0.9)


def test_continuations(check):
    def power(x, n, then):
        return then(1.0) if n == 0 else power(x, n - 1, lambda y: then(y * x + n))

    check(lambda x: power(x, 4, math.log), 1.3)


def test_closures_that_share_a_cell(check):
    def f(x):
        state = x

        def push(y):
            nonlocal state
            state = state * y + x

        def peek():
            return math.sin(state)

        total = 0.0
        for step in [lambda: push(2.0), lambda: push(peek()), lambda: push(state)]:
            step()
            total += peek()
        return total

    check(f, 0.4)


def test_value_written_before_a_caught_exception(check):
    def risky(y, log):
        log.append(y * y)
        if y < 0:
            raise ValueError("negative")
        return math.sqrt(y)

    def f(x):
        log, total = [], 0.0
        for y in x:
            try:
                total += risky(y, log)
            except ValueError:
                total *= log[-1]
        return total + log[0]

    check(f, np.array([1.5, -0.5, 2.0, -3.0]))


def test_uncaught_exception_reaches_the_caller(compiled):
    def f(x):
        if x < 0:
            raise KeyError("negative")
        return x * x

    gradient = compiled(letrec.grad(f))
    with pytest.raises(KeyError):
        gradient(-1.0)
    assert gradient(3.0) == 6.0


def test_constant_function(compiled):
    gradient = compiled(letrec.grad(lambda x, y: 2.0 * y))(np.ones(2), 1.0)
    np.testing.assert_array_equal(gradient, [0, 0])


def test_deep_recursion(compiled):
    def f(x, n):
        return x if n == 0 else x + f(x, n - 1)

    assert compiled(letrec.grad(f))(1.0, 5000) == 5001
