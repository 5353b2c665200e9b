"""Containers and classes: aliasing, mutation, and what crosses the boundary."""

import copy
import dataclasses
from collections import namedtuple
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np
import pytest
from support import Programs, agrees

import letrec

program = Programs()


@program([1, 2, 3, 4, 5], [7])
def list_methods(items):
    alias, other = items, items.copy()
    items.append(6)
    items.insert(-2, 0.5)
    items += (8, 9)
    items.extend(items)
    popped = items.pop(), items.pop(1), items.index(6), items.count(6)
    items.remove(6)
    del items[0]
    items.reverse()
    return alias, other * 2, popped, 8 in items, other + [None], alias is items  # noqa: RUF005


@program(*[([0, 1, 2, 3, 4], a, b, k) for a in (-9, -2, 1, 7) for b in (-3, 4) for k in (-2, 0, 1)])
def list_slices(items, a, b, k):
    seen = items[a:b:k], items[a:], items[::k], list(range(9)[a:b:k])
    items[a:b] = [7, 8]
    del items[b:]
    return seen, items[a]


@program([(2, 1.0), (1, 5.0), (2, 0.5), (0, 5.0)], [])
def sorting_is_stable(pairs):
    by_second = sorted(pairs, key=lambda p: p[1], reverse=True)
    pairs.sort(key=lambda p: p[0])
    return by_second, sorted(pairs), pairs < by_second, pairs == by_second


@program(0, 1, -1, 3)
def tuples(i):
    mixed = (1, 2.5, "three")
    grown = ()
    for k in range(i):
        grown += (k,)
    return mixed[1:], mixed * 2, (1, i) > (1, 2), grown, len(grown), tuple(range(i)), mixed[i]


@program(0, 3)
def tuples_nested_by_recursion(depth):
    def build(d):
        return d * 0.5 if d == 0 else (build(d - 1), build(d - 1))

    def count(tree):
        return sum(count(part) for part in tree) if isinstance(tree, tuple) else 1

    return build(depth), count(build(depth))


@program(((1.0, ((2.0, 3.0), (4.0, (5.0, 6.0)))),), [1.0, [2.0, [[3.0], 4.0]]])
def nested_input(tree):
    return tree if isinstance(tree, float) else sum(nested_input(part) for part in tree)


@program(({"w": np.ones(2), "b": 0.5, "n": 3}, "b"), ({"w": np.ones(2), "b": 0.5, "n": 3}, "?"))
def dicts_with_fixed_keys(p, key):
    p["n"] += 1
    doubled = {name: value * 2 for name, value in p.items()}
    return doubled, list(p), key in p, p.get(key), len(p), p[key]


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


@program(Vector(1.0, 2.0))
def special_methods(v):
    total = sum([v, -v.flipped, Vector.unit()])
    x, y = total
    order = v < total, v == Vector(1.0, 2.0), v != total, v == 1
    return total, total(2), x * y, order, dataclasses.replace(v, y=7)


class Shape:
    sides = 0

    def __init__(self, size):
        self.size = size

    def describe(self):
        return self.sides, self.area()


class Square(Shape):
    sides = 4

    def area(self):
        return self.size**2


class Ring(Shape):
    def __init__(self, size, hole):
        super().__init__(size)
        if hole:
            self.hole = hole

    def area(self):
        return 3 * (self.size - getattr(self, "hole", 0))


@program([Square(2.0), Ring(3.0, 1), Ring(1.0, 0)])
def inheritance(shapes):
    shapes.append(Ring(5.0, 2))
    shapes[0].sides = 5
    return [s.describe() for s in shapes], [isinstance(s, Square | int) for s in shapes]


@dataclass
class Link:
    value: float
    next: "Link | None" = None
    visits: list = field(default_factory=list)

    def __post_init__(self):
        self.visits.append(0)


def ring():
    first = Link(1.0, Link(2.0))
    first.next.next = first
    return first


SHARED = Link(3.0)


@program((ring(), 5), (Link(0.0, SHARED), 1), (SHARED, 3))
def writes_reach_the_caller_even_on_failure(link, steps):
    for step in range(steps):
        link.value *= 2
        link.visits.append(step)
        link = link.next
    return link


