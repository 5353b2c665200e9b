"""Dicts with any keys, sets and deques."""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass

import pytest
from support import Programs, agrees

import letrec

programs = Programs()

_random = random.Random(0)
EDITS = [(_random.randrange(5), _random.randrange(40)) for _ in range(600)]


@programs(({}, EDITS), ({3: 0.5, 7: 1.5}, EDITS[:9]), ({1: 1.0}, []))
def random_edits_of_a_dict(table, edits):
    seen = []
    for step, (action, key) in enumerate(edits):
        if action < 2:
            table[key] = step / 2
        elif action == 2:
            seen.append(table.pop(key, None))
        elif action == 3:
            seen.append(table.setdefault(key, -1.0))
        elif key in table:
            del table[key]
    return seen, list(table.items()), len(table), table, table[1]


@programs(({"a": 1.0, "b": 2.0}, "c"), ({"a": 1.0, "b": 2.0}, "a"))
def a_dict_with_string_keys_can_gain_one(table, key):
    made = {"x": 1}
    made[key] = 2
    table[key] = 3.0
    merged = {**made, **table, "z": None} | dict(y=0)  # noqa: C408
    return merged, made == {"x": 1, key: 2}, dict(zip("pq", (1, 2), strict=True)), table.popitem()


@dataclass(frozen=True)
class Cell:
    row: int
    name: str


@programs(2)
def keys_of_every_kind(n):
    table = {1: "int", (n, "a"): "tuple", None: "none", Cell(n, "b"): "cell", 2.5: "float"}
    table[1.0] = "same"
    return table, table[True], table[2, "a"], table[Cell(2, "b")], Cell(1, "b") in table


@programs({1: 2})
def growing_under_a_loop_raises(table):
    for key in table:
        table[key + 1] = 0


@programs((["to", "be", "or", "not", "to", "be"], defaultdict(list), Counter("aab")))
def default_dicts_and_counters(words, places, letters):
    for index, word in enumerate(words):
        places[word].append(index)
        letters.update(word)
    counts = Counter(words)
    sums = defaultdict(float)
    sums[1, 2] += counts["to"] + counts["absent"]
    return counts, counts.most_common(2), sums, dict.fromkeys(words, 0), letters.total()


@programs(({1, 2, 3}, [3, 4, 4], 2), ({1, 2, 3}, [3, 4, 4], 77))
def sets(given, items, removed):
    made = {x + 0 for x in items}
    results = given | made, given & made, given - made, given ^ made
    given.discard(1)
    given |= {9}
    return results, made <= given, made == {4, 3}, sorted(given), 9 in given, given.remove(removed)


@programs((deque([1, 2]), EDITS), *[(deque(maxlen=3), EDITS[:n]) for n in (40, 43)])
def random_edits_of_a_deque(queue, edits):
    seen = []
    for action, item in edits:
        if action < 3:
            queue.append(item) if action else queue.appendleft(item)
        elif queue:
            seen.append(queue.pop() if action == 3 else queue.popleft())
    queue[-1] = queue[0]
    return seen, list(queue), deque(seen, 2)


@programs(*[(index, [None, 3, {1: 2}, {1}]) for index in range(4)])
def joins_what_may_be_no_container(index, values):
    try:
        return values[index] | {5: 6}
    except TypeError:
        return values[index] | {5}


@programs({"a": 1.0, "b": 2.0})
def a_subclass_on_the_right_decides_the_class_of_a_union(plain):
    return plain | defaultdict(float, b=3.0, c=4.0), {"z": 0.5} | OrderedDict(plain)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_gradient_through_and_by_a_table(target):
    def score(weights, sequence):
        totals = defaultdict(float)
        for key in sequence:
            totals[key % 2] += weights[key] ** 2
        return totals[0] * totals[1]

    weights = {4: 1.0, 7: 2.0, 9: 3.0}
    gradient = letrec.jit(letrec.grad(score), target=target)(weights, [4, 7, 4])
    assert gradient == {4: 16.0, 7: 8.0, 9: 0.0}
    assert weights == {4: 1.0, 7: 2.0, 9: 3.0}


def compares_sets(first, second, items):
    whole, other = set(first), frozenset(second)
    part = whole.copy()
    part -= {3, 4, 5}  # which leaves dead entries
    rest = part.copy()
    rest.difference_update(other, items)
    tests = part <= whole, whole <= part, part < other, other.isdisjoint(part)
    return tests, part.issuperset(items), part.isdisjoint(items), list(rest), list(other - part)


def test_comparisons_and_differences_of_sets_pass_over_what_was_removed():
    draw = random.Random(0)
    lists = [draw.choices(range(12), k=draw.choice([1, 2, 30])) for _ in range(300)]
    agrees(compares_sets, "native", *zip(lists[::3], lists[1::3], lists[2::3], strict=True))


def test_the_items_of_a_dict_are_searched_and_compared_as_a_set(target):
    def compare(a, b):
        found = [pair in a.items() for pair in [(1, 2.0), (1, 3.0), (5, 2.0)]]
        return found, 1 in a.items(), a.items() == b.items(), a.items() <= b.items()

    compiled = letrec.jit(compare, target=target)
    for other in {1: 2.0}, {1: 3.0}, {1: 2.0, 4: 0.5}:
        assert compiled({1: 2.0}, other) == compare({1: 2.0}, other)
