"""Sorting and searching. The sorts are NumPy's own routines, so ties fall as they do there."""

from functools import partial
from typing import Any

import numpy as np

from letrec.host.custom import custom_jvp
from letrec.host.routines import Sorter
from letrec.library.intrinsics import (
    allocate_unset,
    fill,
    in_order,
    is_complex,
    load,
    narrow,
    primitive,
    promoted,
    refuse,
    store,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.assignment import assign
from letrec.library.numpy.creation import array, asarray
from letrec.library.numpy.dtypes import COMPLEX, INT
from letrec.library.numpy.shapes import (
    as_vector,
    ascontiguousarray,
    axes_last,
    moveaxis,
    one_axis,
    over_stacks,
    reshaped,
)
from letrec.library.registry import compile_time
from letrec.primitives.foreign import FOREIGN

_FEW_VALUES, _SEARCHED_TOGETHER = 16, 256


def _complex_key(z: Any) -> Any:
    x, y = z.real, z.imag
    return bool(x != x), bool(y != y), float(x if x == x else 0), float(y if y == y else 0)


def _precedes(a: Any, b: Any) -> Any:
    """In the order of a sort, which has NaN last."""
    if is_complex(a) or is_complex(b):
        return _complex_key(a) < _complex_key(b)
    return (a < b) | (b != b) & (a == a)


@compile_time
def _sorter(name: str, dtype: Any, stable: bool) -> Sorter:
    return Sorter(dtype.name, f"stable_{name}" if stable else name, np.dtype(np.intc))


@compile_time
def _is_stable(kind: Any, stable: Any) -> bool:
    np.sort([0], kind=kind, stable=stable)  # NumPy's own checks
    return bool(stable) or (kind or "q")[0] in "sSmM"


def _run_sort(name: str, stable: bool, vector: Any, *order: Any) -> None:
    routine = _sorter(name, vector.dtype, stable)
    if len(vector) > 1 and primitive(FOREIGN, routine, vector, *order, len(vector), 0) < 0:
        raise MemoryError("there is not enough memory to sort this array")


def _order_into(vector: Any, order: Any, stable: bool) -> None:
    for index in range(len(order)):
        store(order, index, np.int64(index))
    _run_sort("argsort", stable, vector, order)


def sorting_order(a: Any, stable: bool) -> Any:
    """The indices that sort each vector along the last axis."""
    order = allocate_unset(a.shape, INT)
    over_stacks(1, _order_into, ascontiguousarray(a), order, stable=stable)
    return order


def _permute(vector: Any, order: Any, result: Any) -> None:
    for index in range(len(order)):
        store(result, index, load(vector, load(order, index)))


def sort_vector(vector: Any, stable: bool) -> None:
    _run_sort("sort", stable, vector)


def _sorted_copy(a: Any, stable: bool) -> Any:
    result = array(a)
    over_stacks(1, sort_vector, result, stable=stable)
    return result


@partial(custom_jvp, nondiff_argnums=(0, 1))
def _rearranged_floats(ways: Any, option: Any, a: Any) -> Any:
    return ways[0](a, option)


@_rearranged_floats.defjvp
def _rearranged_tangent(ways: Any, option: Any, primals: Any, tangents: Any) -> Any:
    """Only a derivative needs the order, which takes several times as long to find."""
    order = ways[1](primals[0], option)
    return permuted(primals[0], order), permuted(tangents[0], order)


def permuted(a: Any, order: Any) -> Any:
    result = allocate_unset(a.shape, a.dtype)
    over_stacks(1, _permute, a, order, result)
    return result


def rearranged(ways: Any, a: Any, option: Any) -> Any:
    """Of the two `ways`, the first gives a copy in the new order, and the second that order."""
    is_float = a.dtype.kind in ("f", "c")
    return _rearranged_floats(ways, option, a) if is_float else ways[0](a, option)


def _sorted(a: Any, stable: bool) -> Any:
    return rearranged((_sorted_copy, sorting_order), a, stable)


def reordered(function: Any, a: Any, axis: Any, option: Any) -> Any:
    """Along any axis, by a function that works along the last."""
    if axis is None:
        return function(as_vector(a), option)
    result = function(axes_last(a, one_axis(axis, a.ndim)), option)
    return moveaxis(result, -1, axis)


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: ArrayLike, /, axis: Axis = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return in_order(reordered(sorting_order, np.atleast_1d(a), axis, _is_stable(kind, stable)))


@implements(np.sort)
def sort(a: ArrayLike, axis: Axis = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return in_order(reordered(_sorted, asarray(a), axis, _is_stable(kind, stable)), asarray(a))


@implements(np.ndarray.sort)
def sort_in_place(a: Any, /, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    assign(a, sort(a, one_axis(axis, a.ndim), kind, stable=stable))


@implements(np.sort_complex)
def sort_complex(a: ArrayLike) -> Any:
    if not is_complex(a) and a.dtype.kind in ("i", "u") and a.dtype.itemsize < 4:
        return asarray(sort(a), np.complex64)
    return sort(a) if is_complex(a) else asarray(sort(a), COMPLEX)


@compile_time
def _after_equals(side: str) -> bool:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right', not {side!r}")
    return side == "right"


def _goes_after(value: Any, probe: Any, after_equals: bool) -> Any:
    return not _precedes(value, probe) if after_equals else _precedes(probe, value)


def insertion_point(value: Any, vector: Any, after_equals: bool) -> int:
    """No branch depends on the value, since it could not be predicted."""
    low, size = 0, len(vector)
    while size > 1:
        half = size >> 1
        low += half & -int(_goes_after(value, load(vector, low + half - 1), after_equals))
        size -= half
    return low + int(size > 0 and _goes_after(value, load(vector, low), after_equals))


def insertion_points(values: Any, vector: Any, after_equals: bool) -> Any:
    if values.ndim == 0:
        return np.int64(insertion_point(load(values), vector, after_equals))
    flat, places = as_vector(values), allocate_unset((values.size,), INT)
    is_dense = not is_complex(flat) and len(flat) > max(len(vector) >> 3, _FEW_VALUES)
    if is_dense and np.all(flat[:-1] <= flat[1:]):
        _merge(flat, vector, places, after_equals)
    else:
        for start in range(0, len(flat), _SEARCHED_TOGETHER):
            count = min(_SEARCHED_TOGETHER, len(flat) - start)
            _bisect(
                narrow(flat, 0, start, count), vector, narrow(places, 0, start, count), after_equals
            )
    return reshaped(places, *values.shape)


def _bisect(values: Any, vector: Any, places: Any, after_equals: bool) -> None:
    """Each halving is done for all the values, so that no load waits for the one before."""
    size = len(vector)
    fill(places, 0)
    while size > 0:
        half = max(size >> 1, 1)
        for index in range(len(values)):
            low = load(places, index)
            is_after = _goes_after(
                load(values, index), load(vector, low + (half - 1)), after_equals
            )
            store(places, index, low + np.int64(is_after) * half)
        size -= half


def _merge(values: Any, vector: Any, places: Any, after_equals: bool) -> None:
    """For values in ascending order, each search goes on from where the last one ended."""
    place = 0
    for index in range(len(values)):
        value = load(values, index)
        while place < len(vector) and _goes_after(value, load(vector, place), after_equals):
            place += 1
        store(places, index, np.int64(place))


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(
    a: ArrayLike, v: ArrayLike, /, side: str = "left", sorter: ArrayLike = None
) -> Any:
    a = asarray(a) if sorter is None else asarray(a)[sorter]
    if a.ndim != 1:
        raise ValueError("`searchsorted` needs a vector to search in")
    v = asarray(v)
    if v.dtype.kind != "f" and promoted(a, v).kind == "f":  # even for two kinds of integer
        v = asarray(v, promoted(a, v))
    return insertion_points(v, a, _after_equals(side))


@implements(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Any:
    x, bins = asarray(x), asarray(bins)
    if bins.ndim != 1:
        raise ValueError("bins must be a vector")
    if not np.any(bins[1:] < bins[:-1]):
        return insertion_points(x, bins, not right)
    if np.any(bins[1:] > bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - insertion_points(x, bins[::-1], not right)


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
    return order[sorting_order(key[order], True)]
