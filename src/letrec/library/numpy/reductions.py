"""Reductions and scans."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    allocate_unset,
    convert,
    fill,
    in_order,
    in_order_of_operands,
    known,
    load,
    pick,
    reduce_axes,
    refuse,
    select,
    store,
    with_slope,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.assignment import as_mask, into
from letrec.library.numpy.creation import asarray, unwrapped
from letrec.library.numpy.dtypes import BOOL, FLOAT, INT, accumulator, as_dtype, finfo
from letrec.library.numpy.shapes import (
    as_vector,
    at_least_1d,
    axes_last,
    drop_axes,
    expand_dims,
    one_axis,
    over_stacks,
    size,
    some_axes,
    stretched,
)
from letrec.library.python.sequences import with_item


def reduced(ufunc: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """A sum, maximum or minimum: the reductions that a kernel can do."""
    if a.ndim == 0:
        some_axes(axis, 1)  # NumPy lets a scalar pass for a vector here
        return a[()]
    axes = some_axes(axis, a.ndim)
    if ufunc is not np.add:
        for index in axes:
            if a.shape[index] == 0:
                raise ValueError("zero-size array to a reduction that has no identity")
    if known(keepdims):
        return reduce_axes(ufunc, a, axes)
    if len(axes) == a.ndim:
        return reduce_axes(ufunc, a, None)
    return drop_axes(reduce_axes(ufunc, a, axes), axes)


def along(function: Any, a: Any, axis: Any, dtype: Any, keepdims: bool, *args: Any) -> Any:
    """Any other reduction: `function(vector, *args)` for each vector along the axes."""
    vectors = axes_last(a, axis)
    if vectors.ndim == 1 and not known(keepdims):
        return convert(function(vectors, *args), dtype)
    result = allocate(vectors.shape[:-1], dtype)
    _each_vector(function, result, vectors, *args)
    axes = some_axes(axis, a.ndim)
    result = in_order_of_operands(expand_dims(result, axes), a)
    return unwrapped(result if known(keepdims) else drop_axes(result, axes))


def _each_vector(function: Any, result: Any, vectors: Any, *args: Any) -> None:
    if vectors.ndim == 1:
        fill(result, function(vectors, *args))
    else:
        for index in range(len(vectors)):
            _each_vector(function, pick(result, 0, index), pick(vectors, 0, index), *args)


def masked(a: Any, where: Any, neutral: Any) -> Any:
    """`a`, with a value that changes nothing in the places that `where` leaves out."""
    if where is None:
        return a
    return asarray(select(stretched(as_mask(where), a.shape), a, convert(neutral, a.dtype)))


@implements(np.sum, np.ndarray.sum, np.generic.sum)
def sum(
    a: ArrayLike,
    /,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = None,
) -> Any:
    a = masked(asarray(a), where, 0)
    if accumulator(dtype, a.dtype) is BOOL:
        result = any(a, axis, None, keepdims)
    else:
        result = reduced(np.add, asarray(a, accumulator(dtype, a.dtype)), axis, keepdims)
    return into(out, result if initial is None else result + convert(initial, result.dtype))


@implements(np.max, np.amax, np.ndarray.max, np.generic.max, ufunc=np.maximum)
@implements(np.min, np.amin, np.ndarray.min, np.generic.min, ufunc=np.minimum)
def amax(
    ufunc: Any,
    a: ArrayLike,
    /,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = None,
) -> Any:
    a = asarray(a)
    if initial is None:
        if where is not None:
            raise ValueError("a reduction that has no identity needs `initial` to use `where`")
        return into(out, reduced(ufunc, a, axis, keepdims))
    start = convert(initial, a.dtype)
    if a.dtype.kind == "f" and a.ndim > 0:
        a = masked(a, where, -np.inf if ufunc is np.maximum else np.inf)
        return into(out, along(_extreme_with, a, axis, a.dtype, keepdims, ufunc, start))
    return into(out, along(fold, masked(a, where, start), axis, a.dtype, keepdims, ufunc, start))


def _extreme_with(vector: Any, ufunc: Any, best: Any) -> Any:
    """A `fold` whose slope is split evenly among ties, where a chain of pairs would halve it."""
    ties = 1.0
    for index in range(len(vector)):
        value = load(vector, index)
        if value == best:
            ties += 1
            best = with_slope(best, best + (value - best) / ties)
        else:
            ties = ties if ufunc(best, value) == best else 1.0
            best = ufunc(best, value)
    return best


def fold(vector: Any, ufunc: Any, result: Any) -> Any:
    for index in range(len(vector)):
        result = ufunc(result, load(vector, index))
    return result


@implements(np.prod, np.ndarray.prod, np.generic.prod)
def prod(
    a: ArrayLike,
    /,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = 1,
    where: ArrayLike = None,
) -> Any:
    a = asarray(a)
    dtype = accumulator(dtype, a.dtype)
    factors = masked(asarray(a, dtype), where, 1)
    return into(
        out, along(fold, factors, axis, dtype, keepdims, np.multiply, convert(initial, dtype))
    )


@implements(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return sum(asarray(a, BOOL), axis, keepdims=keepdims)


@implements(np.any, np.ndarray.any, np.generic.any)
def any(
    a: ArrayLike,
    /,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
) -> Any:
    return into(out, count_nonzero(masked(asarray(a), where, 0), axis, keepdims=keepdims) > 0)


@implements(np.all, np.ndarray.all, np.generic.all)
def all(
    a: ArrayLike,
    /,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
) -> Any:
    return into(out, ~any(np.logical_not(a), axis, None, keepdims, where=where))


def count_of(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many elements go into each result of a reduction."""
    if where is None:
        return size(a, axis)
    counted = stretched(as_mask(where), a.shape)
    return sum(counted, axis, finfo(averaging_dtype(None, a.dtype)).dtype, None, keepdims)


