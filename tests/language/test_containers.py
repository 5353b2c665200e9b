"""Lists, tuples, dicts with fixed keys, and views: their methods, and what they share."""

import numpy as np
import pytest
from support import Programs, agrees

programs = Programs()


@programs([1, 2, 3, 4, 5], [7])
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


@programs(
    *[([0, 1, 2, 3, 4], a, b, k) for a in (-9, -2, 1, 7) for b in (-3, 4) for k in (-2, 0, 1)]
)
def list_slices(items, a, b, k):
    seen = items[a:b:k], items[a:], items[::k], list(range(9)[a:b:k])
    items[a:b] = [7, 8]
    del items[b:]
    try:
        return seen, items[a]
    except IndexError:
        return seen, None


@programs([(2, 1.0), (1, 5.0), (2, 0.5), (0, 5.0)], [])
def sorting_is_stable(pairs):
    by_second = sorted(pairs, key=lambda p: p[1], reverse=True)
    pairs.sort(key=lambda p: p[0])
    return by_second, sorted(pairs), pairs < by_second, pairs == by_second


@programs(0, 1, -1, 3)
def tuples(i):
    mixed = (1, 2.5, "three")
    grown = ()
    for k in range(i):
        grown += (k,)
    return mixed[1:], mixed * 2, (1, i) > (1, 2), grown, len(grown), tuple(range(i)), mixed[i]


@programs(0, 3)
def tuples_nested_by_recursion(depth):
    def build(d):
        return d * 0.5 if d == 0 else (build(d - 1), build(d - 1))

    def count(tree):
        return sum(count(part) for part in tree) if isinstance(tree, tuple) else 1

    return build(depth), count(build(depth))


@programs(((1.0, ((2.0, 3.0), (4.0, (5.0, 6.0)))),), [1.0, [2.0, [[3.0], 4.0]]])
def nested_input(tree):
    return tree if isinstance(tree, float) else sum(nested_input(part) for part in tree)


@programs(({"w": np.ones(2), "b": 0.5, "n": 3}, "b"), ({"w": np.ones(2), "b": 0.5, "n": 3}, "?"))
def dicts_with_fixed_keys(p, key):
    p["n"] += 1
    doubled = {name: value * 2 for name, value in p.items()}
    return doubled, list(p), key in p, p.get(key), len(p), p[key]


@programs(([0.0, 1.0], np.ones(2)), ([0.0], 2.0))
def an_array_takes_over_a_lists_addition(total, step):
    try:
        total += step
    except TypeError:
        return None
    return total


@programs((np.arange(6.0).reshape(2, 3),))
def views_alias(a):
    row = a[0]
    row[1] = 9
    a.T[2] *= 2
    a[:, 1:] = a[:, :-1]
    return row, a


@programs(np.array([0.5, 1.5, 2.0, 4.0, 8.0, 9.0]))
def a_tree_of_tuples_holds_numpy_numbers(heights):
    def total(tree):
        return 0 if isinstance(tree, int) else tree[2] + total(tree[0]) + total(tree[1])

    trees = list(range(len(heights) + 1))
    for height in heights:
        trees.insert(0, (trees.pop(), trees.pop(), height))
    return total(trees[0])


@programs([np.ones((2, 3)), np.arange(2.0), np.ones((1, 2))])
def arrays_of_several_ranks_lend_their_shapes(arrays):
    shapes, flat = [a.shape for a in arrays], np.concatenate([a.ravel() for a in arrays])
    rng, made = np.random.default_rng(0), []
    for shape in shapes:
        size = np.zeros(shape).size
        made.append(flat[:size].reshape(shape) + rng.normal(size=shape))
        made[-1] += np.ones(shape[1:]) * np.ones((2,) + shape).sum(axis=0)  # noqa: RUF005
        flat = flat[size:]
    return made


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)
