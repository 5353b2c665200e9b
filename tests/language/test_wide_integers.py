"""Integers past 64 bits: the exact result, or an error that no handler in the call can catch."""

import contextlib
import itertools
import math
import random

import pytest
from support import agrees

import letrec


def beyond(which, n):
    match which:
        case 0:
            return n * n
        case 1:
            return n + (2**62 - n + 2**61) + 2**62
        case 2:
            return n << 40
        case 3:
            return int(1e20 * n)
        case 4:
            return math.factorial(n % 100 + 30)
        case 5:
            return len(range(-n * 2**22, n * 2**22))
        case 6:
            return random.Random(n).getrandbits(64)
    return int((-1.0 * n) ** 0.5)


def swallowing(way, which, n):
    if way == 0:
        try:
            return beyond(which, n)
        except Exception:
            return -1
    if way == 1:
        with contextlib.suppress(OverflowError, ValueError):
            return beyond(which, n)
        return -1
    try:
        beyond(which, n)
    finally:
        return -1  # noqa: B012


def test_no_handler_catches_a_limit(target):
    compiled = letrec.jit(swallowing, target=target)
    for way in range(3):
        for which in range(7):
            with pytest.raises(OverflowError, match="64 bits"):
                compiled(way, which, 2**40)
        with pytest.raises(ValueError, match="complex"):
            compiled(way, 7, 2)


def test_handlers_catch_the_overflows_that_cpython_has():
    def overflowing(which, x):
        try:
            return math.exp(x) if which == 0 else x**400 if which == 1 else int(x * 1e308)
        except OverflowError:
            return -1

    agrees(overflowing, "interpret", *((which, 1e3) for which in range(3)))


MASK = 2**61 - 1


def formula(which, a, b, c):
    match which:
        case 0:
            return a * b % c, (a * b + c) % 1_000_003, (a + b) % c, (a * b * c - a) % b
        case 1:
            return a * b // c
        case 2:
            return (a * b) >> (c & 127)
        case 3:
            return (a * b) & MASK, (a * b + c) & 0xFFFFFFFF, (a ^ a << 13) & (1 << 63) - 1
        case 4:
            return a * b < b * c, a * a == b * b, a * b - c * c >= 0, abs(a * b) > 2**100
        case 5:
            a *= b
            a += 12345
            a %= c
            return a
        case 6:
            return pow(a, b & 0xFFF, c), a**3 % c, a * (a + 1) // 2 % c
        case 7:
            return (a * 0x9E3779B97F4A7C15 % 2**64) >> 40, (a * b + 1) % 2**63, a / 2**64
    return (a << (b & 63) | a >> 7) & MASK, -(a * b) % 97, ~(a * b) >> 64


def test_formulas_pass_through_more_than_64_bits(target):
    draw = random.Random(0)
    edges = [0, 1, -1, 2**32, 2**63 - 1, -(2**63), 2**63 - 25]
    triples = [draw.choices(edges, k=3) for _ in range(60)]
    for _ in range(2000 if target == "native" else 20):
        triples.append(
            [draw.getrandbits(draw.randint(1, 63)) * draw.choice((1, -1)) for _ in "abc"]
        )
    compiled, exact = letrec.jit(formula, target=target), 0
    for which, triple in itertools.product(range(9), triples):
        if which == 6 and triple[2] == -(2**63):
            continue
        try:
            wanted = formula(which, *triple)
        except (ZeroDivisionError, ValueError) as error:
            wanted = type(error)
        if which in (1, 2) and type(wanted) is int and not -(2**63) <= wanted < 2**63:
            wanted = OverflowError
        if isinstance(wanted, type):
            with pytest.raises(wanted):
                compiled(which, *triple)
        else:
            assert compiled(which, *triple) == wanted, (which, triple)
            exact += 1
    assert exact > 6 * len(triples)


def test_a_product_that_is_also_kept_must_fit():
    def kept(a):
        square = a * a
        return square % 7, square

    compiled = agrees(kept, "interpret", (2**31,))
    with pytest.raises(OverflowError):
        compiled(2**32)
