"""`tree_map`, in CPython and compiled."""

from collections import Counter, defaultdict, deque

import numpy as np
import pytest
from language.classes import Link, Pair, Point, Square, ring
from support import Programs, agrees

import letrec

programs = Programs()


@programs(
    ({"layers": [Point(1.0), Point(2.0)], "link": Link(1.0, Link(2.0)), "tag": "t", "n": (1, 2.0)},)
)
def tree_map_keeps_what_is_not_float(tree):
    return letrec.tree_map(lambda x, y: x * y + 1, tree, letrec.tree_map(lambda x: -x, tree))


@programs(([1.0], [1.0, 2.0]), ([Link(1.0, Link(2.0))], [Link(1.0)]))
def tree_map_needs_one_structure(a, b):
    return letrec.tree_map(lambda x, y: x + y, a, b)


@programs(({1: 2.0, 5: np.ones(2)}, {5: np.ones(2), 1: 3.0}), ({1: 2.0}, {2: 2.0}))
def tree_map_matches_keys(a, b):
    return letrec.tree_map(lambda x, y: x * y, a, b)


@programs(({"a": 1.0, "b": 2.0}, {"b": 3.0, "a": 4.0}))
def tree_map_matches_keys_in_any_order(a, b):
    return letrec.tree_map(lambda x, y: x * y, a, b)


@pytest.mark.parametrize(("function", "calls"), programs)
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


@pytest.mark.slow
def test_tree_map_reaches_every_float_that_has_a_gradient(target):
    def loss(p):
        sums, counts, queue, z = p
        return sums[1] * counts["a"] * queue[0] * z.imag

    def step(p):
        return letrec.tree_map(lambda x, g: x - g, p, letrec.grad(loss)(p))

    start = (defaultdict(float, {1: 2.0}), Counter(a=3.0), deque([1.0], 4), 1 + 5j)
    expected = (defaultdict(float, {1: -13.0}), Counter(a=-7.0), deque([-29.0], 4), 1 - 1j)
    for run in (step, letrec.jit(step, target=target)):
        assert repr(run(start)) == repr(expected)
