"""Running a compiled function so that workers really take part."""

import copy
import time

import letrec
from letrec.native.runtime.workers import pieces_assisted

PATIENCE = 20
"""Seconds."""


def outcome(function, args):
    """What a call gives or raises, and what it leaves in copies of its arguments."""
    args = copy.deepcopy(args)
    try:
        return function(*args), args
    except (ArithmeticError, LookupError, ValueError, RecursionError) as error:
        return type(error), args


def bits(value):
    return repr(letrec.tree_map(lambda x: (type(x), getattr(x, "tobytes", x.__repr__)()), value))


def shared(compiled, *args, counts=(2, 7)):
    """The outcome, which has the same bits on one thread and whenever workers have helped.

    On a busy machine the caller may finish before one wakes, so it tries until one has.
    """
    letrec.threads(1)
    leaked, alone = letrec.live_objects(), outcome(compiled, args)
    for count in counts:
        letrec.threads(count)
        before, deadline = pieces_assisted(), time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            assert bits(outcome(compiled, args)) == bits(alone)
            if pieces_assisted() > before:
                break
        else:
            raise AssertionError("no worker took a piece")
    assert letrec.live_objects() == leaked
    return alone