def averaging_dtype(given: Any, dtype: Any) -> Any:
    if given is None:
        return dtype if dtype.kind in ("f", "c") else FLOAT
    if as_dtype(given).kind not in ("f", "c"):
        refuse("an average whose `dtype` is not a float")
    return as_dtype(given)


@implements(np.mean, np.ndarray.mean, np.generic.mean)
def mean(
    a: ArrayLike,
    /,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
) -> Any:
    a = asarray(a)
    summed = sum(a, axis, averaging_dtype(dtype, a.dtype), None, keepdims, None, where)
    count = count_of(a, axis, keepdims, where)
    return into(out, summed / (count if where is None else convert(count, summed.real.dtype)))


def _first_extreme(vector: Any, beats: Any) -> int:
    if vector.dtype is BOOL:
        for index in range(len(vector)):
            if load(vector, index) == (beats is np.greater):
                return index
        return 0
    best, record = 0, load(vector, 0)
    for index in range(len(vector)):
        value = load(vector, index)
        if value != value:
            return index
        if beats(value, record):
            best, record = index, value
    return best


@implements(np.argmax, np.ndarray.argmax, np.generic.argmax, beats=np.greater)
@implements(np.argmin, np.ndarray.argmin, np.generic.argmin, beats=np.less)
def argmax(
    beats: Any, a: ArrayLike, /, axis: Axis = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    a = asarray(a)
    if size(a, None if axis is None else one_axis(axis, a.ndim)) == 0:
        raise ValueError("attempt to get argmax or argmin of an empty sequence")
    return into(out, in_order(along(_first_extreme, a, axis, INT, keepdims, beats)))


def scan(ufunc: Any, a: Any, axis: int, dtype: Any) -> Any:
    """The running results of `ufunc` along an axis."""
    source, result = asarray(a, dtype), in_order_of_operands(allocate_unset(a.shape, dtype), a)
    if axis == a.ndim - 1:
        over_stacks(1, _scan_vector, result, source, ufunc=ufunc)
    else:
        over_stacks(
            2, _scan_rows, result.swapaxes(axis, -2), source.swapaxes(axis, -2), ufunc=ufunc
        )
    return result


def _scan_rows(result: Any, source: Any, ufunc: Any) -> None:
    """A row at a time, so that it follows memory."""
    if len(source) > 0:
        fill(pick(result, 0, 0), pick(source, 0, 0))
        for row in range(1, len(source)):
            for column in range(source.shape[1]):
                running = ufunc(load(result, row - 1, column), load(source, row, column))
                store(result, row, column, convert(running, result.dtype))


def _scan_vector(result: Any, source: Any, ufunc: Any) -> None:
    if len(source) > 0:
        running = load(source, 0)
        store(result, 0, running)
        for index in range(1, len(source)):
            running = convert(ufunc(running, load(source, index)), result.dtype)
            store(result, index, running)


@implements(np.cumsum, np.ndarray.cumsum, np.generic.cumsum, ufunc=np.add)
@implements(np.cumprod, np.ndarray.cumprod, ufunc=np.multiply)
def cumsum(
    ufunc: Any, a: ArrayLike, /, axis: Axis = None, dtype: Any = None, out: Any = None
) -> Any:
    a = as_vector(a) if axis is None else at_least_1d(a)
    axis = 0 if axis is None else one_axis(axis, a.ndim)
    return into(out, scan(ufunc, a, axis, accumulator(dtype, a.dtype)))


@implements(np.cumulative_sum, ufunc=np.add)
@implements(np.cumulative_prod, ufunc=np.multiply)
def cumulative_sum(
    ufunc: Any,
    x: ArrayLike,
    /,
    *,
    axis: Axis = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("an array of several axes needs an `axis`")
    result = cumsum(ufunc, x, axis, dtype)
    if not include_initial:
        return result
    axis = 0 if axis is None else one_axis(axis, result.ndim)
    start = np.full_like(result, ufunc is np.multiply, shape=with_item(result.shape, axis, 1))
    return np.concatenate((start, result), axis)
