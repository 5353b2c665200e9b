import copy
import dataclasses
import functools

import numpy as np
import pytest

import letrec


def rebuild(value, change):
    """A deep copy with `change` applied to each float, at every place where it occurs."""
    if isinstance(value, float | np.floating | np.ndarray):
        return change(value) if np.asarray(value).dtype.kind == "f" else copy.copy(value)
    if isinstance(value, list | tuple):
        return type(value)(rebuild(item, change) for item in value)
    if isinstance(value, dict):
        return {key: rebuild(item, change) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return type(value)(**rebuild(vars(value), change))
    return value


def flatten(value):
    found = []
    rebuild(value, lambda leaf: found.extend(np.ravel(leaf)))
    return np.array(found)


def unflatten(like, numbers):
    remaining = iter(numbers)

    def fill(leaf):
        filled = np.fromiter(remaining, np.asarray(leaf).dtype, np.size(leaf))
        return filled.reshape(leaf.shape) if isinstance(leaf, np.ndarray) else type(leaf)(filled[0])

    return rebuild(like, fill)


def central_differences(function, first, rest, step=1e-6):
    """The slope by each float of `first`, with `function` run by CPython."""
    point = flatten(first)

    def at(numbers):
        return function(unflatten(first, numbers), *copy.deepcopy(rest))

    return [(at(point + h) - at(point - h)) / (2 * step) for h in step * np.eye(len(point))]


@pytest.fixture
def compiled(target):
    return functools.partial(letrec.jit, target=target)


@pytest.fixture
def interpreted():
    """For what happens before a program has a target."""
    return lambda function: letrec.jit(function, target="interpret")


@pytest.fixture
def check(target, compiled, interpreted):
    """Holds value, gradient and effects against CPython. The first argument is differentiated."""

    def check_forward(function, first, rest, slopes):
        direction = np.cos(np.arange(len(slopes)))
        others = [rebuild(value, np.zeros_like) for value in rest]
        tangents = (unflatten(first, direction), *others)
        _, slope = letrec.jvp(interpreted(function), (first, *rest), tangents)
        assert slope == pytest.approx(direction @ slopes, rel=1e-5, abs=1e-6)

    def check(function, first, *rest):
        before, expected_rest = flatten(first), copy.deepcopy(rest)
        slopes = central_differences(function, first, rest)
        expected = function(unflatten(first, before), *expected_rest)
        rest = copy.deepcopy(rest)
        if target == "interpret":
            check_forward(function, first, rest, slopes)
        value, gradient = compiled(letrec.value_and_grad(function))(first, *rest)
        assert value == pytest.approx(expected, rel=1e-10)
        assert rebuild(gradient, np.shape) == rebuild(first, np.shape)
        np.testing.assert_allclose(flatten(gradient), slopes, rtol=1e-5, atol=1e-7)
        np.testing.assert_array_equal(flatten(first), before)
        np.testing.assert_allclose(flatten(rest), flatten(expected_rest), rtol=1e-10)
        return gradient

    return check
