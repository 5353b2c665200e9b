"""Enums, copies, the helpers of `dataclasses` and `functools`, and functions passed from Python."""

import copy
import dataclasses
import functools
import warnings
from dataclasses import dataclass, field
from enum import Enum, Flag, IntEnum, auto
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from support import Programs, agrees

import letrec

programs = Programs()


class Axis(IntEnum):
    X = 0
    Y = 1


class Wall(Flag):
    NORTH = auto()
    SOUTH = auto()


class Phase(str, Enum):  # noqa: UP042
    GAS = "gas"


@programs(*[(np.eye(2), n) for n in range(3)])
def uses_enums(a, n):
    axis, walls = Axis(n), Wall(n) | Wall.SOUTH
    a[axis, Axis.Y] = axis * 2.5 + len(Axis)
    flags = walls, Wall.NORTH in walls, bool(walls & Wall.NORTH)
    return max(axis, Axis["X"]), [7, 8][axis], flags, {"gas": 1}[Phase.GAS], {1: 2}.get(axis)


class Point(NamedTuple):
    x: float
    y: float


@dataclass
class Mesh:
    points: list
    weights: np.ndarray
    peers: list = field(default_factory=list)

    @functools.cached_property
    def mass(self):
        self.points.append(Point._make([0.0, 1.0]))
        return self.weights.sum()


@programs(Mesh([Point(1.0, 2.0)], np.ones(2)))
def converts_and_caches(mesh):
    names = [f.name for f in dataclasses.fields(mesh)]
    box = SimpleNamespace(total=mesh.mass + mesh.mass)
    return box, names, dataclasses.asdict(mesh), dataclasses.astuple(mesh), mesh.points[0]._asdict()


class Body:
    def __init__(self, state):
        self.state, self.links = state, {}


@programs(np.arange(4.0).reshape(2, 2))
def copies_deeply(a):
    first, second, third = Body(a), Body(a), Body(a.T)
    first.links[second] = [first, third]
    twin, other = copy.deepcopy((first, second))
    twin.state[0, 1] = 9.0
    return other.state, twin.links[other][0] is twin, twin.links[other][1].state, first.state


class Settings:
    def __init__(self, **given):
        self.__dict__.update(given)

    def __getitem__(self, index):
        return getattr(self, ("rate", "steps")[index])


@programs((Settings(rate=0.5, steps=3, label="a"), "steps"), (Settings(label="b"), "other"))
def reflects(settings, name):
    del settings.label
    other = Settings(rate=vars(settings).get("rate", 1.0), steps=len(dict(vars(settings))))
    return list(other), hasattr(other, name.lower()), len({id(x) for x in (other, settings, other)})


class Measurer:
    def visit(self, node):
        return getattr(self, f"visit_{type(node).__name__}", lambda node: 0)(node)

    def visit_Point(self, node):
        return node.x

    def visit_list(self, node):
        return sum(map(self.visit, node))


@programs([Point(1.0, 2.0), [None, Point(3.0, 0.0)]])
def visits_by_name(tree):
    def measure():
        return Measurer().visit(tree)

    return {measure.__name__: measure()}


@functools.singledispatch
def size(value):
    return abs(value)


@size.register
def _(value: list):
    return sum(size(item) for item in value)


@programs([1.0, [-2.0, [3.0]]])
def dispatches_on_class(value):
    return size(value)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls):
    agrees(function, "interpret", *calls)


def test_a_deep_copy_keeps_apart_what_was_apart_in_machine_code():
    def copies(a):
        first, second, turned = copy.deepcopy((a, a, a.T))
        first[0, 1] = 9.0
        return second, turned

    agrees(copies, "native", (np.eye(2),))


def test_a_gradient_passes_through_a_deep_copy_and_a_cached_property():
    def heavier(mesh):
        twin = copy.deepcopy(mesh)
        twin.weights *= 3
        return twin.mass * mesh.mass

    slope = letrec.jit(letrec.grad(heavier), target="interpret")(Mesh([], np.ones(2)))
    assert slope.weights.tolist() == [12.0, 12.0]


def test_a_copy_of_a_dataclass_keeps_an_attribute_that_was_added(target):
    compiled, mesh = letrec.jit(lambda mesh: copy.copy(mesh), target=target), Mesh([], np.ones(1))
    compiled(mesh)
    mesh.label = "fine"
    assert compiled(mesh).label == "fine"


