"""Classes of every kind, for the tests of classes and of `tree_map`."""

from collections import namedtuple
from dataclasses import dataclass, field
from typing import NamedTuple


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


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return abs(self.x) + abs(self.y)


Pair = namedtuple("Pair", "left right")
