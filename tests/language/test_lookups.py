"""A call converts only what it reads, and nobody can tell but by the time that it takes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import letrec

UNCONVERTIBLE = 10**30
WEIGHTS = {index: index / 2 for index in range(1000)}


@dataclass(eq=False)
class Entry:
    mass: float
    parts: list


def search(keys, known, entries, counts):
    total, last = 0.0, None
    for key in keys:
        if key in known and (entry := entries.get((key % 7, "a"))) is not None:
            total += entry.mass * counts[key] + sum(entry.parts) + (entry is last)
            last = entry
    return total, last, known


@pytest.mark.slow
def test_few_searches_and_many_give_what_cpython_gives():
    entries = {(k, name): Entry(k + 0.5, [1.0] * k) for k in range(5) for name in "abc"}
    entries[1, "a"] = entries[0, "a"]
    tables = set(range(0, 200, 3)) | {1}, entries, Counter({3: 2, 9: 5, 1: 1})
    compiled = letrec.jit(search)
    for keys in ([0, 1, 3, 4], [], list(range(12)), list(range(300))):
        got, expected = compiled(keys, *tables), search(keys, *tables)
        assert got == expected and got[2] is tables[0]
    snapshot = letrec.put(tables[1])
    assert compiled([3, 9], tables[0], snapshot, tables[2])[0] == search([3, 9], *tables)[0]


def test_entries_that_are_not_searched_are_not_converted():
    compiled = letrec.jit(lambda table, known, key: table[key] + (key in known))
    table, known = dict.fromkeys(range(100), 1), set(range(100))
    assert compiled(table, known, 5) == 2
    table[6] = UNCONVERTIBLE
    known.add(UNCONVERTIBLE)
    assert compiled(table, known, 5) == 2
    with pytest.raises(KeyError):
        compiled(table, known, 100)
    with pytest.raises(OverflowError):
        compiled(table, known, 6)


def total(table, count):
    return sum(table[key] for key in range(count))


def noted(table, count, calls):
    calls[0] += 1
    return total(table, count)


def printed(table, count):
    print("once")
    return total(table, count)


@pytest.mark.slow
def test_a_value_of_a_new_type_compiles_again_and_repeats_no_effect(capsys):
    calls, plain, with_list, with_print = np.zeros(1), *map(letrec.jit, (total, noted, printed))
    table = dict.fromkeys(range(100), 1)
    for count, new in [(3, 1), (3, 0.5), (100, np.float32(2))]:
        table[count - 1] = new
        results = plain(table, count), with_list(table, count, calls), with_print(table, count)
        assert results == (total(table, count),) * 3
    assert (calls[0], capsys.readouterr().out) == (3, "once\n" * 3)


@pytest.mark.slow
def test_a_gradient_searches_a_global_and_takes_an_argument_whole(monkeypatch):
    slope = letrec.grad(lambda x, own, key: x * x * WEIGHTS[key] * own[key], (0, 1))
    assert slope(3.0, {4: 0.5, 5: 1.0}, 4) == (6.0, {4: 18.0, 5: 0.0})
    monkeypatch.setitem(WEIGHTS, 7, "unread")
    assert slope(3.0, {5: 1.0}, 5) == (15.0, {5: 22.5})
    assert len(slope.specializations) == 1


class Wide:
    default = 2.0

    def __init__(self, names):
        for name in names:
            setattr(self, f"field{name}", float(name))
        self.unread = 1

    def method(self):
        return 0.0


class Slotted:
    __slots__ = ("first", "second", "unread")


def test_fields_that_are_not_read_may_hold_anything():
    def read(wide, slotted):
        second = getattr(slotted, "second", 0.25)
        return wide.field3 + wide.default + wide.method() + getattr(wide, "extra", 0.0) + second

    compiled, wide, slotted = letrec.jit(read), Wide(range(60)), Slotted()
    slotted.unread = 1
    assert compiled(wide, slotted) == 5.25
    wide.unread = slotted.unread = UNCONVERTIBLE
    assert compiled(wide, slotted) == compiled(Wide(reversed(range(60))), slotted) == 5.25
    assert len(compiled.specializations) == 1
    for holder, name, value in [
        (slotted, "second", 1.0),
        (wide, "extra", 8.0),
        (wide, "default", 3.0),
        (wide, "method", lambda: 16.0),
    ]:
        setattr(holder, name, value)
        assert compiled(wide, slotted) == read(wide, slotted)
