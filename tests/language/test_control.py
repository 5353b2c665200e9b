"""Loops, variables, patterns and the order of evaluation."""

import numpy as np
import pytest
from support import Programs, agrees

programs = Programs()


@programs(0, 3, 20)
def loops_with_else(n):
    found = []
    for i in range(n):
        if i % 2:
            continue
        j = 0
        while j < i:
            j += 1
            if j == 5:
                break
        else:
            found.append(j)
            continue
        if i > 8:
            break
    else:
        found.append(-1)
    return found


@programs((0, 1.5), (2, 0.0), (3, 2.5))
def boolean_operators_give_their_operands(a, b):
    return a and b, a or b, not a, a < 3 > b, 0 < a <= 2 != b, (a and None) or "none"


@programs(0, 1, 2)
def maybe_unbound(n):
    if n == 1:
        x = 1.0
    for _ in range(n):
        y = 2
    return y + x


@programs(0, 4)
def loop_variable_outlives_the_loop(n):
    for i in range(n, 0, -2):  # noqa: B007
        pass
    return i


@programs(0, 1, 5)
def type_changes_in_a_loop(n):
    total = 0
    for i in range(n):
        total = total + 0.5 if i < 2 else total * np.ones(2)
    return total


@programs(1, -1)
def deleted(n):
    x = n
    if n > 0:
        del x
    return x


@programs([1, 2, 3], [1], [1, 2, 3, 4, 5], [])
def unpacking(items):
    first, *rest = items
    *init, last = items
    (a, b), [c, *_, d] = (first, last), items
    a, b = b, a
    return rest, init, a, b, c, d


@programs([1.0, 5.0, 3.0])
def walrus_and_comprehensions(xs):
    x = "outer"
    pairs = [(x, y) for x in xs if (big := x * 2) > 3 for y in range(int(x)) if y != 1]
    return pairs, big, x, [[i * j for i in range(j)] for j in range(3)]


@programs(0, 2.5, "a", None, [1, 2], [1, 2, 3], ((7, 8),), True)
def patterns(value):
    match value:
        case True | None:
            return "singleton"
        case 0 | "a":
            return "literal"
        case float(x) if x > 1:
            return x
        case [1, y]:
            return y
        case [x, *rest] as whole:
            return x, rest, len(whole)
    return "other"


@programs(({"kind": "circle", "r": 2.0, "name": "c"},), ({"kind": "point"},), ({1: 2},), (3,))
def matches_mappings(shape):
    match shape:
        case {"kind": "circle", "r": r, **rest}:
            return r, rest
        case {"kind": kind}:
            return kind
    return None


@programs(2, 3)
def a_pattern_that_fails_binds_nothing(n):
    a = 0
    match (1, n):
        case (a, 3) | (3, a):
            pass
    return a


@programs([1, 2])
def displays_evaluate_in_order(xs):
    return [0, *xs, xs.pop(), *xs], (0, *xs, 2.5, *range(2)), f"{xs}{xs.pop()}"


@programs(10**12, 3)
def membership_of_a_range_takes_no_time(n):
    return n - 1 in range(n), n in range(n, 0, -2), 1 in range(0, n, 2), range(n, 1) == range(0)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)
