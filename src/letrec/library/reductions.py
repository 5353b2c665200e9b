"""Reductions and scans."""

import math
from typing import Any

import numpy as np

from letrec.library.creation import as_dtype, asarray, zeros
from letrec.library.intrinsics import convert, promoted, reduce_axes, refuse, select
from letrec.library.registry import compile_time, implements
from letrec.library.sequences import each, sorted_order
from letrec.library.shapes import drop_axes, move_axis, one_axis, ravel, some_axes


def reduced(ufunc: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    axes = some_axes(axis, a.ndim)
    if a.ndim == 0:
        return a[()]
    if ufunc is not np.add:
        for index in axes:
            if a.shape[index] == 0:
                raise ValueError("zero-size array to a reduction that has no identity")
    if _keeps(keepdims):
        return reduce_axes(ufunc, a, axes)
    if len(axes) == a.ndim:
        return reduce_axes(ufunc, a, None)
    return drop_axes(reduce_axes(ufunc, a, axes), axes)


@compile_time
def _keeps(keepdims: Any) -> bool:
    return bool(keepdims)


@compile_time
def _accumulator(given: Any, dtype: Any) -> Any:
    return np.sum(np.zeros(1, dtype), dtype=given).dtype


def _count(a: Any, axis: Any) -> Any:
    return math.prod(each(a.shape.__getitem__, some_axes(axis, a.ndim)))


def _floating(a: Any) -> Any:
    a = asarray(a)
    return a if a.dtype.kind == "f" else asarray(a, float)


@implements(np.sum, np.ndarray.sum, np.generic.sum)
def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = asarray(a)
    if _accumulator(dtype, a.dtype).kind == "b":
        return any_true(a, axis, keepdims=keepdims)
    return reduced(np.add, asarray(a, _accumulator(dtype, a.dtype)), axis, keepdims)


@implements(np.max, np.amax, np.ndarray.max, np.generic.max)
def largest(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduced(np.maximum, asarray(a), axis, keepdims)


@implements(np.min, np.amin, np.ndarray.min, np.generic.min)
def smallest(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduced(np.minimum, asarray(a), axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(asarray(a, bool), axis, keepdims=keepdims)


@implements(np.any, np.ndarray.any, np.generic.any)
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


@implements(np.all, np.ndarray.all, np.generic.all)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(np.logical_not(a), axis, keepdims=keepdims) == 0


@implements(np.mean, np.ndarray.mean, np.generic.mean)
def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = _floating(a)
    return total(a, axis, keepdims=keepdims) / _count(a, axis)


@implements(np.var, np.ndarray.var)
def variance(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = _floating(a)
    squares = total(np.square(a - mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return squares / convert(max(_count(a, axis) - ddof, 0), a.dtype)


@implements(np.std, np.ndarray.std)
def deviation(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(variance(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _floating(x)
    if ord is None:
        squares = total(x * x, axis, keepdims=keepdims)
        # The choice gives the norm a slope of zero at the origin, as `abs` has.
        return select(squares == 0, 0, np.sqrt(squares))
    if len(some_axes(axis, x.ndim)) != 1:
        refuse("`ord` in the norm of a matrix")
    if abs(ord) == math.inf:
        return (largest if ord > 0 else smallest)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return total(x != 0, axis, x.dtype, keepdims=keepdims)
    return total(abs(x) ** float(ord), axis, keepdims=keepdims) ** (1 / float(ord))


def along(function: Any, a: Any, axis: Any, dtype: Any) -> Any:
    """`function` of each vector along an axis, or of all the elements if `axis` is None."""
    a = asarray(a)
    return _over_last(function, ravel(a) if axis is None else move_axis(a, axis, -1), dtype)


def _over_last(function: Any, a: Any, dtype: Any) -> Any:
    if a.ndim == 1:
        return convert(function(a), dtype)
    result = zeros(a.shape[:-1], dtype)
    for index in range(len(a)):
        result[index] = _over_last(function, a[index], dtype)
    return result


def _first_extreme(vector: Any, sign: int) -> int:
    if len(vector) == 0:
        raise ValueError("attempt to get argmax or argmin of an empty sequence")
    best = 0
    for index, value in enumerate(vector):
        if value != value:
            return index
        if value > vector[best] if sign > 0 else value < vector[best]:
            best = index
    return best


@implements(np.argmax, np.ndarray.argmax)
def argmax(a: Any, axis: Any = None) -> Any:
    return along(lambda vector: _first_extreme(vector, 1), a, axis, as_dtype(int))


@implements(np.argmin, np.ndarray.argmin)
def argmin(a: Any, axis: Any = None) -> Any:
    return along(lambda vector: _first_extreme(vector, -1), a, axis, as_dtype(int))


@implements(np.prod, np.ndarray.prod)
def product(a: Any, axis: Any = None) -> Any:
    a = asarray(a)
    dtype = _accumulator(None, a.dtype)
    return along(
        lambda vector: math.prod(vector, start=convert(1, promoted(vector))),
        asarray(a, dtype),
        axis,
        dtype,
    )


def _scan(ufunc: Any, a: Any, axis: Any) -> Any:
    a = asarray(a)
    result = np.array(ravel(a) if axis is None else a, _accumulator(None, a.dtype))
    rows = move_axis(result, 0 if axis is None else axis, 0)
    for index in range(1, len(rows)):
        rows[index] = ufunc(rows[index - 1], rows[index])
    return result


@implements(np.cumsum, np.ndarray.cumsum)
def running_sum(a: Any, axis: Any = None) -> Any:
    return _scan(np.add, a, axis)


@implements(np.cumprod, np.ndarray.cumprod)
def running_product(a: Any, axis: Any = None) -> Any:
    return _scan(np.multiply, a, axis)


@implements(np.diff)
def differences(a: Any, *, axis: int = -1) -> Any:
    a = asarray(a)
    before = (slice(None),) * one_axis(axis, a.ndim)
    later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
    return later != earlier if a.dtype.kind == "b" else later - earlier


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: Any, *, kind: Any = None) -> Any:
    a = asarray(a)
    if a.ndim != 1:
        refuse("sorting an array of several axes")
    # NaN sorts last.
    return np.array(sorted_order([(x != x, x) for x in a]), dtype=int)


@implements(np.sort)
def sort(a: Any, *, kind: Any = None) -> Any:
    return asarray(a)[argsort(a)]


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> bool:
    a, b = asarray(a1), asarray(a2)
    return a.shape == b.shape and bool(all_true(a == b))
