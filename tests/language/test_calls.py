"""Starred arguments, class attributes, and generators that are sent values."""

import contextlib
import dataclasses
import functools
import math
from dataclasses import InitVar, dataclass

import pytest
from support import Programs, agrees

import letrec

programs = Programs()


def weighted(first, second=10.0, *others, scale=1.0):
    return (first + 2 * second + sum(others) * len(others)) * scale


def logged(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + len(args) + len(kwargs)

    return wrapper


@programs(*[[1.5, -2.0, 4.0, 0.5][:n] for n in (4, 3, 2, 1, 0)])
def stars_a_list(xs):
    found = [logged(weighted)(*xs, scale=2.0), functools.partial(weighted, 1.0)(*xs, 3.0, *xs)]
    return found, math.hypot(*xs), list(zip(*[iter(xs)] * 2)), max(*xs), math.atan2(*xs)  # noqa: B905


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


@programs(({"kind": "circle", "r": 2.0, "name": "c"},), ({"kind": "point"},), ({1: 2},), (3,))
def matches_mappings(shape):
    match shape:
        case {"kind": "circle", "r": r, **rest}:
            return r, rest
        case {"kind": kind}:
            return kind
    return None


def recovering(xs):
    for x in xs:
        try:
            yield 1 / x
        except ZeroDivisionError:
            yield math.inf
            if len(xs) > 2:
                raise


@programs([0.0, 2.0], [1.0, 0.0, 2.0])
def pauses_in_a_handler(xs):
    return list(zip(range(9), recovering(xs), strict=False))


def smoother(rate):
    level = yield
    while True:
        sample = yield level
        level += rate * (sample - level)


@contextlib.contextmanager
def scaled(settings, factor):
    settings[0] *= factor
    try:
        yield settings[0]
    except KeyError:
        settings.append(-1.0)
    finally:
        settings[0] /= factor


@programs(([1.0], 0), ([1.0], 1), ([1.0], 2))
def sends_and_manages(settings, n):
    filtered = smoother(0.5)
    next(filtered)
    levels = [filtered.send(x) for x in (1.0, 3.0, 7.0)]
    with scaled(settings, 4.0) as now:
        levels.append(now / {0: 2.0, 1: 0.0}[n])
    return levels


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls):
    agrees(function, "interpret", *calls)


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


def test_attributes_of_classes_and_functions_are_assigned(target):
    class Particle:
        made = 0

        def __init__(self):
            type(self).made += 1
            Particle.latest = self.made

    class Ion(Particle):
        pass

    def make(cls):
        make.calls += 1
        return cls().latest

    make.calls = 0
    compiled = letrec.jit(lambda: [make(cls) for cls in (Particle, Ion, Ion)], target=target)
    assert [compiled(), compiled(), compiled()] == [[1, 2, 3], [2, 4, 5], [3, 6, 7]]
    assert (Particle.made, Ion.made, make.calls) == (3, 7, 9)
    assert len(compiled.specializations) <= 2
