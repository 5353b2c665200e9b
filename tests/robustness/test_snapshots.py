"""`letrec.put`."""

import gc
import sys
from collections import Counter, defaultdict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from robustness.support import Link, chain, memory, total
from support import assert_same

import letrec

Pair = namedtuple("Pair", "name data")


def identity(x):
    return x


def medley():
    ring, shared = Link(1.0, None), [np.arange(6.0).reshape(2, 3).T]
    ring.next = ring
    return {
        "ring": ring,
        "twice": (shared, Pair("".join(["a", "b"]), shared), 3),
        "tables": (Counter({1: 2}), defaultdict(None, {(1, 2): [0.5]}), {4}, deque([1], 3)),
    }


def test_a_snapshot_comes_out_as_a_new_copy_with_the_same_sharing(target):
    run, value = letrec.jit(identity, target=target), medley()
    snapshot = letrec.put(value)
    value["ring"].value = value["twice"][0][0][0, 0] = -1.0
    for read in (run, run, letrec.Snapshot.get):
        copy = read(snapshot)
        assert_same(copy, medley())
        copy["ring"].value = -2.0
        copy["twice"][0].clear()
        copy["tables"][0][1] += 1


DATA = letrec.put([1.0, 2.0])


def everywhere(parts, holder, same, again):
    return sum(map(total, parts)) + holder.value[1][0] + DATA[1], same is again


def test_a_snapshot_stands_wherever_its_value_could(target):
    run, same = letrec.jit(everywhere, target=target), letrec.put([0])
    parts = [letrec.put(chain(3)), chain(4), letrec.put(chain(5))]
    holder = Link(letrec.put((1, np.ones(2))), None)
    for _ in range(2):
        assert run(parts, holder, same, same) == (3 + 6 + 10 + 1 + 2, True)


def loss(w, links, scale):
    result = 0.0
    while links is not None:
        result += np.sin(w * links.value) * scale["by"]
        links = links.next
    return result


def test_a_snapshot_serves_any_function_and_can_be_differentiated():
    args = 0.3, chain(10), {"by": 2.0}
    for function in (letrec.jit(loss), letrec.grad(loss), letrec.grad(loss, (1, 2))):
        assert_same(function(*map(letrec.put, args)), function(*args))


def test_code_that_runs_in_cpython_gets_a_copy(monkeypatch):
    assert letrec.tree_map(lambda x, y: x + y, [DATA], letrec.put([[1.0, 1.0]])) == [[2.0, 3.0]]
    monkeypatch.setenv("LETREC_DISABLE_JIT", "1")
    assert letrec.jit(identity)(DATA) == letrec.jit(identity)(x=DATA) == [1.0, 2.0]


def test_mixed_floats_in_a_snapshot_compile_once():
    run, snapshot = letrec.jit(lambda items: items[0] + items[1]), letrec.put([1.0, np.float64(2)])
    assert [run(snapshot) for _ in range(3)] == [3, 3, 3] and len(run.specializations) == 1


def test_a_closure_in_a_snapshot_sees_its_variables_as_they_are_now():
    scale = 2.0
    run, snapshot = letrec.jit(lambda fs: fs[0](1.0)), letrec.put([lambda x: x * scale])
    assert run(snapshot) == 2
    scale = 3.0
    assert run(snapshot) == snapshot.get()[0](1.0) == 3


@dataclass(frozen=True)
class Group:
    members: frozenset


def test_keys_and_members_are_copied_before_they_are_hashed():
    member = Overdrawn(1.0)
    value = {Group(frozenset({frozenset({member})})): (member, partial(id, member))}
    copied = letrec.put(value).get()
    ((key, (same, call)),) = copied.items()
    assert same is not member and call.args[0] is same
    assert key == Group(frozenset({frozenset({same})})) and key in copied


@pytest.mark.slow
def test_searching_a_set_is_no_write(target):
    def found(words, known):
        numbers, links, first = known
        return sum(word in numbers for word in words), first in links, len(links | {first})

    links = [Link(1.0, None), Link(2.0, None)]
    known = {2, 4}, frozenset(links), links[0]
    run, snapshot = letrec.jit(found, target=target), letrec.put(known)
    assert run([1, 2, 4], snapshot) == run([1, 2, 4], snapshot) == found([1, 2, 4], known)


class Counted:
    """A descriptor that stores its value in the instance, and counts the reads."""

    reads = 0

    def __get__(self, instance, owner):
        Counted.reads += instance is not None
        return self if instance is None else vars(instance)["unused"]

    def __set__(self, instance, value):
        vars(instance)["unused"] = value


class Watched:
    unused = Counted()

    def __init__(self):
        self.value, self.unused = 2.0, 1.0


def test_a_snapshot_is_converted_once_for_all_threads():
    def second(watched):
        return sum(item.value for _ in range(2000) for item in watched)

    run, plain = letrec.jit(second), [Watched() for _ in range(100)]
    snapshot = letrec.put(plain)
    assert run(snapshot) == 400_000
    reads = Counted.reads
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, [snapshot] * 40)) == {400_000}
    assert Counted.reads == reads
    run(plain)
    assert Counted.reads == reads + 100


def write(case, link, items, table, x):
    if case == 0:
        link.next.value = 9.0
    elif case == 1:
        items.append(1)
    elif case == 2:
        table[2] = 1
    elif case == 3:
        x[0] = 1.0
    return link.next.value, len(items), table[2], x[0]


def test_a_write_is_an_error_and_changes_nothing(target):
    run = letrec.jit(write, target=target)
    snapshots = [letrec.put(value) for value in (chain(2), [1], {2: 3}, np.zeros(1))]
    for case in range(4):
        with pytest.raises(ValueError if case == 3 else TypeError, match="read-only"):
            run(case, *snapshots)
        assert run(4, *snapshots) == (0.0, 1, 3, 0.0)
    with pytest.raises(ValueError):
        letrec.jit(identity, target=target)(snapshots[3]).flags.writeable = True


@pytest.mark.slow
def test_the_native_form_goes_with_the_snapshot_or_with_the_function():
    def last(items):
        return items[-1]

    run, items = letrec.jit(last), [1.0] * 100_000
    run(letrec.put([1.0]))
    with memory() as growth:
        for _ in range(20):
            assert run(letrec.put(items)) == 1.0
    assert growth.stayed < 8
    snapshot = letrec.put([np.ones(1)])
    array = run(snapshot)
    held = sys.getrefcount(array)
    del run, last
    gc.collect()
    assert sys.getrefcount(array) == held - 1


class Overdrawn(Exception):
    def __init__(self, x):
        self.x = x


@pytest.mark.parametrize("cls", [SimpleNamespace, Overdrawn])
def test_a_record_whose_class_has_a_builtin_base_is_copied(cls):
    value = cls(x=1.5)
    snapshot = letrec.put(value)
    value.x = 0.0
    assert type(snapshot.get()) is cls
    assert letrec.jit(lambda record: record.x * 2)(snapshot) == 3.0
