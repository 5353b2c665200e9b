"""Shuffling, and choosing from a population."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from letrec.library.intrinsics import allocate, as_index, fill, in_order, load, pick, refuse, store
from letrec.library.numpy.assignment import assign, require_writable
from letrec.library.numpy.creation import array, as_shape, asarray, is_listed, zeros
from letrec.library.numpy.dtypes import FLOAT, INT, finfo
from letrec.library.numpy.random.discrete import integers, up_to
from letrec.library.numpy.random.draws import call, flat, inactive, standard
from letrec.library.numpy.shapes import moveaxis, one_axis, over_stacks, reshaped
from letrec.library.numpy.sorting import insertion_point
from letrec.library.registry import implements, outlined

_LARGE_POPULATION = 10_000


def _swap(x: Any, i: int, j: int) -> None:
    if not isinstance(x, np.ndarray):
        x[i], x[j] = x[j], x[i]
    elif x.ndim == 1:
        first, second = load(x, i), load(x, j)
        store(x, i, second)
        store(x, j, first)
    elif i != j:
        kept = array(pick(x, 0, i))
        fill(pick(x, 0, i), pick(x, 0, j))
        fill(pick(x, 0, j), kept)


def _shuffle(x: Any, rng: Any) -> None:
    for last in range(len(x) - 1, 0, -1):
        _swap(x, last, int(call("interval", INT, rng, last)))


@implements(Generator.shuffle)
def shuffle(self: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        require_writable(x)
        if len(x) > 0 and x.size > 0:
            _shuffle(moveaxis(x, axis, 0), self)
    elif axis != 0:
        raise NotImplementedError("Axis argument is only supported on ndarray objects")
    else:
        _shuffle(x, self)


@implements(Generator.permutation)
def permutation(self: Any, x: Any, axis: int = 0) -> Any:
    result = np.arange(x) if isinstance(x, (int, np.integer)) else array(x)
    if one_axis(axis, result.ndim) == 0 and result.ndim == 1:
        _shuffle(result, self)
        return result
    return np.take(result, permutation(self, result.shape[axis]), axis)


@implements(Generator.permuted)
def permuted(self: Any, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    result = in_order(array(x), asarray(x))
    if axis is None and result.ndim > 1:
        refuse("`permuted` without an axis, whose result depends on the order of `x` in memory,")
    if out is not None and out.shape != result.shape:
        raise ValueError("out must have the same shape as x")
    lanes = flat(result) if axis is None else moveaxis(result, axis, -1)
    over_stacks(1, lambda lane: _shuffle(lane, self), lanes)
    if out is None:
        return result
    assign(out, result)
    return out


def _probabilities(p: Any, population: int) -> Any:
    p = asarray(p)
    precision = p.dtype if p.dtype.kind == "f" else FLOAT
    if p.ndim != 1 or len(p) != population:
        raise ValueError("p must be a vector as long as a")
    weights, total = allocate(p.shape, FLOAT), 0.0
    for index in range(population):
        weight = inactive(np.float64(load(p, index)), "choice")
        if not weight >= 0:
            raise ValueError("Probabilities are negative or NaN")
        store(weights, index, weight)
        total += float(weight)
    if not abs(total - 1) <= math.sqrt(finfo(precision).eps):
        raise ValueError("Probabilities do not sum to 1")
    return weights


@outlined
def _by_weight(rng: Any, weights: Any, count: int) -> Any:
    steps, chosen = np.cumsum(weights), allocate((count,), INT)
    if count > 0:
        steps = steps / load(steps, len(steps) - 1)
    for index in range(count):
        store(chosen, index, insertion_point(standard("standard_uniform", rng, None), steps, True))
    return chosen


def _distinct_by_weight(rng: Any, weights: Any, count: int) -> Any:
    """Draws as many as are missing, keeps those that are new, and repeats."""
    if np.count_nonzero(weights) < count:
        raise ValueError("Fewer non-zero entries in p than size")
    chosen, found = allocate((count,), INT), 0
    while found < count:
        for member in _by_weight(rng, weights, count - found):
            if load(weights, member) > 0:
                store(weights, member, 0.0)
                store(chosen, found, member)
                found += 1
    return chosen


def _mix_tail(rng: Any, members: Any, start: int) -> None:
    for last in range(len(members) - 1, max(start, 1) - 1, -1):
        _swap(members, last, up_to(rng, last))


def _is_new(table: Any, member: int) -> bool:
    """Enter a member in an open hash table, where zero marks a free place."""
    place = member % len(table)
    while load(table, place) != 0:
        if load(table, place) == member + 1:
            return False
        place = (place + 1) % len(table)
    store(table, place, member + 1)
    return True


@outlined
def _distinct(rng: Any, population: int, count: int, mixed: bool) -> Any:
    """The end of a shuffle if the sample is a large share, as in NumPy, and else Floyd's method."""
    if population > _LARGE_POPULATION and count > population // (50 if mixed else 20):
        members = np.arange(population)
        _mix_tail(rng, members, population - count)
        return array(members[population - count :])
    chosen, table = allocate((count,), INT), allocate((2 * count + 1,), INT)
    for index in range(count):
        top = population - count + index
        member = up_to(rng, top)
        if not _is_new(table, member):
            member = top
            _is_new(table, top)
        store(chosen, index, member)
    if mixed:
        _mix_tail(rng, chosen, 1)
    return chosen


def _positions(rng: Any, population: int, size: Any, replace: Any, p: Any, mixed: Any) -> Any:
    """An `int` without a size, and else an array."""
    shape = () if size is None else as_shape(size)
    count = math.prod(shape)
    if population <= 0 and count != 0:
        raise ValueError("a must not be empty, unless no samples are taken")
    if p is None and replace:
        return integers(rng, 0, population, size, int)
    result = zeros(shape, INT)
    if not replace and count > population:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if p is None:
        chosen = _distinct(rng, population, count, bool(mixed))
    elif replace:
        chosen = _by_weight(rng, _probabilities(p, population), count)
    else:
        chosen = _distinct_by_weight(rng, _probabilities(p, population), count)
    if size is None:
        return int(load(chosen, 0))
    fill(result, reshaped(chosen, *shape))
    return result


def _is_numeric(item: Any) -> bool:
    return isinstance(item, (int, float, complex, np.generic, np.ndarray)) or is_listed(item)


@implements(Generator.choice)
def choice(
    self: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: int = 0,
    shuffle: Any = True,
) -> Any:
    if is_listed(a) and size is None:
        if len(a) == 0:
            raise ValueError("a must not be empty, unless no samples are taken")
        if not _is_numeric(a[0]):  # NumPy would make an array of strings or objects
            return a[_positions(self, len(a), size, replace, p, shuffle)]
    members = asarray(a)
    if members.ndim > 0:
        extent = members.shape[one_axis(axis, members.ndim)]
        taken = np.take(members, _positions(self, extent, size, replace, p, shuffle), axis)
        return taken if size is None else asarray(taken)
    if members.dtype.kind == "f":
        raise ValueError("a must be a sequence or an integer")
    return _positions(self, as_index(members[()]), size, replace, p, shuffle)
