"""Closures and decorators: those that compiled code makes, and those that cross from Python."""

import functools
import math

import numpy as np
import pytest
from support import Programs, agrees

import letrec

programs = Programs()


@programs(3)
def late_binding_and_defaults(n):
    late = [lambda: i for i in range(n)]  # noqa: B023
    early = [lambda i=i: i for i in range(n)]
    return [f() for f in late], [f() for f in early], early[0](7)


@programs(2.0)
def rebinding_after_capture(x):
    def read():
        return x

    before = read()
    x = x + 1
    return before, read()


@programs(5)
def counters_share_a_cell(n):
    def make():
        count = 0

        def bump(by=1):
            nonlocal count
            count += by

        return bump, lambda: count

    (bump, peek), (_, other) = make(), make()
    for i in range(n):
        bump(i)
    bump()
    return peek(), other()


@programs((7, 2), (10, 3))
def mutual_recursion(n, step):
    def even(k):
        return k <= 0 or odd(k - step)

    def odd(k):
        return k > 0 and (lambda: even(k - step))()

    return even(n), odd(n)


@programs(4)
def forward_reference_across_a_statement(n):
    def first(k):
        return 0 if k == 0 else second(k - 1) + offset

    offset = n * 10

    def second(k):
        return first(k) + 1

    return first(n)


def twice(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return f(f(*args, **kwargs))

    return wrapper


@twice
def shifted(x, by=1):
    return x + by


@programs(1.0)
def decorators_and_partial(x):
    def scale(k):
        return lambda f: lambda v: k * f(v)

    @scale(3)
    @scale(x)
    def same(v):
        return v

    return shifted(x, by=5), same(2), functools.partial(shifted, by=x)(0)


@programs(0, 1, 6)
def function_chosen_at_run_time(n):
    f = abs
    for i in range(n):
        f = math.sin if i == 2 else (lambda g, k: lambda x: g(x) + k)(f, i)
    return f(-0.5)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_returned_closures_share_their_cells_and_can_be_passed_back(target):
    def account(balance):
        def deposit(amount, times=1):
            nonlocal balance
            balance += amount * times

        return deposit, lambda: balance, lambda x: x * x

    deposit, peek, square = letrec.jit(account, target=target)(1.0)
    deposit(2.0, times=3)
    assert peek() == 7.0
    letrec.jit(lambda f: f(0.5), target=target)(deposit)
    assert (peek(), letrec.grad(square)(3.0)) == (7.5, 6.0)


def test_a_new_closure_of_the_same_code_does_not_compile_again(target):
    def scaled(factor, inner):
        def power(x, n=2):
            return factor * inner(x) if n == 1 else x * power(x, n - 1)

        return power

    def apply(functions, x):
        return [f(x) for f in functions] + [rebound(x)], functions[0]

    compiled = letrec.jit(apply, target=target)
    for k in (1.0, 2.0, 3.0):
        rebound = lambda x, k=k: x - k  # noqa: E731
        functions = [scaled(k + i, lambda x: x + k) for i in range(70)]  # noqa: B023
        assert compiled(functions, 2.0) == apply(functions, 2.0)
    assert len(compiled.specializations) == 1


def test_a_closure_is_known_by_identity_where_that_shows(target):
    def counter():
        count = 0

        def bump():
            nonlocal count
            count += 1

        return bump, lambda: count

    def summing(axis):
        return lambda a: a.sum(axis)

    def run(bump, read, first, second):
        bump()
        return read(), first is second

    compiled, f, g = letrec.jit(run, target=target), summing(0), summing(1)
    assert (compiled(*counter(), f, f), compiled(*counter(), f, g)) == ((1, True), (1, False))
    compiled, a = letrec.jit(lambda f, a: f(a), target=target), np.array([[1.0, 2.0]])
    assert (compiled(f, a).tolist(), compiled(g, a).tolist()) == ([1.0, 2.0], [3.0])
