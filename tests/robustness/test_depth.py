"""Deep recursion, and deep, shared and cyclic data."""

import signal
import sys
import time
from collections import UserList
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from robustness.support import MB, Fork, Link, chain, doubled, limit_address_space, memory, total

import letrec


def count(n, seen):
    return seen if n == 0 else count(n - 1, seen + 1)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def bounce(n):
    def ping(k, other, mine):
        return k if k == n else other(k + 1, mine, other)

    def pong(k, other, mine):
        return -k if k == n else other(k + 1, mine, other)

    return ping(0, pong, ping)


def tail_calls(n):
    return count(n, 0), is_even(n), bounce(n)


def test_tail_calls_run_in_constant_memory():
    run = letrec.jit(tail_calls)
    assert run(101) == tail_calls(101)
    letrec.stack_limit(1 << 16)
    with memory() as growth:
        assert run(10**8) == (10**8, True, 10**8)
    assert growth.peak < 8


def depth(n):
    return 0 if n == 0 else depth(n - 1) % 10**9 + 1


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def test_recursion_runs_ten_million_deep_and_gives_its_stack_back():
    run = letrec.jit(depth)
    run(1)
    with memory() as growth:
        assert run(10**7) == 10**7
    assert growth.peak > 100 and growth.stayed < 16


def test_a_gradient_runs_a_million_deep():
    x, n = 1 + 1e-6, 10**6
    assert letrec.grad(power)(x, n) == pytest.approx(n * x ** (n - 1))


def test_runaway_recursion_raises_soon_at_the_stated_limit():
    run = letrec.jit(depth)
    run(1)
    started = time.process_time()
    with memory() as growth, pytest.raises(RecursionError, match="stack_limit"):
        run(-1)
    assert time.process_time() - started < 10
    assert letrec.stack_limit() == 1024 * MB
    assert 1000 < growth.peak < 1040 and growth.stayed < 16
    assert run(1000) == 1000


def test_the_limit_can_be_set_and_holds_in_threads_and_gradients(target):
    run, slope = (letrec.jit(f, target=target) for f in (depth, letrec.grad(power)))
    deep = 10_000 if target == "native" else 200
    assert letrec.stack_limit(1 << 16) == 1024 * MB
    with ThreadPoolExecutor(1) as pool:
        for call in (lambda: run(deep), lambda: slope(1.0, -1)):
            with pytest.raises(RecursionError, match="stack_limit"):
                call()
            with pytest.raises(RecursionError):
                pool.submit(call).result()
        assert run(100) == 100
        assert letrec.stack_limit(8 * MB) == 1 << 16
        assert pool.submit(run, deep).result() == run(deep) == deep


def test_a_senseless_limit_is_refused():
    for size, error in [(1000, ValueError), (1 << 63, ValueError), (1e9, TypeError)]:
        with pytest.raises(error):
            letrec.stack_limit(size)
    assert letrec.stack_limit() == 1024 * MB


def depth_with_array(n, size):
    return depth(n) + int(np.ones(size).cumsum()[-1])


def test_under_a_limit_on_address_space_the_stack_leaves_room_for_the_heap():
    run = letrec.jit(depth_with_array)
    letrec.stack_limit(1 << 16)
    run(1, 1)
    letrec.stack_limit(1024 * MB)
    limit_address_space(300 * MB)
    with pytest.raises(RecursionError):
        run(-1, 1)
    assert run(10**6, 10**7) == 10**6 + 10**7


def reverse(link):
    result = None
    while link is not None:
        result, link = Link(link.value, result), link.next
    return result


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
def test_the_copy_for_a_callback_keeps_its_sharing(kind, target):
    run = letrec.jit(lambda x: letrec.callback(is_doubled, x, result_like=0), target=target)
    assert run(doubled(MAKERS[kind])) == 60


def show(items):
    items.append(items)
    return f"{items} {len(items)}"


def test_a_cyclic_value_is_shown_as_python_shows_it(target):
    assert letrec.jit(show, target=target)([1.5, {"a": [2]}]) == show([1.5, {"a": [2]}])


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
