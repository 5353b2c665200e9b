"""A `float` stays apart from an `np.float64` that it meets, and a `bool` from an `np.bool_`."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from support import agrees

import letrec

VALUES = [0.0, np.float64(0), 2.5, np.float64(2.5), 1e200, np.float64(1e200)]
SINGLE = np.ones(2, np.float32)


def observe(which, x, y):
    match which:
        case 0:
            return x + y, x * 2, -x, +x, abs(x), 1 - y, x * np.int8(2), 1j * x, x * 1j, x + True
        case 1:
            return x / y, 1 // y, x % y
        case 2:
            return x**2, y**-1, x**y
        case 3:
            big = x > 1
            return (
                big,
                big + (y > 1),
                big & (y > 1),
                big * 3,
                big * y,
                big == 1,
                big is True,
                not big,
            )
        case 4:
            return -(x > 1), ~(y > 1)
        case 5:
            return x * SINGLE, np.float32(2) + y, np.where(x > 1, x, SINGLE), np.clip(SINGLE, x, y)
        case 6:
            kinds = isinstance(x, np.floating), isinstance(x, float), isinstance(x > 1, int)
            return kinds, type(y) is float, repr(x), f"{y > 1!r}", hasattr(x, "dtype")
        case 7:
            return x.item(), y.real
        case 8:
            return round(x, 1), sum([x, y]), max(x, y), math.sqrt(x), float(y), divmod(x, 2)
        case 9:
            return [1, 2][x > 1], len(range(y > 1)), x == (0.0, 2.5)
        case 10:
            return x + 2**53 == 2**53 + 1
    raise ValueError(x)


def observe_items(which, values, i, j):
    return observe(which, values[i], values[j])


def test_all_that_can_tell_the_class(target):
    pairs = [(i, j) for i in range(6) for j in range(6) if target == "native" or (i + j) % 3]
    compiled = agrees(observe_items, target, *((k, VALUES, *p) for k in range(12) for p in pairs))
    assert len(compiled.specializations) == 1


@dataclass
class Tally:
    total: float
    seen: list


def deepest(values, limit, index, best):
    if index == len(values):
        return best
    return deepest(values, limit, index + 1, values[index] if values[index] > limit else best)


def travels(tally, values, limit):
    total, last, table, pair = 0.0, None, {"a": 0.0, limit: 1.0}, (0.0, 1)
    for value in values:
        if value > limit:
            total += value
            last, table["a"], pair = value, value, (value, 2)
            tally.total += value
        elif value > limit - 2:
            last = 1.0
        tally.seen.append(total)
    try:
        mean = total / (len(values) - 2)
    except ZeroDivisionError:
        mean = None
    return mean, last, table, pair, deepest(values, limit, 0, 0.5), (lambda: total > 0)()


def test_the_class_goes_wherever_the_value_does(target):
    limits = itertools.product([np.zeros(0), np.array([1.0, 3.0])], [0.0, 2.0, 4.0, 9.0])
    agrees(travels, target, *((Tally(0.0, [1.0]), *rest) for rest in limits))


def test_a_flag_does_not_cost_a_tail_call():
    def last(n, x):
        return x if n == 0 else last(n - 1, np.float64(x) if n == 5 else x)

    before = letrec.stack_limit()
    letrec.stack_limit(2**20)
    try:
        assert type(letrec.jit(last)(10**6, 1.0)) is np.float64
    finally:
        letrec.stack_limit(before)


def weighted(weights, values):
    total = 0.0
    for weight, value in zip(weights, values, strict=False):
        total += weight * weight * value
    return total / len(weights)


def test_derivatives_pass_through_flags(target):
    weights, values = [1.0, np.float64(2)], [3.0, 5.0]
    for count, cls in ((1, float), (2, np.float64)):
        value, slopes = letrec.jit(letrec.value_and_grad(weighted), target=target)(
            weights, values[:count]
        )
        assert type(value) is cls and value == weighted(weights, values[:count])
        assert slopes == [3, 10 * (count - 1)] and list(map(type, slopes)) == [float, np.float64]

    def forward(weights):
        return letrec.jvp(lambda w: weighted([w, 1.0], values), (weights[1],), (1.0,))

    assert letrec.jit(forward, target=target)(weights) == (8.5, 6)


def test_a_class_that_nothing_asks_for_costs_nothing():
    def program(zero):
        def spread(values):
            low = high = total = zero
            for value in values:
                low, high, total = min(low, value), max(high, value), total + value
            return math.sqrt(total / 2 * (high - low))

        text = letrec.jit(spread).ir(np.ones(20), stage="optimize")
        return [
            line.split("(")[0].split("=")[-1] for line in text.splitlines() if "cast" not in line
        ]

    assert program(0.0) == program(np.float64(0))
