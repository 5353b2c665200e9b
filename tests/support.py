"""Holding compiled code against CPython."""

import copy
import dataclasses
from collections import deque
from enum import Enum

import numpy as np
import pytest

import letrec


def parts(value):
    """The named parts of a container or object, and None for a leaf."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "__dict__") and not callable(value) and not isinstance(value, Enum):
        return dict(sorted(vars(value).items()))
    return None


def assert_same(got, want):
    """Equal in class, structure, sharing and value."""
    todo, paired = [(got, want)], {}
    while todo:
        got, want = todo.pop()
        assert type(got) is type(want)
        if isinstance(want, float | complex | np.generic | np.ndarray):
            tolerance = 1e-5 if np.asarray(want).dtype == np.float32 else 1e-12
            np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
        elif (wanted := parts(want)) is None:
            assert got == want
        elif id(want) in paired and not isinstance(want, tuple):
            assert paired[id(want)] is got
        else:
            paired[id(want)] = got
            assert list(parts(got)) == list(wanted)
            todo += zip(parts(got).values(), wanted.values(), strict=True)


def outcome(function, args):
    """What a caller can see: the result or the exception's class, and the arguments afterwards."""
    try:
        with np.errstate(all="ignore"):
            return "returned", function(*args), args
    except letrec.CompileError:
        raise
    except Exception as error:
        return "raised", type(error), args


def agrees(function, target, *calls):
    """Assert that each call does what it does in CPython, and give the compiled function."""
    compiled = letrec.jit(function, target=target)
    for args in calls:
        want, got = (outcome(f, copy.deepcopy(args)) for f in (function, compiled))
        assert got[:2] == want[:2] if want[0] == "raised" else got[0] == "returned", got
        assert_same(got, want)
    return compiled


class Programs(list):
    """Functions to hold against CPython, each with its calls."""

    def __call__(self, *calls):
        def add(function):
            tuples = [call if type(call) is tuple else (call,) for call in calls]
            self.append(pytest.param(function, tuples, id=function.__name__))
            return function

        return add


def refusal(function, *args):
    """The text of the `CompileError` that a call raises."""
    with pytest.raises(letrec.CompileError) as caught:
        letrec.jit(function, target="interpret")(*args)
    return str(caught.value)
