"""What Python refuses at run time."""

import numpy as np
import pytest
from support import agrees

import letrec


def faulty(case, n, x, items, table):
    if case == 0:
        return x[n] + items[n] + (1.0, 2.0)[n]
    if case == 1:
        return (x + x[:n]).sum()
    if case == 2:
        return x[:n] @ x + x.reshape(n, -1)[0, 0]
    if case == 3:
        a, b = items[:n]
        return a + b
    if case == 4:
        return 1 / n + 1 // (n - 1) + 1 % (n - 2) + 1.0 / (n - 3.0)
    if case == 5:
        return 10.0 ** (n * 200.0) + int(float(n) * 1e308 * 1e308)
    if case == 6:
        if n:
            late = 1.0
        return late
    if case == 7:
        return table[n]
    x[n] = 5.0
    return items.pop(n)


def test_checks_raise_what_python_raises():
    calls = [
        (case, n, np.arange(3.0), [1.0, 2.0], {1: 1.0})
        for case in range(9)
        for n in (0, 1, 2, 3, -1, -4, 2**63 - 1 if case in (0, 7, 8) else 4)
    ]
    run = agrees(faulty, "native", *calls)
    with pytest.raises(ValueError, match="read-only"):
        run(8, 0, np.broadcast_to(1.0, 3), [1.0], {1: 1.0})


def arithmetic(case, a, b):
    match case:
        case 0:
            return a + b
        case 1:
            return a - b
        case 2:
            return a * b
        case 3:
            return a // b
        case 4:
            return -a
        case 5:
            return abs(a)
        case 6:
            return a << abs(b % 70)
    return a ** abs(b % 70)


def test_an_int_is_exact_or_raises():
    run, edges = letrec.jit(arithmetic), [-(2**63), -(2**32), -1, 1, 3, 2**32, 2**63 - 1]
    for args in ((case, a, b) for case in range(8) for a in edges for b in edges):
        if -(2**63) <= (want := arithmetic(*args)) < 2**63:
            assert run(*args) == want
        else:
            with pytest.raises(OverflowError):
                run(*args)