def test_a_gradient_inside_try_hands_its_exception_to_the_handler(target):
    def newton_step(x):
        try:
            return letrec.grad(lambda y: y / (y - 1))(x)
        except ZeroDivisionError as error:
            return type(error).__name__

    compiled = letrec.jit(newton_step, target=target)
    assert (compiled(3.0), compiled(1.0)) == (-0.25, "ZeroDivisionError")


def test_a_warning_is_issued():
    with pytest.warns(RuntimeWarning, match="after 3 steps"):
        letrec.jit(
            lambda n: warnings.warn(f"after {n} steps", RuntimeWarning, 1), target="interpret"
        )(3)


def test_a_new_closure_of_the_same_code_does_not_compile_again(target):
    def scaled(factor, inner):
        def power(x, n=2):
            return factor * inner(x) if n == 1 else x * power(x, n - 1)

        return power

    def apply(functions, x):
        return [f(x) for f in functions] + [rebound(x)], functions[0]

    compiled = letrec.jit(apply, target=target)
    for k in (1.0, 2.0, 3.0):
        rebound = lambda x, k=k: x - k  # noqa: E731
        functions = [scaled(k + i, lambda x: x + k) for i in range(70)]  # noqa: B023
        assert compiled(functions, 2.0) == apply(functions, 2.0)
    assert len(compiled.specializations) == 1


def test_a_closure_is_known_by_identity_where_that_shows(target):
    def counter():
        count = 0

        def bump():
            nonlocal count
            count += 1

        return bump, lambda: count

    def summing(axis):
        return lambda a: a.sum(axis)

    def run(bump, read, first, second):
        bump()
        return read(), first is second

    compiled, f, g = letrec.jit(run, target=target), summing(0), summing(1)
    assert (compiled(*counter(), f, f), compiled(*counter(), f, g)) == ((1, True), (1, False))
    compiled, a = letrec.jit(lambda f, a: f(a), target=target), np.array([[1.0, 2.0]])
    assert (compiled(f, a).tolist(), compiled(g, a).tolist()) == ([1.0, 2.0], [3.0])


def test_code_for_a_mix_of_floats_does_not_serve_pythons_alone(target):
    compiled = letrec.jit(lambda xs: xs[0] / xs[1], target=target)
    assert compiled([np.float64(1), 0.0]) == np.inf
    with pytest.raises(ZeroDivisionError):
        compiled([1.0, 0.0])


__offset, _Shifter__offset = 1, 2


class Shifter:
    def shift(self, x):
        return x + __offset


def test_a_private_global_is_mangled_inside_a_class(target):
    assert letrec.jit(lambda s: s.shift(1), target=target)(Shifter()) == Shifter().shift(1) == 3


def keyword_names(**keywords):
    return list(keywords)


class _Vault:
    __size = 3

    def spellings(self, __x, *__rest, __k=1, **__more):
        import math as __math
        from operator import neg as __neg

        def __count(n):
            nonlocal __x
            __x += 1
            return __x if n == 0 else __count(n - 1)

        match {"a": [__count(2), 2, 3], "b": 0}:
            case {"a": [__first, *__others], **__left}:
                _Vault__first += 10  # noqa: F821
        try:
            raise KeyError(__k)
        except KeyError as __error:
            __k = _Vault__error.args[0] + self.__size  # noqa: F821
        squares = [_Vault__i * __i for __i in range(3)]  # noqa: F821
        named = keyword_names(__plain=1), (lambda __y: __y)(_Vault__y=5), __count.__name__
        return __first, __others, __left, __neg(__k), __math.floor(2.5), squares, named, __more

    def adder(self, __step):
        return lambda x, __times=2: x + __step * __times

    class Inner:
        def read(self, __x):
            return _Inner__x  # noqa: F821


def test_every_kind_of_private_name_is_mangled_as_in_cpython(target):
    add = _Vault().adder(3)

    def f(vault):
        return vault.spellings(1, 2, _Vault__k=4, __k=5), _Vault.Inner().read(_Inner__x=2), add(1)

    agrees(f, target, (_Vault(),))
