"""Enums, copies, reflection, and the helpers of `dataclasses` and `functools`."""

import copy
import dataclasses
import functools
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


@pytest.mark.slow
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
