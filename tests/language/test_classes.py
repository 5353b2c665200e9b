"""Classes: special methods, inheritance, attributes, and writes that reach the caller."""

import copy
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pytest
from language.classes import Link, Pair, Point, Ring, Square, ring
from support import Programs, agrees

import letrec

programs = Programs()


@dataclass(frozen=True, order=True)
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self

    def __neg__(self):
        return Vector(-self.x, y=-self.y)

    def __call__(self, t):
        return self.x + t * self.y

    def __iter__(self):
        yield self.x
        yield self.y

    @property
    def flipped(self):
        return Vector(self.y, self.x)

    @classmethod
    def unit(cls):
        return cls(1.0)


@programs(Vector(1.0, 2.0))
def special_methods(v):
    total = sum([v, -v.flipped, Vector.unit()])
    x, y = total
    order = v < total, v == Vector(1.0, 2.0), v != total, v == 1
    return total, total(2), x * y, order, dataclasses.replace(v, y=7)


@programs([Square(2.0), Ring(3.0, 1), Ring(1.0, 0)])
def inheritance(shapes):
    shapes.append(Ring(5.0, 2))
    shapes[0].sides = 5
    return [s.describe() for s in shapes], [isinstance(s, Square | int) for s in shapes]


SHARED = Link(3.0)


@programs((ring(), 5), (Link(0.0, SHARED), 1), (SHARED, 3))
def writes_reach_the_caller_even_on_failure(link, steps):
    for step in range(steps):
        link.value *= 2
        link.visits.append(step)
        link = link.next
    return link


@programs((SHARED, SHARED), (SHARED, Link(3.0)))
def arguments_may_be_one_object(a, b):
    a.value = -1.0
    return b.value, a is b


@programs(3)
def cycles_made_inside(n):
    links = [Link(float(i)) for i in range(n)]
    for i, link in enumerate(links):
        link.next = links[(i + 1) % n]
    return links[0]


@programs((Pair(Point(1.0, -2.0), None),))
def named_tuples(pair):
    point, _ = pair
    return Pair(right=Point(point[-1]), left=pair), point.norm(), point < (2, 0), [*point, 3]


@programs(np.ones(2))
def containers_find_an_object_by_identity_first(a):
    links = [Link(a), Link(a * 2)]
    links.remove(links[0])
    return links, Point(1.0)._replace(y=3.0), list(reversed({"a": 1, "b": 2}.values()))


class Tagged(Vector):
    def __post_init__(self):
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Labelled(Vector):
    label: str = ""


@programs(1.0)
def generated_methods_belong_to_their_own_class(x):
    return Tagged(x), Labelled(x, label="a") == Labelled(x, label="b")


class Doubled(Vector):
    @classmethod
    def unit(cls):
        one = super().unit()
        return one.__class__(2 * one.x)


@programs(1.0)
def classes_as_values(x):
    return Doubled.unit(), isinstance((x for _ in range(2)), Iterable), isinstance(x, Iterable)


def extended(shape):
    shape.depth = 3.0
    return shape


@programs(Square(1.0), extended(Square(2.0)))
def a_copy_keeps_attributes_that_an_earlier_call_did_not_have(shape):
    return copy.copy(shape)


class Colour(Enum):
    RED = 1
    GREEN = 2


@programs(Colour.RED, Colour.GREEN)
def enums(colour):
    other = Colour.GREEN if colour is Colour.RED else Colour.RED
    return other, other.name, colour.value, other == Colour.RED, [c.value for c in Colour]


class Branch:
    def __init__(self, key, left=None, right=None):
        self.key, self.left, self.right = key, left, right


@programs(*[(Branch(2.0, Branch(1.0)), side) for side in ("left", "right", "key")])
def rotates_by_the_name_of_a_side(node, side):
    other = "right" if side == "left" else "left"
    child = getattr(node, side.lower())
    setattr(node, side, getattr(child, other, None))
    setattr(child, other, node)
    return child


@programs(Branch(1.0, Branch(2.0)))
def none_has_an_identity_of_its_own(node):
    return len({id(part) for part in (node, node.left, node.right, node.left.left)})


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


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
