"""Integers past 64 bits: the exact result, or an error that no handler in the call can catch."""

import contextlib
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
