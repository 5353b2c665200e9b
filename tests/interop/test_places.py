"""The walk that finds another library's arrays. Here `bytes` stand for them."""

from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass

import pytest

from letrec.interop.places import Occurrences

Pair = namedtuple("Pair", ["first", "second"])


@dataclass(slots=True)
class Slotted:
    item: object


@dataclass
class Plain:
    item: object


def test_only_the_ways_to_leaves_are_rebuilt():
    def build(a, b, c, d):
        shared = [b]
        return Pair(OrderedDict(z=a, y=cycle), (shared, Slotted(c), shared, Plain(deque([1, d]))))

    cycle = [Plain(1.0)]
    cycle.append(cycle)
    value = build(b"a", b"b", b"c", b"d")
    places = Occurrences(value, (bytes,))
    assert places.take(value) == [b"a", b"b", b"c", b"b", b"d"]
    filled = places.fill(value, "ABCBD")
    assert (filled, type(filled)) == (build(*"ABCD"), Pair)
    assert filled.first["y"] is cycle
    assert value == build(b"a", b"b", b"c", b"d")


def test_depth_and_sharing_cost_nothing_where_there_is_no_leaf():
    deep, shared = b"bottom", 0
    for _ in range(3000):
        deep, shared = [deep], (shared, shared)
    assert Occurrences(value := [shared, deep], (bytes,)).take(value) == [b"bottom"]


def test_a_cycle_or_exponential_sharing_of_leaves_is_refused(monkeypatch):
    monkeypatch.setattr("letrec.interop.places._MOST_PLACES", 1000)
    cycle, shared = [], b""
    cycle += [[cycle], b""]
    with pytest.raises(ValueError, match="a list that holds arrays contains itself"):
        Occurrences(cycle, (bytes,))
    for _ in range(100):
        shared = (shared, shared)
    with pytest.raises(ValueError, match="more than 1,000 places"):
        Occurrences(shared, (bytes,))
