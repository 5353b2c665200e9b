"""Positional, keyword and starred arguments."""

import dataclasses
import functools
import math
from dataclasses import InitVar, dataclass

import numpy as np
import pytest
from support import Programs, agrees, refusal

import letrec

programs = Programs()


def keywords(a, b=2, /, c=3, *rest, d, e=5.0, **more):
    return a, b, c, rest, d, e, len(more), more.get("z", -1)


@programs(1)
def every_kind_of_argument(x):
    options = {"d": 4, "z": x}
    return keywords(x, d=0), keywords(*(x, 1, 2, 3, 4), **options), keywords(x, c=None, d="d")


def affine(x, scale, shift=0.0):
    return x * scale + shift


@programs(*[([2.0, 3.0, 4.0][:n], [(1, 0.5), (2, 1.5)][:n]) for n in range(4)])
def starred_lists(values, pairs):
    counts, weights = zip(*pairs, strict=True)
    return counts, weights, list(zip(*[values, values[1:]])), affine(5, *values)  # noqa: B905


def weighted(first, second=10.0, *others, scale=1.0):
    return (first + 2 * second + sum(others) * len(others)) * scale


def logged(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + len(args) + len(kwargs)

    return wrapper


@programs(*[[1.5, -2.0, 4.0, 0.5][:n] for n in (4, 3, 2, 1, 0)])
def stars_a_list(xs):
    found = [logged(weighted)(*xs, scale=2.0), functools.partial(weighted, 1.0)(*xs, 3.0, *xs)]
    return found, math.hypot(*xs), list(zip(*[iter(xs)] * 2)), max(*xs)  # noqa: B905


@programs([1.5], [1.5, -2.0], [1.5, -2.0, 4.0])
def stars_a_list_into_two_parameters(xs):
    return math.atan2(*xs)


@dataclass
class Spring:
    stiffness: float
    damping: float = 0.5
    scale: InitVar[float] = 1.0

    def __post_init__(self, scale):
        self.stiffness *= scale


def options(**given):
    given.setdefault("damping", 0.25)
    return given


@programs(*[names.split() for names in ("stiffness", "scale stiffness", "", "stiffness mass")])
def stars_a_dict(names):
    table = {name: 2.0 for name in names}  # noqa: C420
    spring = Spring(**table)
    changes = {name: 3.0 for name in names if name != "scale"}
    return spring, Spring(**options(**table)), dataclasses.replace(spring, **changes), options(a=1)


@programs((1.5, [2.0, 3.0]), (1.5, []))
def partials_of_any_number_of_arguments_meet(x, more):
    def weigh(*terms, by=1.0):
        return by * sum(index * term for index, term in enumerate(terms, 1))

    def bind(*args):
        return functools.partial(weigh, *args)

    waiting = [bind(), bind(x), bind(x, x), bind(*more), functools.partial(weigh, x, by=2.0)]
    return [(call(), call(7.0), call(*more, by=3.0)) for call in waiting]


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_starred_arguments_carry_gradients(target):
    def total(xs, named):
        return weighted(*xs, **{name: value for name, value in named})  # noqa: C416

    slope = letrec.jit(letrec.grad(total, (0, 1)), target=target)
    assert slope([1.0] * 4, [("scale", 3.0)]) == ([3.0, 6.0, 6.0, 6.0], [("scale", 7.0)])


def test_print_takes_a_starred_list(target, capsys):
    letrec.jit(lambda xs: print("at", *xs, sep="|"), target=target)([1, 2])
    assert capsys.readouterr().out == "at|1|2\n"


def test_a_keyword_added_to_a_partial_is_seen():
    preset = functools.partial(weighted, 1.0)
    compiled = letrec.jit(lambda: preset(), target="interpret")
    assert compiled() == 21.0
    preset.keywords["scale"] = 2.0
    assert compiled() == 42.0


def test_partials_of_different_functions_keep_their_own_arguments(target):
    def pipeline(x):
        for step in [
            functools.partial(np.clip, a_min=0.05, a_max=0.9),
            functools.partial(np.multiply, 2.0),
            functools.partial(lambda names, x: x * len(names), ("a", "b")),
            functools.partial(np.sum, axis=0),
        ]:
            x = step(x)
        return x

    agrees(pipeline, target, (np.arange(6.0).reshape(2, 3) / 5,))


def test_a_call_cannot_change_the_keywords_of_a_partial():
    def rescaled(preset):
        preset.keywords["scale"] = 2.0
        return preset()

    assert "`keywords`" in refusal(rescaled, functools.partial(weighted, 1.0, scale=1.0))
