"""Arrays as sets of values."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import allocate, known, load, store
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import asarray, result_class
from letrec.library.numpy.dtypes import BOOL, INT
from letrec.library.numpy.joining import concatenate
from letrec.library.numpy.mapping import map_elements
from letrec.library.numpy.shapes import as_vector, moveaxis, reshaped
from letrec.library.numpy.sorting import insertion_point, lexsort, sort, sorting_order


def _is_among(value: Any, ordered: Any) -> Any:
    place = insertion_point(value, ordered, False)
    return place < len(ordered) and bool(load(ordered, place) == value)


@implements(np.isin)
def isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: Any = False, invert: Any = False
) -> Any:
    return asarray(_among(asarray(element), sort(test_elements, None)) != bool(invert))


def _among(values: Any, ordered: Any) -> Any:
    if values.dtype.kind == "i" and ordered.dtype.kind == "i" and len(ordered) > 0:
        low, high = int(ordered[0]), int(ordered[-1])
        if (high >> 1) - (low >> 1) < 4 * values.size:
            table = allocate((high - low + 1,), BOOL)
            for value in ordered:
                store(table, int(value) - low, np.True_)
            return map_elements(_is_marked, values, BOOL, table, low, high)
    return map_elements(_is_among, values, BOOL, ordered)


def _is_marked(value: Any, table: Any, low: int, high: int) -> Any:
    nearest = min(max(int(value), low), high)
    return load(table, nearest - low) & (nearest == value)


def _run_starts(ordered: Any, equal_nan: Any) -> Any:
    """Whether each element of a sorted vector differs from the one before it."""
    starts, earlier = np.ones(len(ordered), BOOL), ordered[:-1]
    starts[1:] = (ordered[1:] != earlier) & ~((earlier != earlier) & bool(equal_nan))
    return starts


def _groups(order: Any, starts: Any) -> Any:
    """Where each distinct value is first found, which one each element is, and their counts."""
    found, inverse = 0, allocate(order.shape, INT)
    firsts = allocate((int(np.count_nonzero(starts)),), INT)
    counts = allocate(firsts.shape, INT)
    for place in range(len(order)):
        if load(starts, place):
            store(firsts, found, load(order, place))
            found += 1
        store(counts, found - 1, load(counts, found - 1) + 1)
        store(inverse, load(order, place), found - 1)
    return firsts, inverse, counts


def _distinct(a: Any, equal_nan: Any, stable: bool) -> Any:
    vector = as_vector(a)
    order = sorting_order(vector, stable)
    firsts, inverse, counts = _groups(order, _run_starts(vector[order], equal_nan))
    return vector[firsts], firsts, reshaped(inverse, *a.shape), counts


def _distinct_slices(a: Any, axis: int) -> Any:
    slices = moveaxis(a, axis, 0)
    rows = reshaped(slices, len(slices), math.prod(slices.shape[1:]))
    order = lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    ordered, starts = rows[order], np.ones(len(rows), BOOL)
    starts[1:] = np.any(ordered[1:] != ordered[:-1], 1)
    firsts, inverse, counts = _groups(order, starts)
    return moveaxis(slices[firsts], 0, axis), firsts, inverse, counts


@implements(np.unique)
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    a = asarray(ar)
    if axis is not None and a.ndim > 1:
        values, firsts, inverse, counts = _distinct_slices(a, axis)
    elif known(return_index) or known(return_inverse):
        values, firsts, inverse, counts = _distinct(a, equal_nan, return_index)
    else:
        ordered = sort(a, None)
        starts = _run_starts(ordered, equal_nan)
        if known(return_counts):
            return ordered[starts], np.diff(np.append(np.flatnonzero(starts), len(starts)))
        return ordered[starts]
    extras: Any = (firsts,) if known(return_index) else ()
    extras += (inverse,) if known(return_inverse) else ()
    extras += (counts,) if known(return_counts) else ()
    return (values, *extras) if extras else values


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
    return result_class(np.unique_all)(*_distinct(asarray(x), False, True))


@implements(np.union1d)
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Any:
    return unique(concatenate((ar1, ar2), None))


def _merged(ar1: Any, ar2: Any) -> Any:
    """The distinct values of each in one sorted vector, where those of both come twice."""
    return sort(concatenate((unique(ar1), unique(ar2))))


@implements(np.intersect1d)
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: Any = False) -> Any:
    merged = _merged(ar1, ar2)
    return merged[1:][merged[1:] == merged[:-1]]


@implements(np.setxor1d)
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: Any = False) -> Any:
    merged = _merged(ar1, ar2)
    starts = _run_starts(merged, False)
    return merged[starts & np.roll(starts, -1)]


@implements(np.setdiff1d)
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: Any = False) -> Any:
    values = as_vector(ar1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]
