"""`np.partition`, by Floyd and Rivest's selection. NumPy exports no routine for it."""

import math
from typing import Any

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import (
    allocate_unset,
    as_index,
    fill,
    in_order,
    is_complex,
    load,
    narrow,
    store,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import assign
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import INT
from letrec.library.numpy.shapes import as_vector, one_axis, over_stacks
from letrec.library.numpy.sorting import permuted, rearranged, reordered, sort_vector, sorting_order
from letrec.library.registry import outlined

_SHORT, _FEW_PLACES = 48, 4
"""A shorter range, or one with more places to fill, is sorted instead."""
_MOST_ROUNDS = 10
"""So is what is left after these, which bounds the time on any input."""
_UNROLLED = 4


def _sort_range(keys: Any, order: Any, start: int, stop: int) -> None:
    part = narrow(keys, 0, start, stop - start)
    if order is None:
        sort_vector(part, False)
    else:
        moves, indices = sorting_order(part, False), narrow(order, 0, start, len(part))
        fill(part, permuted(part, moves))
        fill(indices, permuted(indices, moves))


def _split(keys: Any, order: Any, start: int, stop: int, test: Any, pivot: Any) -> int:
    """Moves the keys that pass the test to the front, and gives their end.

    Each is stored both there and among the rest, since a branch could not be predicted.
    """
    moved: Any = ()
    for vector in (keys,) if order is None else (keys, order):
        moved += ((vector, allocate_unset((stop - start,), vector.dtype)),)

    def step(index: Any, end: Any) -> Any:
        passes = test(load(keys, index), pivot)
        for vector, rest in moved:
            value = load(vector, index)
            store(vector, end, value)
            store(rest, index - end, value)
        return end + passes

    end, whole = np.int64(start), stop - (stop - start) % _UNROLLED
    for first in range(start, whole, _UNROLLED):
        for offset in unrolled(_UNROLLED):
            end = step(np.int64(first) + offset, end)
    for index in range(whole, stop):
        end = step(index, end)
    for vector, rest in moved:
        fill(narrow(vector, 0, int(end), stop - int(end)), narrow(rest, 0, 0, stop - int(end)))
    return int(end)


def _pivot(keys: Any, place: int) -> Any:
    """From a sample, and a little nearer the middle, so that the place is in the smaller part."""
    sample = array(keys[:: int(math.sqrt(len(keys)))])
    sort_vector(sample, False)
    share = place / len(keys)
    margin = 0.5 + 2 * math.sqrt(len(sample) * share * (1 - share))
    rank = int(share * len(sample) + (margin if share < 0.5 else -margin))
    return load(sample, min(max(rank, 0), len(sample) - 1))


def _select(keys: Any, order: Any, start: int, place: int) -> None:
    stop = len(keys)
    for _ in range(_MOST_ROUNDS):
        if stop - start < _SHORT:
            break
        pivot = _pivot(narrow(keys, 0, start, stop - start), place - start)
        if pivot != pivot:
            break
        end = _split(keys, order, start, stop, np.less, pivot)
        if end == start:  # the pivot is the least key, and may have many equals
            end = _split(keys, order, start, stop, np.less_equal, pivot)
            if place < end:
                return
        start, stop = (start, end) if place < end else (end, stop)
    _sort_range(keys, order, start, stop)


@outlined
def _partition_vector(keys: Any, order: Any, places: Any) -> None:
    """The keys move alike with and without an order, so a derivative sees the same result."""
    if is_complex(keys) or keys.dtype == np.float16 or len(places) > _FEW_PLACES:
        _sort_range(keys, order, 0, len(keys))
        return
    start = 0
    for place in places:
        if start <= place < len(keys):
            _select(keys, order, start, int(place))
            start = int(place) + 1


def _partitioned_copy(a: Any, places: Any) -> Any:
    keys = array(a)
    over_stacks(1, lambda vector: _partition_vector(vector, None, places), keys)
    return keys


def _partitioning_order(a: Any, places: Any) -> Any:
    keys, order = in_order(stop_gradient(array(a))), allocate_unset(a.shape, INT)
    fill(order, np.arange(a.shape[-1]))
    over_stacks(1, _partition_vector, keys, order, places=places)
    return order


def _partitioned(a: Any, places: Any) -> Any:
    return rearranged((_partitioned_copy, _partitioning_order), a, places)


def _places(a: Any, kth: Any, axis: Any) -> Any:
    """In ascending order, and counted from the start."""
    extent, given = np.size(a, axis), as_vector(kth)
    places = allocate_unset(given.shape, INT)
    for index in range(len(given)):
        place = as_index(load(given, index))
        if a.size > 0 and not -extent <= place < extent:
            raise ValueError(f"kth(={place}) out of bounds ({extent})")
        store(places, index, np.int64(place + extent if place < 0 else place))
    sort_vector(places, False)
    return places


@implements(np.partition)
def partition(a: ArrayLike, kth: ArrayLike, axis: Any = -1) -> Any:
    a = asarray(a)
    return in_order(reordered(_partitioned, a, axis, _places(a, kth, axis)), a)


@implements(np.ndarray.partition)
def partition_in_place(a: Any, kth: ArrayLike, /, axis: int = -1) -> None:
    assign(a, partition(a, kth, one_axis(axis, a.ndim)))


@implements(np.argpartition, np.ndarray.argpartition)
def argpartition(a: ArrayLike, /, kth: ArrayLike, axis: Any = -1) -> Any:
    a = np.atleast_1d(a)
    return in_order(reordered(_partitioning_order, a, axis, _places(a, kth, axis)))