@program((SHARED, SHARED), (SHARED, Link(3.0)))
def arguments_may_be_one_object(a, b):
    a.value = -1.0
    return b.value, a is b


@program(3)
def cycles_made_inside(n):
    links = [Link(float(i)) for i in range(n)]
    for i, link in enumerate(links):
        link.next = links[(i + 1) % n]
    return links[0]


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return abs(self.x) + abs(self.y)


Pair = namedtuple("Pair", "left right")


@program((Pair(Point(1.0, -2.0), None),))
def named_tuples(pair):
    point, _ = pair
    return Pair(right=Point(point[-1]), left=pair), point.norm(), point < (2, 0), [*point, 3]


class Secret:
    def __init__(self, value):
        self.__value = value

    def bumped(self):
        self.__value += 1
        return Secret(self.__value)


@program(Secret(1))
def private_names_are_mangled(secret):
    return secret.bumped()


@program(np.ones(2))
def containers_find_an_object_by_identity_first(a):
    links = [Link(a), Link(a * 2)]
    links.remove(links[0])
    return links, Point(1.0)._replace(y=3.0), list(reversed({"a": 1, "b": 2}.values()))


@program(([0.0, 1.0], np.ones(2)), ([0.0], 2.0))
def an_array_takes_over_a_lists_addition(total, step):
    try:
        total += step
    except TypeError:
        return None
    return total


class Tagged(Vector):
    def __post_init__(self):
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Labelled(Vector):
    label: str = ""


@program(1.0)
def generated_methods_belong_to_their_own_class(x):
    return Tagged(x), Labelled(x, label="a") == Labelled(x, label="b")


class Doubled(Vector):
    @classmethod
    def unit(cls):
        one = super().unit()
        return one.__class__(2 * one.x)


@program(1.0)
def classes_as_values(x):
    return Doubled.unit(), isinstance((x for _ in range(2)), Iterable), isinstance(x, Iterable)


def extended(shape):
    shape.depth = 3.0
    return shape


@program(Square(1.0), extended(Square(2.0)))
def a_copy_keeps_attributes_that_an_earlier_call_did_not_have(shape):
    return copy.copy(shape)


class Colour(Enum):
    RED = 1
    GREEN = 2


@program(Colour.RED, Colour.GREEN)
def enums(colour):
    other = Colour.GREEN if colour is Colour.RED else Colour.RED
    return other, other.name, colour.value, other == Colour.RED, [c.value for c in Colour]


@program((np.arange(6.0).reshape(2, 3),))
def views_alias(a):
    row = a[0]
    row[1] = 9
    a.T[2] *= 2
    a[:, 1:] = a[:, :-1]
    return row, a


@program(
    ({"layers": [Point(1.0), Point(2.0)], "link": Link(1.0, Link(2.0)), "tag": "t", "n": (1, 2.0)},)
)
def tree_map_keeps_what_is_not_float(tree):
    return letrec.tree_map(lambda x, y: x * y + 1, tree, letrec.tree_map(lambda x: -x, tree))


@program(([1.0], [1.0, 2.0]), ([Link(1.0, Link(2.0))], [Link(1.0)]))
def tree_map_needs_one_structure(a, b):
    return letrec.tree_map(lambda x, y: x + y, a, b)


@pytest.mark.parametrize(("function", "calls"), program)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_tree_map_in_cpython():
    tree = {"a": [Point(1.0), (np.ones(2), np.arange(2))], "b": Square(3.0), "c": "text"}
    mapped = letrec.tree_map(lambda x: 2 * x, tree)
    assert mapped["a"][0] == Point(2.0, 2.0)
    assert mapped["a"][1][0].tolist() == [2, 2]
    assert mapped["a"][1][1] is tree["a"][1][1]
    assert (type(mapped["b"]), mapped["b"].size, mapped["c"]) == (Square, 6.0, "text")
    assert tree["b"].size == 3.0


def test_tree_map_goes_deeper_than_pythons_stack_and_refuses_cycles():
    chain = None
    for _ in range(5000):
        chain = Pair(1.0, chain)
    assert letrec.tree_map(lambda x: x + 1, chain).right.left == 2.0
    with pytest.raises(ValueError, match="cycle"):
        letrec.tree_map(abs, ring())
