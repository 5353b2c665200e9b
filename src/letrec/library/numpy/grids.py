"""Evenly spaced values, and grids of them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    fill,
    frozen,
    known,
    pick,
    promoted,
    refuse,
    store,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, as_operand, as_shape, asarray, checked_shape
from letrec.library.numpy.dtypes import INT, as_dtype, numpy_is_at_least, promote_types
from letrec.library.numpy.indexing import unravelled
from letrec.library.numpy.shapes import (
    as_vector,
    expand_dims,
    moveaxis,
    other_axes,
    stretched,
)
from letrec.library.python.sequences import each
from letrec.library.registry import compile_time


@implements(np.arange)
def arange(
    first: Any = None,
    /,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    start: Any = None,
) -> Any:
    if (first is None and stop is None) or (first is not None and start is not None):
        raise TypeError("`arange` needs a stop, and at most one start")
    step = 1 if step is None else step
    if stop is None:
        return _arange(0, first, step, dtype)
    return _arange(first if first is not None else 0 if start is None else start, stop, step, dtype)


def _arange(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    natural = promote_types(INT, promoted(start, stop, step))
    if natural.kind == "f":
        length = (stop - start) / step
        if not math.isfinite(length):
            raise ValueError("arange: cannot compute length")
        count = max(math.ceil(length), 0)
    else:
        count = max(-((int(start) - int(stop)) // int(step)), 0)
    result = allocate((count,), natural if dtype is None else as_dtype(dtype))
    first = convert(start, result.dtype)
    # NumPy takes the step from the first two elements, after rounding them.
    stride = convert(start + step if count > 1 else start + 0 * step, result.dtype) - first
    for index in range(count):
        store(result, index, first + convert(np.int64(index), result.dtype) * stride)
    return result


@implements(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    count = as_index(num)
    if count < 0:
        raise ValueError(f"number of samples, {count}, must be non-negative")
    start, stop = as_operand(start), as_operand(stop)
    exact = promoted(start, stop, 1.0)
    first, last, steps = convert(start, exact), convert(stop, exact), count - bool(endpoint)
    span = last - first
    if numpy_is_at_least("2.6.0"):
        span = np.where((first == last) & np.isinf(first), np.zeros_like(span), span)[()]
    step = span / max(steps, 1)
    ticks = expand_dims(arange(count, dtype=exact), unrolled(step.ndim + 1)[1:])
    samples = ticks * step + first
    if endpoint and count > 1:
        fill(pick(samples, 0, count - 1), last)
    if dtype is not None:
        samples = asarray(
            samples if as_dtype(dtype).kind not in ("i", "u") else np.floor(samples), dtype
        )
    if known(retstep):
        return moveaxis(samples, 0, axis), step if steps > 0 else math.nan
    return moveaxis(samples, 0, axis)


@implements(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Any = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: Any = None,
) -> Any:
    if np.ndim(base) > 0:
        refuse("`np.logspace` with several bases")
    return asarray(np.power(base, linspace(start, stop, num, endpoint)), dtype)


@compile_time
def _grid_axes(count: int, indexing: str) -> tuple[int, ...]:
    """The axis along which each coordinate runs. This order is its own inverse."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    return (1, 0, *range(2, count)) if indexing == "xy" and count > 1 else tuple(range(count))


@implements(np.meshgrid)
def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    vectors, axes = each(as_vector, xi), _grid_axes(len(xi), indexing)
    shape = each(len, each(vectors.__getitem__, axes))
    grids: Any = ()
    for index in unrolled(len(xi)):
        line = expand_dims(vectors[index], other_axes((axes[index],), len(xi)))
        grid = line if known(sparse) else stretched(line, shape)
        grids += (array(grid) if known(copy) else grid if sparse else frozen(grid),)
    return grids


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = each(asarray, each(arange, as_shape(dimensions)), dtype)
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if known(sparse) else array(grids)


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    lines = each(asarray, each(arange, as_shape(shape)), dtype)
    return function(*meshgrid(*lines, indexing="ij"), **kwargs)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None
) -> Any:
    if np.ndim(start) > 0 or np.ndim(stop) > 0:
        refuse("`np.geomspace` between arrays")
    if start == 0 or stop == 0:
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(np.float64(start))
    samples = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    samples[:1] = start
    if endpoint and num > 1:
        samples[-1] = stop
    return asarray(samples, dtype)


@implements(np.ndindex)
def ndindex(*shape: Any) -> Iterator[Any]:
    extents = checked_shape(shape[0] if len(shape) == 1 else shape)
    for flat in range(math.prod(extents)):
        yield unravelled(flat, extents) if extents else ()


@implements(np.ndenumerate)
def ndenumerate(arr: ArrayLike) -> Iterator[Any]:
    a = asarray(arr)
    for index in ndindex(a.shape):
        yield index, a[index]
