"""Sorting, and what is found by sorting. NaN comes last, and equal elements keep their order."""

from typing import Any

import numpy as np

from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.assignment import assign
from letrec.library.arrays.creation import asarray, unwrapped
from letrec.library.arrays.dtypes import BOOL, INT
from letrec.library.arrays.shapes import as_vector, axes_last, one_axis, over_stacks, reshaped
from letrec.library.intrinsics import (
    allocate,
    convert,
    fill,
    known,
    load,
    refuse,
    store,
)
from letrec.library.registry import compile_time, outlined


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | (b != b) & (a == a)


@outlined
def _merge_sort(vector: Any) -> Any:
    """The indices that sort a vector."""
    length, width = len(vector), 1
    order, merged = np.arange(length), allocate((length,), INT)
    while width < length:
        start = 0
        while start < length:
            middle, end = min(start + width, length), min(start + 2 * width, length)
            _merge(vector, order, merged, start, middle, end)
            start = end
        order, merged, width = merged, order, 2 * width
    return order


def _merge(vector: Any, order: Any, merged: Any, start: int, middle: int, end: int) -> None:
    left, right = start, middle
    while start < end:
        from_right = left == middle
        if left < middle and right < end:
            first, second = load(vector, load(order, left)), load(vector, load(order, right))
            from_right = bool(_precedes(second, first))
        store(merged, start, load(order, right if from_right else left))
        start, left, right = start + 1, left + (not from_right), right + from_right


def sorting_order(vector: Any) -> Any:
    return _merge_sort(vector)


def _permuted(vector: Any, order: Any, result: Any) -> Any:
    for index in range(len(order)):
        store(result, index, load(vector, load(order, index)))
    return result


def _order_into(vector: Any, result: Any) -> None:
    fill(result, sorting_order(vector))


def _sort_into(vector: Any, result: Any) -> None:
    _permuted(vector, sorting_order(vector), result)


@compile_time
def _check_kind(kind: Any, stable: Any) -> None:
    np.sort([0], kind=kind, stable=stable)


def _sort_along(function: Any, a: Any, axis: Any, dtype: Any) -> Any:
    if axis is None:
        return _sort_along(function, as_vector(a), 0, dtype)
    axis, result = one_axis(axis, a.ndim), allocate(a.shape, dtype)
    over_stacks(1, function, axes_last(a, axis), axes_last(result, axis))
    return result


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: ArrayLike, /, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind, stable)
    return _sort_along(_order_into, np.atleast_1d(a), axis, INT)


@implements(np.sort)
def sort(a: ArrayLike, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind, stable)
    a = asarray(a)
    return _sort_along(_sort_into, a, axis, a.dtype)


@implements(np.ndarray.sort)
def sort_in_place(a: Any, /, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    assign(a, sort(a, one_axis(axis, a.ndim), kind, stable=stable))


@compile_time
def _after_equals(side: str) -> bool:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right', not {side!r}")
    return side == "right"


def insertion_point(value: Any, vector: Any, after_equals: bool) -> int:
    low, high = 0, len(vector)
    while low < high:
        middle = (low + high) >> 1
        probe = load(vector, middle)
        if not _precedes(value, probe) if after_equals else _precedes(probe, value):
            low = middle + 1
        else:
            high = middle
    return low


def map_elements(function: Any, a: Any, dtype: Any, *args: Any) -> Any:
    """`function(element, *args)` for each element, where that is more than a formula."""
    elements, result = as_vector(a), allocate((a.size,), dtype)
    for index in range(len(elements)):
        store(result, index, convert(function(load(elements, index), *args), dtype))
    return unwrapped(reshaped(result, *a.shape))


@implements(np.searchsorted, np.ndarray.searchsorted)
def search_sorted(a: ArrayLike, v: ArrayLike, /, side: str = "left") -> Any:
    a = asarray(a)
    if a.ndim != 1:
        raise ValueError("`searchsorted` needs a vector to search in")
    return map_elements(insertion_point, asarray(v), INT, a, _after_equals(side))


@implements(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Any:
    x, bins = asarray(x), asarray(bins)
    if bins.ndim != 1:
        raise ValueError("bins must be a vector")
    if not np.any(bins[1:] < bins[:-1]):
        return map_elements(insertion_point, x, INT, bins, not right)
    if np.any(bins[1:] > bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - map_elements(insertion_point, x, INT, bins[::-1], not right)


def _is_among(value: Any, ordered: Any) -> Any:
    place = insertion_point(value, ordered, False)
    return place < len(ordered) and bool(load(ordered, place) == value)


@implements(np.isin)
def is_in(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: Any = False, invert: Any = False
) -> Any:
    found = map_elements(_is_among, asarray(element), BOOL, sort(test_elements, None))
    return asarray(found != bool(invert))


def _distinct(a: Any, equal_nan: Any) -> Any:
    """The distinct values, where each is first found, which each element is, and their counts."""
    vector = as_vector(a)
    order, found = sorting_order(vector), 0
    firsts, counts = allocate(vector.shape, INT), allocate(vector.shape, INT)
    inverse = allocate(vector.shape, INT)
    for place in range(len(order)):
        index = load(order, place)
        value, last = load(vector, index), load(vector, load(order, max(place - 1, 0)))
        if place == 0 or (value != last and not (equal_nan and last != last)):
            store(firsts, found, index)
            found += 1
        store(counts, found - 1, load(counts, found - 1) + 1)
        store(inverse, index, found - 1)
    values = _permuted(vector, firsts[:found], allocate((found,), a.dtype))
    return values, firsts[:found], reshaped(inverse, *a.shape), counts[:found]


@implements(np.unique)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    values, firsts, inverse, counts = _distinct(asarray(ar), equal_nan)
    extras: Any = (firsts,) if known(return_index) else ()
    extras += (inverse,) if known(return_inverse) else ()
    extras += (counts,) if known(return_counts) else ()
    return (values, *extras) if extras else values


@compile_time
def result_class(function: Any) -> type:
    """The named tuple that a function of NumPy's returns. It has no public name."""
    return type(function(np.eye(1)))


@implements(np.unique_values)
def unique_values(x: ArrayLike) -> Any:
    return unique(x, equal_nan=False)


@implements(np.unique_counts)
def unique_counts(x: ArrayLike) -> Any:
    return result_class(np.unique_counts)(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: ArrayLike) -> Any:
    return result_class(np.unique_inverse)(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_all)
def unique_all(x: ArrayLike) -> Any:
    return result_class(np.unique_all)(*_distinct(asarray(x), False))


@implements(np.lexsort)
def lexsort(keys: Any) -> Any:
    if len(keys) == 0:
        raise TypeError("`lexsort` needs at least one key")
    order = np.arange(len(keys[0]))
    for key in keys:
        order = _refined(order, asarray(key))
    return order


def _refined(order: Any, key: Any) -> Any:
    if key.ndim != 1:
        refuse("`np.lexsort` by anything but vectors")
    if len(key) != len(order):
        raise ValueError("all keys need to be the same shape")
    return order[sorting_order(key[order])]
