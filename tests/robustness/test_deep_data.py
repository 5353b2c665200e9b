"""Deep, shared and cyclic data."""

import signal
import sys
from collections import UserList

import numpy as np
import pytest
from robustness.support import Fork, Link, chain, doubled, memory, total

import letrec


def reverse(link):
    result = None
    while link is not None:
        result, link = Link(link.value, result), link.next
    return result


@pytest.mark.slow
def test_a_long_list_goes_in_comes_out_and_is_freed():
    run = letrec.jit(reverse)
    run(chain(3))
    given, blocks = chain(10**6), sys.getallocatedblocks()
    result = run(given)
    assert (result.value, total(result)) == (0, total(given))
    del result
    assert sys.getallocatedblocks() < blocks + 1000


def leftmost(tree):
    steps = 0
    while not isinstance(tree, float):
        tree, steps = tree.left if isinstance(tree, Fork) else tree[0], steps + 1
    return tree, steps


MAKERS = {
    "objects": Fork,
    "lists": lambda a, b: [a, b],
    "tuples": lambda a, b: (a, b),
    "tables": lambda a, b: {0: a, 1: b},
}


@pytest.mark.parametrize("kind", MAKERS)
def test_shared_and_deep_inputs_cost_their_size(kind, target):
    run, make = letrec.jit(leftmost, target=target), MAKERS[kind]
    deep = 2.5
    for _ in range(levels := 3000 if target == "native" else 1100):
        deep = make(deep, 0.0)
    assert run(deep) == (2.5, levels)
    assert run(doubled(make)) == run(letrec.put(doubled(make))) == (1.5, 60)
    assert leftmost(letrec.put(deep).get()) == (2.5, levels)


def regrow(levels):
    tree = Fork(1.0, 2.0)
    for _ in range(levels):
        tree = Fork(tree, tree)
    return tree


def test_a_shared_result_stays_shared(target):
    tree = letrec.jit(regrow, target=target)(60)
    for _ in range(60):
        assert tree.left is tree.right
        tree = tree.left
    assert tree.right == 2.0


def walk(link, steps):
    for _ in range(steps):
        link.value += 1
        link = link.next
    return link


def test_a_cyclic_input_works(target):
    def ring():
        last = Link(0.0, None)
        last.next = Link(1.0, Link(2.0, last))
        return last

    ours, theirs = ring(), ring()
    assert letrec.jit(walk, target=target)(ours, 10) is ours.next
    walk(theirs, 10)
    assert [x.value for x in (ours, ours.next)] == [x.value for x in (theirs, theirs.next)]


def halve(tree):
    return letrec.tree_map(lambda x: x / 2, tree)


@pytest.mark.slow
def test_tree_map_survives_deep_cyclic_and_shared_values():
    ring = Link(0.0, None)
    ring.next = ring
    for run in (halve, letrec.jit(halve)):
        assert total(run(chain(5000))) == total(chain(5000)) / 2
        assert leftmost(run(doubled(Fork, 14))) == (0.75, 14)
        with pytest.raises(ValueError, match="cycle"):
            run(ring)
        for make in MAKERS.values():
            with memory() as growth, pytest.raises(ValueError, match="shares its parts"):
                run(doubled(make))
            assert growth.peak < 64


class Peer:
    def __init__(self, value):
        self.value, self.friends, self.rank, self.next = value, {self}, {self: 1.0}, None
        self.ask = self.answer

    def answer(self):
        return self.value


def test_tree_map_passes_over_cycles_in_what_it_keeps():
    first = Peer(0.0)
    for index in range(3000):  # short chains are not searched for cycles
        first, first.next = Peer(float(index)), first
    assert total(letrec.jit(halve)(first)) == total(first) / 2


def is_doubled(tree):
    left, right = (tree.left, tree.right) if isinstance(tree, Fork) else (tree[0], tree[1])
    return leftmost(tree)[1] if left is right else -1


@pytest.mark.parametrize("kind", MAKERS)
def test_what_a_callback_gets_keeps_its_sharing(kind, target):
    run = letrec.jit(lambda x: letrec.callback(is_doubled, x, result_like=0), target=target)
    assert run(doubled(MAKERS[kind])) == 60


def show(items):
    items.append(items)
    return f"{items} {len(items)}"


def test_a_cyclic_value_is_shown_as_python_shows_it(target):
    assert letrec.jit(show, target=target)([1.5, {"a": [2]}]) == show([1.5, {"a": [2]}])


@pytest.mark.slow
def test_an_interrupt_stops_the_printing_of_countless_leaves():
    run, shared = letrec.jit(lambda x: len(str(x))), doubled(MAKERS["lists"])
    assert run(small := doubled(MAKERS["lists"], 12)) == len(str(small))
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, 0.1)
    with memory() as growth, pytest.raises(KeyboardInterrupt):
        run(shared)
    assert growth.peak < 64 and len(run.specializations) == 1


def negate(x):
    return -x


def along(x, axis):
    return x.sum(axis=axis)


@pytest.mark.parametrize("kind", MAKERS)
def test_an_error_message_does_not_unfold_its_subject(kind):
    shared = doubled(MAKERS[kind])
    for function, args in [
        (negate, [shared]),
        (negate, [UserList([shared])]),
        (along, [np.ones(3), shared]),
    ]:
        with pytest.raises((letrec.CompileError, TypeError)) as caught:
            letrec.jit(function)(*args)
        assert len(str(caught.value)) < 5000
